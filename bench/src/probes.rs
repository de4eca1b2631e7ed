//! Small pipelines that each measure one thing.

use std::{thread::sleep, time::Instant};

use tejo::{
    Result,
    actor::{Actor, ActorContext, Handler},
    prelude::*,
    unblock,
};

/// One record a second through a source, ten operators and a sink. Five of the ten regroup by key
/// across cores.
pub(crate) fn trickle() -> Result {
    let pipeline = Pipeline::new("trickle").rate(1.0);
    let mut stream = pipeline.source("in", items(0..41_u64));
    for step in 0..5 {
        stream = stream
            .map(|number| number * 31 + 7)
            .key_by(|number| *number)
            .reduce(&format!("latest-{step}"), |_, number| number);
    }
    stream.discard("out");
    let latency = pipeline.run()?.processing_time_latency;
    if let Some(times) = latency {
        println!(
            "{} records: median {:?}, longest {:?}",
            times.count, times.p50, times.max
        );
    }
    Ok(())
}

/// An actor whose first instance takes 200 ms for a record, and whose others take 20 ms.
struct UnevenWorker;

impl Actor for UnevenWorker {
    type State = ();
}

impl Handler<u32> for UnevenWorker {
    async fn handle(&mut self, _: u32, cx: &mut ActorContext<Self>) -> Result {
        let work = Duration::from_millis(if cx.instance() == 0 { 200 } else { 20 });
        unblock(move || sleep(work)).await;
        Ok(())
    }
}

/// The seconds that four uneven workers take for 620 records.
fn seconds_with(balance: Balance) -> Result<f64> {
    let pipeline = Pipeline::new("balance").parallelism(4);
    let records = pipeline.source("in", items(0..620));
    let workers = pipeline.actor("workers", || UnevenWorker);
    let routing = Routing::balanced(balance).batch_size(1);
    pipeline.connect(records, workers.input(), routing);
    Ok(pipeline.run()?.elapsed.as_secs_f64())
}

/// Compares the ways to balance records over four workers, of which one is slow.
pub(crate) fn balance() -> Result {
    let round_robin = seconds_with(Balance::RoundRobin)?;
    let demand = seconds_with(Balance::Demand)?;
    let credit = seconds_with(Balance::Credit)?;

    println!("round-robin {round_robin:.2} s, demand {demand:.2} s, credit {credit:.2} s");
    // A quarter of the records at 200 ms each, against all of them at 1/200 + 3/20 a millisecond.
    println!(
        "round-robin ÷ demand: {:.2}, where arithmetic predicts 7.75",
        round_robin / demand
    );
    Ok(())
}

/// The time from `start` to the first result, with a million text keys in the checkpoint.
pub(crate) fn restart() -> Result {
    const KEYS: u64 = 1_000_000;
    let folder = tempfile::tempdir()?;
    for parallelism in [2, 2, 2, 3, 1, 2] {
        let pipeline = Pipeline::new("restart")
            .parallelism(parallelism)
            .state_dir(folder.path());
        pipeline
            .source("in", items(0..u64::MAX))
            .key_by(|number| format!("sensor-{}", number % KEYS))
            .fold("totals", (0_u64, 0.0), |(count, sum), number| {
                *count += 1;
                *sum += number as f64;
            })
            .discard("out");

        let began = Instant::now();
        let handle = pipeline.start()?;
        let wait_for_results = |records| {
            while handle.observe().totals.records_out < records && handle.outcome().is_none() {
                sleep(Duration::from_millis(2));
            }
        };
        wait_for_results(1);
        let first_result = began.elapsed();
        wait_for_results(KEYS);
        handle.stop();
        let summary = handle.wait()?;

        // The first run only fills the state.
        if summary.resumed_from.is_some()
            && let Some(checkpoint) = summary.checkpoints.last()
        {
            println!(
                "parallelism {parallelism}: first result after {first_result:.0?}; checkpoint of \
                 {megabytes} MB took {took:.0?}",
                megabytes = checkpoint.bytes / 1_000_000,
                took = checkpoint.took
            );
        }
    }
    Ok(())
}
