//! The remedies of a graph's checks.

use tejo::prelude::*;

use super::{Case, steps::*};
use crate::support::*;

pub const CASES: &[Case] = &[
    ("graph: a name", |trial| {
        trial.settings("use 1 to 100 ASCII letters", |is_right| {
            Pipeline::new(if is_right { "a-b" } else { "a b" })
        });
    }),
    ("graph: parallelism", |trial| {
        trial.settings("choose from 1 to 1024", |is_right| {
            Pipeline::new("case").parallelism(usize::from(is_right))
        });
    }),
    ("graph: the rate", |trial| {
        trial.settings("give at least 0.001", |is_right| {
            Pipeline::new("case").rate(if is_right { 1e3 } else { 0.0 })
        });
    }),
    ("graph: a pin", |trial| {
        trial.settings("there are: in", |is_right| {
            Pipeline::new("case").pin(if is_right { "in" } else { "ni" }, "edge")
        });
    }),
    ("graph: the checkpoint interval", |trial| {
        trial.settings("give a positive one", |is_right| {
            Pipeline::new("case").checkpoint_interval(ms(is_right.into()))
        });
    }),
    ("graph: an id twice", |trial| {
        trial.graph("give each its own", |_, numbers, is_right| {
            numbers
                .map(|n| n)
                .named(if is_right { "own" } else { "in" })
        });
    }),
    ("graph: parallelism of a source", |trial| {
        trial.graph(
            "set parallelism on a step after it",
            |_, numbers, is_right| {
                if is_right {
                    numbers.map(|n| n)
                } else {
                    numbers
                }
                .parallelism(2)
            },
        );
    }),
    ("graph: no source", |trial| {
        trial.advised(
            Pipeline::new("case").run().unwrap_err(),
            &["has no source; add one"],
        );
        let pipeline = Pipeline::new("case");
        let out = pipeline.source("in", items([1])).collect("out");
        trial.exact(pipeline.run().map(|_| out.take()), Ok(vec![1]));
    }),
    ("graph: dead letters twice", |trial| {
        trial.graph(
            "call it once and clone the stream",
            |pipeline, numbers, is_right| {
                let letters = pipeline.dead_letters();
                if is_right {
                    letters.clone()
                } else {
                    pipeline.dead_letters()
                }
                .discard("second");
                letters.discard("first");
                numbers
            },
        );
    }),
    ("graph: exposing a step without state", |trial| {
        trial.graph(
            "call `expose_state` right after a keyed step",
            |_, numbers, is_right| {
                let counts = numbers.key_by(|n| *n).count("count");
                if is_right {
                    counts.expose_state().map(|(n, _)| n)
                } else {
                    counts.map(|(n, _)| n).expose_state()
                }
            },
        );
    }),
    ("graph: an operator without input", |trial| {
        trial.graph(
            "connect a stream to it",
            |pipeline, numbers, is_right| match is_right {
                true => echoed(pipeline, numbers, Routing::forward()),
                false => numbers.union(pipeline.actor("echo", || Echo).output(Echo::OUT)),
            },
        );
    }),
    ("graph: order on the wrong routing", |trial| {
        trial.graph(
            "they go with `Routing::balanced` and `Routing::shuffle`",
            |pipeline, numbers, is_right| {
                echoed(
                    pipeline,
                    numbers,
                    if is_right {
                        Routing::shuffle()
                    } else {
                        Routing::global()
                    }
                    .keep_order(),
                )
            },
        );
    }),
    ("graph: an output that leads nowhere", |trial| {
        trial.graph("call `discard` on it", |_, numbers, is_right| {
            let (all, none) = numbers.split(|_| true);
            if is_right {
                none.discard("none");
            }
            all
        });
    }),
    ("graph: an output that is taken twice", |trial| {
        trial.graph(
            "take it once and clone the stream",
            |pipeline, numbers, is_right| {
                let echo = pipeline.actor("echo", || Echo);
                pipeline.connect(numbers, echo.input(), Routing::forward());
                let first = echo.output(Echo::OUT);
                if is_right {
                    first.clone()
                } else {
                    echo.output(Echo::OUT)
                }
                .discard("second");
                first
            },
        );
    }),
    ("graph: a cycle", |trial| {
        trial.graph(
            "remove one of its connections",
            |pipeline, numbers, is_right| {
                let echo = pipeline.actor("echo", || Echo);
                let echoes = echo.output(Echo::OUT);
                pipeline.connect(
                    if is_right {
                        numbers
                    } else {
                        numbers.union(echoes.clone())
                    },
                    echo.input(),
                    Routing::forward(),
                );
                echoes
            },
        );
    }),
];
