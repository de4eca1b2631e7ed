//! The hosts, path and login in the URL of a server.
//!
//! A general URL parser does not serve here: Kafka has several hosts, and people do not escape the
//! `/`, `#` and `@` in passwords.

use std::{fmt, net::Ipv6Addr};

use tejo_core::{Error, Result, engine::Sandbox};

use crate::connector::{Scheme, info::AddressForm};

/// The server that an [`Endpoint`](crate::Endpoint) names. It is shown without its login.
#[derive(Clone)]
pub struct Server {
    /// There is at least one.
    hosts: Vec<Host>,
    path: String,
    user: Option<String>,
    password: Option<String>,
    has_tls: bool,
    /// What the names of the login's environment variables begin with, such as `TEJO_REDIS`.
    variable_prefix: String,
    /// False if the user of a Tejo server chose the hosts, and its operator has not named them.
    /// Such hosts must not be sent the login in the environment.
    is_trusted: bool,
}

#[derive(Clone)]
struct Host {
    /// An IPv6 address is in brackets.
    name: String,
    port: u16,
}

pub(super) fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into_owned()
}

impl Host {
    fn parse(text: &str, default_port: Option<u16>) -> Option<Self> {
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !port.ends_with(']') => (name, port.parse().ok()?),
            _ => (text, default_port?),
        };
        let in_brackets = name
            .strip_prefix('[')
            .and_then(|name| name.strip_suffix(']'));
        let is_allowed = |letter: char| letter.is_alphanumeric() || "-._".contains(letter);
        let is_valid = match in_brackets {
            Some(address) => address.parse::<Ipv6Addr>().is_ok(),
            None => !name.is_empty() && name.chars().all(is_allowed),
        };
        let name = name.to_owned();
        is_valid.then_some(Self { name, port })
    }
}

impl Server {
    /// Parses what follows a URL's `SCHEME:`, and returns the server and the query.
    pub(super) fn parse<'a>(
        scheme: &Scheme,
        connector: &str,
        text: &'a str,
    ) -> Result<(Self, &'a str)> {
        let name = &scheme.name;
        let malformed = || {
            Error::usage(format!(
                "the URL is not of the form {name}://USER:PASSWORD@HOST:PORT/PATH?OPTIONS; check \
                 the host and the port, and write an `@` in an option as %40"
            ))
        };
        let rest = text.strip_prefix("//").ok_or_else(malformed)?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        // Either a password has `?name=` in it or an option has an `@`, and a wrong guess would
        // show the password.
        let query_in_login = login.split_once('?');
        if query_in_login.is_some_and(|(_, query)| query.contains('=')) {
            return Err(malformed());
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));

        let default_port = match scheme.form {
            AddressForm::Server { default_port } => Some(default_port),
            _ => None,
        };
        let hosts = hosts.split(',').map(|host| Host::parse(host, default_port));
        let hosts: Vec<_> = hosts.collect::<Option<_>>().ok_or_else(malformed)?;
        if hosts.len() > 1 && !scheme.takes_several_hosts {
            return Err(Error::usage(format!(
                "`{name}://` takes one host; put a load balancer before several"
            )));
        }
        if scheme.form == AddressForm::Socket && !(login.is_empty() && path.is_empty()) {
            return Err(Error::usage(format!(
                "`{name}://` takes a host and a port, and no user or path"
            )));
        }

        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let unless_empty = |part: &str| (!part.is_empty()).then(|| unescape(part));
        let server = Self {
            hosts,
            path: unescape(path),
            user: unless_empty(user),
            password: unless_empty(password),
            has_tls: scheme.has_tls,
            variable_prefix: format!("TEJO_{}", connector.to_uppercase()),
            is_trusted: true,
        };
        Ok((server, query))
    }

    /// The first host's name or address. An IPv6 address has no brackets.
    pub fn host(&self) -> &str {
        self.hosts[0].name.trim_matches(['[', ']'])
    }

    /// The first host's port.
    pub fn port(&self) -> u16 {
        self.hosts[0].port
    }

    /// All hosts as `HOST:PORT`, with commas between them.
    pub fn address(&self) -> String {
        let hosts = self.hosts.iter();
        let hosts = hosts.map(|Host { name, port }| format!("{name}:{port}"));
        hosts.collect::<Vec<_>>().join(",")
    }

    /// The URL's path, without its leading `/`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether the scheme asks for TLS.
    pub fn has_tls(&self) -> bool {
        self.has_tls
    }

    /// The user, from the URL or else from the variable `TEJO_CONNECTOR_USER`.
    pub fn user(&self) -> Option<String> {
        self.user.clone().or_else(|| self.lent_variable("USER"))
    }

    /// The password, from the URL or else from the variable `TEJO_CONNECTOR_PASSWORD`. Keep it out
    /// of errors and logs.
    pub fn password(&self) -> Option<String> {
        let in_url = self.password.clone();
        in_url.or_else(|| self.lent_variable("PASSWORD"))
    }

    /// What to do about a login that was refused, for the end of an error's message.
    pub fn login_remedy(&self) -> String {
        format!(
            "check the user and password in the URL, or in {prefix}_USER and {prefix}_PASSWORD",
            prefix = self.variable_prefix
        )
    }

    fn variable(&self, part: &str) -> Option<String> {
        let value = std::env::var(format!("{}_{part}", self.variable_prefix));
        value.ok().filter(|value| !value.is_empty())
    }

    fn lent_variable(&self, part: &str) -> Option<String> {
        self.variable(part).filter(|_| self.is_trusted)
    }

    /// Fails unless the sandbox allows all hosts.
    pub(super) fn confine(&mut self, sandbox: &Sandbox) -> Result {
        let is_named = |host: &Host| sandbox.allows_by_name(&host.name, host.port);
        self.is_trusted = self.hosts.iter().all(is_named);
        for host in &self.hosts {
            sandbox.check_host(&host.name, host.port)?;
        }
        Ok(())
    }

    /// Whether the environment has a part of a login that the URL lacks, and these hosts are not
    /// trusted with it.
    pub(super) fn withholds_login(&self) -> bool {
        let needs_user = self.user.is_none() && self.variable("USER").is_some();
        let needs_password = self.password.is_none() && self.variable("PASSWORD").is_some();
        !self.is_trusted && (needs_user || needs_password)
    }

    /// Whether a pipeline on a Tejo server may listen at this address.
    pub(crate) fn may_listen(&self) -> bool {
        self.is_trusted || ["127.0.0.1", "::1", "localhost"].contains(&self.host())
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address())?;
        if !self.path.is_empty() {
            write!(f, "/{}", self.path)?;
        }
        Ok(())
    }
}

/// The text with each URL that may hold a password cut down to its scheme, for messages that quote
/// what a user typed.
///
/// ```
/// let shown = tejo_connectors::without_passwords("unexpected 'amqp://me:secret@host?queue=q' found");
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
