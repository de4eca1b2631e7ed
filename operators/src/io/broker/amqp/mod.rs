//! RabbitMQ, by AMQP 0-9-1.

mod publisher;
mod source;

use lapin::{
    Channel, Connection, ConnectionProperties, DefaultConnectionBuilder, ErrorKind,
    options::QueueDeclareOptions,
    protocol::{AMQPErrorKind, AMQPSoftError},
    tcp::{OwnedIdentity, OwnedTLSConfig},
    types::{FieldTable, ShortString},
    uri::{AMQPScheme, AMQPUri},
};
pub(super) use publisher::Publisher;
pub(super) use source::QueueSource;
use tejo_core::{Error, Result};
use tokio::time::timeout;

use super::{tls::Certificates, unreachable};
use crate::io::{Endpoint, endpoint::Server};

/// A broker that is silent for twice as many seconds is taken for dead.
const HEARTBEAT: u16 = 15;

/// That of a source in a cluster. The broker keeps a lost node's deliveries until it takes that for dead.
const QUICK_HEARTBEAT: u16 = 2;

#[derive(Clone)]
struct Client {
    endpoint: Endpoint,
    server: Server,
    heartbeat: u16,
}

fn short(what: &str, text: &str) -> Result<ShortString> {
    ShortString::try_new(text)
        .map_err(|_| Error::permanent(format!("the {what} `{text:.40}…` is over 255 bytes; shorten it")))
}

fn is(cause: &lapin::Error, kind: AMQPSoftError) -> bool {
    matches!(cause.kind(), ErrorKind::ProtocolError(cause) if *cause.kind() == AMQPErrorKind::Soft(kind))
}

impl Client {
    fn new(endpoint: &Endpoint, server: &Server) -> Self {
        Self { endpoint: endpoint.clone(), server: server.clone(), heartbeat: HEARTBEAT }
    }

    async fn connect(&self) -> Result<Connection> {
        let (endpoint, server, mut uri) = (&self.endpoint, &self.server, AMQPUri::default());
        let (user, password) = server.login();
        let login = &mut uri.authority.userinfo;
        (login.username, login.password) = (user.unwrap_or("guest".into()), password.unwrap_or("guest".into()));
        (uri.authority.host, uri.authority.port) = server.host_and_port();
        uri.vhost = if server.path.is_empty() { "/".into() } else { short("virtual host", &server.path)?.into() };
        uri.query.heartbeat = Some(self.heartbeat);
        let mut tls = OwnedTLSConfig::default();
        if server.has_tls() {
            let Certificates { authority, identity } = Certificates::of(endpoint).await?;
            uri.scheme = AMQPScheme::AMQPS;
            tls.cert_chain = authority.map(|pem| String::from_utf8_lossy(&pem).into_owned());
            tls.identity = identity.map(|(pem, key)| OwnedIdentity::PKCS8 { pem, key });
        }
        let builder = DefaultConnectionBuilder::new().map_err(|cause| self.failed(&cause))?.with_uri(uri);
        let builder = builder.with_properties(ConnectionProperties::default().with_connection_name("tejo".into()));
        let connected = timeout(endpoint.options.timeout(), builder.with_tls_config(tls).connect()).await;
        connected.map_err(|_| unreachable(endpoint, "there was no answer"))?.map_err(|cause| match cause.kind() {
            _ if is(&cause, AMQPSoftError::ACCESSREFUSED) => {
                Error::permanent(format!("{endpoint} refused the login: {cause}; {}", server.login_remedy()))
            }
            ErrorKind::ProtocolError(_) => Error::retryable(format!(
                "{endpoint} refused the connection: {cause}; check the virtual host after the port"
            )),
            _ => unreachable(endpoint, cause),
        })
    }

    fn failed(&self, cause: &lapin::Error) -> Error {
        let endpoint = &self.endpoint;
        match is(cause, AMQPSoftError::ACCESSREFUSED) {
            true => Error::permanent(format!("{endpoint}: {cause}; check the user's permissions")),
            false => Error::retryable(format!("{endpoint}: {cause}")),
        }
    }

    async fn channel(&self, connection: &Connection) -> Result<Channel> {
        connection.create_channel().await.map_err(|cause| self.failed(&cause))
    }

    /// Fails unless the queue exists, however it was declared. With `create`, a missing one is declared as durable.
    async fn find_queue(&self, connection: &Connection, queue: &ShortString, create: bool) -> Result {
        let declare = async |options| {
            let declared =
                self.channel(connection).await?.queue_declare(queue.clone(), options, FieldTable::default()).await;
            Ok::<_, Error>(declared.map(drop))
        };
        let found = match declare(QueueDeclareOptions { passive: true, ..Default::default() }).await? {
            Err(cause) if is(&cause, AMQPSoftError::NOTFOUND) && create => {
                tracing::warn!(
                    "{endpoint} did not exist, and is declared as a durable queue",
                    endpoint = self.endpoint
                );
                declare(QueueDeclareOptions { durable: true, ..Default::default() }).await?
            }
            Err(cause) if is(&cause, AMQPSoftError::NOTFOUND) => {
                return Err(Error::retryable(format!(
                    "{endpoint} was deleted, or its node is down ({cause}); declare it again",
                    endpoint = self.endpoint
                )));
            }
            found => found,
        };
        found.map_err(|cause| self.failed(&cause))
    }
}
