//! A cluster of real processes, with its own etcd and S3 server.

mod set_up;

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    ops::Deref,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use serde_json::{Value, json};

use crate::{served::*, servers::*, support::*};

/// Each listens on all of `host`, and with `is_secure` wants TLS and a login.
pub struct Service {
    server: Option<Server>,
    pub folder: Scratch,
    command: Command,
    pub port: u16,
    pub url: String,
}

impl Service {
    pub fn etcd(host: &str, is_secure: bool) -> Self {
        let folder = Scratch::new();
        let [port, peer] = [free_port(), free_port()];
        let options = certificates(&folder);
        let s = if is_secure { "s" } else { "" };
        let also = if host == "127.0.0.1" {
            String::new()
        } else {
            format!(",http{s}://127.0.0.1:{port}")
        };
        let tls = if is_secure {
            "--cert-file cert.pem --key-file key.pem --bcrypt-cost 4"
        } else {
            ""
        };
        let mut command = Command::new("etcd");
        command.args(
            format!(
                "--data-dir data --listen-client-urls http{s}://{host}:{port}{also} \
                 --advertise-client-urls http{s}://{host}:{port} --listen-peer-urls \
                 http://127.0.0.1:{peer} --initial-advertise-peer-urls http://127.0.0.1:{peer} \
                 --initial-cluster default=http://127.0.0.1:{peer} {tls}"
            )
            .split_whitespace(),
        );
        let url = match is_secure {
            true => format!("etcds://tejo:{PASSWORD}@{host}:{port}/shop?{options}"),
            false => format!("etcd://{host}:{port}"),
        };
        let mut etcd = Self {
            server: None,
            folder,
            command,
            port,
            url,
        };
        etcd.start();
        let setup = [
            "user add root:secret",
            &format!("user add tejo:{PASSWORD}"),
            "role add tejo",
            "user grant-role tejo tejo",
        ];
        for step in setup
            .into_iter()
            .chain([
                "role grant-permission tejo --prefix readwrite /shop/",
                "auth enable",
            ])
            .filter(|_| is_secure)
        {
            etcd.control(&format!(
                "--cacert ca.pem --endpoints https://127.0.0.1:{port} {step}"
            ));
        }
        etcd
    }

    pub fn create_bucket(&self, name: &str) {
        let mut curl = Command::new("curl");
        curl.args([
            "--fail",
            "--silent",
            "--noproxy",
            "*",
            "--request",
            "PUT",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
        ]);
        // The hash of an empty body, which older versions of curl leave out.
        curl.args([
            "--header",
            "x-amz-content-sha256: \
             e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        ]);
        curl.args([
            "--user",
            &format!("tejo:{PASSWORD}"),
            &format!("http://127.0.0.1:{}/{name}", self.port),
        ]);
        assert!(curl.status().unwrap().success());
    }

    /// Restarts a secure etcd so that it checks its clients' certificates.
    pub fn require_client_certificates(&mut self) {
        self.kill();
        self.command
            .args(["--client-cert-auth", "--trusted-ca-file", "ca.pem"]);
        self.start();
    }

    pub fn control(&self, arguments: &str) {
        let mut command = Command::new("etcdctl");
        command.args(
            (!arguments.contains("--endpoints"))
                .then(|| format!("--endpoints=127.0.0.1:{}", self.port)),
        );
        let output = command
            .args(arguments.split(' '))
            .current_dir(self.folder.root())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    /// `None` if MinIO is not installed.
    pub fn s3(host: &str, is_secure: bool) -> Option<Self> {
        if Command::new("minio")
            .arg("--version")
            .stdout(Stdio::null())
            .status()
            .is_err()
        {
            not_run("`minio` for S3");
            return None;
        }
        let folder = Scratch::new();
        let port = free_port();
        let mut command = Command::new("minio");
        std::fs::create_dir_all(folder.path("data/bucket")).unwrap();
        let mut url = format!("s3://bucket/cluster?endpoint=http://{host}:{port}");
        if is_secure {
            certificates(&folder);
            folder.rename("cert.pem", "public.crt");
            folder.rename("key.pem", "private.key");
            url = format!(
                "{}&ca={}",
                url.replace("http", "https"),
                folder.path("ca.pem").display()
            );
        }
        // In a namespace of its own, every address is the test's.
        let address = format!("{}:{port}", if host == "127.0.0.1" { host } else { "" });
        command
            .args([
                "server",
                "data",
                "--quiet",
                "--certs-dir",
                ".",
                "--address",
                &address,
            ])
            .env("HOME", folder.root());
        command.envs([
            ("MINIO_ROOT_USER", "tejo"),
            ("MINIO_ROOT_PASSWORD", PASSWORD),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ]);
        let mut store = Self {
            server: None,
            folder,
            command,
            port,
            url,
        };
        store.start();
        Some(store)
    }

    pub fn start(&mut self) {
        self.server = Some(Server::start(
            &mut self.command,
            &self.folder,
            "etcd-server or minio",
            self.port,
        ));
    }

    pub fn kill(&mut self) {
        self.server = None;
    }
}

/// Passes connections on to the server at this port, and gives its own port. `is_answered` sees
/// each piece of a request before the server does. If it says no, the connection is closed in place
/// of the answer.
pub fn relay(port: u16, is_answered: impl Fn(&[u8]) -> bool + Send + Sync + 'static) -> u16 {
    fn relay_bytes(
        mut from: TcpStream,
        mut to: TcpStream,
        passes: impl Fn(&[u8]) -> bool + Send + 'static,
    ) {
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = from.read(&mut buffer)
                && passes(&buffer[..count])
                && to.write_all(&buffer[..count]).is_ok()
            {}
            let _ = to.shutdown(Shutdown::Both);
        });
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let is_answered = Arc::new(is_answered);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else {
                continue;
            };
            let is_lost = Arc::new(AtomicBool::new(false));
            let loses = is_lost.clone();
            let is_answered = is_answered.clone();
            relay_bytes(
                client.try_clone().unwrap(),
                server.try_clone().unwrap(),
                move |request| {
                    loses.fetch_or(!is_answered(request), SeqCst);
                    true
                },
            );
            relay_bytes(server, client, move |_| !is_lost.load(SeqCst));
        }
    });
    own_port
}

pub const TOKEN: &str = "a-token-for-the-cluster";

/// It dereferences to the folder that all nodes have as their root. Node number 0 is `n0`.
pub struct Cluster {
    pub nodes: Vec<Served>,
    /// By node: what its command begins with, and its own flags.
    pub ways: Vec<(String, String)>,
    pub etcd: Service,
    pub s3: Option<Service>,
    scratch: Arc<Scratch>,
}

impl Deref for Cluster {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Cluster {
    /// No node is started yet.
    pub fn with(etcd: Service, s3: Option<Service>, hosts: &[&str]) -> Self {
        let scratch = Arc::new(Scratch::new());
        let node = |host| {
            let mut node = Served::at(scratch.clone(), &format!("{host}:{}", free_port()));
            node.token = TOKEN.into();
            node
        };
        let ways = hosts
            .iter()
            .map(|host| {
                (
                    String::new(),
                    format!("--node-listen {host}:{}", free_port()),
                )
            })
            .collect();
        Self {
            nodes: hosts.iter().map(node).collect(),
            ways,
            etcd,
            s3,
            scratch,
        }
    }

    /// Three nodes, with S3 or else a shared folder.
    pub fn of_three(has_s3: bool) -> Self {
        let s3 = has_s3.then(|| Service::s3("127.0.0.1", false)).flatten();
        let mut cluster = Self::with(Service::etcd("127.0.0.1", false), s3, &["127.0.0.1"; 3]);
        cluster.start_all();
        cluster
    }

    pub fn node_command(&self, node: usize) -> Command {
        let store = self.s3.as_ref().map_or("store", |s3| &s3.url);
        let (before, flags) = &self.ways[node];
        let address = &self.nodes[node].url["http://".len()..];
        let program = env!("CARGO_BIN_EXE_tejo-under-test");
        let flags = format!(
            "serve --cluster {} --store {store} --node n{node} --state-dir state{node} --listen \
             {address} {flags}",
            self.etcd.url
        );
        let mut words = before
            .split_whitespace()
            .chain([program])
            .chain(flags.split_whitespace());
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(self.root())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        keep_from_aws(command.env("TEJO_TOKEN", TOKEN));
        command
    }

    pub fn log(&self, node: usize) -> String {
        self.text(&format!("log{node}"))
    }

    pub fn start(&mut self, node: usize) {
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.path(&format!("log{node}")))
            .unwrap();
        let before = self.log(node).len();
        let mut process = Program::of(self.node_command(node).stderr(log));
        wait_until("a node listens", || {
            assert!(!process.has_ended(), "{}", self.log(node));
            self.log(node)[before..].contains("listening on")
        });
        self.nodes[node].process = Some(process);
    }

    /// Starts those that are not running, and waits until all can take actors.
    pub fn start_all(&mut self) {
        for node in 0..self.nodes.len() {
            if self.nodes[node].process.is_none() {
                self.start(node);
            }
        }
        let usable = |nodes: &Value| {
            nodes
                .as_array()
                .unwrap()
                .iter()
                .filter(|node| node["problem"].is_null())
                .count()
        };
        self.await_at(0, "/nodes", "all nodes are usable", |nodes| {
            usable(nodes) == self.nodes.len()
        });
    }

    pub fn kill(&mut self, node: usize) {
        self.nodes[node].process = None;
    }

    pub fn signal(&mut self, node: usize, name: &str) {
        self.nodes[node].process.as_mut().unwrap().signal(name);
    }

    /// Asks one node until its answer holds. It may have none during a failover.
    #[track_caller]
    pub fn await_at(
        &self,
        node: usize,
        path: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        let mut last = Value::Null;
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until(what, || {
                std::thread::sleep(ms(50));
                let answer = self.nodes[node].send(&format!("GET {path}"), &[], b"");
                last = serde_json::from_str(&answer.text).unwrap();
                assert!(
                    answer.status == 503
                        || (answer.status == 200 && (last["state"] != "failed" || holds(&last)))
                );
                answer.status == 200 && holds(&last)
            });
        }));
        assert!(
            waited.is_ok(),
            "{what}: {last}\n{}",
            (0..self.nodes.len())
                .map(|node| self.log(node))
                .collect::<Vec<_>>()
                .join("---\n")
        );
        last
    }

    pub fn leader(&self) -> usize {
        number(
            &self.await_at(0, "/nodes", "there is a leader", |nodes| {
                nodes[0]["leads"] == true
            })[0]["id"],
        )
    }

    /// The node of an actor.
    pub fn host(&self, pipeline: &str, actor: &str) -> usize {
        let graph = self.nodes[0].get(&format!("/pipelines/{pipeline}/graph"));
        number(
            &graph["actors"]
                .as_array()
                .unwrap()
                .iter()
                .find(|known| known["id"] == actor)
                .unwrap()["node"],
        )
    }

    /// Waits until the pipeline runs on just these nodes, as the first of them tells.
    #[track_caller]
    pub fn await_spread(&self, pipeline: &str, nodes: &[usize]) {
        let hosts = |graph: &Value| {
            let mut hosts = sorted(
                graph["actors"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|actor| actor["node"].as_str().map(|_| number(&actor["node"]))),
            );
            hosts.dedup();
            hosts
        };
        let path = format!("/pipelines/{pipeline}");
        let wanted = sorted(nodes.iter().copied().map(Some));
        self.await_at(
            nodes[0],
            &format!("{path}/graph"),
            &format!("it is on {nodes:?}"),
            |graph| hosts(graph) == wanted,
        );
        self.await_at(nodes[0], &path, "it runs", |pipeline| {
            pipeline["state"] == "running"
        });
    }

    /// Every node has actors that got records, and exchanges some with the others. A light load is
    /// decoded on its source's node alone.
    #[track_caller]
    pub fn await_traffic_on_all(&self, pipeline: &str) {
        self.await_at(
            1,
            &format!("/pipelines/{pipeline}/graph"),
            "all nodes have traffic",
            |graph| {
                let [actors, channels] =
                    ["actors", "channels"].map(|part| graph[part].as_array().unwrap());
                (0..self.nodes.len()).all(|node| {
                    let crosses = |actor: &Value| {
                        let is_own =
                            |way: &&Value| way["from"] == actor["id"] || way["to"] == actor["id"];
                        channels
                            .iter()
                            .filter(is_own)
                            .any(|way| way["remote"] == true && way["bytes"] != 0)
                    };
                    actors.iter().any(|actor| {
                        actor["node"] == format!("n{node}")
                            && actor["records_in"] != 0
                            && crosses(actor)
                    })
                })
            },
        );
        let graph = self.nodes[2].get(&format!("/pipelines/{pipeline}/graph"));
        assert!(
            graph["channels"]
                .as_array()
                .unwrap()
                .iter()
                .all(|way| way["remote"] == true || way["byte_rate"] == 0.0)
        );
    }

    pub fn submit(&self, name: &str, app: &str, parallelism: usize, params: Value) {
        let job = json!({ "name": name, "app": app, "params": params, "parallelism": parallelism });
        self.nodes.last().unwrap().call("POST /pipelines", job, 201);
    }
}

fn number(name: &Value) -> usize {
    name.as_str().unwrap()[1..].parse().unwrap()
}

/// The two nodes besides this one.
pub fn others(node: usize) -> [usize; 2] {
    [(node + 1) % 3, (node + 2) % 3]
}

/// `solar` on a file that grows in slices, so that records are under way at each fault however long
/// the test takes.
pub struct Solar {
    slices: std::vec::IntoIter<String>,
}

impl Solar {
    pub fn start(cluster: &Cluster, slices: usize, out: &str) -> Self {
        tejo_apps::synthetic::Synthetic {
            rate: 100.0,
            ..tejo_apps::synthetic::Synthetic::new(2000 * slices as u64)
        }
        .solar(cluster.root(), 40)
        .unwrap();
        let lines: Vec<_> = cluster
            .text("readings.jsonl")
            .split_inclusive('\n')
            .map(String::from)
            .collect();
        cluster.write("live.jsonl", "");
        let params = json!({ "in": "live.jsonl", "out": out, "follow": true, "window": "2s", "slide": "1s", "rate": 1000, "checkpoint_interval": "400ms" });
        cluster.submit("solar", "solar", 3, params);
        Self {
            slices: lines
                .chunks(2000)
                .map(|slice| slice.concat())
                .collect::<Vec<_>>()
                .into_iter(),
        }
    }

    /// Adds a slice, and returns when its first results are out.
    #[track_caller]
    pub fn go_on(&mut self, cluster: &Cluster) {
        let before = cluster.nodes[0].get("/pipelines/solar")["records_out"].clone();
        cluster.append("live.jsonl", self.slices.next().expect("too few slices"));
        cluster.await_at(0, "/pipelines/solar", "results come", |solar| {
            solar["records_out"] != before
        });
    }

    /// Closes all windows, stops the pipeline, and checks its output.
    pub fn finish(self, cluster: &Cluster, out: &str) {
        cluster.append(
            "live.jsonl",
            self.slices.collect::<String>()
                + "{\"sensor\":\"end\",\"time\":1700000000000,\"value\":1}\n",
        );
        let has_closed = |actor: &Value| {
            actor["operator"] != "out.encode"
                || actor["watermark"].as_i64() > Some(1_690_000_000_000)
        };
        cluster.await_at(0, "/pipelines/solar/graph", "all windows close", |graph| {
            graph["actors"].as_array().unwrap().iter().all(has_closed)
        });
        assert_eq!(
            cluster.nodes[1].call("POST /pipelines/solar/stop", Value::Null, 200)["state"],
            "stopped"
        );
        cluster.write("out.jsonl", cluster.text(out));
        crate::reference::check_solar(cluster, 2000, 1000);
    }
}
