//! The rule for ids and other names that become the names of files.

use super::error::{Error, Result};

/// Fails unless `name` can be an id, and so a file's name. `what` says what it is for, as in "a
/// savepoint's name".
pub fn check_name(what: &str, name: &str) -> Result {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let has_valid_length = (1..=100).contains(&name.len());
    // A leading dot would allow `..`, and the names of scratch folders, which may be deleted.
    if has_valid_length && name.chars().all(is_allowed) && !name.starts_with('.') {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{name:?} cannot be {what}; use 1 to 100 ASCII letters, digits, `-`, `_` and `.`, and \
         do not begin with `.`"
    )))
}
