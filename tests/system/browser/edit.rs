//! Changing a job in the pages: editing it, going back to a version, and copying it.

use super::*;

#[test]
fn a_failed_job_is_edited_and_started_on_a_phone_by_keyboard_alone() {
    let served = Served::start();
    served.write("in.jsonl", notes("mended", 3));
    let params = json!({ "in": "typo.jsonl", "out": "out.jsonl", "delay_ms": 1 });
    served.create("p", "trouble", params);
    served.await_state("p", "failed");
    let browser = Browser::on_phone();
    browser.visit(&served, "");

    browser.tab_to("#pipelines a");
    browser.press(ENTER);
    browser.await_text("#trouble", "typo.jsonl");
    browser.assert_no_sideways_scrolling();
    browser.tab_to("#edit");
    browser.press(ENTER);

    // Tab selects a field's text, so typing replaces it.
    browser.tab_to(IN);
    assert_eq!(browser.property(IN, "value"), "typo.jsonl");
    browser.press(&format!("in.json{ENTER}"));
    browser.await_text(&format!(".field:has({IN}) #refusal"), "in.json");
    browser.assert_in_view("#refusal");
    browser.assert_no_sideways_scrolling();
    browser.press(&format!("l{ENTER}"));

    browser.await_element("#review");
    assert_eq!(browser.text(".changes"), "In from typo.jsonl to in.jsonl");
    assert_eq!(served.get("/pipelines/p")["state"], "failed");
    browser.tab_to("dialog .primary");
    assert_eq!(browser.text(":focus"), "Apply and start");
    browser.press(ENTER);

    browser.await_text(".badge", "finished");
    browser.await_text(".heading", "version 2");
    assert_eq!(served.text("out.jsonl"), notes("mended", 3));
    assert!(browser.has_focus("main"));
    browser.assert_calm();
}

/// Starts `solar` as `p`, and waits until it has a window open.
fn start_solar(served: &Served) {
    served.write("in.csv", "sensor,time,value\na,1700000000000,5\n");
    let params = json!({ "in": "in.csv", "out": "out.jsonl", "follow": true, "window": "10s" });
    served.create("p", "solar", params);
    served.await_that("p", "has saved a reading", |solar| {
        solar["records_in"] == 1 && solar["checkpoint"].is_u64()
    });
}

#[test]
fn state_that_does_not_fit_is_given_up_only_when_asked_and_a_version_can_come_back() {
    let served = Served::start();
    start_solar(&served);
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/p/edit");

    browser.overwrite("[name='params.window']", &format!("20s{ENTER}"));
    browser.await_text("[data-outcome=does_not_fit]", "quality");
    browser.await_text("[data-outcome=kept]", "readings");
    browser.click("dialog .primary");
    browser.await_focus("[name=drop_state]");
    assert_eq!(served.get("/pipelines/p")["version"], 1);
    browser.press(" ");
    browser.click("dialog .primary");
    browser.await_text(".heading", "version 2");

    browser.click("a[href$='tab=versions']");
    browser.await_text("#versions", "Window from 10s to 20s");
    browser.click("#versions button");
    browser.await_text("#review", "Window from 20s to 10s");
    browser.click("#rewind");
    browser.await_text("[data-outcome=kept]", "quality");
    browser.click("dialog .primary");
    browser.await_text("#versions", "went back to version 1");

    // The reading from before the edit is in its window again.
    served.append("in.csv", "a,1700000900000,1\n");
    wait_until("the window closes", || !served.text("out.jsonl").is_empty());
    assert_eq!(served.json("out.jsonl")[0]["max"], 5.0);
    browser.assert_calm();
}

#[test]
fn a_copy_goes_on_from_a_savepoint() {
    let served = Served::start();
    start_solar(&served);
    served.call("POST /pipelines/p/savepoints", json!({ "name": "s" }), 201);
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/p?tab=recovery");

    browser.click("#savepoints a");
    browser.write("[name=name]", &format!("twin{ENTER}"));
    browser.await_text("#refusal", "out.jsonl");
    browser.overwrite(OUT, &format!("twin.jsonl{ENTER}"));
    browser.await_text("[data-outcome=kept]", "quality");
    browser.click("dialog .primary");
    browser.await_text(".heading h1", "twin");
    browser.await_text(".badge", "running");

    served.append("in.csv", "a,1700000900000,1\n");
    wait_until("both close the window", || {
        let rows = served.text("twin.jsonl");
        !rows.is_empty() && rows == served.text("out.jsonl")
    });
    assert_eq!(served.get("/pipelines/twin")["records_in"], 1);
    browser.assert_calm();
}

#[test]
fn an_edit_does_not_overwrite_one_that_was_made_meanwhile() {
    let served = Served::start();
    let mut params = json!({ "in": "api://", "out": "out.jsonl" });
    served.create("p", "trouble", params.clone());
    served.await_state("p", "running");
    let browser = Browser::on_laptop();
    browser.visit(&served, "pipelines/p/edit");
    browser.write("[name='params.delay_ms']", "2");

    params["max_restarts"] = 3.into();
    let change = json!({ "app": "trouble", "params": params });
    served.call("PUT /pipelines/p", change, 200);
    browser.press(ENTER);
    browser.await_text("#refusal", "Someone has changed the pipeline");

    browser.post("/refresh", json!({})).unwrap();
    browser.click("form .primary");
    browser.await_element("#review");
    assert_eq!(browser.text(".changes"), "Delay ms from its default to 2");
    browser.assert_calm();
}
