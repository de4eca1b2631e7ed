//! What Tejo is measured against. These programs trust their input, and panic at any failure.
//!
//! ```text
//! peers generate INPUT COUNT FOLDER    writes synthetic input
//! peers loop|timely|renoir JOB IN OUT  runs a job, and prints its seconds
//! peers digest FOLDER                  prints what is the same for two outputs only if they have the same rows
//! ```

mod by_hand;
mod files;
mod frameworks;
mod generate;
mod gira;
mod jobs;

use std::{path::Path, time::Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["generate", input, count, folder] => {
            generate::generate(input, count.parse().unwrap(), Path::new(folder))
        }
        ["digest", folder] => println!("{}", files::digest(Path::new(folder))),
        [peer, job, from, to] => {
            let from = Path::new(from);
            let to = Path::new(to);
            let began = Instant::now();
            match (peer, job) {
                ("loop", "gira") => gira::run(from, to),
                ("loop", "solar" | "skewed") => by_hand::solar(from, to, jobs::MINUTE),
                ("loop", "sliding") => by_hand::solar(from, to, jobs::SLIDE),
                ("loop", "parity") => by_hand::parity(from, to),
                ("loop", "ingest") => by_hand::ingest(from, to),
                ("loop", "bzip2") => by_hand::bzip2(from, to),
                _ => frameworks::run(peer, job, from, to),
            }
            println!("{}", began.elapsed().as_secs_f64());
        }
        _ => panic!("see the head of main.rs"),
    }
}
