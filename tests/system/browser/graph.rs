//! The live graph: that it can be read, and that it shows what matters.

use super::*;

/// A script that holds if no edge's label is covered by a label or a box, or cut off by the frame.
pub(super) const LABELS_ARE_WHOLE: &str = "[...document.querySelectorAll('.edge')].every(label => {
    const own = label.getBoundingClientRect();
    const frame = document.querySelector('.stage').getBoundingClientRect();
    const isApart = other => own.right <= other.left || other.right <= own.left
        || own.bottom <= other.top || other.bottom <= own.top;
    const others = [...document.querySelectorAll('.edge, .operator')].filter(one => one != label);
    return own.left >= frame.left && own.right <= frame.right
        && others.every(other => isApart(other.getBoundingClientRect()));
})";

#[test]
fn giras_graph_can_be_read_and_keeps_its_selection() {
    let served = Served::start();
    let events = tejo_apps::synthetic::Synthetic::new(600);
    events.gira(served.root()).unwrap();
    let params = json!({
        "travels": "travels.jsonl", "jams": "jams.jsonl", "irregularities": "irregularities.jsonl",
        "weather": "weather", "out": "out.jsonl", "rate": 20, "follow": true, "max_delay": "1ms",
    });
    served.create("gira", "gira", params);
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/gira");
    browser.await_element(".operator");

    let height = browser.property(".face", "getBoundingClientRect().height");
    assert!(height.as_f64().unwrap() > 50.0, "a box is {height} px high");
    let cut_names = "[...document.querySelectorAll('.face strong')]\
         .filter(name => name.scrollWidth > name.clientWidth).map(name => name.innerText)";
    assert_eq!(browser.evaluate(cut_names), json!([]));
    let opener = browser.property("[data-opens=travels]", "ariaLabel");
    assert_eq!(opener, "1 actor of travels");

    // Labels are at their widest in a cluster, where they also give bytes a second.
    browser.evaluate("document.querySelectorAll('.edge').forEach(e => e.style.minWidth = '280px')");
    browser.await_true(LABELS_ARE_WHOLE);

    // The synthetic events are years old.
    browser.await_element("#replay");
    assert!(!browser.text(".inspector").contains("years"));

    browser.write("button[data-id=second_join]", ENTER);
    browser.await_text(".inspector h2", "second_join");
    browser.click("a[href$='tab=recovery']");
    browser.await_element("#savepoints");
    browser.click(".tabs a:first-child");
    browser.await_text(".inspector h2", "second_join");
    browser.assert_in_view(".chosen");
    browser.assert_calm();
}

#[test]
fn the_bottleneck_is_brought_into_view() {
    let served = Served::start();
    served.write("in.jsonl", notes("slow", 100_000));
    let params = json!({ "in": "in.jsonl", "out": "out.jsonl", "delay_ms": 5, "rate": 2000 });
    let job = json!({ "name": "p", "app": "trouble", "params": params, "parallelism": 1 });
    served.call("POST /pipelines", job, 201);
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/p?open=notes,notes.decode,check");

    browser.await_text(".operator.bottleneck", "slow");
    wait_until("it is in view", || browser.is_in_view(".bottleneck"));
    assert_ne!(browser.property(".viewport", "scrollTop"), 0);
    browser.assert_calm();
}
