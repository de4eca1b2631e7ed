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

/// Four workers, of which the first takes 200 ms for a record and the others 20 ms.
pub(crate) fn balance() -> Result {
    struct Worker;
    impl Actor for Worker {
        type State = ();
    }
    impl Handler<u32> for Worker {
        async fn handle(&mut self, _: u32, cx: &mut ActorContext<Self>) -> Result {
            let work = Duration::from_millis(if cx.instance() == 0 { 200 } else { 20 });
            unblock(move || sleep(work)).await;
            Ok(())
        }
    }
    let time = |balance| -> Result<f64> {
        let pipeline = Pipeline::new("balance").parallelism(4);
        let routing = Routing::balanced(balance).batch_size(1);
        pipeline.connect(
            pipeline.source("in", items(0..620)),
            pipeline.actor("workers", || Worker).input(),
            routing,
        );
        Ok(pipeline.run()?.elapsed.as_secs_f64())
    };
    let round_robin = time(Balance::RoundRobin)?;
    let demand = time(Balance::Demand)?;
    let credit = time(Balance::Credit)?;
    println!("round-robin {round_robin:.2} s, demand {demand:.2} s, credit {credit:.2} s");
    // A quarter of the records at 200 ms each, against all of them at 1/200 + 3/20 a millisecond.
    println!(
        "round-robin ÷ demand: {:.2}, where arithmetic predicts 7.75",
        round_robin / demand
    );
    Ok(())
}

/// From `start` to the first result, with a million text keys in the checkpoint.
pub(crate) fn restart() -> Result {
    const KEYS: u64 = 1_000_000;
    let folder = tempfile::tempdir()?;
    for parallelism in [2, 2, 2, 3, 1, 2] {
        let pipeline = Pipeline::new("restart")
            .parallelism(parallelism)
            .state_dir(folder.path());
        let keyed = pipeline
            .source("in", items(0..u64::MAX))
            .key_by(|number| format!("sensor-{}", number % KEYS));
        keyed
            .fold("totals", (0_u64, 0.0), |(count, sum), number| {
                (*count, *sum) = (*count + 1, *sum + number as f64)
            })
            .discard("out");
        let began = Instant::now();
        let handle = pipeline.start()?;
        let passed = |records| {
            while handle.observe().totals.records_out < records && handle.outcome().is_none() {
                sleep(Duration::from_millis(2));
            }
            began.elapsed()
        };
        let first = passed(1);
        let _ = passed(KEYS);
        handle.stop();
        let summary = handle.wait()?;
        if let Some((_, last)) = summary.resumed_from.zip(summary.checkpoints.last()) {
            println!(
                "parallelism {parallelism}: first result after {first:.0?}; checkpoint of {} MB \
                 took {:.0?}",
                last.bytes / 1_000_000,
                last.took
            );
        }
    }
    Ok(())
}
