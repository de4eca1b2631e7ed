//! The pages in Chromium, by WebDriver.

use std::{os::unix::fs::MetadataExt, process::Command};

use serde_json::{Value, json};

use crate::{nodes::*, served::*, servers::*, support::*};

struct Browser {
    session: String,
    _driver: Server,
    _folder: Scratch,
}

impl Browser {
    fn start() -> Self {
        let folder = Scratch::new();
        let port = free_port();
        let mut driver = Command::new("chromedriver");
        let driver = driver
            .arg(format!("--port={port}"))
            .env("HOME", folder.root())
            .env("TMPDIR", folder.root());
        let _driver = Server::start(driver, &folder, "chromium-driver", port);
        let flags = "--headless --disable-gpu --disable-quic --no-first-run \
             --disable-background-networking --disable-component-update --disable-sync \
             --window-size=1400,1000";
        let is_root = folder.root().metadata().unwrap().uid() == 0;
        let flags: Vec<_> = flags
            .split(' ')
            .chain(is_root.then_some("--no-sandbox"))
            .collect();
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let mut browser = Self {
            session: format!("http://127.0.0.1:{port}/session"),
            _driver,
            _folder: folder,
        };
        let session = browser
            .post("", json!({ "capabilities": { "alwaysMatch": wanted } }))
            .unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        let answer = request(
            "POST",
            &format!("{}{path}", self.session),
            &[],
            body.to_string().as_bytes(),
        )
        .unwrap();
        if answer.status == 200 {
            Ok(serde_json::from_str::<Value>(&answer.text).unwrap()["value"].take())
        } else {
            Err(answer.text)
        }
    }

    fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url })).unwrap();
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
        .unwrap()
    }

    /// Does something to an element as soon as a user could.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        wait_until(&format!("{selector} takes a {action}"), || {
            let found = self.post(
                "/element",
                json!({ "using": "css selector", "value": selector }),
            );
            let id = found.map(|found| {
                found
                    .as_object()
                    .unwrap()
                    .values()
                    .next()
                    .unwrap()
                    .as_str()
                    .unwrap()
                    .to_owned()
            });
            id.and_then(|id| self.post(&format!("/element/{id}/{action}"), body.clone()))
                .is_ok()
        });
    }

    #[track_caller]
    fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    #[track_caller]
    fn write(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({ "text": text }));
    }

    fn text(&self, selector: &str) -> String {
        let visible = format!(
            "[...document.querySelectorAll({})].filter(e => e.checkVisibility())",
            json!(selector)
        );
        self.evaluate(&format!("{visible}.map(e => e.innerText).join('\\n')"))
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    fn await_text(&self, selector: &str, part: &str) {
        wait_until(&format!("{selector} shows {part:?}"), || {
            self.text(selector).contains(part)
        });
    }

    /// No script has failed, and the policy has blocked nothing. Requests that were refused are not
    /// counted.
    #[track_caller]
    fn assert_calm(&self) {
        let log = self.post("/se/log", json!({ "type": "browser" })).unwrap();
        let entries = log
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["level"] == "SEVERE" && entry["source"] != "network");
        assert_eq!(entries.collect::<Vec<_>>(), [&Value::Null; 0]);
    }
}

const ENTER: &str = "\u{e007}";

#[test]
fn a_pipeline_is_started_watched_and_stopped() {
    let mut served = Served::start();
    let browser = Browser::start();
    let script =
        "<script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\">";
    served.write("in.jsonl", notes(script, 100_000));
    browser.open(&served.url);
    browser.await_text("#pipelines", "No pipelines yet");
    browser.click("a[href='#/new']");
    browser.write("[name=app]", "trouble");
    browser.click("summary");
    for (name, text) in [
        ("name", "notes"),
        ("params.in", "in.jsonl"),
        ("params.out", "out.jsonl"),
        ("params.delay_ms", "5"),
        ("params.rate", "2000"),
    ] {
        browser.write(&format!("[name='{name}']"), text);
    }
    browser.write(
        "[name='params.checkpoint_interval']",
        &format!("200{ENTER}"),
    );
    browser.await_text(".field:has([aria-invalid]) #refusal", "not a duration");
    browser.write(":focus", &format!("ms{ENTER}"));

    browser.await_text(".badge", "running");
    let count = || {
        browser
            .text(".figures div:first-child b")
            .replace(',', "")
            .parse::<u64>()
            .unwrap()
    };
    let before = count();
    wait_until("the count rises", || count() > before);
    browser.await_text("#verdict", "The bottleneck is slow.");
    browser.await_text(".operator.bottleneck", "slow");

    browser.click("button[data-id='slow>out.encode']");
    browser.await_text("#records", "<script>document.title");
    assert_eq!(
        browser.evaluate(
            "[document.title, document.querySelectorAll('main script, main img').length]"
        ),
        json!(["notes · Tejo", 0])
    );

    // By keyboard, and then from a link.
    browser.write("[data-opens=slow]", ENTER);
    browser.write("button[data-id='slow/0']", ENTER);
    browser.await_text(".inspector", "Waiting batches");
    let link = browser.evaluate("location.href");
    browser.open("about:blank");
    browser.open(link.as_str().unwrap());
    browser.await_text(".inspector h2", "slow/0");
    browser.await_text(".actor.chosen", "0");

    served.process = None;
    browser.await_text("#offline", "does not answer");
    served.kill_and_restart();
    wait_until("the page is back", || browser.text("#offline").is_empty());

    served.create(
        "other",
        "trouble",
        json!({ "in": "api://", "out": "other.jsonl" }),
    );
    browser.click("#stop");
    browser.await_text(".badge", "stopped");
    assert_eq!(served.get("/pipelines/notes")["state"], "stopped");

    browser.open(&format!("{}/#/pipelines/other", served.url));
    browser.await_text(".operator", "check");
    served.note("other", "panic");
    browser.await_text("#toasts", "check was restarted");
    browser.await_text(".operator:has([data-id=check]) .flag", "↻");
    browser.click("a[href$='tab=recovery']");
    browser.await_text("#restarts", "a note asked for it");
    served.await_that("other", "has set it aside", |pipeline| {
        pipeline["dead"] == 1 && pipeline["state"] == "running"
    });
    wait_until("the letter is written", || {
        served.get("/pipelines/other/dead-letters")["letters"][0].is_object()
    });
    browser.click("a[href$='tab=letters']");
    browser.click(".letters button");
    browser.act("dialog textarea", "clear", json!({}));
    browser.write("dialog textarea", r#"{"text": "calm"}"#);
    browser.click("dialog .primary");
    browser.await_text(".letters", "Sent in again");
    assert_eq!(served.text("other.jsonl"), notes("calm", 1));
    browser.assert_calm();
}

#[test]
fn a_read_only_token_signs_in_and_gets_no_controls() {
    let scratch = Scratch::new();
    scratch.write("full", "a-token-that-changes");
    scratch.write("read", "a-token-that-only-looks");
    let mut served = Served::with(scratch, "--token-file full --read-token-file read");
    let browser = Browser::start();
    served.token = served.text("full");
    served.create(
        "p",
        "trouble",
        json!({ "in": "api://", "out": "out.jsonl" }),
    );
    browser.open(&format!("{}/#/pipelines/p", served.url));
    browser.write("input[type=password]", &format!("wrong{ENTER}"));
    browser.await_text("main", "did not accept");
    browser.write("input[type=password]", &(served.text("read") + ENTER));
    browser.await_text(".badge", "running");
    assert_eq!(
        (browser.text("#access"), browser.text(".heading button")),
        ("Read-only".into(), String::new())
    );
    browser.open(&format!("{}/#/pipelines/%3Cb%3Enone", served.url));
    browser.await_text("main", "There is no pipeline <b>none");
    browser.assert_calm();
}

#[test]
fn a_cluster_shows_its_nodes_and_a_failover() {
    let mut cluster = Cluster::of_three(false);
    let browser = Browser::start();
    let mut solar = Solar::start(&cluster, 2, "rows.jsonl");
    browser.open(&format!(
        "{}/#/pipelines/solar?open=quality",
        cluster.nodes[2].url
    ));
    browser.write("input[type=password]", &format!("{TOKEN}{ENTER}"));
    let homes = || browser.text(".actor small").replace('\n', " ");
    wait_until("its actors are on all nodes", || homes() == "n0 n1 n2");
    solar.go_on(&cluster);
    browser.await_text("button[data-id='event_time>quality'] .remote", "kB/s");
    browser.click(".nodes button:nth-child(2)");
    wait_until("the others' actors fade", || {
        browser.text(".actor:not(.faded) small") == "n1"
    });

    cluster.kill(0);
    browser.await_text("#leaderless", "lost the cluster's leader");
    browser.await_text("#toasts", "Failover: node n1 has taken the lead");
    wait_until("its actors have moved", || {
        browser.text("#leaderless").is_empty() && ["n1 n1 n2", "n1 n2 n2"].contains(&&*homes())
    });
    browser.click("#to-nodes");
    browser.await_text("#nodes tbody tr:first-child", "leader");
    cluster.start(0);
    browser.await_text("#nodes tbody tr:first-child", "n0");
    cluster.nodes[0].process.take().unwrap().stop();
    browser.await_text("#nodes tbody tr:first-child", "gone");
    browser.assert_calm();
}
