//! The rule for ids and other names that become the names of files.

use super::error::{Error, Result};

/// Fails unless `name` can be an id, and so a file's name. `what` says what it is for, as in "a
/// savepoint's name".
pub fn check_name(what: &str, name: &str) -> Result {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if (1..=100).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('.') {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{name:?} cannot be {what}; use 1 to 100 ASCII letters, digits, `-`, `_` and `.`, and \
         do not begin with `.`"
    )))
}
