//! Connects to RabbitMQ, and classifies its errors.

use lapin::{
    Channel, Connection, ErrorKind,
    message::Delivery,
    options::QueueDeclareOptions,
    protocol::{AMQPErrorKind, AMQPSoftError},
    tcp::{OwnedIdentity, OwnedTLSConfig},
    types::{AMQPValue, FieldTable, ShortString},
    uri::{AMQPScheme, AMQPUri},
};
use tejo_connectors::broker::{Certificates, ConnectionSettings};
use tejo_core::{Error, Result};
use tokio::time::timeout;

use crate::transport;

/// A broker that is silent for twice as many seconds is taken for dead.
pub(crate) const HEARTBEAT: u16 = 15;

/// That of a source in a cluster. The broker keeps a lost node's deliveries until it takes that for
/// dead.
pub(crate) const QUICK_HEARTBEAT: u16 = 2;

/// The most bytes in a name, a routing key or an id.
pub(crate) const MAX_SHORT_STRING: usize = 255;

/// The header in which a quorum queue says how often a message has been given back.
pub(crate) const DELIVERY_COUNT: &str = "x-delivery-count";

/// The header with a message's offset in a stream, and the argument with the offset at which a
/// consumer begins.
pub(crate) const STREAM_OFFSET: &str = "x-stream-offset";

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) settings: ConnectionSettings,
    pub(crate) heartbeat: u16,
}

pub(crate) fn short(what: &str, text: &str) -> Result<ShortString> {
    ShortString::try_new(text).map_err(|_| {
        Error::permanent(format!(
            "the {what} `{text:.40}…` is over 255 bytes; shorten it"
        ))
    })
}

pub(crate) fn is(cause: &lapin::Error, kind: AMQPSoftError) -> bool {
    matches!(cause.kind(), ErrorKind::ProtocolError(cause) if *cause.kind() == AMQPErrorKind::Soft(kind))
}

/// The value of a header that the broker sets to a count.
pub(crate) fn number_header(delivery: &Delivery, name: &str) -> Option<u64> {
    match delivery.properties.headers().as_ref()?.inner().get(name)? {
        AMQPValue::LongLongInt(number) => u64::try_from(*number).ok(),
        AMQPValue::LongInt(number) => u64::try_from(*number).ok(),
        _ => None,
    }
}

impl Client {
    pub(crate) fn new(settings: ConnectionSettings) -> Self {
        Self {
            settings,
            heartbeat: HEARTBEAT,
        }
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        let endpoint = &self.settings.endpoint;
        let server = &self.settings.server;
        let mut uri = AMQPUri::default();

        let login = &mut uri.authority.userinfo;
        login.username = server.user().unwrap_or("guest".into());
        login.password = server.password().unwrap_or("guest".into());
        uri.authority.host = server.host().to_owned();
        uri.authority.port = server.port();
        uri.vhost = if server.path().is_empty() {
            "/".into()
        } else {
            short("virtual host", server.path())?.into()
        };
        uri.query.heartbeat = Some(self.heartbeat);
        let mut tls = OwnedTLSConfig::default();
        if server.has_tls() {
            // With two providers in a program, rustls would otherwise panic rather than choose.
            #[allow(deprecated, reason = "the other provider needs a much longer build")]
            let _ = rustls::crypto::ring::default_provider().install_default();

            let Certificates {
                authority,
                identity,
            } = self.settings.certificates().await?;
            uri.scheme = AMQPScheme::AMQPS;
            tls.cert_chain = authority.map(|pem| String::from_utf8_lossy(&pem).into_owned());
            tls.identity = identity.map(|(pem, key)| OwnedIdentity::PKCS8 { pem, key });
        }
        let connected = timeout(self.settings.timeout, transport::connect(uri, tls)).await;
        connected.map_err(|_| self.settings.unreachable( "there was no answer"))?.map_err(|cause| match cause.kind() {
            _ if is(&cause, AMQPSoftError::ACCESSREFUSED) => {
                Error::permanent(format!("{endpoint} refused the login: {cause}; {}", server.login_remedy()))
            }
            ErrorKind::ProtocolError(_) if cause.to_string().contains("connection limit") => {
                Error::retryable(format!("{endpoint} refused the connection: {cause}"))
            }
            ErrorKind::ProtocolError(_) => Error::retryable(format!(
                "{endpoint} refused the connection: {cause}; check the virtual host after the port"
            )),
            _ => self.settings.unreachable( cause),
        })
    }

    pub(crate) fn failed(&self, cause: &lapin::Error) -> Error {
        let endpoint = &self.settings.endpoint;
        match is(cause, AMQPSoftError::ACCESSREFUSED) {
            true => Error::permanent(format!("{endpoint}: {cause}; check the user's permissions")),
            false => Error::retryable(format!("{endpoint}: {cause}")),
        }
    }

    pub(crate) async fn channel(&self, connection: &Connection) -> Result<Channel> {
        connection
            .create_channel()
            .await
            .map_err(|cause| self.failed(&cause))
    }

    /// Fails unless the queue exists, however it was declared. With `create`, a missing one is
    /// declared as durable.
    pub(crate) async fn find_queue(
        &self,
        connection: &Connection,
        queue: &ShortString,
        create: bool,
    ) -> Result {
        let declare = async |options| {
            let declared = self
                .channel(connection)
                .await?
                .queue_declare(queue.clone(), options, FieldTable::default())
                .await;
            Ok::<_, Error>(declared.map(drop))
        };
        let found = match declare(QueueDeclareOptions {
            passive: true,
            ..Default::default()
        })
        .await?
        {
            Err(cause) if is(&cause, AMQPSoftError::NOTFOUND) && create => {
                tracing::warn!(
                    "{endpoint} did not exist, and is declared as a durable queue",
                    endpoint = self.settings.endpoint
                );
                declare(QueueDeclareOptions {
                    durable: true,
                    ..Default::default()
                })
                .await?
            }
            Err(cause) if is(&cause, AMQPSoftError::NOTFOUND) => {
                return Err(Error::retryable(format!(
                    "{endpoint} was deleted, or its node is down ({cause}); declare it again",
                    endpoint = self.settings.endpoint
                )));
            }
            found => found,
        };
        found.map_err(|cause| self.failed(&cause))
    }
}
