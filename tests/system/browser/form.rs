//! The form of a new pipeline: what it refuses, and what it remembers.

use super::{user::*, *};

#[test]
fn what_was_typed_is_kept_but_a_password_is_never_stored() {
    let served = guarded_server();
    let browser = Browser::on_laptop();
    let login = "amqp://me:hunter2@127.0.0.1:1?queue=q";
    let typed = || {
        browser.await_element(IN);
        ["[name=app]", "[name=name]", IN, OUT].map(|field| browser.property(field, "value"))
    };
    let all = ["solar", "kept", login, "redis://you:swordfish"];

    browser.visit(&served, "new?app=trouble");
    browser.sign_in(FULL_TOKEN);
    browser.write("[name=name]", "kept");
    browser.write(IN, login);
    browser.write(OUT, "redis://you:swordfish");
    browser.write("[name='params.delay_ms']", "7");
    browser.write("[name=app]", "solar");
    assert_eq!(typed(), all);

    browser.click(".top nav a");
    browser.await_text("h1", "Pipelines");
    browser.post("/back", json!({})).unwrap();
    assert_eq!(typed(), all);

    // The server has been given another token.
    browser.evaluate("sessionStorage.setItem('token', 'an-outdated-token')");
    browser.click(".actions .primary");
    browser.sign_in(FULL_TOKEN);
    assert_eq!(typed(), all);

    browser.post("/refresh", json!({})).unwrap();
    let withheld = "amqp://•••@127.0.0.1:1?queue=q";
    assert_eq!(typed(), ["solar", "kept", withheld, "redis://•••"]);
    let stored = browser.evaluate("JSON.stringify([sessionStorage, localStorage])");
    for password in ["hunter2", "swordfish"] {
        assert!(!stored.to_string().contains(password), "{stored}");
    }
    browser.click(".actions .primary");
    browser.await_text(&format!(".field:has({IN}) #refusal"), "Type yours again");

    browser.write("[name=app]", "trouble");
    assert_eq!(browser.property("[name='params.delay_ms']", "value"), "7");
    browser.click("#draft button");
    assert_eq!(browser.property("[name=name]", "value"), "");
    assert_eq!(served.get("/pipelines"), json!([]));
    browser.assert_calm();
}

#[test]
fn a_refusal_is_shown_at_its_field_and_nothing_is_created() {
    let served = Served::start();
    served.write("in.csv", "sensor,time,value\na,1700000000000,1\n");
    let browser = Browser::on_laptop();
    browser.visit(&served, "new?app=solar");
    browser.write("[name=name]", "refused");
    browser.write(OUT, "out.csv");
    browser.click("#common > summary");
    // This is right, and must not get the blame.
    browser.write("[name='params.slide']", "1m");

    for (param, wrong, cause, right) in [
        ("in", "missing.csv", "missing.csv", "in.csv"),
        ("window", "0s", "zero", "1m"),
        ("rate", "0", "0 records a second", "100"),
        ("min", "2000", "every value would be a fault", "0"),
        ("time_zone", "Mars", "not a time zone", "UTC"),
        ("pin", "nothing=edge", "no operator", ""),
    ] {
        let field = format!("[name='params.{param}']");
        browser.write(&field, &format!("{wrong}{ENTER}"));
        browser.await_text(&format!(".field:has({field}) #refusal"), cause);
        assert!(browser.has_focus(&field), "{param}");
        browser.assert_in_view("#refusal");
        assert!(!browser.text("#refusal").contains("params"), "{param}");
        browser.press(&(BACKSPACE.repeat(wrong.len()) + right));
    }

    // With two such faults the server cannot tell which field is meant.
    browser.overwrite("[name='params.rate']", "0");
    browser.overwrite("[name='params.min']", &format!("2000{ENTER}"));
    browser.await_focus("form > #refusal");
    browser.assert_in_view("#refusal");
    assert_eq!(served.get("/pipelines"), json!([]));
    browser.assert_calm();
}
