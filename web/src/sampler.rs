//! Measures this process once a second, and has the job manager sample its jobs.
//!
//! It runs whether or not anyone looks, so a page that is opened has a history to show.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};
use tejo_core::cluster::Usage;
use tejo_jobs::JobManager;
use tokio::time::MissedTickBehavior;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// Samples for as long as the server's runtime lives.
pub(crate) async fn run(jobs: Arc<JobManager>) {
    let mut ticks = tokio::time::interval(SAMPLE_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

    // The first tick comes at once, and must not divide by a time of nearly zero.
    let mut previous_time = Instant::now() - SAMPLE_INTERVAL;
    let mut previous_cpu_time = process_cpu_time();
    loop {
        ticks.tick().await;
        let time = Instant::now();
        let cpu_time = process_cpu_time();
        jobs.sample(Usage {
            cpu: (cpu_time - previous_cpu_time).div_duration_f32(time - previous_time),
            memory: resident_bytes(),
        });
        previous_time = time;
        previous_cpu_time = cpu_time;
    }
}

/// The user and system time that this process has spent.
pub(crate) fn process_cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.try_into().unwrap_or_default()
}

/// The resident memory of this process, or zero on a system that does not report it.
fn resident_bytes() -> u64 {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let resident_pages = statm.split(' ').nth(1).unwrap_or_default();
    resident_pages.parse::<u64>().unwrap_or(0) * rustix::param::page_size() as u64
}
