//! The remedies of creating and changing a server's pipelines.

use serde_json::{Value, json};

use super::{Case, steps::*};
use crate::{files::numbered_notes as notes, support::*};

pub const CASES: &[Case] = &[
    (
        "server: another's output, and that pipeline is deleted",
        |trial| {
            let job = json!({ "params.out": "old.jsonl" });
            trial.create(job.clone(), 409, "delete that pipeline", |served| {
                delete_old(served, job)
            });
        },
    ),
    ("server: another's output, and another is chosen", |trial| {
        trial.create(
            json!({ "params.out": "old.jsonl" }),
            409,
            "choose another output",
            |_| json!({}),
        );
    }),
    (
        "server: a name that is taken, and another is chosen",
        |trial| {
            trial.create(json!({ "name": "old" }), 409, "choose another name", |_| {
                json!({})
            });
        },
    ),
    ("server: no such app", |trial| {
        trial.create(json!({ "app": "truble" }), 422, "`trouble`", |_| json!({}))
    }),
    ("server: parallelism out of range", |trial| {
        trial.create(
            json!({ "parallelism": 129 }),
            422,
            "128",
            |_| json!({ "parallelism": 2 }),
        );
    }),
    ("server: parallelism twice", |trial| {
        let twice = json!({ "parallelism": 2, "params.parallelism": 2 });
        trial.create(
            twice,
            422,
            "give one whole number",
            |_| json!({ "params.parallelism": 2 }),
        );
    }),
    ("server: the pipeline is not running", |trial| {
        let served = with_running_pipeline();
        served.call("POST /pipelines/live/stop", Value::Null, 200);
        trial.is_refused(
            &served,
            "POST /pipelines/live/sources/notes",
            json!({ "text": "0" }),
            409,
            "start it first",
        );
        served.call("POST /pipelines/live/start", Value::Null, 200);
        served.await_state("live", "running");
        served.note("live", "0");
        wait_until("it has written", || {
            served.text("live.jsonl").ends_with('\n')
        });
        trial.exact(served.text("live.jsonl"), notes(0..1));
    }),
    ("server: the pipeline is running", |trial| {
        let served = with_running_pipeline();
        trial.is_refused(
            &served,
            "DELETE /pipelines/live",
            Value::Null,
            409,
            "stop it first",
        );
        served.call("POST /pipelines/live/stop", Value::Null, 200);
        served.call("DELETE /pipelines/live", Value::Null, 204);
        trial.exact(served.get("/pipelines"), json!([]));
    }),
    ("server: it only shows pipelines", |trial| {
        let shown = tejo::web::Server::new()
            .listen("127.0.0.1:0")
            .start()
            .unwrap();
        let job = json!({ "name": "live", "app": "trouble", "params": {} }).to_string();
        let answer = crate::served::request(
            "POST",
            &format!("{}/api/v1/pipelines", shown.url()),
            &[],
            job.as_bytes(),
        );
        trial.advised(answer.unwrap().text, &["use `serve` to start others"]);
        shown.stop().unwrap();
        trial.exact(
            &with_running_pipeline().get("/pipelines")[0]["name"],
            &json!("live"),
        );
    }),
];
