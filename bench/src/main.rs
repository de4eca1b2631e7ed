//! Measurements that need a pipeline of their own, and the peers of two that do not. `docs/performance.md` has the results.

mod peers;
mod probes;
mod stores;

use tejo::{Error, Result};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let count = |text: &str| text.parse::<u64>().map_err(|_| Error::usage(format!("`{text}` is no whole number")));
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["trickle"] => probes::trickle(),
        ["balance"] => probes::balance(),
        ["restart"] => probes::restart(),
        ["store", store @ ("sled" | "fjall" | "tejo"), keys] => stores::measure(store, count(keys)?),
        ["events", from, to] => stores::events(count(from)?, count(to)?),
        ["bzip2-pool", from, to] => Ok(peers::bzip2_pool(from, to)?),
        ["synced-append", to] => Ok(peers::synced_append(to)?),
        _ => Err(Error::usage(
            "give one of: trickle, balance, restart, store sled|fjall|tejo KEYS, events FROM TO, bzip2-pool FROM TO, synced-append TO",
        )),
    }
}
