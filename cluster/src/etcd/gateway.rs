//! HTTP calls to the JSON gateway that etcd serves beside gRPC, with failover and login.
//!
//! The gateway needs no `protoc` to build, and uses the same HTTP library as the object store.
//!
//! A failure is [`ErrorKind::Permanent`] only if etcd refuses this node's login or certificate. Any
//! other failure may pass, and is [`ErrorKind::Interrupted`].

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{Certificate, Client, ClientBuilder, Identity, StatusCode, redirect};
use serde_json::{Value, json};
use tejo_core::{Error, ErrorKind, Result};
use tejo_s3::root_cause;

use super::url::{Credentials, EtcdUrl, TlsFiles};
use crate::settings::read_file;

/// The limit for one HTTP request. It is well under a lease, so that an endpoint which hangs leaves
/// time to ask another.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(1500);

/// The status codes of gRPC that matter here.
mod grpc_code {
    pub(super) const UNKNOWN: u64 = 2;
    pub(super) const INVALID_ARGUMENT: u64 = 3;
    pub(super) const NOT_FOUND: u64 = 5;
    pub(super) const PERMISSION_DENIED: u64 = 7;
    pub(super) const UNAUTHENTICATED: u64 = 16;
}

/// The gRPC methods that a cluster calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Authenticate,
    LeaseGrant,
    LeaseKeepAlive,
    LeaseRevoke,
    Range,
    Txn,
}

impl Method {
    fn path(self) -> &'static str {
        match self {
            Self::Authenticate => "auth/authenticate",
            Self::LeaseGrant => "lease/grant",
            Self::LeaseKeepAlive => "lease/keepalive",
            Self::LeaseRevoke => "lease/revoke",
            Self::Range => "kv/range",
            Self::Txn => "kv/txn",
        }
    }
}

pub(super) struct Gateway {
    client: Client,
    /// The base URL of each of etcd's members.
    endpoints: Vec<String>,
    /// The index of the endpoint that answered last, which is tried first.
    preferred_endpoint: AtomicUsize,
    credentials: Option<Credentials>,
    /// The token from the latest login.
    token: Mutex<Option<String>>,
}

/// An answer from etcd: the response's body, or the reason for refusing the request.
type Reply = Result<Value, Rejection>;

impl Gateway {
    pub(super) fn new(url: &EtcdUrl) -> Result<Self> {
        Ok(Self {
            client: http_client(url.tls.as_ref())?,
            endpoints: url.endpoints.clone(),
            preferred_endpoint: AtomicUsize::new(0),
            credentials: url.credentials(),
            token: Mutex::new(None),
        })
    }

    /// Tries each endpoint in order, until one succeeds or fails for good.
    pub(super) async fn call(&self, method: Method, request: &Value) -> Result<Value> {
        let first = self.preferred_endpoint.load(Relaxed);
        let mut outcome = Ok(Value::Null);
        for offset in 0..self.endpoints.len() {
            let index = (first + offset) % self.endpoints.len();
            let endpoint = &self.endpoints[index];
            outcome = self.call_endpoint(endpoint, method, request).await;

            let is_interrupted =
                matches!(&outcome, Err(cause) if cause.kind() == ErrorKind::Interrupted);
            if !is_interrupted {
                self.preferred_endpoint.store(index, Relaxed);
                break;
            }
        }
        outcome
    }

    /// Calls one endpoint. If the call lacks a valid token, this logs in and repeats it once.
    async fn call_endpoint(
        &self,
        endpoint: &str,
        method: Method,
        request: &Value,
    ) -> Result<Value> {
        let token = self.token.lock().clone();
        let had_token = token.is_some();
        let mut reply = self.post(endpoint, method, request, token).await?;

        if let Err(rejection) = &reply
            && rejection.needs_login(had_token)
            && let Some(credentials) = &self.credentials
        {
            reply = match self.log_in(endpoint, credentials).await? {
                Ok(token) => self.post(endpoint, method, request, token).await?,
                Err(rejection) => Err(rejection),
            };
        }

        match reply {
            Ok(response) => Ok(response),
            // The lease has ended already, which is what the caller wants.
            Err(rejection)
                if method == Method::LeaseRevoke && rejection.kind == RejectionKind::NotFound =>
            {
                Ok(Value::Null)
            }
            Err(rejection) => Err(rejection.into_error(endpoint)),
        }
    }

    /// Gets a new token, and keeps it for later calls.
    async fn log_in(
        &self,
        endpoint: &str,
        credentials: &Credentials,
    ) -> Result<Result<Option<String>, Rejection>> {
        let request = json!({ "name": credentials.user, "password": credentials.password });
        let reply = self.post(endpoint, Method::Authenticate, &request, None);
        let response = match reply.await? {
            Ok(response) => response,
            Err(rejection) => return Ok(Err(rejection)),
        };

        let token = response["token"].as_str().map(String::from);
        self.token.lock().clone_from(&token);
        Ok(Ok(token))
    }

    /// Sends one request. It fails only if no answer comes from etcd's gateway.
    async fn post(
        &self,
        endpoint: &str,
        method: Method,
        request: &Value,
        token: Option<String>,
    ) -> Result<Reply> {
        let url = format!("{endpoint}/v3/{path}", path = method.path());
        let mut post = self.client.post(url).body(request.to_string());
        if let Some(token) = token {
            post = post.header("authorization", token);
        }

        // The library's error names the URL, which holds no login.
        let no_answer = |cause: reqwest::Error| {
            let reason = root_cause(&cause);
            Error::interrupted(format!("etcd at {endpoint} does not answer: {reason}"))
                .with_source(cause)
        };
        let response = post.send().await.map_err(no_answer)?;
        let status = response.status();
        let body = response.bytes().await.map_err(no_answer)?;

        match serde_json::from_slice(&body) {
            Ok(body) => Ok(parse_reply(method, status, body)),
            Err(_) => Err(non_json_error(endpoint, status, &body)),
        }
    }
}

/// Reads a number, which the gateway writes as a string if it has 64 bits and omits if it is zero.
pub(super) fn decode_number(value: &Value) -> u64 {
    match value.as_str() {
        Some(text) => text.parse().unwrap_or(0),
        None => value.as_u64().unwrap_or(0),
    }
}

fn parse_reply(method: Method, status: StatusCode, body: Value) -> Reply {
    // A streaming method, such as the renewal of a lease, wraps its error in an object. In there,
    // the code may be called `grpc_code`.
    let error = if body["error"].is_object() {
        &body["error"]
    } else {
        &body
    };

    match error["message"].as_str() {
        Some(message) => {
            let code = decode_number(&error["code"]).max(decode_number(&error["grpc_code"]));
            Err(Rejection {
                kind: RejectionKind::of(method, code, message),
                message: message.to_owned(),
            })
        }
        None if status.is_success() => Ok(body),
        None => Err(Rejection {
            kind: RejectionKind::Other,
            message: status.to_string(),
        }),
    }
}

/// An error that etcd answered with.
struct Rejection {
    kind: RejectionKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RejectionKind {
    /// etcd wants a login, and the request had no token.
    MissingToken,
    /// A token ends after some minutes without use, with a restart of etcd, and with any change to
    /// users or roles.
    ExpiredToken,
    WrongCredentials,
    PermissionDenied,
    NotFound,
    Other,
}

impl RejectionKind {
    fn of(method: Method, code: u64, message: &str) -> Self {
        match code {
            grpc_code::UNAUTHENTICATED => Self::ExpiredToken,
            grpc_code::PERMISSION_DENIED => Self::PermissionDenied,
            grpc_code::NOT_FOUND => Self::NotFound,
            grpc_code::INVALID_ARGUMENT if method == Method::Authenticate => Self::WrongCredentials,
            grpc_code::INVALID_ARGUMENT | grpc_code::UNKNOWN => Self::from_message(message),
            _ => Self::Other,
        }
    }

    /// Tells apart the errors for which etcd offers nothing but their text.
    ///
    /// etcd gives `INVALID_ARGUMENT` to a missing token and to an outdated one, and also to faults
    /// of the request itself, such as its size. It gives `UNKNOWN` to errors that it has no code
    /// for, such as a login as a user who has no password.
    fn from_message(message: &str) -> Self {
        if message.contains("user name is empty") {
            Self::MissingToken
        } else if message.contains("auth store") {
            Self::ExpiredToken
        } else if message.contains("authentication failed") {
            Self::WrongCredentials
        } else {
            Self::Other
        }
    }
}

impl Rejection {
    /// Whether the request might succeed with a new token.
    fn needs_login(&self, had_token: bool) -> bool {
        match self.kind {
            RejectionKind::MissingToken | RejectionKind::ExpiredToken => true,
            // Without a token, etcd may take the name in its gateway's own certificate for the
            // user, and deny that user.
            RejectionKind::PermissionDenied => !had_token,
            _ => false,
        }
    }

    fn into_error(self, endpoint: &str) -> Error {
        let Self { kind, message } = self;
        match kind {
            RejectionKind::MissingToken
            | RejectionKind::WrongCredentials
            | RejectionKind::PermissionDenied => Error::permanent(format!(
                "etcd at {endpoint} refused: {message}; check the user and password in \
                 --cluster, or in TEJO_ETCD_USER and TEJO_ETCD_PASSWORD, and that the user may \
                 read and write the cluster's keys"
            )),
            RejectionKind::ExpiredToken | RejectionKind::NotFound | RejectionKind::Other => {
                Error::interrupted(format!("etcd at {endpoint} failed: {message}"))
            }
        }
    }
}

/// Explains an answer that is not JSON. It comes from etcd's HTTP server in front of the gateway,
/// or from something other than etcd.
fn non_json_error(endpoint: &str, status: StatusCode, body: &[u8]) -> Error {
    let body = String::from_utf8_lossy(body);
    let text = body.split_whitespace().collect::<Vec<_>>().join(" ");
    if is_common_name_refusal(status, &text) {
        return Error::permanent(format!(
            "etcd at {endpoint} refused: {text:.200}; give `cert` a certificate with no common \
             name, and log in with a user and password in --cluster"
        ));
    }

    let remedy = match status {
        StatusCode::NOT_FOUND => "; it needs version 3.4 or later, with `enable-grpc-gateway` on",
        _ => "",
    };
    Error::interrupted(format!(
        "{endpoint} answered {status} ({text:.200}), which is not as etcd does{remedy}"
    ))
}

/// Whether etcd refused a client certificate for having a common name. This refusal is plain text
/// with no gRPC code, so only its wording tells it from other bad requests.
fn is_common_name_refusal(status: StatusCode, text: &str) -> bool {
    status == StatusCode::BAD_REQUEST && text.contains("CommonName")
}

fn http_client(tls: Option<&TlsFiles>) -> Result<Client> {
    let builder = Client::builder()
        .no_proxy()
        .timeout(REQUEST_TIMEOUT)
        .redirect(redirect::Policy::none());
    let builder = match tls {
        Some(files) => configure_tls(builder, files)?,
        // The system's authorities are not needed, and a small image has none.
        None => builder.tls_certs_only([]),
    };
    builder.build().map_err(unusable_certificates)
}

fn configure_tls(mut builder: ClientBuilder, files: &TlsFiles) -> Result<ClientBuilder> {
    if let Some(authority) = &files.authority {
        let bundle = read_file(authority)?;
        let trusted = Certificate::from_pem_bundle(&bundle).map_err(unusable_certificates)?;
        builder = builder.tls_certs_only(trusted);
    }

    match (&files.certificate, &files.key) {
        (Some(certificate), Some(key)) => {
            let pem = [read_file(certificate)?, read_file(key)?].join(&b'\n');
            let identity = Identity::from_pem(&pem).map_err(unusable_certificates)?;
            Ok(builder.identity(identity))
        }
        (None, None) => Ok(builder),
        _ => Err(Error::usage(
            "the options `cert` and `cert_key` of --cluster go together; give both",
        )),
    }
}

fn unusable_certificates(cause: reqwest::Error) -> Error {
    let reason = root_cause(&cause);
    Error::usage(format!(
        "the certificates of --cluster cannot be used: {reason}"
    ))
    .with_source(cause)
}

#[cfg(test)]
mod tests {
    use super::{RejectionKind::*, *};

    fn kind_of(method: Method, body: Value) -> RejectionKind {
        let reply = parse_reply(method, StatusCode::BAD_REQUEST, body);
        reply.err().unwrap().kind
    }

    #[test]
    fn a_specific_code_decides_whatever_the_message_says() {
        let error = |code: u64| json!({ "code": code, "message": "user name is empty" });
        assert_eq!(kind_of(Method::Range, error(16)), ExpiredToken);
        assert_eq!(kind_of(Method::Range, error(7)), PermissionDenied);
        assert_eq!(kind_of(Method::LeaseRevoke, error(5)), NotFound);
        assert_eq!(kind_of(Method::Authenticate, error(3)), WrongCredentials);
        assert_eq!(kind_of(Method::Range, error(14)), Other);

        let wrapped = json!({ "error": { "grpc_code": 16, "message": "any" } });
        assert_eq!(kind_of(Method::LeaseKeepAlive, wrapped), ExpiredToken);
    }

    #[test]
    fn invalid_arguments_are_told_apart_by_their_messages() {
        for (message, kind) in [
            ("etcdserver: user name is empty", MissingToken),
            ("etcdserver: revision of auth store is old", ExpiredToken),
            ("etcdserver: request is too large", Other),
        ] {
            let body = json!({ "code": 3, "message": message });
            assert_eq!(kind_of(Method::Txn, body), kind);
        }
    }
}
