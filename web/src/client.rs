//! A client of the HTTP API, for the command line.
//!
//! It is built on `ureq`, although the cluster and S3 use `reqwest`. Every program with a command
//! line has this client, and `reqwest` would add `hyper`, `tower` and their dependencies to a build
//! that has neither a cluster nor tables.
//!
//! The client follows no redirect and uses no proxy, so its token goes to the named server alone.

use std::{path::Path, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use tejo_core::{Error, Result};
use ureq::{
    Agent,
    http::{Request, StatusCode},
    tls::{Certificate, RootCerts, TlsConfig},
};

use crate::{problem::Problem, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_RESPONSE_BYTES: u64 = 256 << 20;

/// A connection to the API of a server.
pub struct Client {
    agent: Agent,
    url: String,
    token: Option<String>,
}

impl Client {
    /// Makes a client, without connecting yet. `authority` is a PEM file with the certificate that
    /// signed the server's. Without one, the public authorities are trusted.
    pub fn new(url: &str, token: Option<String>, authority: Option<&Path>) -> Result<Self> {
        if url.contains('@') {
            return Err(Error::usage(
                "a server's address has no credentials; set TEJO_TOKEN or give `--token-file`",
            ));
        }

        let tls_config = TlsConfig::builder()
            .root_certs(root_certificates(authority)?)
            .unversioned_rustls_crypto_provider(tls::crypto_provider())
            .build();
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .tls_config(tls_config)
            .build();

        let default_scheme = if url.contains("://") { "" } else { "http://" };
        Ok(Self {
            agent: config.into(),
            url: format!("{default_scheme}{}", url.trim_end_matches('/')),
            token,
        })
    }

    /// The address of the server's pages.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Calls the route below `/api/v1` whose path has these segments. A request that the server
    /// refuses as malformed gives a usage error.
    pub fn call<R: DeserializeOwned>(
        &self,
        method: &str,
        path: &[&str],
        body: Option<&impl Serialize>,
    ) -> Result<R> {
        self.call_with_query(method, path, None, body)
    }

    /// As [`call`](Self::call), for a `GET` whose query has these names and values.
    pub fn get_with_query<R: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
    ) -> Result<R> {
        let mut encoded = form_urlencoded::Serializer::new(String::new());
        let query = encoded.extend_pairs(query).finish();
        self.call_with_query("GET", path, Some(&query), None::<&()>)
    }

    /// As [`call`](Self::call), with a query that is encoded already.
    pub fn call_with_query<R: DeserializeOwned>(
        &self,
        method: &str,
        path: &[&str],
        query: Option<&str>,
        body: Option<&impl Serialize>,
    ) -> Result<R> {
        let request = self.build_request(method, path, query, body)?;
        let response = self.agent.run(request);
        let mut response = response.map_err(|cause| self.unreachable(cause))?;

        let status = response.status();
        let reader = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES);
        let read = reader.read_to_vec();
        let bytes = read.map_err(|cause| self.unreachable(cause))?;

        if !status.is_success() {
            return Err(self.error_of(self.parse(status, &bytes)?));
        }
        self.parse(status, if bytes.is_empty() { b"null" } else { &bytes })
    }

    fn build_request(
        &self,
        method: &str,
        path: &[&str],
        query: Option<&str>,
        body: Option<&impl Serialize>,
    ) -> Result<Request<Vec<u8>>> {
        let url = &self.url;
        let mut uri = format!("{url}/api/v1");
        for segment in path {
            uri.push('/');
            uri.extend(utf8_percent_encode(segment, NON_ALPHANUMERIC));
        }
        if let Some(query) = query {
            uri = format!("{uri}?{query}");
        }

        let mut request = Request::builder().method(method).uri(uri);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let body = match body {
            Some(body) => serde_json::to_vec(body)
                .map_err(|cause| Error::permanent(&cause).with_source(cause))?,
            None => Vec::new(),
        };

        let request = request.header("content-type", "application/json");
        request.body(body).map_err(|cause| {
            Error::usage(format!("cannot make a request to {url}: {cause}")).with_source(cause)
        })
    }

    fn parse<R: DeserializeOwned>(&self, status: StatusCode, body: &[u8]) -> Result<R> {
        // The parser's error is left out, because it may quote whatever the other side sent.
        serde_json::from_slice(body).map_err(|_| {
            Error::permanent(format!(
                "{url} answered {status}, but not as Tejo does; check `--server`",
                url = self.url
            ))
        })
    }

    fn unreachable(&self, cause: ureq::Error) -> Error {
        let message = format!(
            "cannot reach {url}: {cause}; check `--server`, and that it is running",
            url = self.url
        );
        Error::permanent(message).with_source(cause)
    }

    fn error_of(&self, problem: Problem) -> Error {
        match problem.status {
            400 | 422 => Error::usage(problem.detail),
            401 => Error::permanent(format!(
                "{url} needs its token; set TEJO_TOKEN or give `--token-file`",
                url = self.url
            )),
            _ => Error::permanent(problem.detail),
        }
    }
}

fn root_certificates(authority: Option<&Path>) -> Result<RootCerts> {
    let Some(path) = authority else {
        return Ok(RootCerts::WebPki);
    };
    let roots = tls::read_certificates(path)?;
    let to_owned = |root: &[u8]| Certificate::from_der(root).to_owned();
    Ok(roots.iter().map(|root| to_owned(root)).into())
}
