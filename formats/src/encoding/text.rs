//! Encodes a record of one value as that value's text, and any other as JSON.

use serde::Serialize;

use super::{cells::Cells, json};

pub(super) struct TextEncoder {
    /// A line break is harmless in a message, where it does not end the record.
    allows_line_breaks: bool,
    cells: Cells,
}

impl TextEncoder {
    pub(super) fn new(allows_line_breaks: bool) -> Self {
        Self {
            allows_line_breaks,
            cells: Cells::default(),
        }
    }

    pub(super) fn encode(
        &mut self,
        value: &impl Serialize,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut cells = self.cells.of(value)?.iter();
        let (Some(only), None) = (cells.next(), cells.next()) else {
            return json::encode(value, out);
        };

        let text = only.bytes();
        if !self.allows_line_breaks && text.contains(&b'\n') {
            let reason = "it has a line break, and would be read as two; write JSON or CSV";
            return Err(reason.to_owned());
        }
        out.extend_from_slice(&text);
        Ok(())
    }
}
