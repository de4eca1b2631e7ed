//! Parses the value of `--cluster`: `etcd://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME?OPTIONS`.
//!
//! That is not a URL by the standard, which allows neither several hosts nor a bare `/`, `?` or `#`
//! in a password. So this module cuts the text at its delimiters, and leaves the pieces to
//! libraries: each host to [`Url`], the login to `percent_encoding`, and the options to
//! `form_urlencoded`.
//!
//! # Invariants
//!
//! - No error quotes any part of the text, because it may hold a password.
//! - The login is cut off first, at the last `@`. So the endpoints, which messages do name, hold no
//!   part of it.

use percent_encoding::percent_decode_str;
use tejo_core::{Error, Result, engine::check_name};
use url::Url;

use crate::settings::parse_url_options;

const DEFAULT_PORT: u16 = 2379;
const DEFAULT_CLUSTER_NAME: &str = "tejo";

pub(super) struct EtcdUrl {
    /// The base URL of each of etcd's members, as `http://HOST:PORT` or `https://HOST:PORT`.
    pub(super) endpoints: Vec<String>,
    pub(super) cluster_name: String,
    /// The user's name, which is empty if the URL has none.
    user: String,
    /// The password, which is empty if the URL has none.
    password: String,
    /// `None` for `etcd://`.
    pub(super) tls: Option<TlsFiles>,
}

/// The paths of the PEM files that the options of an `etcds://` URL name.
pub(super) struct TlsFiles {
    pub(super) authority: Option<String>,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
}

pub(super) struct Credentials {
    pub(super) user: String,
    pub(super) password: String,
}

impl EtcdUrl {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let (is_tls, rest) = match text.trim().split_once("://") {
            Some(("etcd", rest)) => (false, rest),
            Some(("etcds", rest)) => (true, rest),
            _ => return Err(malformed()),
        };
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, cluster_name) = match rest.split_once('/') {
            Some((hosts, name)) if !name.is_empty() => (hosts, name),
            _ => (rest.trim_end_matches('/'), DEFAULT_CLUSTER_NAME),
        };

        let endpoints = hosts
            .split(',')
            .map(|host| parse_endpoint(host, is_tls))
            .collect::<Result<_>>()?;
        check_name("a cluster's name", cluster_name).map_err(|_| malformed())?;

        Ok(Self {
            endpoints,
            cluster_name: cluster_name.to_owned(),
            user: percent_decode(user),
            password: percent_decode(password),
            tls: parse_tls_options(query, is_tls)?,
        })
    }

    /// Returns the login, if there is a user. Each part that the URL lacks comes from the
    /// environment.
    pub(super) fn credentials(&self) -> Option<Credentials> {
        let user = given_or_variable(&self.user, "TEJO_ETCD_USER")?;
        let password = given_or_variable(&self.password, "TEJO_ETCD_PASSWORD").unwrap_or_default();
        Some(Credentials { user, password })
    }
}

fn malformed() -> Error {
    Error::usage(
        "--cluster is not of the form etcd://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME, or \
         etcds:// for TLS",
    )
}

/// Turns `HOST` or `HOST:PORT` into a base URL.
fn parse_endpoint(host: &str, is_tls: bool) -> Result<String> {
    let scheme = if is_tls { "https" } else { "http" };
    // `Url` cannot tell this, because it drops a port that is the scheme's default. The last colon
    // of `[::1]` belongs to the address.
    let has_port = host.contains(':') && !host.ends_with(']');
    let endpoint = if has_port {
        format!("{scheme}://{host}")
    } else {
        format!("{scheme}://{host}:{DEFAULT_PORT}")
    };

    // The parser's errors hold none of the text.
    Url::parse(&endpoint).map_err(|cause| malformed().with_source(cause))?;
    Ok(endpoint)
}

fn parse_tls_options(query: &str, is_tls: bool) -> Result<Option<TlsFiles>> {
    let [authority, certificate, key] =
        parse_url_options("--cluster", query, ["ca", "cert", "cert_key"])?;
    if !is_tls && !query.is_empty() {
        return Err(Error::usage(
            "--cluster names certificates, which are for TLS; write etcds://",
        ));
    }

    Ok(is_tls.then_some(TlsFiles {
        authority,
        certificate,
        key,
    }))
}

fn percent_decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Returns `given`, or else the value of an environment variable. Empty text counts as none.
fn given_or_variable(given: &str, variable: &str) -> Option<String> {
    if !given.is_empty() {
        return Some(given.to_owned());
    }
    std::env::var(variable)
        .ok()
        .filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_a_scheme_and_a_port() {
        let url = EtcdUrl::parse(" etcd://a,b:80,[::1],[::1]:7/ ").unwrap();
        assert_eq!(
            url.endpoints,
            [
                "http://a:2379",
                "http://b:80",
                "http://[::1]:2379",
                "http://[::1]:7"
            ]
        );
        assert_eq!(url.cluster_name, "tejo");
        assert!(url.tls.is_none());
    }

    #[test]
    fn a_password_may_hold_delimiters_and_escapes() {
        let url = EtcdUrl::parse("etcds://me:a/b?c#d@e:f%20+@host/shop?ca=my%20ca.pem").unwrap();
        assert_eq!(url.user, "me");
        assert_eq!(url.password, "a/b?c#d@e:f +");
        assert_eq!(url.endpoints, ["https://host:2379"]);
        assert_eq!(url.cluster_name, "shop");
        assert_eq!(url.tls.unwrap().authority.unwrap(), "my ca.pem");
    }

    #[test]
    fn no_error_quotes_a_password() {
        for text in [
            "http://me:s3cret@host",
            "etcd://me:s3cret",
            "etcd://me:s3cret@",
            "etcd://me:s3cret@host:port",
            "etcd://host/me:s3cret",
            "etcd://me:s3cret@host?ca=ca.pem",
            "etcds://host?s3cret",
        ] {
            let error = EtcdUrl::parse(text).err().expect(text);
            assert!(!error.to_string().contains("s3cret"), "{error}");
        }
    }
}
