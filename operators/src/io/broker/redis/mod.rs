//! Redis 6.2 or later, and Valkey. Every source, sink and lookup has its own connection, so a blocking read delays
//! nothing else.

mod keys;
mod list;
mod pusher;
mod stream;

use std::time::Duration;

pub use keys::RedisKeys;
pub(super) use list::ListSource;
pub(super) use pusher::Pusher;
use redis::{
    AsyncConnectionConfig, ClientTlsConfig, ConnectionAddr, ErrorKind, IntoConnectionInfo, RedisConnectionInfo,
    RedisError, TlsCertificates, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
pub(super) use stream::StreamSource;
use tejo_core::{Error, Result};

use super::{tls::Certificates, unreachable};
use crate::io::{Endpoint, endpoint::Server};

/// The longest that a read blocks in the server.
const BLOCK: Duration = Duration::from_millis(250);

struct Client {
    endpoint: Endpoint,
    server: Server,
    database: i64,
}

impl Client {
    fn new(endpoint: &Endpoint, server: &Server) -> Result<Self> {
        let database = if server.path.is_empty() { Ok(0) } else { server.path.trim_end_matches('/').parse::<u32>() };
        let wrong = |_| {
            Error::usage(format!("the path of {endpoint} is not the number of a database; name a key with `?list=KEY`"))
        };
        Ok(Self { endpoint: endpoint.clone(), server: server.clone(), database: database.map_err(wrong)?.into() })
    }

    async fn connect(&self) -> Result<MultiplexedConnection> {
        let (endpoint, (host, port), (user, password)) =
            (&self.endpoint, self.server.host_and_port(), self.server.login());
        let settings = RedisConnectionInfo::default().set_skip_set_lib_name();
        let settings = user.into_iter().fold(settings, RedisConnectionInfo::set_username);
        let settings = password.into_iter().fold(settings, RedisConnectionInfo::set_password);
        let certificates = if self.server.has_tls() { Some(Certificates::of(endpoint).await?) } else { None };
        let connecting = async {
            let address = match certificates {
                Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
                None => ConnectionAddr::Tcp(host, port),
            };
            let info = address.into_connection_info()?.set_redis_settings(settings);
            let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
            let client = match certificates {
                Some(Certificates { authority, identity }) => {
                    let client_tls =
                        identity.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
                    redis::Client::build_with_tls(info, TlsCertificates { client_tls, root_cert: authority })?
                }
                None => redis::Client::open(info)?,
            };
            let patience = endpoint.options.timeout();
            let config = AsyncConnectionConfig::new().set_connection_timeout(Some(patience));
            let config = config.set_response_timeout(Some(patience + BLOCK));
            let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
            // The library could select it too, but would hide the code of a refusal.
            let first =
                if self.database > 0 { redis::cmd("SELECT").arg(self.database).take() } else { redis::cmd("PING") };
            first.exec_async(&mut connection).await.map(|()| connection)
        };
        connecting.await.map_err(|cause: RedisError| match (cause.kind(), cause.code()) {
            (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
                Error::permanent(format!("{endpoint} refused the login: {cause}; {}", self.server.login_remedy()))
            }
            (ErrorKind::Io | ErrorKind::Parse, _) => unreachable(endpoint, cause),
            _ => self.failed(cause),
        })
    }

    fn failed(&self, cause: RedisError) -> Error {
        let (endpoint, text) = (&self.endpoint, cause.to_string());
        let first = cause.clone().into_server_errors().and_then(|errors| Some(errors.first()?.1.code().to_owned()));
        match first.as_deref().or(cause.code()) {
            None if cause.kind() == ErrorKind::InvalidClientConfig => Error::permanent(format!("{endpoint}: {text}")),
            None
            | Some(
                "LOADING" | "BUSY" | "TRYAGAIN" | "MASTERDOWN" | "READONLY" | "UNBLOCKED" | "MISCONF" | "NOREPLICAS",
            ) => Error::retryable(format!("{endpoint}: {text}")),
            Some("OOM") => Error::retryable(format!("{endpoint}: {text}; free some memory, or raise `maxmemory`")),
            Some("WRONGTYPE") => Error::permanent(format!("{endpoint}: {text}; choose another key")),
            Some("MOVED" | "CROSSSLOT") => {
                Error::permanent(format!("{endpoint}: {text}; Redis Cluster is not supported"))
            }
            Some(_) => Error::permanent(format!("{endpoint}: {text}")),
        }
    }

    fn closed(&self) -> Error {
        Error::retryable(format!("{} is not open", self.endpoint))
    }
}
