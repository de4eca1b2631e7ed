//! What a pipeline's page tells beside its graph: keys, tapped records, charts and dead letters.

use super::*;

#[test]
fn keys_are_listed_and_looked_up_without_scrolling() {
    let served = Served::start();
    served.write("in.jsonl", numbers_from(0..60));
    let params = json!({ "in": "in.jsonl", "size": 3, "follow": true });
    served.create("p", "hoard", params);
    served.await_that("p", "has read all", |hoard| hoard["records_out"] == 60);
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/p?select=heap");

    browser.await_element("#lookup input");
    browser.assert_in_view("#lookup input");
    browser.write("#lookup input", &format!(" 7 {ENTER}"));
    browser.await_text("#state", "xxx");
    browser.assert_in_view("#state");

    browser.overwrite("#lookup input", &format!("99{ENTER}"));
    browser.await_text("#state code", "99");
    assert!(!browser.text("#state").contains('`'));

    browser.click("#list-keys");
    browser.await_text("#list-keys", "List more keys");
    browser.click("#list-keys");
    browser.await_text("#list-keys", "List the keys again");
    let keys = browser.text("#keys button");
    let keys = sorted(keys.lines().map(|key| key.parse::<u32>().unwrap()));
    assert_eq!(keys, Vec::from_iter(0..60));
    browser.click("#keys button");
    browser.await_text("#state", "xxx");
    browser.assert_calm();
}

fn numbers_from(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
fn the_tap_shows_all_of_a_slow_stream() {
    let served = Served::start();
    let note = |number| notes(&format!("note {number}."), 1);
    served.write("in.jsonl", (0..2000).map(note).collect::<String>());
    let params = json!({ "in": "in.jsonl", "out": "out.jsonl", "rate": 4 });
    served.create("p", "trouble", params);
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/p?select=slow>out.encode");

    browser.await_true("document.querySelectorAll('#records li').length >= 12");
    let text = browser.text("#records pre");
    let digits = text.split(|character: char| !character.is_ascii_digit());
    let seen = sorted(digits.filter_map(|number| number.parse::<usize>().ok()));
    assert_eq!(seen, Vec::from_iter(seen[0]..seen[0] + seen.len()));
    browser.assert_calm();
}

#[test]
fn a_charts_line_breaks_only_where_samples_are_missing() {
    let served = Served::start();
    let browser = Browser::start();
    browser.visit(&served, "");
    // Gives the number of pieces of a line through points `[second, value]`.
    let pieces = |points: Value| {
        browser.evaluate(&format!(
            "import('{url}/ui/charts.js').then(({{ chart }}) => {{
                const plot = chart('', String, {{ only: point => point.value ?? undefined }}, 1);
                plot.show({points}.map(([second, value]) => ({{ at: second * 1000, value }})));
                const path = plot.element.querySelector('.plot .line').getAttribute('d');
                return path.match(/M/g).length;
            }})",
            url = served.url
        ))
    };

    assert_eq!(pieces(json!([[0, 1], [10, 2], [20, 1], [30, 2]])), 1);
    let now_and_then = (0..20).map(|second| json!([second, (second % 6 == 0).then_some(1)]));
    assert_eq!(pieces(now_and_then.collect()), 1);
    assert_eq!(pieces(json!([[0, 1], [1, 1], [2, 1], [60, 1], [61, 1]])), 2);
}

#[test]
fn a_double_click_shows_older_dead_letters_once() {
    let served = Served::start();
    let rows = "a,1700000000000,oops\n".repeat(120);
    served.write(
        "in.csv",
        format!("sensor,time,value\na,1700000000000,1\n{rows}"),
    );
    served.create("p", "solar", json!({ "in": "in.csv", "out": "out.csv" }));
    served.await_state("p", "finished");
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/p?tab=letters");

    browser.await_text(".letters li code", "oops");
    assert!(!browser.text(".letters").contains('`'));
    browser.double_click("#older");
    browser.await_element("#older:not([aria-busy])");
    assert_eq!(browser.count(".letters li"), 100);
    browser.write("#older", ENTER);
    wait_until("all are shown", || browser.count(".letters li") == 120);
    browser.await_focus("main *");
    browser.assert_calm();
}

#[test]
fn a_csv_letter_is_corrected_as_csv_and_one_that_is_late_again_says_so() {
    let served = Served::start();
    served.write(
        "in.csv",
        "sensor;time;value\na;1700000000000;1\nb;1700000000000;oops\n",
    );
    let params = json!({ "in": "in.csv", "out": "out.csv", "follow": true });
    served.create("p", "solar", params);
    served.await_that("p", "has a letter", |solar| {
        solar["totals"]["dead_letters"] == 1
    });
    wait_until("the letter is written", || {
        served.get("/pipelines/p/dead-letters")["letters"][0].is_object()
    });
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/p?tab=letters");

    browser.click(".letters button");
    browser.await_text("dialog code", "sensor;time;value");
    let record = browser.property("dialog textarea", "value");
    assert_eq!(record, "b;1700000000000;oops");
    browser.overwrite("dialog textarea", "b;1600000000000;2");
    browser.click("dialog .primary");
    browser.await_text("dialog .notice", "set aside again");
    assert_eq!(browser.text("#toasts"), "");

    // The row has decoded, so the new letter is a record.
    browser.await_text("dialog small", "as JSON");
    let record = json!({ "sensor": "b", "time": 1_700_000_000_000_i64, "value": 2 });
    browser.overwrite("dialog textarea", &record.to_string());
    browser.click("dialog .primary");
    browser.await_text("#toasts", "The record has gone in.");
    browser.await_focus(".letters *, .letters");
    served.append("in.csv", "a;1700000900000;1\n");
    wait_until("its window is written", || {
        served.text("out.csv").contains("\nb,")
    });
    browser.assert_calm();
}
