//! Parses the text of an endpoint.
//!
//! No message quotes any part of a URL that has not been recognised, because that part may be a
//! password.

use std::str::FromStr;

use tejo_core::{Error, Result};

use super::{Address, Endpoint, Server, blame::hash_of, server::unescape};
use crate::{
    connector::{Scheme, info::AddressForm, registry},
    options::OptionKind,
};

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut endpoint, query) = match parse_url(text.trim())? {
            Some(parsed) => parsed,
            None => parse_path(text)?,
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, "true"));
            if endpoint.options.contains_key(name) {
                return Err(Error::usage(format!(
                    "{endpoint} has the option `{name}` twice; remove one"
                )));
            }
            endpoint = endpoint.or_option(name, &unescape(value))?;
        }
        endpoint.text_hash = Some(hash_of(text));
        Ok(endpoint)
    }
}

/// The endpoint without its options, and its query. `None` if the text is a path.
fn parse_url(text: &str) -> Result<Option<(Endpoint, &str)>> {
    let Some((name, rest)) = text.split_once(':') else {
        return Ok(None);
    };
    let Some((connector, scheme)) = registry::find_scheme(name) else {
        let is_url = rest.starts_with("//") && registry::is_scheme_name(name);
        return if is_url {
            Err(unknown_scheme(name))
        } else {
            Ok(None)
        };
    };

    let (address, query) = match (scheme.form, rest.strip_prefix("//")) {
        // `amqp:user:password@host` is a mistyped URL, and must not be shown as a file's name.
        (AddressForm::Server { .. } | AddressForm::Socket, _) => {
            let (server, query) = Server::parse(&scheme, &connector.info.name, rest)?;
            (Address::Server(server), query)
        }
        (_, None) => return Ok(None),
        (_, Some(rest)) => {
            let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
            (parse_address(&scheme, address)?, query)
        }
    };
    let endpoint = Endpoint::new(connector, Some(scheme.name), address)?;
    Ok(Some((endpoint, query)))
}

/// Parses the address of a scheme that has no server.
fn parse_address(scheme: &Scheme, text: &str) -> Result<Address> {
    let syntax = &scheme.syntax;
    match scheme.form {
        AddressForm::Nothing if text.is_empty() => Ok(Address::Nothing),
        AddressForm::Path if !text.is_empty() => Ok(Address::Path(text.into())),
        AddressForm::Bucket if !text.is_empty() && !text.contains(['@', ':']) => {
            Ok(Address::Bucket(text.trim_end_matches('/').to_owned()))
        }
        AddressForm::Bucket => Err(Error::usage(format!(
            "the URL is not of the form {syntax}; credentials go in AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, and a host in `?endpoint=`"
        ))),
        AddressForm::Nothing => Err(Error::usage(format!(
            "`{syntax}` takes no host or path; give a bare `{syntax}`"
        ))),
        _ => Err(Error::usage(format!(
            "the URL names no path; write it as {syntax}"
        ))),
    }
}

fn unknown_scheme(name: &str) -> Error {
    match registry::feature_for(name) {
        Some(feature) => Error::usage(format!(
            "`{name}://` is not in this build; build it with `--features {feature}`"
        )),
        None => Error::usage(format!(
            "there is no endpoint `{name}://`; use a path, `-`, or one of the schemes {schemes}. \
             A program registers a scheme of its own first in `main`",
            schemes = registry::scheme_names().join(", ")
        )),
    }
}

/// The endpoint of a path or of `-` without its options, and its query.
fn parse_path(text: &str) -> Result<(Endpoint, &str)> {
    let with_query = text.rsplit_once('?').filter(|(_, query)| is_query(query));
    let (path, query) = with_query.unwrap_or((text, ""));
    let address = match path {
        "" => {
            return Err(Error::usage(
                "an endpoint is empty; give a path, a URL or `-`",
            ));
        }
        "-" => Address::Standard,
        path => Address::Path(path.into()),
    };
    let endpoint = Endpoint::new(registry::file_connector(), None, address)?;
    Ok((endpoint, query))
}

/// A file's name may have a `?`. What follows one is a query only if it looks like options.
fn is_query(text: &str) -> bool {
    let known = registry::all_options();
    let is_switch = |name: &str| {
        let mut switches = known
            .iter()
            .filter(|option| option.kind == OptionKind::Switch);
        switches.any(|option| option.name == name)
    };
    text.contains('=') || text.split('&').all(is_switch)
}
