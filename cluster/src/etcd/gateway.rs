//! etcd, through the JSON gateway that it serves beside gRPC. That needs no `protoc`, and shares
//! the store's HTTP client.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, Identity, StatusCode};
use serde_json::{Value, json};
use tejo_core::{Error, Result, engine::check_name};
use tejo_s3::root_cause;

use crate::{
    Background,
    directory::{Change, Condition, Directory, Entry, Found, Scope},
    options, read,
};

/// Well under a lease, so that a member which hangs leaves time to ask another.
const TIMEOUT: Duration = Duration::from_millis(1500);

/// gRPC's codes for a key that is not found, a lack of permission, and a lack of a valid token.
const NOT_FOUND: u64 = 5;
const DENIED: u64 = 7;
const UNAUTHENTICATED: u64 = 16;

pub(crate) struct Etcd {
    gateway: Arc<Gateway>,
    background: Background,
    /// What all keys begin with.
    prefix: String,
}

struct Gateway {
    client: Client,
    urls: Vec<String>,
    /// The one that answered last.
    current: AtomicUsize,
    login: Option<(String, String)>,
    token: Mutex<Option<String>>,
}

/// Numbers of 64 bits come as text, and zero does not come at all.
fn number(value: &Value) -> u64 {
    value
        .as_str()
        .and_then(|text| text.parse().ok())
        .or(value.as_u64())
        .unwrap_or(0)
}

fn bytes(value: &Value) -> Vec<u8> {
    value
        .as_str()
        .and_then(|text| BASE64_STANDARD.decode(text).ok())
        .unwrap_or_default()
}

impl Etcd {
    /// No message quotes the URL, which may hold a password.
    pub(crate) fn open(url: &str) -> Result<Self> {
        let malformed = || {
            Error::usage(
                "--cluster is not of the form etcd://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME, or \
                 etcds:// for TLS",
            )
        };
        let (scheme, rest) = match url.trim().split_once("://") {
            Some(("etcd", rest)) => ("http", rest),
            Some(("etcds", rest)) => ("https", rest),
            _ => return Err(malformed()),
        };
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, name) = rest
            .split_once('/')
            .filter(|(_, name)| !name.is_empty())
            .unwrap_or((rest.trim_end_matches('/'), "tejo"));
        let url = |host: &str| {
            let has_port = host
                .rsplit_once(':')
                .is_some_and(|(_, port)| !port.ends_with(']'));
            let url = format!("{scheme}://{host}{}", if has_port { "" } else { ":2379" });
            reqwest::Url::parse(&url)
                .map(|_| url)
                .map_err(|_| malformed())
        };
        let urls = hosts.split(',').map(url).collect::<Result<_>>()?;
        check_name("a cluster's name", name).map_err(|_| malformed())?;

        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let given = |text: &str, variable| {
            let text = percent_encoding::percent_decode_str(text)
                .decode_utf8_lossy()
                .into_owned();
            Some(text)
                .filter(|text| !text.is_empty())
                .or_else(|| std::env::var(variable).ok().filter(|text| !text.is_empty()))
        };
        let login = given(user, "TEJO_ETCD_USER").map(|user| {
            (
                user,
                given(password, "TEJO_ETCD_PASSWORD").unwrap_or_default(),
            )
        });
        let gateway = Gateway {
            client: client(scheme, query)?,
            urls,
            current: 0.into(),
            login,
            token: None.into(),
        };
        Ok(Self {
            gateway: gateway.into(),
            background: Background::start("tejo-etcd")?,
            prefix: format!("/{name}/"),
        })
    }

    async fn call(&self, path: &'static str, request: Value) -> Result<Value> {
        let gateway = self.gateway.clone();
        self.background
            .run(async move { gateway.call(path, &request).await })
            .await
    }

    fn key(&self, key: &str) -> String {
        BASE64_STANDARD.encode(format!("{}{key}", self.prefix))
    }
}

fn client(scheme: &str, query: &str) -> Result<Client> {
    let unusable = |cause: reqwest::Error| {
        Error::usage(format!(
            "the certificates of --cluster cannot be used: {}",
            root_cause(&cause)
        ))
    };
    let builder = Client::builder()
        .no_proxy()
        .timeout(TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    let [authority, certificate, key] = options("--cluster", query, ["ca", "cert", "cert_key"])?;
    if scheme == "http" && !query.is_empty() {
        return Err(Error::usage(
            "--cluster names certificates, which are for TLS; write etcds://",
        ));
    }
    let builder = match authority {
        Some(file) => {
            builder.tls_certs_only(Certificate::from_pem_bundle(&read(file)?).map_err(unusable)?)
        }
        // The system's authorities are not needed, and a small image has none.
        None if scheme == "http" => builder.tls_certs_only([]),
        None => builder,
    };
    let builder = match (certificate, key) {
        (Some(certificate), Some(key)) => builder.identity(
            Identity::from_pem(&[read(certificate)?, read(key)?].join(&b'\n')).map_err(unusable)?,
        ),
        (None, None) => builder,
        _ => {
            return Err(Error::usage(
                "the options `cert` and `cert_key` of --cluster go together; give both",
            ));
        }
    };
    builder.build().map_err(unusable)
}

/// An answer that is not JSON comes from etcd's HTTP server before its gateway, or from something
/// other than etcd.
fn plain_refusal(url: &str, status: StatusCode, body: &[u8]) -> Error {
    let text = String::from_utf8_lossy(body)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    if status == StatusCode::BAD_REQUEST && text.contains("CommonName") {
        return Error::permanent(format!(
            "etcd at {url} refused: {text:.200}; give `cert` a certificate with no common name, \
             and log in with a user and password in --cluster"
        ));
    }
    let remedy = match status {
        StatusCode::NOT_FOUND => "; it needs version 3.4 or later, with `enable-grpc-gateway` on",
        _ => "",
    };
    Error::interrupted(format!(
        "{url} answered {status} ({text:.200}), which is not as etcd does{remedy}"
    ))
}

impl Gateway {
    /// Asks each member in turn, until one answers.
    async fn call(&self, path: &str, request: &Value) -> Result<Value> {
        let first = self.current.load(Relaxed);
        let mut outcome = Ok(Value::Null);
        for index in (first..first + self.urls.len()).map(|index| index % self.urls.len()) {
            outcome = self.call_at(&self.urls[index], path, request).await;
            if !outcome
                .as_ref()
                .is_err_and(|cause| cause.kind() == tejo_core::ErrorKind::Interrupted)
            {
                self.current.store(index, Relaxed);
                break;
            }
        }
        outcome
    }

    async fn call_at(&self, url: &str, path: &str, request: &Value) -> Result<Value> {
        let token = self.token.lock().clone();
        let has_token = token.is_some();
        let mut answer = self.post(url, path, request, token).await?;
        // A token ends after some minutes without use, with a restart, and with any change to users
        // or roles. Without one, etcd may take the name in its gateway's own certificate for the
        // user, and deny that user.
        if let (Err((code, why)), Some((name, password))) = (&answer, &self.login)
            && (*code == UNAUTHENTICATED
                || (*code == DENIED && !has_token)
                || why.contains("user name is empty")
                || why.contains("auth store"))
        {
            answer = match self
                .post(
                    url,
                    "auth/authenticate",
                    &json!({ "name": name, "password": password }),
                    None,
                )
                .await?
            {
                Ok(granted) => {
                    let token = granted["token"].as_str().map(String::from);
                    self.token.lock().clone_from(&token);
                    self.post(url, path, request, token).await?
                }
                refused => refused,
            };
        }
        match answer {
            Err((NOT_FOUND, _)) if path == "lease/revoke" => Ok(Value::Null),
            Err((code, why))
                if code == DENIED
                    || why.contains("user name is empty")
                    || why.contains("authentication failed") =>
            {
                Err(Error::permanent(format!(
                    "etcd at {url} refused: {why}; check the user and password in --cluster, or \
                     in TEJO_ETCD_USER and TEJO_ETCD_PASSWORD, and that the user may read and \
                     write the cluster's keys"
                )))
            }
            answer => answer
                .map_err(|(_, why)| Error::interrupted(format!("etcd at {url} failed: {why}"))),
        }
    }

    /// The answer, or etcd's code and message.
    async fn post(
        &self,
        url: &str,
        path: &str,
        request: &Value,
        token: Option<String>,
    ) -> Result<Result<Value, (u64, String)>> {
        let post = self
            .client
            .post(format!("{url}/v3/{path}"))
            .body(request.to_string());
        let post = token
            .into_iter()
            .fold(post, |post, token| post.header("authorization", token));
        let silent = |cause: reqwest::Error| {
            Error::interrupted(format!(
                "etcd at {url} does not answer: {}",
                root_cause(&cause)
            ))
        };
        let response = post.send().await.map_err(silent)?;
        let status = response.status();
        let body = response.bytes().await.map_err(silent)?;
        let Ok(answer) = serde_json::from_slice::<Value>(&body) else {
            return Err(plain_refusal(url, status, &body));
        };
        // The error of a stream, as renewing a lease is, comes wrapped.
        let error = if answer["error"].is_object() {
            &answer["error"]
        } else {
            &answer
        };
        Ok(match error["message"].as_str() {
            Some(why) => Err((
                number(&error["code"]).max(number(&error["grpc_code"])),
                why.to_owned(),
            )),
            None if status.is_success() => Ok(answer),
            None => Err((0, status.to_string())),
        })
    }
}

#[async_trait]
impl Directory for Etcd {
    async fn grant(&self, lease: Duration) -> Result<u64> {
        Ok(number(
            &self
                .call(
                    "lease/grant",
                    json!({ "TTL": lease.as_secs_f64().ceil() as u64 }),
                )
                .await?["ID"],
        ))
    }

    async fn renew(&self, lease: u64) -> Result<bool> {
        Ok(number(
            &self
                .call("lease/keepalive", json!({ "ID": lease.to_string() }))
                .await?["result"]["TTL"],
        ) > 0)
    }

    async fn revoke(&self, lease: u64) -> Result {
        self.call("lease/revoke", json!({ "ID": lease.to_string() }))
            .await
            .map(drop)
    }

    async fn get(&self, key: &str, scope: Scope) -> Result<Found> {
        let mut request = json!({ "key": self.key(key) });
        if scope != Scope::One {
            // Keys are ASCII.
            request["range_end"] = self.key(&format!("{key}\x7f")).into();
        }
        if scope == Scope::Newest {
            (
                request["limit"],
                request["sort_target"],
                request["sort_order"],
            ) = (1.into(), "CREATE".into(), "DESCEND".into());
        }
        let answer = self.call("kv/range", request).await?;
        let entry = |found: &Value| Entry {
            key: String::from_utf8_lossy(
                bytes(&found["key"])
                    .get(self.prefix.len()..)
                    .unwrap_or_default(),
            )
            .into_owned(),
            value: bytes(&found["value"]).into(),
            created: number(&found["create_revision"]),
            changed: number(&found["mod_revision"]),
            lease: number(&found["lease"]),
        };
        let entries = answer["kvs"]
            .as_array()
            .into_iter()
            .flatten()
            .map(entry)
            .collect();
        Ok(Found {
            entries,
            count: number(&answer["count"]),
            revision: number(&answer["header"]["revision"]),
        })
    }

    async fn change(&self, conditions: &[Condition], changes: &[Change]) -> Result<Option<u64>> {
        let compare = conditions.iter().map(|condition| match condition {
            Condition::Created(key, at) => {
                json!({ "key": self.key(key), "target": "CREATE", "create_revision": at.to_string() })
            }
            Condition::Changed(key, at) => {
                json!({ "key": self.key(key), "target": "MOD", "mod_revision": at.to_string() })
            }
            Condition::Holds(key, value) => {
                json!({ "key": self.key(key), "target": "VALUE", "value": BASE64_STANDARD.encode(value) })
            }
        });
        let success = changes.iter().map(|change| match change {
            Change::Put(key, value, lease) => {
                json!({ "request_put": { "key": self.key(key), "value": BASE64_STANDARD.encode(value), "lease": lease.to_string() } })
            }
            Change::Delete(key) => json!({ "request_delete_range": { "key": self.key(key) } }),
        });
        let request = json!({ "compare": compare.collect::<Vec<_>>(), "success": success.collect::<Vec<_>>() });
        let answer = self.call("kv/txn", request).await?;
        Ok((answer["succeeded"] == true).then(|| number(&answer["header"]["revision"])))
    }
}
