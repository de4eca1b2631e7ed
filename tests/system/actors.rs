//! Actors of the user's own, and every way of routing to them.

use std::sync::{Arc, Mutex};

use tejo::{
    Result,
    actor::{Actor, ActorContext, Handler, Port, Ports},
    prelude::*,
    testkit::TestKit,
};

use crate::support::*;

/// Says which instance got each record. Instance 0 takes the first number of milliseconds, the
/// others the second.
struct Worker(i64, i64);

impl Worker {
    const DONE: Port<Self, (usize, u32)> = Port::new("done");
}

impl Actor for Worker {
    type State = ();

    fn outputs(ports: &mut Ports<Self>) {
        ports.add(Self::DONE);
    }
}

impl Handler<u32> for Worker {
    async fn handle(&mut self, record: u32, cx: &mut ActorContext<Self>) -> Result {
        tokio::time::sleep(ms(if cx.instance() == 0 { self.0 } else { self.1 })).await;
        cx.emit_to(Self::DONE, record as usize, (cx.instance(), record))
            .await
    }
}

/// What each of four workers got, in the order of output, and how long it all took.
fn deliver(
    count: u32,
    (slow, fast): (i64, i64),
    routing: Routing<u32>,
) -> (Vec<(usize, u32)>, i64) {
    let test = TestKit::new(
        Pipeline::new("routes")
            .parallelism(4)
            .batch_size(10)
            .checkpoint_interval(Duration::MAX),
    );
    let workers = test
        .actor("workers", move || Worker(slow, fast))
        .parallelism(4);
    test.connect(
        test.source("in", items(0..count)).map(|number| number),
        workers.input(),
        routing,
    );
    let out = test.output("out", workers.output(Worker::DONE));
    while test.observe().state != tejo::observe::State::Finished {
        test.advance(ms(10));
    }
    (out.take(), test.now().millis())
}

#[test]
fn each_routing_delivers_where_it_says() {
    let routed = |routing| sorted(deliver(400, (0, 0), routing).0);
    let all =
        |instance: fn(u32) -> usize| sorted((0..400).map(|record| (instance(record), record)));
    assert_eq!(routed(Routing::global()), all(|_| 0));
    assert_eq!(
        routed(Routing::custom(
            |record, instances| *record as usize + 5 * instances
        )),
        all(|record| record as usize % 4)
    );
    assert_eq!(
        routed(Routing::broadcast()),
        sorted((0..4).flat_map(|instance| (0..400).map(move |record| (instance, record))))
    );
    for routing in [
        Routing::shuffle(),
        Routing::balanced(Balance::Credit),
        Routing::by_key(|record| record % 50),
    ] {
        let got = routed(routing);
        assert!(
            sorted(got.iter().map(|(_, record)| *record))
                .into_iter()
                .eq(0..400)
        );
        assert!((0..4).all(|instance| got.iter().any(|got| got.0 == instance)));
    }
    let by_key = routed(Routing::by_key(|record| record % 50));
    assert!(
        by_key
            .iter()
            .all(|(instance, record)| by_key.contains(&(*instance, record % 50)))
    );
}

#[test]
fn a_sender_picks_the_instance_on_a_direct_route() {
    struct Witness;
    impl Actor for Witness {
        type State = ();
    }
    impl Handler<(usize, u32)> for Witness {
        async fn handle(
            &mut self,
            (_, record): (usize, u32),
            cx: &mut ActorContext<Self>,
        ) -> Result {
            cx.reject(&(record as usize % cx.instances() == cx.instance()), "seen")
                .await
        }
    }
    let pipeline = Pipeline::new("direct").parallelism(3);
    let senders = pipeline.actor("senders", || Worker(0, 0)).parallelism(2);
    pipeline.connect(
        pipeline.source("in", items(0..30)),
        senders.input(),
        Routing::forward(),
    );
    pipeline.connect(
        senders.output(Worker::DONE),
        pipeline.actor("witness", || Witness).input(),
        Routing::direct(),
    );
    let letters = pipeline.run().unwrap().dead_letters;
    assert!(letters.len() == 30 && letters.iter().all(|letter| letter.record == true));
}

/// Round-robin gives the slow worker a quarter of 620 records: 155 × 100 ms. On demand, the four
/// together finish 31 records in 100 ms: 620 / 31 × 100 ms. The clock is virtual.
#[test]
fn demand_beats_round_robin_by_the_margin_that_arithmetic_predicts() {
    let time = |balance| deliver(620, (100, 10), Routing::balanced(balance).batch_size(1)).1;
    assert_eq!(time(Balance::Demand), 2000);
    // Each of the four senders has a round of its own, and may end it on the slow worker.
    assert!((15_500..=15_900).contains(&time(Balance::RoundRobin)));
    // By credit, up to four records are left waiting at the slow worker.
    assert!((2000..=2400).contains(&time(Balance::Credit)));
}

#[test]
fn order_is_kept_under_every_balance_when_asked() {
    for balance in [Balance::Demand, Balance::RoundRobin, Balance::Credit] {
        let (got, _) = deliver(
            100,
            (30, 10),
            Routing::balanced(balance).batch_size(3).keep_order(),
        );
        assert!(
            got.iter().map(|(_, record)| *record).eq(0..100),
            "{balance:?}"
        );
    }
}

/// Two inputs of one type and one of another, two outputs, every hook, and state.
struct Teller(Arc<Mutex<Vec<String>>>);
struct Urgent;

impl Teller {
    const SERVED: Port<Self, u32> = Port::new("served");
    const NOTES: Port<Self, String> = Port::new("notes");
}

impl Actor for Teller {
    type State = u32;

    fn outputs(ports: &mut Ports<Self>) {
        ports.add(Self::SERVED).add(Self::NOTES);
    }

    async fn started(&mut self, cx: &mut ActorContext<Self>) -> Result {
        cx.wake_at(cx.now() + ms(1000));
        let note = format!("started with {}", cx.state());
        cx.emit(Self::NOTES, note).await
    }

    async fn on_wake(&mut self, cx: &mut ActorContext<Self>) -> Result {
        cx.emit(Self::NOTES, "woke".into()).await
    }

    async fn on_watermark(&mut self, watermark: Timestamp, cx: &mut ActorContext<Self>) -> Result {
        cx.emit(Self::NOTES, format!("watermark {}", watermark.millis()))
            .await
    }

    async fn ended(&mut self, cx: &mut ActorContext<Self>) -> Result {
        let note = format!("ended with {}", cx.state());
        cx.emit(Self::NOTES, note).await
    }

    async fn stopped(&mut self) -> Result {
        self.0.lock().unwrap().push("stopped".into());
        Ok(())
    }
}

impl Handler<u32> for Teller {
    async fn handle(&mut self, ticket: u32, cx: &mut ActorContext<Self>) -> Result {
        tokio::time::sleep(ms(10)).await;
        *cx.state() += 1;
        cx.emit(Self::SERVED, ticket).await
    }
}

impl Handler<u32, Urgent> for Teller {
    async fn handle(&mut self, ticket: u32, cx: &mut ActorContext<Self>) -> Result {
        cx.emit(Self::SERVED, 100 + ticket).await
    }
}

impl Handler<char> for Teller {
    async fn handle(&mut self, letter: char, cx: &mut ActorContext<Self>) -> Result {
        cx.emit(
            Self::NOTES,
            format!("{letter} at {}", cx.time().unwrap().millis()),
        )
        .await
    }
}

#[test]
fn an_actor_has_typed_inputs_priorities_outputs_hooks_and_state() {
    let scratch = Scratch::new();
    let log = Arc::new(Mutex::new(Vec::new()));
    let start = |parallelism| {
        let test = TestKit::new(
            Pipeline::new("bank")
                .parallelism(parallelism)
                .state_dir(scratch.path("state")),
        );
        let log = log.clone();
        let (queue, a) = test.input("queue");
        let (urgent, b) = test.input("urgent");
        let (letters, c) = test.timed_input("letters");
        let teller = test.actor("teller", move || Teller(log.clone()));
        test.connect(a, teller.input::<u32, ()>(), Routing::forward());
        test.connect(
            b,
            teller.input::<u32, Urgent>(),
            Routing::forward().priority(1),
        );
        test.connect(c, teller.input::<char, _>(), Routing::forward());
        let served = test.output("served", teller.output(Teller::SERVED));
        let notes = test.output("notes", teller.output(Teller::NOTES));
        (test, queue, urgent, letters, served, notes)
    };
    let (test, queue, urgent, letters, served, notes) = start(1);
    for ticket in [1, 2, 3] {
        queue.send(ticket);
    }
    for ticket in [1, 2] {
        urgent.send(ticket);
    }
    test.advance(ms(1000));
    letters.send(5, 'x');
    letters.watermark(7);
    assert_eq!(served.take(), [1, 101, 102, 2, 3]);
    assert_eq!(
        notes.take(),
        ["started with 0", "woke", "x at 5", "watermark 7"]
    );
    test.stop().unwrap();
    assert_eq!((notes.take(), log.lock().unwrap().len()), (vec![], 1));

    assert_says(
        start(2).0.finish().unwrap_err(),
        &["`teller`", "saved by 1 instances", "Actor::rescale"],
    );
    for expected in [&["started with 3", "ended with 3"][..], &[]] {
        let (test, .., notes) = start(1);
        test.finish().unwrap();
        assert_eq!(notes.take(), expected);
    }
}
