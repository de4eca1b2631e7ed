//! Reads the errors of Redis.
//!
//! An error's first word is its code. But Redis reports many different failures under the code
//! `ERR`, and then only the text tells them apart. Every function of this crate that depends on
//! that text is in this module.

use redis::RedisError;

/// The codes of a server that is loading, busy, read-only or without a disk or replicas. All of
/// these can pass.
const TRANSIENT_CODES: [&str; 9] = [
    "LOADING",
    "BUSY",
    "TRYAGAIN",
    "MASTERDOWN",
    "CLUSTERDOWN",
    "READONLY",
    "UNBLOCKED",
    "MISCONF",
    "NOREPLICAS",
];

pub(crate) fn is_transient(code: &str) -> bool {
    TRANSIENT_CODES.contains(&code)
}

/// The code of the server's error, or `None` for a failure of the connection. For a pipeline, a
/// transaction or a script, it is the code of the first command that failed.
pub(crate) fn error_code(cause: &RedisError) -> Option<String> {
    let server_errors = cause.clone().into_server_errors().unwrap_or_default();
    let code = match server_errors.first() {
        Some((_, error)) => error.code(),
        None => cause.code()?,
    };
    let text = cause.to_string();
    Some(wrapped_code(code, &text).unwrap_or(code).to_owned())
}

/// The code that an error with the code `outer_code` has in its text, if it is one that matters.
///
/// Redis 6.2 reports what failed within a script under `ERR`, and every version reports what failed
/// at `EXEC` under `EXECABORT`.
fn wrapped_code<'a>(outer_code: &str, text: &'a str) -> Option<&'a str> {
    let is_script_error = outer_code == "ERR" && text.contains("Error running script");
    if !is_script_error && outer_code != "EXECABORT" {
        return None;
    }
    let mut words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.find(|word| is_transient(word) || ["OOM", "WRONGTYPE"].contains(word))
}

/// Whether the server has refused the login, or demands one.
pub(crate) fn is_login_refused(cause: &RedisError) -> bool {
    // A server that has no password refuses one under `ERR`.
    matches!(cause.code(), Some("NOAUTH" | "WRONGPASS")) || cause.to_string().contains("AUTH <")
}

/// Whether the server lacks a command or has renamed it, which it says under `ERR`. That reply
/// quotes the command's arguments.
pub(crate) fn is_unknown_command(cause: &RedisError) -> bool {
    cause.to_string().contains("unknown command")
}

/// Whether the server has as many connections as it allows, which it says under `ERR`.
pub(crate) fn is_out_of_connections(cause: &RedisError) -> bool {
    cause.to_string().contains("max number of clients")
}
