//! Talks to a server, for the command line.

use std::{path::Path, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use tejo_core::{Error, Result};
use ureq::{
    Agent,
    http::Request,
    tls::{Certificate, RootCerts, TlsConfig},
};

use crate::{problem::Problem, tls};

/// A connection to the API of a server.
pub struct Client {
    agent: Agent,
    url: String,
    token: Option<String>,
}

impl Client {
    /// `authority` is a PEM file with the certificate that signed the server's.
    pub fn new(url: &str, token: Option<String>, authority: Option<&Path>) -> Result<Self> {
        if url.contains('@') {
            return Err(Error::usage(
                "a server's address has no credentials; set TEJO_TOKEN or give `--token-file`",
            ));
        }
        let roots =
            authority
                .map(tls::certificates)
                .transpose()?
                .map_or(RootCerts::WebPki, |roots| {
                    roots
                        .iter()
                        .map(|root| Certificate::from_der(root).to_owned())
                        .into()
                });
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        let config = config
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_global(Some(Duration::from_secs(120)));
        let agent = config
            .tls_config(
                TlsConfig::builder()
                    .root_certs(roots)
                    .unversioned_rustls_crypto_provider(tls::provider())
                    .build(),
            )
            .build()
            .into();
        let scheme = if url.contains("://") { "" } else { "http://" };
        Ok(Self {
            agent,
            url: format!("{scheme}{}", url.trim_end_matches('/')),
            token,
        })
    }

    /// Where the server's pages are.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Calls the route below `/api/v1` whose path has these parts. What the server refuses as
    /// malformed is a usage error.
    pub fn call<R: DeserializeOwned>(
        &self,
        method: &str,
        path: &[&str],
        body: Option<&impl Serialize>,
    ) -> Result<R> {
        let escape = |byte: u8| {
            if byte.is_ascii_alphanumeric() {
                char::from(byte).into()
            } else {
                format!("%{byte:02X}")
            }
        };
        let path: String = path
            .iter()
            .map(|part| format!("/{}", part.bytes().map(escape).collect::<String>()))
            .collect();
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/api/v1{path}", self.url));
        let request = self.token.iter().fold(request, |request, token| {
            request.header("authorization", format!("Bearer {token}"))
        });
        let body = body
            .map_or(Ok(Vec::new()), serde_json::to_vec)
            .map_err(Error::permanent)?;
        let request = request
            .header("content-type", "application/json")
            .body(body);
        let request = request.map_err(|cause| {
            Error::usage(format!("cannot make a request to {}: {cause}", self.url))
        })?;

        let failed = |cause| {
            Error::permanent(format!(
                "cannot reach {}: {cause}; check `--server`, and that it is running",
                self.url
            ))
        };
        let mut response = self.agent.run(request).map_err(failed)?;
        let bytes = response
            .body_mut()
            .with_config()
            .limit(256 << 20)
            .read_to_vec()
            .map_err(failed)?;
        let strange = |_| {
            Error::permanent(format!(
                "{} answered {}, but not as Tejo does; check `--server`",
                self.url,
                response.status()
            ))
        };
        if response.status().is_success() {
            return serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes })
                .map_err(strange);
        }
        let Problem { status, detail, .. } = serde_json::from_slice(&bytes).map_err(strange)?;
        Err(match status {
            400 | 422 => Error::usage(detail),
            401 => Error::permanent(format!(
                "{} needs its token; set TEJO_TOKEN or give `--token-file`",
                self.url
            )),
            _ => Error::permanent(detail),
        })
    }
}
