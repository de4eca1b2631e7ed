//! One line of a pipeline's log, and what makes any text safe to be one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::level::LogLevel;
use crate::base::Timestamp;

/// A longer message is cut short.
const MAX_MESSAGE_BYTES: usize = 4096;

/// A URL's query is left out if it has one of these. Options for librdkafka may hold any secret.
const SECRET_MARKERS: [&str; 4] = ["password", "secret", "token", "kafka."];

// The doc comments are published in the OpenAPI document. Servers store lines by field name.
/// A line of a pipeline's log.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    /// A later line has a higher id.
    pub id: u64,
    /// When it was logged, in epoch milliseconds.
    pub at: i64,
    /// How grave it is.
    pub level: LogLevel,
    /// Its text, with control characters escaped.
    pub message: String,
    /// The actor that logged it, if one did.
    pub actor: Option<String>,
    /// In a cluster, the node of that actor.
    pub node: Option<String>,
}

impl LogLine {
    /// A line that is logged now. It gets its id from the buffer that takes it.
    pub fn new(level: LogLevel, message: &str) -> Self {
        // Credentials go first, because a URL that is cut short may lose the `@` that shows them.
        let mut message = on_one_line(&without_credentials(message));
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
            message.shrink_to_fit();
        }
        Self {
            id: 0,
            at: Timestamp::now().millis(),
            level,
            message,
            actor: None,
            node: None,
        }
    }
}

/// Escapes the characters with which text could begin another line, steer a terminal, or have its
/// line shown in another order.
pub fn on_one_line(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let is_layout = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || is_layout {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Replaces the login of each URL in a text with `…`, and so too a query that may hold a secret.
/// The host stays, because the reader of a log needs it.
pub fn without_credentials(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end();
        match word.split_once("://") {
            // `USER:` begins the placeholder with which remedies show the form of a URL.
            Some((scheme, rest)) if !rest.starts_with("USER:") => {
                cleaned.push_str(scheme);
                cleaned.push_str("://");
                push_address(rest, &mut cleaned);
                cleaned.push_str(&piece[word.len()..]);
            }
            _ => cleaned.push_str(piece),
        }
    }
    cleaned
}

/// Appends what follows a URL's scheme, without its credentials.
fn push_address(rest: &str, out: &mut String) {
    let is_secret = |query: &str| {
        let query = query.to_ascii_lowercase();
        SECRET_MARKERS.iter().any(|marker| query.contains(marker))
    };
    let (kept, ending) = match rest.split_once('?') {
        // The `?` may be in a password, or the `@` in a secret option. Neither side is safe then.
        Some((_, query)) if is_secret(query) && query.contains('@') => ("", "…"),
        Some((before, query)) if is_secret(query) => (before, "?…"),
        _ => (rest, ""),
    };

    // A password may have any character, so only the last `@` ends it for certain.
    if let Some((_login, address)) = kept.rsplit_once('@') {
        out.push_str("…@");
        out.push_str(address);
    } else {
        out.push_str(kept);
    }
    out.push_str(ending);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_hosts_stay() {
        for (text, cleaned) in [
            ("at amqp://me:a/@#?b@host/v x", "at amqp://…@host/v x"),
            ("kafka://kafka.lan/t?group=g", "kafka://kafka.lan/t?group=g"),
            ("kafka://h/t?kafka.sasl.password=p\n", "kafka://h/t?…\n"),
            ("https://h/?Token=a@b", "https://…"),
            ("redis://USER:PASSWORD@HOST", "redis://USER:PASSWORD@HOST"),
            ("write to me@example.org", "write to me@example.org"),
        ] {
            assert_eq!(without_credentials(text), cleaned);
        }
    }

    #[test]
    fn a_message_is_one_short_line() {
        let forged = LogLine::new(LogLevel::Info, "a\nERROR b\u{1b}[2J\u{2028}é");
        assert_eq!(forged.message, r"a\nERROR b\u{1b}[2J\u{2028}é");

        let padding = "€".repeat(MAX_MESSAGE_BYTES / 3 - 5);
        let long = format!("{padding} a://me:hunter2hunter2@host {padding}");
        let cut = LogLine::new(LogLevel::Info, &long).message;
        assert!(cut.len() <= MAX_MESSAGE_BYTES + '…'.len_utf8());
        assert!(!cut.contains("me:"), "{cut}");
    }
}
