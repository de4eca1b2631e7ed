//! What the pages tell someone who runs a job: why nothing comes out, its totals and its log.

use super::*;

#[test]
fn a_silent_input_is_named_in_the_list_the_heading_and_the_graph() {
    let served = Served::start();
    let events = tejo_apps::synthetic::Synthetic::new(600);
    events.gira(served.root()).unwrap();
    served.write("jams.jsonl", "");
    let params = json!({
        "travels": "travels.jsonl", "jams": "jams.jsonl", "irregularities": "irregularities.jsonl",
        "weather": "weather", "out": "out.jsonl", "follow": true, "rate": 2,
    });
    served.create("gira", "gira", params);
    let browser = Browser::on_laptop();

    browser.visit(&served, "");
    browser.await_text(".remark.warn", "waits for jams");
    browser.click("#pipelines a");
    browser.await_text("#trouble", "waits for jams");
    browser.await_text(".operator:has([data-id=jams]) .flag", "Awaited");
    browser.await_text(".operator.troubled .flag", "Held up");
    wait_until("it is in view", || browser.is_in_view(".troubled"));
    browser.await_text("#sources", "silent for");
    browser.await_text(".face[data-id=travels]", "lag ");

    browser.click("#verdict button");
    browser.await_text("#wait", "jams");
    browser.assert_calm();
}

#[test]
fn totals_and_the_log_last_through_a_restart_of_the_server() {
    let mut served = Served::start();
    served.write("in.jsonl", notes("good", 3) + "not a note\n");
    let params = json!({ "in": "in.jsonl", "out": "out.jsonl" });
    served.create("p", "trouble", params);
    let totals = served.await_state("p", "finished")["totals"].take();
    served.process.take().unwrap().stop();
    served.kill_and_restart();
    let browser = Browser::on_laptop();

    browser.visit(&served, "pipelines/p?tab=log");
    browser.await_text(".badge", "finished");
    let figures = browser.text(".figures b");
    let read = totals["records_in"].to_string();
    assert_ne!(read, "0");
    let shown: Vec<_> = figures.lines().take(4).collect();
    assert_eq!(shown, [&read, "3", "–", "1"]);
    browser.await_text("#log", "finished");

    // New lines follow by themselves, and the filter leaves the lesser ones out.
    let savepoint = json!({ "name": "at-the-end" });
    served.call("POST /pipelines/p/savepoints", savepoint, 201);
    browser.await_text("#log", "at-the-end");
    browser.write("#level", "error");
    browser.await_text("main", "There are no such lines yet.");
    assert!(browser.has_focus("#level"));

    browser.write("#server-level", "w");
    wait_until("the server's level is set", || {
        served.get("/log-level")["level"] == "warn"
    });
    browser.assert_calm();
}
