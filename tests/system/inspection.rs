//! Looking into a running pipeline: its graph, channels, state and dead letters.

use serde_json::{Value, json};

use crate::{served::*, support::*};

#[test]
fn the_graph_names_the_bottleneck_and_a_tap_shows_records() {
    let served = Served::start();
    served.write("in.jsonl", notes("<b>", 50_000));
    let params = json!({ "in": "in.jsonl", "out": "out.jsonl", "delay_ms": 5, "rate": 2000 });
    served.call(
        "POST /pipelines",
        json!({ "name": "p", "app": "trouble", "params": params, "parallelism": 2 }),
        201,
    );
    served.await_that("p", "is held back", |pipeline| {
        pipeline["bottleneck"] == "slow"
    });

    let graph = served.get("/pipelines/p/graph");
    let actor = |id: &Value| {
        graph["actors"]
            .as_array()
            .unwrap()
            .iter()
            .find(|actor| actor["id"] == *id)
    };
    assert!(
        graph["channels"]
            .as_array()
            .unwrap()
            .iter()
            .all(|channel| actor(&channel["from"]).and(actor(&channel["to"])).is_some())
    );
    assert_eq!(
        actor(&json!("slow/1")).unwrap()["node"],
        served.get("/nodes")[0]["id"]
    );
    let layout = served.get("/pipelines/p/layout?open=slow");
    assert_eq!(
        [&layout["boxes"], &layout["edges"]].map(|list| list.as_array().unwrap().len()),
        ["operators", "edges"].map(|name| graph[name].as_array().unwrap().len())
    );
    assert_eq!(
        served.get("/pipelines/p/history?of=slow")["paces"][0]["actors"]
            .as_array()
            .unwrap()
            .len(),
        2
    );

    let tap = |from, to| {
        served.get(&format!(
            "/pipelines/p/tap?from={from}&to={to}&count=2&wait_ms=30000"
        ))
    };
    assert_eq!(
        tap("slow", "out.encode"),
        json!(vec![
            json!({ "record": { "text": "<b>" }, "cut": false });
            2
        ])
    );
    assert_says(
        tap("notes/0", "notes.decode")[0]["record"]
            .as_str()
            .unwrap(),
        &["{\"text\":\"<b>\"}\n"],
    );
    served.call("GET /pipelines/p/tap?from=out&to=notes", Value::Null, 404);
    assert_says(
        served.send("GET /events?pipeline=p&count=2", &[], b"").text,
        &["event: pipeline\ndata: {", "\"bottleneck\":\"slow\""],
    );
}

#[test]
fn a_viewer_that_never_reads_holds_nothing_up() {
    use std::io::Write;
    let served = Served::start();
    served.create(
        "p",
        "trouble",
        json!({ "in": "api://", "out": "out.jsonl" }),
    );
    let viewer = |path: &str| {
        let mut stream = std::net::TcpStream::connect(&served.url[7..]).unwrap();
        write!(
            stream,
            "GET /api/v1/{path} HTTP/1.1\r\nHost: localhost\r\n\r\n"
        )
        .unwrap();
        stream
    };
    let mut viewers: Vec<_> = [
        "events?pipeline=p&channels=true",
        "pipelines/p/tap?from=notes&to=notes.decode&count=100&wait_ms=30000",
    ]
    .repeat(60)
    .into_iter()
    .map(viewer)
    .collect();
    wait_until("all places are taken", || {
        // The question itself may have held a place while the last viewer was turned away.
        viewers.push(viewer("events"));
        served.send("GET /events?count=1", &[], b"").status == 429
    });
    served.note("p", "through");
    wait_until("it is out", || served.json("out.jsonl").len() == 1);
    drop(viewers);
    wait_until("their places are free", || {
        served.send("GET /events?count=1", &[], b"").status == 200
    });
}

#[test]
fn a_stations_current_weather_is_looked_up() {
    let served = Served::start();
    served.call(
        "POST /pipelines",
        json!({ "name": "w", "app": "weather", "params": { "in": "api://", "out": "out.jsonl" }, "parallelism": 3 }),
        201,
    );
    let reading =
        |station, time, degrees| json!({ "station": station, "time": time, "temp_out_f": degrees });
    served.call(
        "POST /pipelines/w/sources/readings",
        json!([
            reading("a/b 1%", 2, 50),
            reading("a/b 1%", 1, 60),
            reading("7", 1, 32)
        ]),
        200,
    );
    served.await_that("w", "has them", |pipeline| pipeline["records_out"] == 3);
    assert_eq!(
        served.get("/pipelines/w/state/current/a%2Fb%201%25")["temperature"]["c"],
        10.0
    );
    assert_eq!(
        served.get("/pipelines/w/state/current/7")["temperature"]["c"],
        0.0
    );
    served.call("GET /pipelines/w/state/current/nowhere", Value::Null, 404);
    assert_says(
        served.call("GET /pipelines/w/state/clean/7", Value::Null, 404),
        &["expose_state"],
    );
}

#[test]
fn dead_letters_are_browsed_in_pages_and_sent_in_again_once() {
    let mut served = Served::start();
    served.write(
        "in.jsonl",
        numbers(0..1)
            + &(1..=120)
                .map(|line| format!("{{\"NUMBER\":\"no {line}\"}}\n"))
                .collect::<String>()
            + "{\"NUMBER\":2\n",
    );
    served.create("p", "parity", json!({ "in": "in.jsonl", "even": "even.jsonl", "odd": "odd.jsonl", "follow": true, "checkpoint_interval": "1h" }));
    wait_until("all are set aside", || {
        served
            .text("state/pipelines/p/state/dead-letters.jsonl")
            .matches('\n')
            .count()
            == 121
    });
    let mut lines = Vec::new();
    let mut query = Some(String::new());
    while let Some(before) = query {
        let page = served.get(&format!("/pipelines/p/dead-letters?operator=parse{before}"));
        lines.extend(
            page["letters"]
                .as_array()
                .unwrap()
                .iter()
                .map(|letter| letter["position"]["line"].as_u64().unwrap()),
        );
        query = page["before"]
            .as_u64()
            .map(|before| format!("&before={before}"));
    }
    assert!(lines.into_iter().eq((2..=121).rev()));

    let cut = |served: &Served| {
        served.get("/pipelines/p/dead-letters?operator=numbers.decode")["letters"][0].clone()
    };
    let resend = format!(
        "POST /pipelines/p/dead-letters/{}/resend",
        cut(&served)["id"]
    );
    served.call(&resend, json!({ "source": "even" }), 422);
    served.call(&resend, json!({ "record": { "NUMBER": "2" } }), 204);
    served.kill_and_restart();
    served.await_state("p", "running");
    assert_eq!(
        (served.text("even.jsonl"), &cut(&served)["resent"]),
        (parity_side(0..3, 0), &json!(true))
    );
    served.call(&resend, Value::Null, 409);
    served.call("POST /pipelines/p/dead-letters/3/resend", Value::Null, 404);
}
