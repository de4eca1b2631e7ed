//! A `serve` process, and requests to it.

use std::{ops::Deref, sync::Arc};

use serde_json::{Value, json};

use crate::{servers::free_port, support::*};

pub struct Answer {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub text: String,
}

/// A request to a loopback server that a test has started.
pub fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) -> Result<Answer, ureq::Error> {
    let agent: ureq::Agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .build()
        .into();
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, *value)
    });
    let mut response = agent.run(request.body(body).unwrap())?;
    let text = response
        .body_mut()
        .with_config()
        .limit(1 << 30)
        .read_to_string()?;
    Ok(Answer {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        text,
    })
}

/// It dereferences to its folder, which is its root and holds its state folder `state`.
pub struct Served {
    /// It is dropped before the folder.
    pub process: Option<Program>,
    scratch: Arc<Scratch>,
    flags: String,
    pub url: String,
    /// Sent with each call.
    pub token: String,
}

impl Deref for Served {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Served {
    pub fn start() -> Self {
        Self::with(Scratch::new(), "")
    }

    pub fn with(scratch: Scratch, flags: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let flags = format!("serve --listen {address} --state-dir state --root . {flags}");
        let mut served = Self {
            flags,
            ..Self::at(scratch.into(), &address)
        };
        served.kill_and_restart();
        served
    }

    /// For a process that someone else starts.
    pub fn at(scratch: Arc<Scratch>, address: &str) -> Self {
        Self {
            process: None,
            scratch,
            flags: String::new(),
            url: format!("http://{address}"),
            token: String::new(),
        }
    }

    pub fn kill_and_restart(&mut self) {
        self.process = None;
        self.process = Some(self.spawn_logged(&self.flags));
        self.await_log("listening on");
    }

    /// `line` is a method and a path below `/api/v1`.
    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let bearer = format!("Bearer {}", self.token);
        request(
            method,
            &format!("{}/api/v1{path}", self.url),
            &[headers, &[("authorization", &bearer)]].concat(),
            body,
        )
        .unwrap()
    }

    /// Checks the status, and gives the answer.
    #[track_caller]
    pub fn call(&self, line: &str, body: Value, status: u16) -> Value {
        let answer = self.send(
            line,
            &[],
            if body.is_null() {
                String::new()
            } else {
                body.to_string()
            }
            .as_bytes(),
        );
        assert_eq!(answer.status, status, "{line}: {}", answer.text);
        assert!(status < 400 || answer.headers["content-type"] == "application/problem+json");
        serde_json::from_str(&answer.text).unwrap_or_default()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), Value::Null, 200)
    }

    #[track_caller]
    pub fn create(&self, name: &str, app: &str, params: Value) {
        self.call(
            "POST /pipelines",
            json!({ "name": name, "app": app, "params": params }),
            201,
        );
    }

    #[track_caller]
    pub fn await_that(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut pipeline = Value::Null;
        wait_until(&format!("{name} {what}"), || {
            pipeline = self.get(&format!("/pipelines/{name}"));
            assert!(
                holds(&pipeline) || pipeline["state"] != "failed",
                "{pipeline}"
            );
            holds(&pipeline)
        });
        pipeline
    }

    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) -> Value {
        self.await_that(name, state, |pipeline| pipeline["state"] == state)
    }

    /// Posts to the source of a `trouble` pipeline.
    #[track_caller]
    pub fn note(&self, name: &str, text: &str) {
        self.call(
            &format!("POST /pipelines/{name}/sources/notes"),
            json!({ "text": text }),
            200,
        );
    }
}

/// Input for `trouble`.
pub fn notes(text: &str, count: usize) -> String {
    format!("{}\n", json!({ "text": text })).repeat(count)
}
