//! Decides who may ask what, before any route sees a request.

use std::net::IpAddr;

use actix_web::{
    dev::ServiceRequest,
    http::{Method, StatusCode, header},
};
use subtle::ConstantTimeEq;

use crate::problem::{Answer, Problem};

/// On every response. Nothing but the server's own files runs, and no script can turn text into
/// markup.
pub(crate) const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src \
         'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

#[derive(Clone, Default)]
pub(crate) struct Guard {
    pub(crate) token: Option<String>,
    pub(crate) read_token: Option<String>,
    pub(crate) host_names: Vec<String>,
    pub(crate) is_loopback: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Change,
}

/// Only the length of the secret can be told from the time that it takes.
fn matches(given: &[u8], secret: Option<&String>) -> bool {
    secret.is_some_and(|secret| bool::from(secret.as_bytes().ct_eq(given)))
}

impl Guard {
    /// A name that is not the server's own means that another site's page has had its name pointed
    /// here. An address cannot be pointed anywhere.
    fn is_own(&self, authority: &str) -> bool {
        let name = authority
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(authority, |(name, _)| name);
        let is_named = name.eq_ignore_ascii_case("localhost")
            || self
                .host_names
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name));
        is_named
            || name
                .trim_matches(['[', ']'])
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback() || !self.is_loopback)
    }

    /// What the request's sender may do. The pages themselves and the probes hold no data, and need
    /// no token.
    pub(crate) fn admit(&self, request: &ServiceRequest) -> Answer<Access> {
        let text = |name| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let host = text(header::HOST)
            .or(request
                .uri()
                .authority()
                .map(|authority| authority.as_str()))
            .unwrap_or_default();
        if !self.is_own(host) {
            let detail = format!(
                "this server is not `{host}`; if it should be, start it with `--host-name`"
            );
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        if text(header::ORIGIN).is_some_and(|origin| {
            origin
                .split_once("://")
                .is_none_or(|(_, from)| !from.eq_ignore_ascii_case(host))
        }) {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "pages of another origin may not use this server",
            ));
        }
        // The router decodes `%61pi`, so this goes by the path as the router sees it.
        let path = request.match_info().as_str();
        let given = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let given = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim());
        let access = match (
            matches(given.as_bytes(), self.token.as_ref()),
            matches(given.as_bytes(), self.read_token.as_ref()),
        ) {
            (true, _) => Access::Change,
            _ if self.token.is_none() && self.read_token.is_none() => Access::Change,
            (_, true) => Access::Read,
            _ if ["/", "/healthz", "/readyz"].contains(&path) || path.starts_with("/ui/") => {
                Access::Read
            }
            _ => {
                let detail = "this server needs its token, as `Authorization: Bearer TOKEN`";
                return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
            }
        };
        match access == Access::Change || [Method::GET, Method::HEAD].contains(request.method()) {
            true => Ok(access),
            false => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this token may look but not change anything",
            )),
        }
    }
}
