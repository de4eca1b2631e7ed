//! Turns the bytes of a record into text.

pub(crate) mod number;

/// The text of a record that may have been saved in Windows-1252, which includes Latin-1.
pub(crate) fn text(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, String> {
    let at = match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => return Ok(text.into()),
        Err(cause) => cause.valid_up_to() + 1,
    };
    let guess = match bytes {
        [0x1f, 0x8b, ..] => "it looks compressed with gzip, so unpack it",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it looks like UTF-16, so convert it",
        _ if is_binary(bytes) => "it looks binary",
        _ if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => {
            "part of it is, so it looks damaged"
        }
        _ => {
            return Ok(encoding_rs::WINDOWS_1252
                .decode_without_bom_handling(bytes)
                .0);
        }
    };
    Err(format!("it is not UTF-8 at byte {at}; {guess}"))
}

pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes
        .iter()
        .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}

/// Whether a line is a comment, or the fence around text that was copied from Markdown.
pub(crate) fn is_remark(line: &[u8]) -> bool {
    ["//", "# ", "```"]
        .iter()
        .any(|start| line.trim_ascii_start().starts_with(start.as_bytes()))
}
