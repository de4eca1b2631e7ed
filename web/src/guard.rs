//! Decides who may ask what, before any route sees a request.
//!
//! A request passes three checks, in this order:
//!
//! 1. Its host must be a name of this server, which defeats DNS rebinding.
//! 2. Its origin, if it has one, must be that host, so that no other site's page can use the API.
//! 3. Its token must allow its method. A server with no token allows everything.

use std::net::{IpAddr, SocketAddr};

use actix_web::{
    dev::ServiceRequest,
    http::{
        Method, StatusCode,
        header::{self, HeaderName},
    },
    middleware::DefaultHeaders,
};
use subtle::ConstantTimeEq;
use tejo_core::{Error, Result};

use crate::problem::{ApiResult, Problem};

const MIN_TOKEN_LENGTH: usize = 16;

/// Nothing but the server's own files runs, and no script can turn text into markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
     img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
     frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// The headers that every response has.
pub(crate) fn security_headers() -> DefaultHeaders {
    DefaultHeaders::new()
        .add(("content-security-policy", CONTENT_SECURITY_POLICY))
        .add(("x-content-type-options", "nosniff"))
        .add(("referrer-policy", "same-origin"))
        .add(("cross-origin-resource-policy", "same-origin"))
        .add(("cache-control", "no-store"))
}

/// The rules by which a server admits requests.
#[derive(Clone, Default)]
pub(crate) struct Guard {
    /// The token that allows everything.
    pub(crate) token: Option<String>,
    /// The token that allows only reading.
    pub(crate) read_token: Option<String>,
    /// The server's names, besides `localhost` and its addresses.
    pub(crate) host_names: Vec<String>,
    /// Whether the server listens on a loopback address.
    pub(crate) is_loopback: bool,
}

/// What the sender of a request may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Change,
}

impl Guard {
    /// Fails unless the tokens are fit to protect a server at this address.
    pub(crate) fn check_tokens(&self, address: SocketAddr) -> Result {
        if !self.has_token() && !address.ip().is_loopback() {
            return Err(Error::usage(format!(
                "others can reach {address}, so it needs a token; set TEJO_TOKEN or give \
                 `--token-file`"
            )));
        }
        for token in [&self.token, &self.read_token].into_iter().flatten() {
            let is_printable = token.bytes().all(|byte| byte.is_ascii_graphic());
            if token.len() < MIN_TOKEN_LENGTH || !is_printable {
                return Err(Error::usage(format!(
                    "a token needs {MIN_TOKEN_LENGTH} or more letters, digits or signs; try \
                     `openssl rand -hex 16`"
                )));
            }
        }
        if self.token.is_some() && self.token == self.read_token {
            return Err(Error::usage(
                "the read-only token is the same as the other; choose another",
            ));
        }
        Ok(())
    }

    /// Checks a request, and returns what its sender may do.
    pub(crate) fn admit(&self, request: &ServiceRequest) -> ApiResult<Access> {
        let host = host_of(request);
        if !self.is_own_host(host) {
            return Err(Problem::forbidden(format_args!(
                "this server is not `{host}`; if it should be, start it with `--host-name`"
            )));
        }
        if !is_same_origin(request, host) {
            return Err(Problem::forbidden(
                "pages of another origin may not use this server",
            ));
        }

        let access = self.authenticate(request)?;
        let only_reads = [Method::GET, Method::HEAD].contains(request.method());
        if access == Access::Read && !only_reads {
            return Err(Problem::forbidden(
                "this token may look but not change anything",
            ));
        }
        Ok(access)
    }

    fn has_token(&self) -> bool {
        self.token.is_some() || self.read_token.is_some()
    }

    /// A name that is not the server's own means that another site has pointed its name at this
    /// server. An IP address cannot be pointed anywhere.
    fn is_own_host(&self, host: &str) -> bool {
        let name = match host.rsplit_once(':') {
            Some((name, port)) if port.parse::<u16>().is_ok() => name,
            _ => host,
        };
        let is_name = |own: &str| own.eq_ignore_ascii_case(name);
        if is_name("localhost") || self.host_names.iter().any(|own| is_name(own)) {
            return true;
        }

        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
    }

    fn authenticate(&self, request: &ServiceRequest) -> ApiResult<Access> {
        let given = bearer_token(request).unwrap_or_default();
        let is_full_token = is_token(given, self.token.as_deref());
        let is_read_token = is_token(given, self.read_token.as_deref());

        if is_full_token || !self.has_token() {
            return Ok(Access::Change);
        }
        if is_read_token || is_public(request) {
            return Ok(Access::Read);
        }
        Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "this server needs its token, as `Authorization: Bearer TOKEN`",
        ))
    }
}

/// A header's value. One that is not text counts as present and empty.
fn header_text(request: &ServiceRequest, name: HeaderName) -> Option<&str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}

/// The host and port that a request is addressed to. HTTP/2 has them in the URI.
fn host_of(request: &ServiceRequest) -> &str {
    if let Some(host) = header_text(request, header::HOST) {
        return host;
    }
    let authority = request.uri().authority();
    authority.map_or("", |authority| authority.as_str())
}

fn is_same_origin(request: &ServiceRequest, host: &str) -> bool {
    let Some(origin) = header_text(request, header::ORIGIN) else {
        return true;
    };
    match origin.split_once("://") {
        Some((_, origin_host)) => origin_host.eq_ignore_ascii_case(host),
        None => false,
    }
}

fn bearer_token(request: &ServiceRequest) -> Option<&str> {
    let (scheme, token) = header_text(request, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Compares in constant time, so that the time taken reveals only the secret's length.
fn is_token(given: &str, secret: Option<&str>) -> bool {
    secret.is_some_and(|secret| bool::from(secret.as_bytes().ct_eq(given.as_bytes())))
}

/// The pages themselves and the probes hold no data, and so need no token.
fn is_public(request: &ServiceRequest) -> bool {
    // The router decodes `%61pi`, so this goes by the path as the router sees it.
    let path = request.match_info().as_str();
    ["/", "/healthz", "/readyz"].contains(&path) || path.starts_with("/ui/")
}
