//! Nexmark on Tejo, and measurements that need a pipeline of their own. `docs/performance.md` has
//! the results.

mod entries;
mod nexmark;
mod peers;
mod probes;
mod stores;

use std::process::ExitCode;

use tejo::{Error, Result, cli::Cli};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the measurement that the arguments name.
fn run_measurement(arguments: &[&str]) -> Result {
    let parse_count = |text: &str| {
        text.parse::<u64>()
            .map_err(|_| Error::usage(format!("`{text}` is no whole number")))
    };
    match *arguments {
        ["trickle"] => probes::trickle(),
        ["balance"] => probes::balance(),
        ["restart"] => probes::restart(),
        ["entries", records] => entries::measure(parse_count(records)?),
        ["store", store @ ("sled" | "fjall" | "tejo"), keys] => {
            stores::measure(store, parse_count(keys)?)
        }
        ["events", from, to] => stores::events(parse_count(from)?, parse_count(to)?),
        ["bzip2-pool", from, to] => Ok(peers::bzip2_pool(from, to)?),
        ["synced-append", to] => Ok(peers::synced_append(to)?),
        _ => Err(Error::usage(
            "give one of: run nexmark, trickle, balance, restart, store sled|fjall|tejo KEYS, \
             entries RECORDS, events FROM TO, bzip2-pool FROM TO, synced-append TO",
        )),
    }
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.first().is_some_and(|first| first == "run") {
        return Ok(Cli::new("tejo-bench", env!("CARGO_PKG_VERSION"))
            .app::<nexmark::Nexmark>()
            .main());
    }

    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    run_measurement(&arguments)?;
    Ok(ExitCode::SUCCESS)
}
