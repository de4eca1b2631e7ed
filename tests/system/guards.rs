//! A server lets in only those whom it should, and its pipelines reach only what they may.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::{served::*, servers::*, support::*};

const TOKEN: &str = "a-token-that-changes";
const READ_TOKEN: &str = "a-token-that-only-looks";

#[test]
fn tokens_decide_who_may_look_and_who_may_change() {
    let scratch = Scratch::new();
    scratch.write("full", format!("{TOKEN}\r\n"));
    scratch.write("read", READ_TOKEN);
    scratch.write("short", "abc");
    assert_says(
        scratch.run("serve --listen 0.0.0.0:0", 2),
        &["needs a token"],
    );
    assert_says(
        scratch.run(
            "run parity --in - --even - --odd - --ui-listen 0.0.0.0:0",
            2,
        ),
        &["needs a token"],
    );
    assert_says(
        scratch.run("serve --listen 127.0.0.1:0 --token-file short", 2),
        &["16 or more"],
    );

    let mut served = Served::with(scratch, "--token-file full --read-token-file read");
    let bare = |served: &Served, path: &str| {
        request("GET", &format!("{}{path}", served.url), &[], b"")
            .unwrap()
            .status
    };
    assert_eq!(
        ["/", "/ui/app.js", "/healthz"].map(|path| bare(&served, path)),
        [200; 3]
    );
    assert_eq!(
        [
            "/metrics",
            "/api/v1/pipelines",
            "/%61pi/v1/pipelines",
            "/api/v1/events",
            "/api/v1/openapi.json"
        ]
        .map(|path| bare(&served, path)),
        [401; 5]
    );
    let job =
        json!({ "name": "p", "app": "trouble", "params": { "in": "api://", "out": "out.jsonl" } });
    for (token, look, change) in [
        (&TOKEN[..TOKEN.len() - 1], 401, 401),
        (READ_TOKEN, 200, 403),
        (TOKEN, 200, 201),
    ] {
        served.token = token.into();
        served.call("GET /pipelines", Value::Null, look);
        served.call("POST /pipelines", job.clone(), change);
    }
    assert_says(
        served.run(&format!("list --server {}", served.url), 1),
        &["TEJO_TOKEN"],
    );
    assert_says(
        served.run(
            &format!("stop p --token-file read --server {}", served.url),
            1,
        ),
        &["may look but not change"],
    );
}

#[test]
fn https_is_served_and_checked() {
    let scratch = Scratch::new();
    certificates(&scratch);
    let served = Served::with(scratch, "--tls-cert cert.pem --tls-key key.pem");
    let list = format!("list --server {}", served.url.replace("http", "https"));
    assert_says(
        served.run(&format!("{list} --ca ca.pem"), 0),
        &["no pipelines"],
    );
    assert_says(served.run(&list, 1), &["certificate"]);
}

#[test]
fn foreign_hosts_and_origins_are_refused_and_pages_have_a_policy() {
    let served = Served::with(Scratch::new(), "--host-name tejo.example");
    for (header, value, status) in [
        ("host", "other.example", 403),
        ("host", "localhost.other.example:80", 403),
        ("host", "192.0.2.1", 403),
        ("host", "tejo.example:443", 200),
        ("host", "[::1]:7878", 200),
        ("origin", "http://other.example", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("origin", &served.url, 200),
    ] {
        assert_eq!(
            served
                .send("GET /pipelines", &[(header, value)], b"")
                .status,
            status,
            "{header}: {value}"
        );
    }
    let page = request("GET", &served.url, &[], b"").unwrap();
    assert_says(
        page.headers["content-security-policy"].to_str().unwrap(),
        &["default-src 'none'", "script-src 'self';"],
    );
}

#[test]
fn no_endpoint_leaves_the_root() {
    let served = Served::start();
    let outside = Scratch::new();
    outside.write("secret.jsonl", notes("secret", 1));
    served.write("in.jsonl", notes("a", 1));
    symlink(outside.root(), served.path("door")).unwrap();
    symlink(outside.path("new.jsonl"), served.path("dangling.jsonl")).unwrap();
    let absolute = outside.path("secret.jsonl").display().to_string();
    let climbing = format!(
        "new/../../{}/secret.jsonl",
        outside.root().file_name().unwrap().display()
    );
    let certificate = format!("amqps://127.0.0.1:1?queue=q&ca={absolute}");
    for endpoint in [
        &*absolute,
        &climbing,
        "door/secret.jsonl",
        "door/new/out.jsonl",
        "dangling.jsonl",
        "-",
        "/dev/stdout",
        "state/pipelines",
        ".",
        &certificate,
        "kafka://127.0.0.1:1/t?kafka.plugin.library.paths=x",
    ] {
        for param in ["in", "out", "dead_letters"] {
            let mut params = json!({ "in": "in.jsonl", "out": "out.jsonl" });
            params[param] = endpoint.into();
            let problem = served.call(
                "POST /pipelines",
                json!({ "name": "p", "app": "trouble", "params": params }),
                422,
            );
            assert_eq!(
                problem["field"],
                format!("params.{param}"),
                "{endpoint}: {problem}"
            );
        }
    }
    let replay = json!({ "in": "api://", "out": "out.jsonl", "replay": "../../.." });
    assert_eq!(
        served.call(
            "POST /pipelines",
            json!({ "name": "p", "app": "trouble", "params": replay }),
            422
        )["field"],
        "params.replay"
    );

    // Links inside a folder: one that a source finds as it reads, and one among the files of a
    // lookup.
    std::fs::create_dir(served.path("folder")).unwrap();
    symlink(
        outside.path("secret.jsonl"),
        served.path("folder/ipma_a_2018.csv"),
    )
    .unwrap();
    served.create(
        "p",
        "trouble",
        json!({ "in": "folder", "out": "out.jsonl" }),
    );
    assert_says(
        &served.await_state("p", "failed")["error"],
        &["leaves the server's root"],
    );
    let gira = json!({ "travels": "in.jsonl", "jams": "in.jsonl", "irregularities": "in.jsonl", "weather": "folder", "out": "rows.jsonl" });
    served.call(
        "POST /pipelines",
        json!({ "name": "g", "app": "gira", "params": gira }),
        422,
    );
    assert_eq!(
        (
            served.text("out.jsonl"),
            outside.names(""),
            outside.text("secret.jsonl")
        ),
        (
            String::new(),
            vec!["secret.jsonl".into()],
            notes("secret", 1)
        )
    );
}

#[test]
fn hosts_can_be_limited_and_passwords_are_never_shown() {
    let redis = Redis::start();
    let other = free_port();
    let address = redis.url.rsplit_once('@').unwrap().1.trim_end_matches("/1");
    let served = Served::with(Scratch::new(), &format!("--allow-host {address}"));
    for refused in [
        format!("tcp://127.0.0.1:{other}"),
        format!("kafka://{address},127.0.0.1:{other}/t"),
    ] {
        let job = json!({ "name": "p", "app": "trouble", "params": { "in": refused, "out": "out.jsonl" } });
        assert_says(
            served.call("POST /pipelines", job, 422),
            &["params.in", "--allow-host"],
        );
    }
    served.create(
        "p",
        "trouble",
        json!({ "in": format!("{}?list=k", redis.url), "out": "out.jsonl" }),
    );
    served.create(
        "wrong",
        "trouble",
        json!({ "in": format!("{}?list=k", redis.url.replace("word", "wrong")), "out": "other.jsonl" }),
    );
    served.await_state("p", "running");
    served.await_state("wrong", "failed");
    let misplaced = [
        json!({ "name": "q", "app": "trouble", "parallelism": redis.url }),
        json!({ "name": "q", "app": "trouble", "params": { "in": "api://", "out": "q.jsonl", "delay_ms": redis.url } }),
    ];
    let refusals = misplaced
        .map(|job| served.call("POST /pipelines", job, 422).to_string())
        .concat();
    let shown = [
        served.get("/pipelines").to_string(),
        request("GET", &format!("{}/metrics", served.url), &[], b"")
            .unwrap()
            .text,
        served.text("log"),
        refusals,
    ]
    .concat();
    assert!(
        shown.contains(&format!("redis://…@{address}/1?list=k")) && !shown.contains("s3cret"),
        "{shown}"
    );
}

#[test]
fn the_servers_own_credentials_go_only_to_hosts_that_its_operator_names() {
    let redis = Redis::start();
    let scratch = Scratch::new();
    let address = redis.url.rsplit_once('@').unwrap().1;
    scratch.write(
        "job.toml",
        format!("app = 'trouble'\n[params]\nin = 'redis://{address}?list=k'\nout = 'out.jsonl'\n"),
    );
    for (flags, status) in [
        ("--state-dir a", 1),
        ("--state-dir b --allow-host 127.0.0.1", 0),
    ] {
        let listen = format!("127.0.0.1:{}", free_port());
        let log = std::fs::File::create(scratch.path("log")).unwrap();
        let _server = Program::of(
            scratch
                .command(&format!("serve --listen {listen} {flags}"))
                .env("TEJO_REDIS_PASSWORD", PASSWORD)
                .stderr(log),
        );
        scratch.await_log("listening on");
        scratch.run(&format!("submit job.toml --server {listen}"), status);
    }
}

#[test]
fn an_endpoint_that_is_parsed_on_another_thread_is_confined_too() {
    let redis = Redis::start();
    let outside = Scratch::new();
    let (listener, other) = crate::sockets::listener();
    listener.set_nonblocking(true).unwrap();
    let served = Served::with(Scratch::new(), &format!("--allow-host {}", redis.address()));
    served.write("in.jsonl", "1\n");
    let job = |param: &str, endpoint: &str| {
        let mut params = json!({ "in": "in.jsonl", "out": format!("{}?list=out", redis.url) });
        params[param] = endpoint.into();
        json!({ "name": param, "app": "elsewhere", "params": params })
    };
    let certificate = format!(
        "{}?list=k&ca={}",
        redis.url.replace("redis:", "rediss:"),
        outside.path("ca.pem").display()
    );
    let bucket = format!("s3://bucket?endpoint={}", other.replace("tcp", "http"));
    for (param, endpoint, says) in [
        ("in", &*other, "--allow-host"),
        ("out", &other, "--allow-host"),
        ("table", &other, "--allow-host"),
        ("table", &bucket, "--allow-host s3://bucket"),
        ("in", "-", "no standard input"),
        ("out", "/dev/null", "leaves the server's root"),
        ("out", &certificate, "leaves the server's root"),
        (
            "out",
            &format!("kafka://{}/t?kafka.client.id=x", redis.address()),
            "librdkafka",
        ),
    ] {
        assert_says(
            served.call("POST /pipelines", job(param, endpoint), 422),
            &[says],
        );
    }
    served.call(
        "POST /pipelines",
        job("lookup", &other.replace("tcp", "redis")),
        201,
    );
    assert_says(
        &served.await_state("lookup", "failed")["error"],
        &["--allow-host"],
    );
    assert!(listener.accept().is_err(), "something has connected");

    served.call("POST /pipelines", job("in", "in.jsonl"), 201);
    served.await_state("in", "finished");
    assert_eq!(redis.lines("out"), "1\n");
}
