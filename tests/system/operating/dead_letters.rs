//! Dead letters that are corrected in their own format, and lists of them with a filter.

use super::*;

/// For `solar`, with the columns in an order of their own and a decimal comma.
const READINGS: &str = "value;time;sensor\n1,5;1700000000000;a\nhigh;1700000001000;a\n";

#[track_caller]
fn retry(served: &Served, letter: &Value, body: Value, status: u16) -> Value {
    let line = format!("POST /pipelines/p/dead-letters/{}/retry", letter["id"]);
    served.call(&line, body, status)
}

/// Corrects the bad row of [`READINGS`], wrongly at first.
fn correct_the_row(served: &Served) {
    wait_until("there is a letter", || !letters(served).is_empty());
    let letter = letters(served).remove(0);
    let format = json!({ "name": "csv", "columns": ["value", "time", "sensor"], "delimiter": ";" });
    assert_eq!(letter["format"], format);
    assert_eq!(letter["record"], "high;1700000001000;a");

    for (body, remedy) in [
        (json!({ "text": " \n" }), "give one record"),
        (json!({ "text": "1;2;a\n3;4;a" }), "without a header"),
        (json!({ "text": "1;2;a", "record": {} }), "not both"),
    ] {
        let refusal = retry(served, &letter, body, 422);
        assert_eq!(refusal["field"], "text");
        assert_says(&refusal["detail"], &[remedy]);
    }

    let again = retry(served, &letter, json!({ "text": "2,5;a" }), 200)["dead_again"].take();
    assert_says(&again["reason"], &["2 cells"]);
    assert_eq!(again["format"], format);
    retry(served, &letter, json!({}), 409);

    let row = json!({ "text": "2,5;1700000090000;\"two\nlines\"\n" });
    assert_eq!(
        retry(served, &again, row, 200),
        json!({ "dead_again": null })
    );
    assert!(letters(served).iter().all(|own| own["resent"] == true));
    let totals = served.get("/pipelines/p")["totals"].take();
    assert_eq!([&totals["records_in"], &totals["dead_letters"]], [4, 2]);
}

#[test]
fn a_row_of_csv_is_corrected_as_csv_after_its_pipeline_has_finished() {
    let served = Served::start();
    served.write("in.csv", READINGS);
    served.create("p", "solar", json!({ "in": "in.csv", "out": "out.jsonl" }));
    served.await_state("p", "finished");
    correct_the_row(&served);

    served.await_state("p", "finished");
    let result = served.json("out.jsonl").pop().unwrap();
    assert_eq!(result["sensor"], "two\nlines");
    assert_eq!(result["max"], 2.5);
}

#[test]
fn a_row_of_csv_is_corrected_as_csv_in_a_cluster_whose_nodes_count_the_graphs_actors() {
    let cluster = cluster_of_two();
    cluster.write("in.csv", READINGS);
    let params = json!({ "in": "in.csv", "out": "out.jsonl", "follow": true });
    cluster.submit("p", "solar", 2, params);
    let node = &cluster.nodes[1];
    correct_the_row(node);

    let nodes = node.get("/nodes");
    let counts = nodes.as_array().unwrap().iter();
    let counted: u64 = counts.map(|own| own["actors"].as_u64().unwrap()).sum();
    let graph = node.get("/pipelines/p/graph");
    assert_eq!(counted, graph["actors"].as_array().unwrap().len() as u64);
}

#[test]
fn a_late_record_that_is_sent_in_again_is_told_to_be_late_again() {
    let served = Served::start();
    served.create("p", "solar", json!({ "in": "api://", "out": "out.jsonl" }));
    served.await_state("p", "running");
    let reading = |time: u64| json!({ "sensor": "a", "time": time, "value": 1 });
    for time in [1_700_000_900_000, 1_700_000_000_000] {
        feed(&served, "readings", &reading(time).to_string());
    }
    wait_until("there is a letter", || !letters(&served).is_empty());
    let letter = letters(&served).remove(0);

    let refusal = retry(&served, &letter, json!({ "text": "a,1,1" }), 422);
    assert_says(&refusal["detail"], &["give a `record`"]);
    let again = retry(&served, &letter, json!({}), 200)["dead_again"].take();
    assert_says(&again["reason"], &["late"]);
    let on_time = json!({ "record": reading(1_700_000_900_000) });
    assert!(retry(&served, &again, on_time, 200)["dead_again"].is_null());
}

#[test]
fn a_filter_finds_a_letter_behind_many_megabytes_of_others() {
    let served = Served::start();
    let junk = format!("{}\n", "x".repeat(100_000)).repeat(400);
    served.write("in.jsonl", numbers(0..9) + "{\"NUMBER\":\"x\"}\n" + &junk);
    let params = json!({ "in": "in.jsonl", "even": "even.jsonl", "odd": "odd.jsonl" });
    served.create("p", "parity", params);
    served.await_state("p", "finished");

    let page = served.get("/pipelines/p/dead-letters?operator=parse");
    assert_eq!(page["letters"].as_array().unwrap().len(), 1);
    let none = served.get("/pipelines/p/dead-letters?operator=even");
    assert_eq!(none, json!({ "letters": [], "before": null }));
}

#[test]
fn letters_that_go_to_an_endpoint_of_the_users_keep_their_four_fields() {
    let scratch = Scratch::new();
    scratch.write("in.csv", READINGS);
    let run = "run solar --in in.csv --out out.jsonl --dead-letters own.jsonl";
    scratch.run(run, 0);
    let letter = scratch.json("own.jsonl").remove(0);
    assert_eq!(
        sorted(letter.as_object().unwrap().keys()),
        ["operator", "position", "reason", "record"]
    );
}

#[test]
fn a_corrected_late_record_is_no_copy_to_a_dedup_before_event_time() {
    let served = Served::start();
    served.create("p", "unique", json!({ "in": "api://", "out": "out.jsonl" }));
    served.await_state("p", "running");
    feed(&served, "events", "id,time\n1,5000\n2,1000\n");
    wait_until("there is a letter", || !letters(&served).is_empty());

    let corrected = json!({ "id": 2, "time": 6000 });
    let letter = letters(&served).remove(0);
    retry(&served, &letter, json!({ "record": corrected }), 200);
    assert_eq!(served.json("out.jsonl")[1..], [corrected]);
}
