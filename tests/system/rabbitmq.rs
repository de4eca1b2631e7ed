//! Queues on a real RabbitMQ. It takes long to start, so most cases share one.

mod losses;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use tejo::{
    Restarts,
    io::{Message, read_messages, write_messages},
    prelude::*,
};
use tejo_apps::synthetic::Synthetic;

use crate::{reference::*, servers::*, support::*};

#[test]
fn gira_is_exact_through_kills_a_broker_restart_and_dropped_connections() {
    let mut rabbit = Rabbit::start(1_800_000);
    let redis = Redis::start();
    let scratch = Scratch::new();
    Synthetic::new(6000).gira(scratch.root()).unwrap();
    scratch.run(
        &format!("load-weather --from weather --to {}", redis.url),
        0,
    );
    let queues = |options: &str| {
        ["travels", "jams", "irregularities"]
            .map(|name| format!("--{name} {}?queue={name}{options}", rabbit.url))
            .join(" ")
    };
    let gira = |options| {
        format!(
            "run gira {} --weather {url} --out {url}?list=rows --state-dir state \
             --checkpoint-interval 50ms",
            queues(options),
            url = redis.url
        )
    };
    let live = gira("&prefetch=50");
    let last = gira("&until=empty");
    let feed = scratch.spawn(&format!("feed --from . {} --rate 900", queues("")));
    let mut rng = fastrand::Rng::with_seed(5);
    for round in 0..10 {
        let before = scratch.checkpoint();
        let mut process = scratch.spawn_logged(&format!(
            "{live} --rate 400 --parallelism {}",
            rng.u8(1..=3)
        ));
        let mut await_checkpoint = |after| {
            wait_until("a checkpoint is taken", || {
                assert!(!process.has_ended(), "{}", scratch.text("log"));
                scratch.checkpoint() > after
            })
        };
        await_checkpoint(before);
        match round {
            2 => {
                rabbit.restart();
                wait_until("it consumes again", || {
                    ["travels", "jams", "irregularities"]
                        .iter()
                        .all(|queue| rabbit.counts(queue).1 == 1)
                });
            }
            _ if round % 2 == 0 => redis.drop_connections(),
            _ => {}
        }
        // This wait is the random moment, not a wait for something to happen.
        std::thread::sleep(ms(rng.i64(0..200)));
    }
    assert_says(feed.finish(0), &["restarts"]);
    scratch.run(&last, 0);
    scratch.write("out.jsonl", redis.lines("rows"));
    check_gira(&scratch, 5, 1000);
    assert_eq!(
        ["travels", "jams", "irregularities"].map(|queue| rabbit.counts(queue)),
        [(0, 0); 3]
    );
}

#[test]
fn queues_behave() {
    let rabbit = Rabbit::start(4000);
    logins_and_tls_work_and_mistakes_show_at_the_start(&rabbit);
    a_quorum_queue_is_used_as_declared_and_a_small_prefetch_does_not_wait_for_checkpoints(&rabbit);
    a_copy_is_dropped_in_a_later_run_and_a_reused_id_is_not(&rabbit);
    std::thread::scope(|scope| {
        for queue_type in ["classic", "quorum", "stream"] {
            scope.spawn(|| backpressure_outlasts_the_consumer_timeout(&rabbit, queue_type));
        }
    });
    messages_that_the_broker_would_refuse_are_dead_letters(&rabbit);
    a_deleted_queue_and_an_unroutable_message_are_reported(&rabbit);
}

fn publish(url: &str, messages: Vec<Message<u32>>) -> tejo::Result<tejo::Summary> {
    let pipeline = Pipeline::new("publish");
    pipeline
        .source("in", items(messages))
        .sink("out", write_messages(url)?);
    pipeline.run()
}

fn logins_and_tls_work_and_mistakes_show_at_the_start(rabbit: &Rabbit) {
    let scratch = Scratch::new();
    let url = format!("{}?queue=login", rabbit.url);
    assert_refused(
        &scratch,
        &url.replace("word", "wrong"),
        &["refused the login", "TEJO_RABBITMQ_PASSWORD"],
    );
    assert_refused(
        &scratch,
        &url.replace('?', "/nowhere?"),
        &["nowhere", "virtual host"],
    );
    assert_refused(
        &scratch,
        &format!("amqp://me:{PASSWORD}@127.0.0.1:{}?queue=q", free_port()),
        &["cannot connect", "refused"],
    );
    assert_refused(
        &scratch,
        &format!("{}?queue=q", rabbit.tls_url.split('?').next().unwrap()),
        &["certificate", "ca=FILE"],
    );

    let mut feed = scratch.command(&format!(
        "feed --from few.jsonl --to {}",
        url.replace(&format!("tejo:{PASSWORD}@"), "")
    ));
    Program::of(
        feed.env("TEJO_RABBITMQ_USER", "tejo")
            .env("TEJO_RABBITMQ_PASSWORD", PASSWORD),
    )
    .finish(0);
    scratch.run(
        &format!(
            "run parity --in {}&queue=login&until=empty --even even.jsonl --odd -",
            rabbit.tls_url
        ),
        0,
    );
    assert_eq!(
        (scratch.text("even.jsonl"), rabbit.counts("login")),
        (parity_side(0..4, 0), (0, 0))
    );
}

fn a_quorum_queue_is_used_as_declared_and_a_small_prefetch_does_not_wait_for_checkpoints(
    rabbit: &Rabbit,
) {
    rabbit.declare("quorum", "quorum", &[]);
    for state in ["", "--state-dir state"] {
        let scratch = Scratch::new();
        let url = format!("{}?queue=quorum", rabbit.url);
        scratch.write("in.jsonl", numbers(0..200));
        scratch.run(&format!("feed --from in.jsonl --to {url}"), 0);
        scratch.run(
            &format!(
                "run parity --in {url}&prefetch=2&until=empty --even even.jsonl --odd - \
             --checkpoint-interval 1h {state}"
            ),
            0,
        );
        assert_eq!(
            (scratch.text("even.jsonl"), rabbit.counts("quorum").0),
            (parity_side(0..200, 0), 0)
        );
    }
}

fn a_copy_is_dropped_in_a_later_run_and_a_reused_id_is_not(rabbit: &Rabbit) {
    let scratch = Scratch::new();
    let url = format!("{}?queue=copies", rabbit.url);
    let message = |value, id| {
        Message::new(value)
            .with_id(id)
            .with_key("copies")
            .with_header("origin", "roof")
    };
    let first = message(1, "a");
    let reused = message(2, "a");
    let last = message(3, "b");
    for (sent, want) in [
        (vec![first.clone(); 2], vec![first.clone()]),
        (
            vec![first, reused.clone(), last.clone()],
            vec![reused, last],
        ),
    ] {
        publish(&url, sent).unwrap();
        let pipeline = Pipeline::new("copies").state_dir(scratch.path("state"));
        pipeline
            .source("in", read_messages::<u32>(&url).unwrap())
            .sink("out", write(scratch.path("out.jsonl")).unwrap());
        let handle = pipeline.start().unwrap();
        let want = want
            .iter()
            .map(|message| serde_json::to_string(message).unwrap() + "\n");
        let want: String = want.collect();
        wait_until("the new ones are read", || {
            scratch.text("out.jsonl").ends_with(&want)
        });
        handle.stop();
        handle.wait().unwrap();
    }
    assert_eq!(
        (scratch.json("out.jsonl").len(), rabbit.counts("copies").0),
        (3, 0)
    );
}

fn backpressure_outlasts_the_consumer_timeout(rabbit: &Rabbit, queue_type: &str) {
    let scratch = Scratch::new();
    let queue = &format!("slow-{queue_type}");
    let url = rabbit.declare(queue, queue_type, &[]);
    let open = Arc::new(AtomicBool::new(false));
    publish(&url, (0..3000).map(Message::new).collect()).unwrap();
    let pipeline = Pipeline::new("slow")
        .parallelism(1)
        .state_dir(scratch.path("state"))
        .restarts(Restarts::at_most(0, ms(1)));
    let gate = open.clone();
    let wait = move |number: u32| {
        let gate = gate.clone();
        async move {
            while !gate.load(Relaxed) {
                tokio::time::sleep(ms(10)).await;
            }
            Ok::<_, String>(number)
        }
    };
    let numbers = pipeline.source(
        "in",
        read::<u32>(format!("{url}&prefetch=20&until=empty")).unwrap(),
    );
    let out = numbers
        .map_async(Async::default().concurrency(4).timeout(ms(120_000)), wait)
        .collect("out");
    let handle = pipeline.start().unwrap();
    let began = Instant::now();
    wait_until(
        "the timeout has passed with the source held up and the backlog in the broker",
        || {
            began.elapsed() > ms(6000)
                && rabbit.counts(queue).1 == 0
                && rabbit.counts(queue).0 > 1000
        },
    );
    open.store(true, Relaxed);
    handle.wait().unwrap();
    assert!(out.take().into_iter().eq(0..3000));
}

fn messages_that_the_broker_would_refuse_are_dead_letters(rabbit: &Rabbit) {
    rabbit.declare("picky", "classic", &[]);
    rabbit.bind("picky", "amq.topic", "good");
    let good = || Message::new(0).with_key("good");
    let long = "x".repeat(256);
    let refused = [
        (
            good().with_key(long.clone()),
            "its routing key has 256 bytes",
        ),
        (good().with_key(&b"\xff"[..]), "not UTF-8"),
        (good().with_id(&long), "its id has 256 bytes"),
        (
            good().with_header(&long, ""),
            "its header's name has 256 bytes",
        ),
        (
            good().with_header("large", long.repeat(600)),
            "do not fit a frame",
        ),
        (good().with_header("CC", "other"), "header `CC`"),
        (good().with_key("nobody"), "`nobody` (NO_ROUTE)"),
    ];
    let messages = refused
        .iter()
        .flat_map(|(message, _)| [good(), message.clone()])
        .collect();
    let summary = publish(&format!("{}?exchange=amq.topic", rabbit.url), messages).unwrap();
    let letters: Vec<_> = summary
        .dead_letters
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_says(letters.concat(), &refused.map(|(_, reason)| reason));
    assert_eq!((letters.len(), rabbit.counts("picky").0), (7, 7));
}

fn a_deleted_queue_and_an_unroutable_message_are_reported(rabbit: &Rabbit) {
    let scratch = Scratch::new();
    let url = format!("{}?queue=doomed", rabbit.url);
    publish(&url, Vec::new()).unwrap();
    let process = scratch.spawn(&format!(
        "run parity --in {url} --even - --odd - --max-restarts 2"
    ));
    wait_until("it consumes", || rabbit.counts("doomed").1 == 1);
    rabbit.delete("doomed");
    assert_says(
        process.finish(1),
        &["cancelled its consumer", "?queue=doomed was deleted"],
    );

    let to = |exchange| {
        publish(
            &format!("{}?exchange={exchange}", rabbit.url),
            vec![Message::new(1).with_key("nobody")],
        )
        .unwrap_err()
    };
    assert_says(
        to("amq.direct&routing_key=nobody"),
        &["could not route", "`nobody`", "NO_ROUTE"],
    );
    assert_says(to("missing"), &["no exchange 'missing'"]);
}
