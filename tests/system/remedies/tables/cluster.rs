//! The remedies of a cluster's set-up: its flags, etcd, the store and certificates.

use serde_json::json;

use super::{Case, Scenario, command_fails, new_cluster, with_s3};
use crate::{nodes::*, served::*, servers::*, support::*};

/// A node with these flags, whose files are in a folder of its own.
fn node(flags: &str) -> Served {
    Served::with(Scratch::new(), flags)
}

#[track_caller]
fn runs_a_job(scenario: &Scenario, node: &Served) {
    node.write("in.jsonl", numbers(0..10));
    node.create(
        "p",
        "parity",
        json!({ "in": "in.jsonl", "even": "even.jsonl", "odd": "odd.jsonl" }),
    );
    node.await_state("p", "finished");
    scenario.exact(node.text("even.jsonl"), parity_side(0..10, 0));
}

/// With the `wrong` flags a node fails, and with the `right` ones it runs a job. ETCD stands for a
/// cluster, DIR for the case's folder, and NODE for the flags of a node.
#[track_caller]
fn flags(scenario: &Scenario, wrong: &str, says: &str, right: &str) {
    let cluster = new_cluster(scenario);
    let fill = |flags: &str| {
        let flags = flags
            .replace("NODE", "--cluster ETCD --store DIR/store")
            .replace("ETCD", &cluster);
        flags.replace("DIR", scenario.root().to_str().unwrap())
    };
    scenario.fails(
        &format!("serve --listen 127.0.0.1:0 {}", fill(wrong)),
        &[says],
    );
    runs_a_job(scenario, &node(&fill(right)));
}

/// As [`flags`], for the URL of an etcd that wants TLS and a login.
#[track_caller]
fn secure_url(scenario: &Scenario, spoil: impl Fn(&str) -> String, says: &str) {
    let etcd = Service::etcd("127.0.0.1", true);
    flags(
        scenario,
        &format!("--store store --cluster {}", spoil(&etcd.url)),
        says,
        &format!("--store store --cluster {}", etcd.url),
    );
}

/// As [`flags`], for the URL of a store on S3.
#[track_caller]
fn store_url(scenario: &Scenario, name: &str, spoil: impl Fn(&str) -> String, says: &str) {
    let cluster = format!("--cluster {}", new_cluster(scenario));
    with_s3(scenario, |s3| {
        let url = s3.url.replace("cluster", name);
        scenario.fails(
            &format!(
                "serve --listen 127.0.0.1:0 {cluster} --store {}",
                spoil(&url)
            ),
            &[says],
        );
        runs_a_job(scenario, &node(&format!("{cluster} --store {url}")));
    })
}

fn make_certificates(scenario: &Scenario) {
    scenario.run("cluster certs --out certs --nodes n", 0);
}

/// Runs `cluster local` with one node at this port, and a job on it.
#[track_caller]
fn trial_cluster(scenario: &Scenario) {
    let port = free_port();
    let scratch = std::sync::Arc::new(Scratch::new());
    let program = scratch.spawn_logged(&format!("cluster local --nodes 1 --port {port}"));
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        scratch.await_log("The cluster is ready");
        runs_a_job(
            scenario,
            &Served::at(scratch.clone(), &format!("127.0.0.1:{port}")),
        );
    }));
    // A kill would leave its children behind.
    program.stop();
    outcome.unwrap();
}

pub const CASES: &[Case] = &[
    ("cluster: a node's flag alone", |scenario| {
        flags(
            scenario,
            "--store store",
            "add --cluster etcd://HOST:PORT",
            "NODE",
        )
    }),
    ("cluster: no store", |scenario| {
        flags(
            scenario,
            "--cluster ETCD",
            "add --store s3://BUCKET, or a folder",
            "NODE",
        )
    }),
    ("cluster: a store of another kind", |scenario| {
        flags(
            scenario,
            "--cluster ETCD --store gs://bucket",
            "neither s3://BUCKET/PREFIX nor a folder",
            "NODE",
        )
    }),
    ("cluster: a store with escapes", |scenario| {
        flags(
            scenario,
            "--cluster ETCD --store file://DIR/a%20b",
            "give the folder's plain path",
            "NODE",
        )
    }),
    ("cluster: a malformed URL", |scenario| {
        flags(
            scenario,
            "--store store --cluster 127.0.0.1",
            "not of the form etcd://",
            "NODE",
        )
    }),
    ("cluster: a lease", |scenario| {
        flags(
            scenario,
            "NODE --lease 1s",
            "choose from 2s to 10m",
            "NODE --lease 2s",
        )
    }),
    ("cluster: a node's name", |scenario| {
        flags(
            scenario,
            "NODE --node a/b",
            "a node's name",
            "NODE --node a-b",
        )
    }),
    ("cluster: no address", |scenario| {
        flags(
            scenario,
            "NODE --node-listen 7879",
            "write it as",
            "NODE --node-listen 127.0.0.1:0",
        )
    }),
    ("cluster: no port to advertise", |scenario| {
        let address = format!("127.0.0.1:{}", free_port());
        flags(
            scenario,
            "NODE --advertise 127.0.0.1",
            "write it as HOST:PORT",
            &format!("NODE --node-listen {address} --advertise {address}"),
        );
    }),
    ("cluster: a port in use", |scenario| {
        let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let wrong = format!("NODE --node-listen {}", taken.local_addr().unwrap());
        flags(
            scenario,
            &wrong,
            "choose another --node-listen",
            "NODE --node-listen 127.0.0.1:0",
        );
    }),
    ("cluster: unusable certificates", |scenario| {
        std::fs::create_dir(scenario.path("bad")).unwrap();
        for name in ["ca", "cert", "key"].iter() {
            scenario.write(&format!("bad/{name}.pem"), "");
        }
        make_certificates(scenario);
        flags(
            scenario,
            "NODE --node-certs DIR/bad",
            "make them with `cluster certs`",
            "NODE --node-certs DIR/certs/n",
        );
    }),
    ("cluster: certificates that exist", |scenario| {
        make_certificates(scenario);
        scenario.fails(
            "cluster certs --out certs --nodes n",
            &["is taken; remove it, or choose another name"],
        );
        std::fs::remove_dir_all(scenario.path("certs/n")).unwrap();
        make_certificates(scenario);
        let certificates = scenario.path("certs/n");
        runs_a_job(
            scenario,
            &node(&format!(
                "--cluster {} --store store --node-certs {}",
                new_cluster(scenario),
                certificates.display()
            )),
        );
    }),
    ("cluster: another store", |scenario| {
        let cluster = format!("--cluster {}", new_cluster(scenario));
        let store = scenario.path("store");
        let first = node(&format!("{cluster} --node a --store {}", store.display()));
        scenario.fails(
            &format!("serve --listen 127.0.0.1:0 {cluster} --node b --store other"),
            &["give all nodes the same --store"],
        );
        runs_a_job(scenario, &first);
        let second = node(&format!("{cluster} --node b --store {}", store.display()));
        scenario.exact(second.get("/nodes").as_array().unwrap().len(), 2);
    }),
    ("cluster: a name that is taken", |scenario| {
        let flags = format!(
            "--cluster {} --store {}",
            new_cluster(scenario),
            scenario.path("store").display()
        );
        let first = node(&format!("{flags} --node a"));
        let twin = scenario.spawn_logged(&format!("serve --listen 127.0.0.1:0 {flags} --node a"));
        scenario.await_log("give each its own --node");
        scenario.advised(scenario.text("log"), &["there is a node `a` already"]);
        drop(twin);
        runs_a_job(scenario, &first);
        scenario.exact(
            node(&format!("{flags} --node b"))
                .get("/nodes")
                .as_array()
                .unwrap()
                .len(),
            2,
        );
    }),
    ("cluster: a pin that no node has", |scenario| {
        let flags = format!("--cluster {} --store store", new_cluster(scenario));
        let mut first = node(&format!("{flags} --node a"));
        first.write("in.jsonl", notes("a", 3));
        let job = json!({ "name": "p", "app": "trouble", "params": { "in": "in.jsonl", "out": "out.jsonl", "pin": "notes=edge" } });
        scenario.advised(
            &first.call("POST /pipelines", job.clone(), 422)["detail"],
            &["start one with `--label edge`"],
        );
        first.process.take().unwrap().stop();
        let labelled = node(&format!("{flags} --node b --label edge"));
        labelled.write("in.jsonl", notes("a", 3));
        labelled.call("POST /pipelines", job, 201);
        labelled.await_state("p", "finished");
        scenario.exact(labelled.text("out.jsonl"), notes("a", 3));
    }),
    ("cluster: certificates without TLS", |scenario| {
        secure_url(
            scenario,
            |url| url.replace("etcds:", "etcd:"),
            "write etcds://",
        )
    }),
    ("cluster: a certificate with no key", |scenario| {
        secure_url(
            scenario,
            |url| url.split("&cert_key").next().unwrap().into(),
            "go together; give both",
        )
    }),
    ("cluster: an unknown option", |scenario| {
        secure_url(
            scenario,
            |url| url.replace("ca=", "authority="),
            "none of: ca, cert",
        )
    }),
    ("cluster: a wrong password", |scenario| {
        secure_url(
            scenario,
            |url| url.replace("s3cret", "wrong"),
            "check the user and password",
        )
    }),
    ("cluster: a certificate with a common name", |scenario| {
        let mut etcd = Service::etcd("127.0.0.1", true);
        let mut nameless = rcgen::CertificateParams::default();
        nameless.distinguished_name = rcgen::DistinguishedName::new();
        nameless
            .distinguished_name
            .push(rcgen::DnType::OrganizationName, "test");
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let authority =
            rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
                .unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        etcd.folder.append("ca.pem", authority.pem());
        etcd.folder.write(
            "nameless-cert.pem",
            nameless.signed_by(&key, &authority).unwrap().pem(),
        );
        etcd.folder.write("nameless-key.pem", key.serialize_pem());
        etcd.require_client_certificates();
        let right = etcd
            .url
            .replace("/cert.pem", "/nameless-cert.pem")
            .replace("/key.pem", "/nameless-key.pem");
        let with = |url: &str| format!("--store store --cluster {url}");
        flags(
            scenario,
            &with(&etcd.url),
            "a certificate with no common name",
            &with(&right),
        );
    }),
    ("cluster: keys in the store's URL", |scenario| {
        store_url(
            scenario,
            "url",
            |url| url.replace("s3://", "s3://me:word@"),
            "set AWS_ACCESS_KEY_ID",
        )
    }),
    ("cluster: no such bucket", |scenario| {
        let cluster = new_cluster(scenario);
        with_s3(scenario, |s3| {
            let flags = format!(
                "--cluster {cluster} --store {}",
                s3.url.replace("bucket", "store")
            );
            scenario.fails(
                &format!("serve --listen 127.0.0.1:0 {flags}"),
                &["has no such bucket; create it"],
            );
            s3.create_bucket("store");
            runs_a_job(scenario, &node(&flags));
        })
    }),
    ("cluster: wrong keys", |scenario| {
        let cluster = new_cluster(scenario);
        with_s3(scenario, |s3| {
            let flags = format!("--cluster {cluster} --store {}", s3.url);
            let mut command = scenario.command(&format!("serve --listen 127.0.0.1:0 {flags}"));
            command_fails(
                scenario,
                command.env("AWS_SECRET_ACCESS_KEY", "wrong"),
                &["check AWS_ACCESS_KEY_ID"],
            );
            runs_a_job(scenario, &node(&flags));
        })
    }),
    ("cluster: too many nodes", |scenario| {
        scenario.fails("cluster local --nodes 33", &["choose 1 to 32 nodes"]);
        trial_cluster(scenario);
    }),
    ("cluster: no etcd", |scenario| {
        command_fails(
            scenario,
            scenario.command("cluster local").env("PATH", "/nowhere"),
            &["install it"],
        );
        trial_cluster(scenario);
    }),
    ("cluster: a server's certificate with no key", |scenario| {
        certificates(scenario);
        let address = format!("127.0.0.1:{}", free_port());
        let command = format!("serve --listen {address} --tls-cert cert.pem");
        scenario.fails(
            &command,
            &["--tls-cert and --tls-key go together; give both"],
        );
        let _server = scenario.spawn_logged(&format!("{command} --tls-key key.pem"));
        scenario.await_log("listening on");
        scenario.exact(
            scenario
                .run(
                    &format!("list --json --server https://{address} --ca ca.pem"),
                    0,
                )
                .trim(),
            "[]",
        );
    }),
];
