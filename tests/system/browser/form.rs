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
fn a_refusal_is_in_view_and_takes_the_focus() {
    let served = Served::start();
    let browser = Browser::on_laptop();
    browser.visit(&served, "new?app=solar");
    browser.write("[name=name]", "refused");
    browser.write(IN, "api://");
    browser.write(OUT, "out.csv");
    browser.click("#common > summary");
    browser.write("[name='params.window']", &format!("0s{ENTER}"));
    browser.await_focus("#refusal");
    browser.assert_in_view("#refusal");
    assert!(browser.text("#refusal").starts_with("the window size"));
    browser.assert_calm();
}
