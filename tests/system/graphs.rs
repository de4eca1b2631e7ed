//! A graph with a mistake is refused before it runs, by name.

use tejo::{
    Result,
    actor::{Actor, ActorContext, Handler, Port, Ports},
    prelude::*,
};

use crate::support::*;

struct Echo;

impl Echo {
    const OUT: Port<Self, i64> = Port::new("echo");
}

impl Actor for Echo {
    type State = ();

    fn outputs(ports: &mut Ports<Self>) {
        ports.add(Self::OUT);
    }
}

impl Handler<i64> for Echo {
    async fn handle(&mut self, record: i64, cx: &mut ActorContext<Self>) -> Result {
        cx.emit(Self::OUT, record).await
    }
}

#[track_caller]
fn refused(says: &[&str], build: impl FnOnce(&Pipeline, Stream<i64>)) {
    let pipeline = Pipeline::new("wrong").parallelism(2);
    build(&pipeline, pipeline.source("in", items([1])));
    let error = pipeline.run().unwrap_err();
    assert_eq!(error.kind(), tejo::ErrorKind::Usage);
    assert_says(error, says);
}

fn timed(stream: Stream<i64>) -> Stream<i64> {
    stream.event_time(|time| *time, Duration::ZERO)
}

#[test]
fn mistakes_in_the_wiring() {
    refused(
        &["cycle", "`a` → `b`", "`b` → `a`"],
        |pipeline, source| {
            let a = pipeline.actor("a", || Echo);
            let b = pipeline.actor("b", || Echo);
            pipeline.connect(
                source.union(b.output(Echo::OUT)),
                a.input(),
                Routing::forward(),
            );
            pipeline.connect(a.output(Echo::OUT), b.input(), Routing::forward());
        },
    );
    refused(
        &["output `echo` of operator `a` leads nowhere"],
        |pipeline, source| {
            pipeline.connect(
                source,
                pipeline.actor("a", || Echo).input(),
                Routing::forward(),
            );
        },
    );
    refused(
        &["output `false` of operator `split` leads nowhere"],
        |_, source| _ = source.split(|_| true).0.discard("out"),
    );
    refused(&["`a` has no input"], |pipeline, source| {
        _ = source
            .union(pipeline.actor("a", || Echo).output(Echo::OUT))
            .discard("out")
    });
    refused(&["output `other` is not declared", "`a`"], |pipeline, _| {
        _ = pipeline
            .actor("a", || Echo)
            .output(Port::<_, u8>::new("other"))
    });
    refused(&["two operators have the id `in`"], |_, source| {
        _ = source.discard("in")
    });
    refused(&["\"../x\" cannot be an operator's id"], |_, source| {
        _ = source.discard("../x")
    });
    refused(&["belong to two"], |_, source| {
        _ = source
            .union(Pipeline::new("other").source("x", items([1])))
            .discard("out")
    });
    refused(&["`in` always has one instance"], |_, source| {
        _ = source.parallelism(2).discard("out")
    });
    refused(&["cannot name a metric"], |pipeline, _| {
        _ = pipeline.counter("Not So")
    });
}

#[test]
fn mistakes_with_time() {
    let count = |stream: Stream<i64>, window: tejo::window::Window| {
        _ = stream.window(window).count("w").discard("out")
    };
    refused(&["size of operator `w` is zero"], |_, source| {
        count(timed(source), Tumbling::of(ms(0)).into())
    });
    refused(&["slide of operator `w` is zero"], |_, source| {
        count(timed(source), Sliding::of(ms(5), ms(0)).into())
    });
    refused(&["gap of operator `w` is zero"], |_, source| {
        count(timed(source), Session::with_gap(ms(0)).into())
    });
    refused(&["size of operator `w` is zero"], |_, source| {
        count(source, Count::tumbling(0).into())
    });
    refused(&["`w`", "10,000 years"], |_, source| {
        count(timed(source), Tumbling::of(Duration::MAX).into())
    });
    refused(&["`w`", "whole milliseconds"], |_, source| {
        count(
            timed(source),
            Tumbling::of(Duration::from_micros(1500)).into(),
        )
    });
    refused(&["`w`", "Europe/Lisboa"], |_, source| {
        count(timed(source), Tumbling::days_in("Europe/Lisboa").into())
    });
    refused(
        &["`w` works by event time", "`in` has none"],
        |_, source| count(source, Tumbling::of(ms(5)).into()),
    );
    refused(&["order, which is lost at `n`"], |_, source| {
        _ = timed(source.key_by(|n| *n).count("n").map(|(n, _)| n)).discard("out")
    });
    refused(&["`in` gets event time twice"], |_, source| {
        _ = timed(timed(source)).discard("out")
    });
    refused(&["right after `event_time`"], |_, source| {
        _ = source.late_records().discard("out")
    });
    refused(&["`j` allows lateness"], |_, source| {
        let source = timed(source);
        source
            .clone()
            .window(Tumbling::of(ms(5)))
            .allowed_lateness(ms(1))
            .join("j", source, |a, _| *a)
            .discard("out");
    });
}
