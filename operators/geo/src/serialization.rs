//! In every serde format, a geometry is the text of hex digits that it was decoded from.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tejo_formats::{Verbatim, takes_verbatim, write_verbatim};

use crate::geometry::Geometry;

impl Serialize for Geometry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if takes_verbatim::<S>() && needs_no_escaping(self.hex()) {
            return write_verbatim(serializer, Verbatim::Text, self.hex().as_bytes());
        }
        serializer.serialize_str(self.hex())
    }
}

/// Hex digits need no escaping, and only the ends of a geometry's text can be anything else.
#[inline]
fn needs_no_escaping(hex: &str) -> bool {
    let bytes = hex.as_bytes();
    bytes.first().is_some_and(u8::is_ascii_hexdigit)
        && bytes.last().is_some_and(u8::is_ascii_hexdigit)
}

impl<'de> Deserialize<'de> for Geometry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_str(HexVisitor)?
            .ok_or_else(|| de::Error::custom("the geometry is empty text"))
    }
}

/// Deserializes an optional geometry, for which null, empty text and `NUL` are `None`.
///
/// Use it as `#[serde(default, deserialize_with = "tejo::geo::optional")]`.
pub fn optional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Geometry>, D::Error> {
    deserializer.deserialize_option(HexVisitor)
}

struct HexVisitor;

impl<'de> de::Visitor<'de> for HexVisitor {
    type Value = Option<Geometry>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a geometry as hex WKB or EWKB")
    }

    fn visit_str<E: de::Error>(self, hex: &str) -> Result<Self::Value, E> {
        if matches!(hex.trim(), "" | "NUL") {
            Ok(None)
        } else {
            Geometry::from_hex(hex).map(Some).map_err(E::custom)
        }
    }

    fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}
