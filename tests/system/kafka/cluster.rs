//! Apache Kafka in KRaft mode, from the jars that tests/setup.sh fetches.

use std::{
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use rdkafka::{
    ClientConfig,
    consumer::{BaseConsumer, Consumer},
    producer::{BaseProducer, Producer},
};

use super::relay::{Mode, Relay};
use crate::{servers::*, support::*};

/// Users who log in with PLAIN and may do nothing until a test allows it. Each test takes its own.
const USERS: [&str; 7] = ["ana", "bea", "caio", "duda", "eva", "fabio", "gil"];

/// The settings of every node. They make it small, and make it do at once what it would do every
/// few minutes.
const COMMON: &str = "
log.dirs=data
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
listener.security.protocol.map=CONTROLLER:PLAINTEXT,OPEN:PLAINTEXT,LOGIN:SASL_PLAINTEXT,RELAYED:SASL_PLAINTEXT,TLS:SASL_SSL,MUTUAL:SSL
num.network.threads=1
num.io.threads=2
background.threads=2
log.index.size.max.bytes=65536
log.cleaner.dedupe.buffer.size=2000000
log.cleaner.backoff.ms=200
log.initial.task.delay.ms=200
log.retention.check.interval.ms=200
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=200
quota.window.num=2
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
";

fn java(class: &str) -> Command {
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    let jars = std::env::var_os("XDG_CACHE_HOME")
        .map_or_else(home, PathBuf::from)
        .join("tejo-tests/kafka/libs");
    assert!(
        jars.is_dir(),
        "Apache Kafka is not in {}; run tests/run",
        jars.display()
    );
    let mut command = Command::new("java");
    command.args([
        "-Xmx384m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
    ]);
    command
        .args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"])
        .arg(jars.join("*"))
        .arg(class);
    command
}

fn run(command: &mut Command) {
    let output = command.output().expect("cannot start java; run tests/run");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

/// A broker, a controller, or both.
struct Node {
    server: Mutex<Option<Server>>,
    folder: Scratch,
    port: u16,
}

impl Node {
    fn start(folder: Scratch, port: u16, settings: &str) -> Self {
        folder.write("server.properties", format!("{COMMON}{settings}"));
        let mut format = java("kafka.tools.StorageTool");
        format.args([
            "format",
            "--cluster-id",
            "dGVqby10ZXN0LWthZmthIQ",
            "--config",
            "server.properties",
        ]);
        for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
            format.args([
                "--add-scram",
                &format!("{mechanism}=[name=tejo,password={PASSWORD}]"),
            ]);
        }
        run(format.current_dir(folder.root()));
        let node = Self {
            server: Mutex::default(),
            folder,
            port,
        };
        node.serve();
        node
    }

    fn serve(&self) {
        let server = Server::start(
            java("kafka.Kafka").arg("server.properties"),
            &self.folder,
            "default-jre",
            self.port,
        );
        *self.server.lock().unwrap() = Some(server);
    }
}

/// The further listeners of the shared broker.
#[derive(Default)]
pub struct Ports {
    /// It wants a login.
    pub login: u16,
    /// It wants TLS and a login.
    pub tls: u16,
    /// It wants TLS and a client's certificate.
    pub mutual: u16,
}

pub struct Kafka {
    /// Broker `n` has the id `n + 1`.
    brokers: Vec<Node>,
    _controller: Option<Node>,
    relay: Option<Mutex<Relay>>,
    pub ports: Ports,
}

impl Kafka {
    /// One broker for all tests that run at the same time. It stops when the last has ended.
    ///
    /// The user `tejo` may do anything, and so may a client that does not log in.
    pub fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Kafka>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let kafka = running
            .upgrade()
            .unwrap_or_else(|| Arc::new(Self::single()));
        *running = Arc::downgrade(&kafka);
        kafka
    }

    fn single() -> Self {
        let folder = Scratch::new();
        certificates(&folder);
        folder.write(
            "keystore.pem",
            folder.text("key.pem") + &folder.text("cert.pem"),
        );
        let [open, controller, login, tls, mutual, relayed] = [(); 6].map(|()| free_port());
        let relay = Relay::to(relayed);
        let direct = format!(
            "OPEN://127.0.0.1:{open},LOGIN://127.0.0.1:{login},TLS://127.0.0.1:{tls},MUTUAL://127.0.0.1:{mutual}"
        );
        let users = USERS
            .iter()
            .chain(&["tejo"])
            .map(|user| format!(" user_{user}=\"{PASSWORD}\""))
            .collect::<String>();
        let mut settings = format!(
            "process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@127.0.0.1:{controller}
            listeners={direct},RELAYED://127.0.0.1:{relayed},CONTROLLER://127.0.0.1:{controller}
            advertised.listeners={direct},RELAYED://127.0.0.1:{relay_port}
            offsets.topic.replication.factor=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:tejo;User:client
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            ssl.keystore.type=PEM
            ssl.keystore.location=keystore.pem
            ssl.truststore.type=PEM
            ssl.truststore.location=ca.pem
            ssl.principal.mapping.rules=RULE:.+/client/
            listener.name.mutual.ssl.client.auth=required
            ",
            relay_port = relay.port
        );
        for listener in ["login", "relayed", "tls"] {
            let module = "org.apache.kafka.common.security";
            settings += &format!(
                "listener.name.{listener}.plain.sasl.jaas.config={module}.plain.PlainLoginModule required{users};
                listener.name.{listener}.scram-sha-256.sasl.jaas.config={module}.scram.ScramLoginModule required;
                listener.name.{listener}.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;
                "
            );
        }
        let brokers = vec![Node::start(folder, open, &settings)];
        Self {
            brokers,
            _controller: None,
            relay: Some(relay.into()),
            ports: Ports { login, tls, mutual },
        }
        .when_ready()
    }

    /// Brokers of a test's own, with a controller beside them. A write needs a majority of them.
    pub fn of_brokers(count: usize) -> Arc<Self> {
        let controller = free_port();
        let common = format!(
            "controller.quorum.voters=100@127.0.0.1:{controller}
            offsets.topic.replication.factor={count}
            transaction.state.log.replication.factor={count}
            transaction.state.log.min.isr={majority}
            min.insync.replicas={majority}
            ",
            majority = count.div_ceil(2)
        );
        let start = |role: &str, id: usize, listener: &str, port: u16| {
            let own = format!(
                "process.roles={role}\nnode.id={id}\nlisteners={listener}://127.0.0.1:{port}\n"
            );
            Node::start(Scratch::new(), port, &format!("{common}{own}"))
        };
        let controller = start("controller", 100, "CONTROLLER", controller);
        let brokers = std::thread::scope(|scope| {
            let starting =
                (1..=count).map(|id| scope.spawn(move || start("broker", id, "OPEN", free_port())));
            starting
                .collect::<Vec<_>>()
                .into_iter()
                .map(|broker| broker.join().unwrap())
                .collect()
        });
        Arc::new(
            Self {
                brokers,
                _controller: Some(controller),
                relay: None,
                ports: Ports::default(),
            }
            .when_ready(),
        )
    }

    /// Waits for all brokers, and has them make their topic for transactions, which can outlast a
    /// connector's timeout.
    fn when_ready(self) -> Self {
        wait_until("all brokers have joined", || {
            let reader: BaseConsumer = self.config().create().unwrap();
            reader
                .fetch_metadata(None, ms(2000))
                .is_ok_and(|found| found.brokers().len() == self.brokers.len())
        });
        let producer: BaseProducer = self
            .config()
            .set("transactional.id", "first")
            .create()
            .unwrap();
        producer.init_transactions(ms(120_000)).unwrap();
        self
    }

    /// The listeners that want neither TLS nor a login.
    pub fn addresses(&self) -> String {
        self.brokers
            .iter()
            .map(|broker| format!("127.0.0.1:{}", broker.port))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn config(&self) -> ClientConfig {
        ClientConfig::from_iter([("bootstrap.servers".to_owned(), self.addresses())])
    }

    pub fn broker_count(&self) -> usize {
        self.brokers.len()
    }

    /// The path of `ca.pem`, `cert.pem` or `key.pem`.
    pub fn pem(&self, name: &str) -> String {
        self.brokers[0]
            .folder
            .path(&format!("{name}.pem"))
            .display()
            .to_string()
    }

    pub fn kill(&self, id: usize) {
        *self.brokers[id - 1].server.lock().unwrap() = None;
    }

    pub fn restart(&self, id: usize) {
        self.brokers[id - 1].serve();
    }

    /// The relay in front of one of the shared broker's listeners. One test has it at a time.
    pub fn relay(&self) -> MutexGuard<'_, Relay> {
        let relay = self
            .relay
            .as_ref()
            .unwrap()
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        relay.set(Mode::Pass);
        relay
    }

    fn tool(&self, class: &str, arguments: &str) {
        let mut command = java(&format!("org.apache.kafka.tools.{class}"));
        run(command
            .args(["--bootstrap-server", &self.addresses()])
            .args(arguments.split(' ')));
    }

    /// Adds ACLs. `resources` is in the words of `kafka-acls`, and each name in it is a prefix.
    pub fn allow(&self, user: &str, operations: &[&str], resources: &str) {
        let operations: String = operations
            .iter()
            .map(|operation| format!("--operation {operation} "))
            .collect();
        let rule = format!(
            "--allow-principal User:{user} {operations}{resources} --resource-pattern-type prefixed"
        );
        self.tool("AclCommand", &format!("--add {rule}"));
    }

    /// Sets a quota on producers with this `client.id`.
    pub fn limit(&self, client: &str, bytes_per_second: usize) {
        let entity = format!("--entity-type clients --entity-name {client}");
        self.tool(
            "ConfigCommand",
            &format!("--alter --add-config producer_byte_rate={bytes_per_second} {entity}"),
        );
    }
}
