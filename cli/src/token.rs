//! Reads a server's tokens from files or from the environment.
//!
//! No flag takes a token itself, because other users of a machine can see a command line.

use std::path::Path;

use tejo_core::{Error, Result};
use tejo_web::Server;

/// The environment variable with the token that allows everything.
pub(crate) const TOKEN_VARIABLE: &str = "TEJO_TOKEN";

/// The environment variable with the token that allows only reading.
const READ_TOKEN_VARIABLE: &str = "TEJO_READ_TOKEN";

/// Reads a token from `file`, or if none is given from the environment variable.
pub(crate) fn load_token(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    let text = match file {
        Some(file) => std::fs::read_to_string(file)
            .map_err(|cause| Error::file("read the token in", file, &cause))?,
        None => match std::env::var(variable) {
            Ok(text) if !text.is_empty() => text,
            _ => return Ok(None),
        },
    };
    // An editor may have added a byte order mark and a line end.
    Ok(Some(text.trim_start_matches('\u{feff}').trim().to_owned()))
}

/// Gives a server whichever of its two tokens are set.
pub(crate) fn with_tokens(
    mut server: Server,
    token_file: Option<&Path>,
    read_token_file: Option<&Path>,
) -> Result<Server> {
    if let Some(token) = load_token(token_file, TOKEN_VARIABLE)? {
        server = server.token(&token);
    }
    if let Some(token) = load_token(read_token_file, READ_TOKEN_VARIABLE)? {
        server = server.read_token(&token);
    }
    Ok(server)
}
