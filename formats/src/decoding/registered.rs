//! Decodes a record of a registered format, by way of the JSON value that its decoder makes.

use serde::de::DeserializeOwned;

use super::{
    json::with_field_name,
    lenient::{self, UntypedValue},
    mode::{ReadMode, shorten},
};
use crate::registry::RegisteredFormat;

/// `None` for what the format says is no record.
pub(super) fn decode<T: DeserializeOwned>(
    format: &RegisteredFormat,
    head: &[u8],
    bytes: &[u8],
    mode: ReadMode,
) -> Result<Option<T>, String> {
    let Some(value) = format.decoder.decode(head, bytes)? else {
        return Ok(None);
    };
    if let Ok(record) = T::deserialize(&value) {
        return Ok(Some(record));
    }

    mode.run(|mode| {
        if mode.is_strict {
            serde_path_to_error::deserialize(&value)
                .map_err(|error| with_field_name(error.path(), shorten(error.inner())))
        } else {
            lenient::read(UntypedValue::Json(&value), mode)
        }
    })
    .map(Some)
}
