//! Connects to Redis, and classifies its errors.

use std::time::Duration;

use redis::{
    AsyncConnectionConfig, ClientTlsConfig, ConnectionAddr, ErrorKind, IntoConnectionInfo,
    RedisConnectionInfo, RedisError, TlsCertificates, aio::MultiplexedConnection,
    io::tcp::TcpSettings,
};
use tejo_connectors::broker::{Certificates, ConnectionSettings};
use tejo_core::{Error, Result};

/// The longest that a read blocks in the server.
pub(crate) const BLOCK: Duration = Duration::from_millis(250);

pub(crate) struct Client {
    pub(crate) settings: ConnectionSettings,
    database: i64,
}

/// The codes of a server that is loading, busy, read-only or without a disk or replicas, all of
/// which can pass.
pub(crate) const PASSING: [&str; 9] = [
    "LOADING",
    "BUSY",
    "TRYAGAIN",
    "MASTERDOWN",
    "CLUSTERDOWN",
    "READONLY",
    "UNBLOCKED",
    "MISCONF",
    "NOREPLICAS",
];

/// The code of the server's error, or `None` for a failure of the connection.
pub(crate) fn error_code(cause: &RedisError) -> Option<String> {
    let first = cause
        .clone()
        .into_server_errors()
        .and_then(|errors| Some(errors.first()?.1.code().to_owned()));
    let code = first.or_else(|| cause.code().map(String::from))?;
    let text = cause.to_string();
    // Redis 6.2 reports what failed within a script under ERR, and any version what failed at EXEC
    // under EXECABORT.
    if code == "EXECABORT" || (code == "ERR" && text.contains("Error running script")) {
        let mut words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
        let inner =
            words.find(|word| PASSING.contains(word) || ["OOM", "WRONGTYPE"].contains(word));
        return Some(inner.map_or(code, String::from));
    }
    Some(code)
}

impl Client {
    pub(crate) fn new(settings: ConnectionSettings) -> Result<Self> {
        let ConnectionSettings {
            endpoint, server, ..
        } = &settings;
        let database = if server.path().is_empty() {
            Ok(0)
        } else {
            server.path().trim_end_matches('/').parse::<u32>()
        };
        let wrong = |_| {
            Error::usage(format!(
                "the path of {endpoint} is not the number of a database; name a key with \
                 `?list=KEY`"
            ))
        };
        Ok(Self {
            database: database.map_err(wrong)?.into(),
            settings,
        })
    }

    pub(crate) async fn connect(&self) -> Result<MultiplexedConnection> {
        let endpoint = &self.settings.endpoint;
        let server = &self.settings.server;
        let host = server.host().to_owned();
        let port = server.port();
        let user = server.user();
        let password = server.password();
        let settings = RedisConnectionInfo::default().set_skip_set_lib_name();
        let certificates = if server.has_tls() {
            // With two providers in a program, rustls would otherwise panic rather than choose.
            #[allow(deprecated, reason = "the other provider needs a much longer build")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            Some(self.settings.certificates().await?)
        } else {
            None
        };
        let connecting = async {
            let address = match certificates {
                Some(_) => ConnectionAddr::TcpTls {
                    host,
                    port,
                    insecure: false,
                    tls_params: None,
                },
                None => ConnectionAddr::Tcp(host, port),
            };
            let info = address.into_connection_info()?.set_redis_settings(settings);
            let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
            let client = match certificates {
                Some(Certificates {
                    authority,
                    identity,
                }) => {
                    let client_tls = identity.map(|(client_cert, client_key)| ClientTlsConfig {
                        client_cert,
                        client_key,
                    });
                    redis::Client::build_with_tls(
                        info,
                        TlsCertificates {
                            client_tls,
                            root_cert: authority,
                        },
                    )?
                }
                None => redis::Client::open(info)?,
            };
            let patience = self.settings.timeout;
            let config = AsyncConnectionConfig::new().set_connection_timeout(Some(patience));
            let config = config.set_response_timeout(Some(patience + BLOCK));
            let mut connection = client
                .get_multiplexed_async_connection_with_config(&config)
                .await?;
            // The library could log in and select too, but would report every refusal as a wrong
            // password.
            if let Some(password) = &password {
                redis::cmd("AUTH")
                    .arg(&user)
                    .arg(password)
                    .exec_async(&mut connection)
                    .await?;
            }
            let first = if self.database > 0 {
                redis::cmd("SELECT").arg(self.database).take()
            } else {
                redis::cmd("PING")
            };
            first.exec_async(&mut connection).await.map(|()| connection)
        };
        connecting.await.map_err(|cause: RedisError| {
            // A server with no password refuses one under ERR.
            let is_login = matches!(cause.code(), Some("NOAUTH" | "WRONGPASS"))
                || cause.to_string().contains("AUTH <");
            match cause.kind() {
                _ if is_login => Error::permanent(format!(
                    "{endpoint} refused the login: {cause}; {}",
                    server.login_remedy()
                )),
                ErrorKind::Io | ErrorKind::Parse => self.settings.unreachable(cause),
                _ => self.failed(cause),
            }
        })
    }

    pub(crate) fn failed(&self, cause: RedisError) -> Error {
        let failure = format!("{endpoint}: {cause}", endpoint = self.settings.endpoint);
        match error_code(&cause).as_deref() {
            None if cause.kind() == ErrorKind::InvalidClientConfig => Error::permanent(failure),
            None => Error::retryable(failure),
            Some(code) if PASSING.contains(&code) => Error::retryable(failure),
            Some("ERR") if failure.contains("max number of clients") => {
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

    pub(crate) fn closed(&self) -> Error {
        Error::retryable(format!("{} is not open", self.settings.endpoint))
    }
}
