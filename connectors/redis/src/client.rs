//! Connects to Redis, and turns its errors into Tejo's.

use std::time::Duration;

use redis::{
    AsyncConnectionConfig, ClientTlsConfig, ConnectionAddr, ErrorKind, IntoConnectionInfo,
    RedisConnectionInfo, RedisError, RedisResult, TlsCertificates, aio::MultiplexedConnection,
    io::tcp::TcpSettings,
};
use tejo_connectors::{
    Endpoint,
    broker::{Certificates, ConnectionSettings},
};
use tejo_core::{Error, Result};

use crate::errors::{
    error_code, is_login_refused, is_out_of_connections, is_transient, is_unknown_command,
};

/// The longest that a read blocks in the server.
pub(crate) const BLOCK_TIMEOUT: Duration = Duration::from_millis(250);

/// All that is needed to connect to an endpoint's server and database.
pub(crate) struct Client {
    settings: ConnectionSettings,
    database: u32,
}

impl Client {
    pub(crate) fn new(settings: ConnectionSettings) -> Result<Self> {
        let database = match settings.server.path() {
            "" => Ok(0),
            path => path.trim_end_matches('/').parse(),
        };
        let Ok(database) = database else {
            return Err(Error::usage(format!(
                "the path of {endpoint} is not the number of a database; name a key with \
                 `?list=KEY`",
                endpoint = settings.endpoint
            )));
        };
        Ok(Self { settings, database })
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.settings.endpoint
    }

    /// Opens a connection that is logged in and has the database selected.
    pub(crate) async fn connect(&self) -> Result<MultiplexedConnection> {
        let certificates = self.tls_certificates().await?;
        let connected = self.try_connect(certificates).await;
        connected.map_err(|cause| self.connect_error(cause))
    }

    /// The certificates for a connection, or `None` if it has no TLS.
    async fn tls_certificates(&self) -> Result<Option<TlsCertificates>> {
        if !self.settings.server.has_tls() {
            return Ok(None);
        }

        // With two providers in a program, rustls would otherwise panic rather than choose.
        #[allow(deprecated, reason = "the other provider needs a much longer build")]
        let _ = rustls::crypto::ring::default_provider().install_default();

        let Certificates {
            authority,
            identity,
        } = self.settings.certificates().await?;
        let client_tls = identity.map(|(client_cert, client_key)| ClientTlsConfig {
            client_cert,
            client_key,
        });
        Ok(Some(TlsCertificates {
            client_tls,
            root_cert: authority,
        }))
    }

    async fn try_connect(
        &self,
        certificates: Option<TlsCertificates>,
    ) -> RedisResult<MultiplexedConnection> {
        let timeout = self.settings.timeout;
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(timeout))
            .set_response_timeout(Some(timeout + BLOCK_TIMEOUT));
        let mut connection = self
            .redis_client(certificates)?
            .get_multiplexed_async_connection_with_config(&config)
            .await?;

        // The library could log in and select too, but would report every refusal as a wrong
        // password.
        let server = &self.settings.server;
        if let Some(password) = server.password() {
            let mut login = redis::cmd("AUTH");
            login.arg(server.user()).arg(password);
            login.exec_async(&mut connection).await?;
        }
        // Either command shows whether the server demands a login.
        let first_command = match self.database {
            0 => redis::cmd("PING"),
            database => redis::cmd("SELECT").arg(database).take(),
        };
        first_command.exec_async(&mut connection).await?;
        Ok(connection)
    }

    fn redis_client(&self, certificates: Option<TlsCertificates>) -> RedisResult<redis::Client> {
        let host = self.settings.server.host().to_owned();
        let port = self.settings.server.port();
        let address = match certificates {
            Some(_) => ConnectionAddr::TcpTls {
                host,
                port,
                insecure: false,
                tls_params: None,
            },
            None => ConnectionAddr::Tcp(host, port),
        };
        let info = address
            .into_connection_info()?
            .set_redis_settings(RedisConnectionInfo::default().set_skip_set_lib_name())
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));

        match certificates {
            Some(certificates) => redis::Client::build_with_tls(info, certificates),
            None => redis::Client::open(info),
        }
    }

    /// The error for a command that failed.
    pub(crate) fn error(&self, cause: RedisError) -> Error {
        self.classify(&cause).with_source(cause)
    }

    /// The error for a call that needs a connection and has none.
    pub(crate) fn not_open(&self) -> Error {
        Error::retryable(format!("{} is not open", self.endpoint()))
    }

    /// A server's reply to `AUTH` can quote the password, so no reply is kept as the source here.
    fn connect_error(&self, cause: RedisError) -> Error {
        if is_unknown_command(&cause) {
            return Error::permanent(format!(
                "{endpoint} lacks one of the commands AUTH, SELECT and PING, or has renamed it; \
                 enable it, or give no password and no database",
                endpoint = self.endpoint()
            ));
        }
        if is_login_refused(&cause) {
            return Error::permanent(format!(
                "{endpoint} refused the login: {cause}; {remedy}",
                endpoint = self.endpoint(),
                remedy = self.settings.server.login_remedy()
            ));
        }
        match cause.kind() {
            ErrorKind::Io | ErrorKind::Parse => {
                self.settings.unreachable(&cause).with_source(cause)
            }
            _ => self.classify(&cause),
        }
    }

    fn classify(&self, cause: &RedisError) -> Error {
        let failure = format!("{}: {cause}", self.endpoint());
        match error_code(cause).as_deref() {
            None if cause.kind() == ErrorKind::InvalidClientConfig => Error::permanent(failure),
            None => Error::retryable(failure),
            Some(code) if is_transient(code) => Error::retryable(failure),
            Some("ERR") if is_out_of_connections(cause) => {
                Error::retryable(format!("{failure}; raise `maxclients`"))
            }
            Some("OOM") => {
                Error::retryable(format!("{failure}; free some memory, or raise `maxmemory`"))
            }
            Some("WRONGTYPE") => Error::permanent(format!("{failure}; choose another key")),
            Some("MOVED" | "CROSSSLOT") => {
                Error::permanent(format!("{failure}; Redis Cluster is not supported"))
            }
            Some(_) => Error::permanent(failure),
        }
    }
}
