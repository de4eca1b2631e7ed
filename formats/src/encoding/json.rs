//! Encodes a record as compact JSON, which has no line break.

use serde::Serialize;

use crate::json::write_json;

#[inline]
pub(super) fn encode(value: &impl Serialize, out: &mut Vec<u8>) -> Result<(), String> {
    write_json(out, value).map_err(|cause| cause.to_string())
}
