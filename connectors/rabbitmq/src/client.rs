//! Connects to RabbitMQ, finds queues, and turns lapin's errors into Tejo's.

use std::time::Duration;

use lapin::{
    Channel, Connection,
    options::QueueDeclareOptions,
    protocol::AMQPSoftError,
    tcp::{OwnedIdentity, OwnedTLSConfig},
    types::{FieldTable, ShortString},
    uri::{AMQPScheme, AMQPUri},
};
use tejo_connectors::{
    Endpoint,
    broker::{Certificates, ConnectionSettings},
};
use tejo_core::{Error, Result};

use crate::{
    errors::{has_code, is_connection_limit, reply_of},
    protocol::{inspect_queue, short_string},
    transport,
};

/// Each side takes the other for dead after a silence of twice this long.
const HEARTBEAT_SECONDS: u16 = 15;

/// All that is needed to connect to an endpoint's broker.
#[derive(Clone)]
pub(crate) struct Client {
    settings: ConnectionSettings,
    pub(crate) heartbeat_seconds: u16,
}

/// What to do about a queue that does not exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Declare,
    Fail,
}

impl Client {
    pub(crate) fn new(settings: ConnectionSettings) -> Self {
        Self {
            settings,
            heartbeat_seconds: HEARTBEAT_SECONDS,
        }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.settings.endpoint
    }

    /// How long the broker may take to answer.
    pub(crate) fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        let uri = self.uri()?;
        let tls = self.tls_config().await?;
        match tokio::time::timeout(self.timeout(), transport::connect(uri, tls)).await {
            Ok(connected) => connected.map_err(|cause| self.connect_error(cause)),
            Err(_) => Err(self.settings.unreachable("there was no answer")),
        }
    }

    fn uri(&self) -> Result<AMQPUri> {
        let server = &self.settings.server;
        let mut uri = AMQPUri::default();
        if server.has_tls() {
            uri.scheme = AMQPScheme::AMQPS;
        }
        uri.authority.userinfo.username = server.user().unwrap_or("guest".into());
        uri.authority.userinfo.password = server.password().unwrap_or("guest".into());
        uri.authority.host = server.host().to_owned();
        uri.authority.port = server.port();
        uri.vhost = match server.path() {
            "" => "/".into(),
            path => short_string("virtual host", path)?.into(),
        };
        uri.query.heartbeat = Some(self.heartbeat_seconds);
        Ok(uri)
    }

    async fn tls_config(&self) -> Result<OwnedTLSConfig> {
        let mut config = OwnedTLSConfig::default();
        if !self.settings.server.has_tls() {
            return Ok(config);
        }

        // With two providers in a program, rustls would otherwise panic rather than choose.
        #[allow(deprecated, reason = "the other provider needs a much longer build")]
        let _ = rustls::crypto::ring::default_provider().install_default();

        let Certificates {
            authority,
            identity,
        } = self.settings.certificates().await?;
        config.cert_chain = authority.map(|pem| String::from_utf8_lossy(&pem).into_owned());
        config.identity = identity.map(|(pem, key)| OwnedIdentity::PKCS8 { pem, key });
        Ok(config)
    }

    pub(crate) async fn create_channel(&self, connection: &Connection) -> Result<Channel> {
        let created = connection.create_channel().await;
        created.map_err(|cause| self.error(cause))
    }

    /// Makes sure that the queue exists. One that does is accepted however it was declared.
    pub(crate) async fn ensure_queue(
        &self,
        connection: &Connection,
        queue: &ShortString,
        if_missing: IfMissing,
    ) -> Result {
        let endpoint = self.endpoint();
        let inspected = inspect_queue(&self.create_channel(connection).await?, queue).await;
        match inspected {
            Ok(_) => Ok(()),
            Err(cause) if !has_code(&cause, AMQPSoftError::NOTFOUND) => Err(self.error(cause)),
            Err(_) if if_missing == IfMissing::Declare => {
                tracing::warn!("{endpoint} did not exist, and is declared as a durable queue");
                self.declare_queue(connection, queue).await
            }
            Err(cause) => {
                let message = format!(
                    "{endpoint} was deleted, or its node is down ({cause}); declare it again"
                );
                Err(Error::retryable(message).with_source(cause))
            }
        }
    }

    async fn declare_queue(&self, connection: &Connection, queue: &ShortString) -> Result {
        let durable = QueueDeclareOptions {
            durable: true,
            ..Default::default()
        };
        let channel = self.create_channel(connection).await?;
        channel
            .queue_declare(queue.clone(), durable, FieldTable::default())
            .await
            .map_err(|cause| self.error(cause))?;
        Ok(())
    }

    /// The error for a request that failed on an established connection.
    pub(crate) fn error(&self, cause: lapin::Error) -> Error {
        let endpoint = self.endpoint();
        let error = if has_code(&cause, AMQPSoftError::ACCESSREFUSED) {
            Error::permanent(format!("{endpoint}: {cause}; check the user's permissions"))
        } else {
            Error::retryable(format!("{endpoint}: {cause}"))
        };
        error.with_source(cause)
    }

    /// The error for a call that needs a connection and has none.
    pub(crate) fn not_open(&self) -> Error {
        Error::retryable(format!("{} is not open", self.endpoint()))
    }

    fn connect_error(&self, cause: lapin::Error) -> Error {
        let endpoint = self.endpoint();
        let error = match reply_of(&cause) {
            None => self.settings.unreachable(&cause),
            Some(_) if has_code(&cause, AMQPSoftError::ACCESSREFUSED) => Error::permanent(format!(
                "{endpoint} refused the login: {cause}; {remedy}",
                remedy = self.settings.server.login_remedy()
            )),
            Some(reply) if is_connection_limit(reply) => {
                Error::retryable(format!("{endpoint} refused the connection: {cause}"))
            }
            Some(_) => Error::retryable(format!(
                "{endpoint} refused the connection: {cause}; check the virtual host after the port"
            )),
        };
        error.with_source(cause)
    }
}
