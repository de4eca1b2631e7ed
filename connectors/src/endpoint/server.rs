//! The URL of a server.
//!
//! No message quotes any part of a URL that has not been recognised, because that part may be a
//! password. A general URL parser does not serve: Kafka has several hosts, and people do not escape
//! the `/`, `#` and `@` in passwords.

use std::fmt;

use tejo_core::{Error, Result, engine::Sandbox};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::io) enum Protocol {
    Tcp,
    #[cfg(feature = "rabbitmq")]
    Amqp,
    #[cfg(feature = "redis")]
    Redis,
    #[cfg(feature = "kafka")]
    Kafka,
}

/// Each scheme with its default port and the Cargo feature that it needs. Those that end in an
/// added `s` use TLS.
const SCHEMES: [(&str, Option<u16>, &str); 7] = [
    ("tcp", None, ""),
    ("amqp", Some(5672), "rabbitmq"),
    ("amqps", Some(5671), "rabbitmq"),
    ("redis", Some(6379), "redis"),
    ("rediss", Some(6379), "redis"),
    ("kafka", Some(9092), "kafka"),
    ("kafkas", Some(9093), "kafka"),
];

#[derive(Clone)]
pub(in crate::io) struct Server {
    pub(in crate::io) protocol: Protocol,
    scheme: &'static str,
    feature: &'static str,
    /// At least one. An IPv6 address is in brackets.
    hosts: Vec<(String, u16)>,
    /// Without its leading `/`.
    pub(in crate::io) path: String,
    user: Option<String>,
    password: Option<String>,
    /// Not if a server's user chose the host, and the server's operator has not named it.
    is_trusted: bool,
}

pub(super) fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into_owned()
}

fn host(text: &str, default_port: Option<u16>) -> Option<(String, u16)> {
    let (name, port) = match text
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'))
    {
        Some((name, port)) => (name, port.parse().ok()?),
        None => (text, default_port?),
    };
    let valid = match name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'))
    {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            !name.is_empty()
                && name
                    .chars()
                    .all(|letter| letter.is_alphanumeric() || "-._".contains(letter))
        }
    };
    valid.then(|| (name.to_owned(), port))
}

impl Server {
    /// The server and the query, or nothing if `text` is a path.
    pub(super) fn parse(text: &str) -> Result<Option<(Self, &str)>> {
        let Some((name, rest)) = text.trim().split_once(':') else {
            return Ok(None);
        };
        let Some((scheme, port, feature)) = SCHEMES
            .into_iter()
            .find(|(scheme, ..)| name.eq_ignore_ascii_case(scheme))
        else {
            let is_url = rest.starts_with("//")
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "+-_".contains(c));
            let unknown = format!(
                "there is no endpoint `{name}://`; use a path, `-`, tcp, amqp, redis, kafka, s3 \
                 or a bare `api://`"
            );
            return if is_url {
                Err(Error::usage(unknown))
            } else {
                Ok(None)
            };
        };
        let protocol = match feature {
            "" => Protocol::Tcp,
            #[cfg(feature = "rabbitmq")]
            "rabbitmq" => Protocol::Amqp,
            #[cfg(feature = "redis")]
            "redis" => Protocol::Redis,
            #[cfg(feature = "kafka")]
            "kafka" => Protocol::Kafka,
            _ => {
                return Err(Error::usage(format!(
                    "`{scheme}://` is not in this build; build it with `--features {feature}`"
                )));
            }
        };
        let malformed = || {
            Error::usage(format!(
                "the URL is not of the form {scheme}://USER:PASSWORD@HOST:PORT/PATH?OPTIONS; \
                 check the host and the port, and write an `@` in an option as %40"
            ))
        };
        let rest = rest.strip_prefix("//").ok_or_else(malformed)?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        // Either a password has `?name=` in it or an option has an `@`, and a wrong guess would
        // show the password.
        if login
            .split_once('?')
            .is_some_and(|(_, query)| query.contains('='))
        {
            return Err(malformed());
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let hosts: Vec<_> = hosts
            .split(',')
            .map(|text| host(text, port))
            .collect::<Option<_>>()
            .ok_or_else(malformed)?;
        if hosts.len() > 1 && feature != "kafka" {
            return Err(Error::usage(format!(
                "`{scheme}://` takes one host; put a load balancer before several"
            )));
        }
        if feature.is_empty() && !(login.is_empty() && path.is_empty()) {
            return Err(Error::usage(
                "`tcp://` takes a host and a port, and no user or path",
            ));
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let [user, password] =
            [user, password].map(|part| (!part.is_empty()).then(|| unescape(part)));
        Ok(Some((
            Self {
                protocol,
                scheme,
                feature,
                hosts,
                path: unescape(path),
                user,
                password,
                is_trusted: true,
            },
            query,
        )))
    }

    pub(super) fn confine(&mut self, confinement: &Sandbox) -> Result {
        self.is_trusted = self
            .hosts
            .iter()
            .all(|(host, port)| confinement.allows_by_name(host, *port));
        self.hosts
            .iter()
            .try_for_each(|(host, port)| confinement.check_host(host, *port))
    }

    fn variable(&self, part: &str) -> String {
        format!(
            "TEJO_{feature}_{part}",
            feature = self.feature.to_uppercase()
        )
    }

    /// Whether the environment has a part of a login that the URL lacks, and this host is not
    /// trusted with it.
    pub(super) fn withholds_login(&self) -> bool {
        let is_set =
            |part| std::env::var_os(self.variable(part)).is_some_and(|value| !value.is_empty());
        !self.is_trusted
            && ((self.user.is_none() && is_set("USER"))
                || (self.password.is_none() && is_set("PASSWORD")))
    }

    pub(super) fn may_listen(&self) -> bool {
        self.is_trusted || ["127.0.0.1", "[::1]", "localhost"].contains(&&*self.hosts[0].0)
    }

    /// All hosts with their ports, with commas between.
    pub(in crate::io) fn address(&self) -> String {
        self.hosts
            .iter()
            .map(|(host, port)| format!("{host}:{port}"))
            .collect::<Vec<_>>()
            .join(",")
    }
}

#[cfg(any(feature = "rabbitmq", feature = "redis", feature = "kafka"))]
impl Server {
    #[cfg(any(feature = "rabbitmq", feature = "redis"))]
    pub(in crate::io) fn host_and_port(&self) -> (String, u16) {
        (
            self.hosts[0].0.trim_matches(['[', ']']).to_owned(),
            self.hosts[0].1,
        )
    }

    pub(in crate::io) fn has_tls(&self) -> bool {
        ["amqps", "rediss", "kafkas"].contains(&self.scheme)
    }

    /// The user and the password, each from the URL or else from the environment.
    pub(in crate::io) fn login(&self) -> (Option<String>, Option<String>) {
        let from_environment = |part| {
            std::env::var(self.variable(part))
                .ok()
                .filter(|value| self.is_trusted && !value.is_empty())
        };
        let user = self.user.clone().or_else(|| from_environment("USER"));
        (
            user,
            self.password
                .clone()
                .or_else(|| from_environment("PASSWORD")),
        )
    }

    /// What to do about a login that was refused.
    pub(in crate::io) fn login_remedy(&self) -> String {
        format!(
            "check the user and password in the URL, or in {} and {}",
            self.variable("USER"),
            self.variable("PASSWORD")
        )
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.path.is_empty() { "" } else { "/" };
        write!(
            f,
            "{scheme}://{address}{slash}{path}",
            scheme = self.scheme,
            address = self.address(),
            path = self.path
        )
    }
}

/// The text with each URL that may hold a password cut down to its scheme, for messages that quote
/// what a user typed.
///
/// ```
/// let shown = tejo_operators::without_passwords("unexpected 'amqp://me:secret@host?queue=q' found");
/// assert_eq!(shown, "unexpected 'amqp://… found");
/// ```
pub fn without_passwords(text: &str) -> String {
    let words =
        text.split_inclusive(char::is_whitespace)
            .map(|word| match word.split_once("://") {
                Some((scheme, rest))
                    if !rest.starts_with("USER:")
                        && (rest.contains('@') || rest.contains("kafka.")) =>
                {
                    format!("{scheme}://…{}", &word[word.trim_end().len()..])
                }
                _ => word.to_owned(),
            });
    words.collect()
}
