//! One line of JSON into a record, with errors that say what the line probably is instead.

use serde::de::DeserializeOwned;
use serde_json::error::Category;

/// serde_json refuses this depth in the fields that it reads. The same limit holds here for those that it skips.
const MAX_DEPTH: usize = 128;

#[inline]
pub(super) fn decode<T: DeserializeOwned>(line: &str) -> Result<T, String> {
    if line.len() >= MAX_DEPTH && is_too_deep(line.as_bytes()) {
        return Err(format!("it nests {MAX_DEPTH} levels deep or more, which is over the limit; flatten it"));
    }
    serde_json::from_str(line).map_err(|cause| explain(line, &cause, field_at_fault::<T>(line)))
}

fn is_too_deep(line: &[u8]) -> bool {
    if memchr::memchr2_iter(b'[', b'{', line).nth(MAX_DEPTH - 1).is_none() {
        return false;
    }
    let (mut depth, mut in_text, mut escaped) = (0_usize, false, false);
    line.iter().any(|&byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_text,
            b'"' => in_text = !in_text,
            b'[' | b'{' if !in_text => depth += 1,
            b']' | b'}' if !in_text => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth >= MAX_DEPTH
    })
}

/// Tracking the path would slow every line, so a line that failed is decoded again for it.
#[cold]
fn field_at_fault<T: DeserializeOwned>(line: &str) -> String {
    let failure = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(line)).err();
    let path = failure.map(|failure| failure.path().to_string()).filter(|path| !matches!(&**path, "." | "?"));
    path.map(|path| format!("field `{path}`: ")).unwrap_or_default()
}

#[cold]
fn explain(line: &str, cause: &serde_json::Error, field: String) -> String {
    let text = cause.to_string();
    let what = text.rsplit_once(" at line ").map_or(&*text, |(what, _)| what);
    // A message may quote a value, which can be as long as the line.
    let what: String = field.chars().take(100).chain(what.chars().take(300)).collect();
    let hint = match line.trim() {
        _ if line.contains('\0') => "; the input looks binary or UTF-16, and must be UTF-8 text",
        trimmed if trimmed.contains("}\r{") => "; the lines seem to end in CR alone, and must end in LF or CRLF",
        "{" | "[" => "; the input looks like indented JSON, which is read only from a file that begins so",
        trimmed if trimmed.starts_with("[{") => {
            "; the input looks like a JSON array, which is read only from a file that begins so"
        }
        trimmed if !trimmed.starts_with(['{', '[']) && trimmed.contains([',', ';', '\t']) => {
            "; the input looks like CSV, and must be JSON Lines"
        }
        _ if cause.classify() == Category::Eof => "; the line was cut short",
        _ => "",
    };
    format!("{what} at column {column}{hint}", column = cause.column())
}
