//! Real servers, as children on free loopback ports with their own folders.

use std::{
    net::{TcpListener, TcpStream},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU16, Ordering::Relaxed},
};

use lapin::{
    Channel, Connection,
    options::QueueDeclareOptions,
    types::{AMQPValue, FieldTable},
};

use crate::support::*;

/// A port that is free, and below those that the system hands out by itself while a server is down.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let candidate = || {
        10_000
            + ((std::process::id() * 200 + u32::from(NEXT.fetch_add(1, Relaxed))) % 20_000) as u16
    };
    std::iter::repeat_with(candidate)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// A child with all that it starts.
pub struct Server(Child);

impl Server {
    pub fn start(command: &mut Command, folder: &Scratch, package: &str, port: u16) -> Self {
        let log = || {
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(folder.path("log"))
                .unwrap()
        };
        let child = command
            .current_dir(folder.root())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(log())
            .stderr(log())
            .spawn();
        let mut server = Self(child.unwrap_or_else(|cause| {
            panic!(
                "cannot start {:?}: {cause}; run tests/run, or `apt-get install {package}`",
                command.get_program()
            )
        }));
        wait_until(&format!("{package} listens"), || {
            assert!(
                server.0.try_wait().unwrap().is_none(),
                "{package} has ended: {}",
                folder.text("log")
            );
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    fn signal(&self, name: &str, target: String) {
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {target}")])
            .stderr(Stdio::null())
            .status()
            .unwrap();
    }

    pub fn stop(&mut self) {
        self.signal("TERM", self.0.id().to_string());
        self.0.wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            self.signal("KILL", format!("-{}", self.0.id()));
            self.0.wait().unwrap();
        }
    }
}

/// The address of etcd and the store among network namespaces.
pub const HUB: &str = "10.77.0.1";

/// Writes `ca.pem`, and `cert.pem` and `key.pem` for 127.0.0.1 and the hub. Gives the options with
/// which a client uses all three.
pub fn certificates(folder: &Scratch) -> String {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "test authority");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let own = rcgen::CertificateParams::new(["127.0.0.1", HUB].map(String::from))
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    for (name, pem) in [
        ("ca", authority.pem()),
        ("cert", own.pem()),
        ("key", key.serialize_pem()),
    ] {
        folder.write(&format!("{name}.pem"), pem);
    }
    format!(
        "ca={root}/ca.pem&cert={root}/cert.pem&cert_key={root}/key.pem",
        root = folder.root().display()
    )
}

pub struct Redis {
    server: Server,
    folder: Scratch,
    ports: [u16; 2],
    /// With credentials, and without a query.
    pub url: String,
    /// For the port that wants TLS and a client's certificate, with a query.
    pub tls_url: String,
}

impl Redis {
    pub fn start() -> Self {
        let folder = Scratch::new();
        let ports @ [port, tls] = [free_port(), free_port()];
        let tls_url = format!(
            "rediss://:{PASSWORD}@127.0.0.1:{tls}/1?{}",
            certificates(&folder)
        );
        Self {
            server: Self::serve(&folder, ports),
            folder,
            ports,
            url: format!("redis://:{PASSWORD}@127.0.0.1:{port}/1"),
            tls_url,
        }
    }

    fn serve(folder: &Scratch, [port, tls]: [u16; 2]) -> Server {
        let arguments = format!(
            "--bind 127.0.0.1 --port {port} --requirepass {PASSWORD} --save 3600 1 --tls-port \
             {tls} --tls-cert-file cert.pem --tls-key-file key.pem --tls-ca-cert-file ca.pem"
        );
        Server::start(
            Command::new("redis-server").args(arguments.split(' ')),
            folder,
            "redis-server",
            port,
        )
    }

    /// It keeps its data.
    pub fn restart(&mut self) {
        self.be_away_during(|| {});
    }

    pub fn be_away_during(&mut self, outage: impl FnOnce()) {
        self.server.stop();
        outage();
        self.server = Self::serve(&self.folder, self.ports);
        wait_until("Redis has loaded", || {
            self.connection()
                .and_then(|mut connection| ask_on::<()>(&mut connection, "DBSIZE"))
                .is_ok()
        });
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[0])
    }

    /// One that is logged in, and stays while the server takes no new ones.
    pub fn connection(&self) -> redis::RedisResult<redis::Connection> {
        let mut connection = redis::Client::open(("127.0.0.1", self.ports[0]))?.get_connection()?;
        redis::pipe()
            .cmd("AUTH")
            .arg(PASSWORD)
            .cmd("SELECT")
            .arg(1)
            .exec(&mut connection)?;
        Ok(connection)
    }

    pub fn ask<R: redis::FromRedisValue>(&self, command: &str) -> R {
        ask_on(&mut self.connection().unwrap(), command).unwrap()
    }

    pub fn drop_connections(&self) {
        self.ask::<()>("CLIENT KILL TYPE normal");
    }

    /// A list's items, each on a line.
    pub fn lines(&self, list: &str) -> String {
        self.ask::<Vec<String>>(&format!("LRANGE {list} 0 -1"))
            .into_iter()
            .map(|item| item + "\n")
            .collect()
    }
}

/// The words of the command have spaces between them.
pub fn ask_on<R: redis::FromRedisValue>(
    connection: &mut redis::Connection,
    command: &str,
) -> redis::RedisResult<R> {
    let words: Vec<_> = command.split(' ').collect();
    redis::cmd(words[0]).arg(&words[1..]).query(connection)
}

impl Scratch {
    /// Sends input for `parity` to an endpoint.
    #[track_caller]
    pub fn feed(&self, url: &str, range: std::ops::Range<u64>) {
        self.write("fed.jsonl", numbers(range));
        self.run(&format!("feed --from fed.jsonl --to {url}"), 0);
    }
}

pub struct Rabbit {
    server: Server,
    /// Erlang's name server, which would otherwise be started as a daemon.
    _names: Server,
    folder: Scratch,
    /// AMQP, AMQP with TLS, Erlang's distribution and its name server.
    ports: [u16; 4],
    pub url: String,
    pub tls_url: String,
}

impl Rabbit {
    /// It closes the channel of a consumer that holds a delivery for `consumer_timeout`
    /// milliseconds.
    pub fn start(consumer_timeout: u32) -> Self {
        let folder = Scratch::new();
        let ports @ [port, tls, _, names] = [(); 4].map(|()| free_port());
        let tls_url = format!(
            "amqps://tejo:{PASSWORD}@127.0.0.1:{tls}?{}",
            certificates(&folder)
        );
        let settings = format!(
            r#"[{{rabbit, [
                {{tcp_listeners, [{{"127.0.0.1", {port}}}]}}, {{ssl_listeners, [{{"127.0.0.1", {tls}}}]}},
                {{ssl_options, [{{cacertfile, "{root}/ca.pem"}}, {{certfile, "{root}/cert.pem"}}, {{keyfile, "{root}/key.pem"}},
                                {{verify, verify_peer}}, {{fail_if_no_peer_cert, true}}]}},
                {{default_user, <<"tejo">>}}, {{default_pass, <<"{PASSWORD}">>}}, {{disk_free_limit, 1000000}},
                {{consumer_timeout, {consumer_timeout}}}, {{channel_tick_interval, 200}}
            ]}}, {{kernel, [{{inet_dist_use_interface, {{127,0,0,1}}}}]}}]."#,
            root = folder.root().display()
        );
        folder.write("rabbitmq.config", settings);
        folder.write("plugins", "[].");
        let mut epmd = Command::new("epmd");
        let _names = Server::start(
            epmd.args(["-address", "127.0.0.1", "-port", &names.to_string()]),
            &folder,
            "rabbitmq-server",
            names,
        );
        Self {
            server: Self::serve(&folder, ports),
            _names,
            folder,
            ports,
            url: format!("amqp://tejo:{PASSWORD}@127.0.0.1:{port}"),
            tls_url,
        }
    }

    /// One of RabbitMQ's programs, set up for this server. `RABBITMQ_SBIN` names the folder of
    /// another version's.
    fn command(program: &str, folder: &Scratch, [_, _, distribution, names]: [u16; 4]) -> Command {
        // What Debian has on the path changes user and folders.
        let sbin = std::env::var_os("RABBITMQ_SBIN").unwrap_or("/usr/lib/rabbitmq/bin".into());
        let path = PathBuf::from(sbin).join(program);
        let mut command = Command::new(if path.exists() { path } else { program.into() });
        for (name, file) in [
            ("CONFIG_FILE", "rabbitmq.config"),
            ("ENABLED_PLUGINS_FILE", "plugins"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "logs"),
            ("CONF_ENV_FILE", "none"),
        ] {
            command.env(format!("RABBITMQ_{name}"), folder.path(file));
        }
        command
            .env("HOME", folder.root())
            .env("ERL_EPMD_PORT", names.to_string())
            .env("RABBITMQ_NODENAME", "test@localhost")
            .env("RABBITMQ_DIST_PORT", distribution.to_string());
        command
    }

    fn serve(folder: &Scratch, ports @ [_, tls, ..]: [u16; 4]) -> Server {
        Server::start(
            &mut Self::command("rabbitmq-server", folder, ports),
            folder,
            "rabbitmq-server",
            tls,
        )
    }

    /// Has the server evaluate Erlang expressions.
    pub fn eval(&self, expressions: &str) {
        let output = Self::command("rabbitmqctl", &self.folder, self.ports)
            .args(["eval", expressions])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    /// Declares a `classic` or `quorum` queue or a `stream`, and gives its URL.
    pub fn declare(&self, queue: &str, queue_type: &str, limits: &[(&str, i64)]) -> String {
        let mut arguments = FieldTable::default();
        arguments.insert(
            "x-queue-type".into(),
            AMQPValue::LongString(queue_type.into()),
        );
        for (name, limit) in limits {
            arguments.insert((*name).into(), AMQPValue::LongLongInt(*limit));
        }
        let durable = QueueDeclareOptions {
            durable: true,
            ..Default::default()
        };
        self.on_channel(async |channel| {
            channel
                .queue_declare(queue.into(), durable, arguments)
                .await
        });
        format!("{}?queue={queue}", self.url)
    }

    pub fn bind(&self, queue: &str, exchange: &str, key: &str) {
        self.on_channel(async |channel| {
            channel
                .queue_bind(
                    queue.into(),
                    exchange.into(),
                    key.into(),
                    Default::default(),
                    Default::default(),
                )
                .await
        });
    }

    pub fn delete(&self, queue: &str) {
        self.on_channel(async |channel| {
            channel.queue_delete(queue.into(), Default::default()).await
        });
    }

    pub fn restart(&mut self) {
        self.be_away_during(|| {});
    }

    pub fn be_away_during(&mut self, outage: impl FnOnce()) {
        self.server.stop();
        outage();
        self.server = Self::serve(&self.folder, self.ports);
    }

    pub fn on_channel<R>(&self, work: impl AsyncFnOnce(&Channel) -> lapin::Result<R>) -> R {
        let password = PASSWORD
            .replace('/', "%2F")
            .replace('@', "%40")
            .replace('#', "%23");
        let url = format!("amqp://tejo:{password}@127.0.0.1:{}/%2f", self.ports[0]);
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(async {
                let connection = Connection::connect(&url, Default::default()).await.unwrap();
                let channel = connection.create_channel().await.unwrap();
                let result = work(&channel).await.unwrap();
                channel.close(200, "OK".into()).await.unwrap();
                connection.close(200, "OK".into()).await.unwrap();
                result
            })
    }

    /// How many messages wait in a queue, and how many consumers it has.
    pub fn counts(&self, queue: &str) -> (u32, u32) {
        let passive = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let found = self.on_channel(async |channel| {
            channel
                .queue_declare(queue.into(), passive, Default::default())
                .await
        });
        (found.message_count(), found.consumer_count())
    }
}

/// The connector refuses at the start, says why, and shows no password.
#[track_caller]
pub fn assert_refused(scratch: &Scratch, url: &str, says: &[&str]) {
    scratch.write("few.jsonl", numbers(0..4));
    for flags in [
        format!("--in {url} --even -"),
        format!("--in few.jsonl --even {url}"),
    ] {
        let printed = scratch.run(&format!("run parity {flags} --odd untouched.jsonl"), 1);
        assert_says(&printed, says);
        assert!(
            !printed.contains("s3cret") && !scratch.path("untouched.jsonl").exists(),
            "{printed}"
        );
    }
}
