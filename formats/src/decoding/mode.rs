//! How much a source tolerates in the way that its records are written.

use std::borrow::Cow;

use tejo_core::engine::TimeParseOptions;

use crate::text::{from_utf8, from_utf8_or_latin1, number::DecimalStyle};

/// The most characters of a deserializer's message that a dead letter shows. A message may quote a
/// value, which can be as long as the record.
const MAX_REASON_CHARS: usize = 400;

/// The options `strict` and `decimal`.
#[derive(Clone, Copy)]
pub(super) struct ReadMode {
    pub(super) is_strict: bool,
    /// `Unknown` unless the user has said, or the first rows of CSV have shown it.
    pub(super) decimal: DecimalStyle,
}

impl ReadMode {
    /// The text of a record.
    #[inline]
    pub(super) fn text(self, bytes: &[u8]) -> Result<Cow<'_, str>, String> {
        if self.is_strict {
            from_utf8(bytes).map(Cow::Borrowed)
        } else {
            from_utf8_or_latin1(bytes)
        }
    }

    /// Decodes a record in this mode. If it fails only because the mode is strict, the reason says
    /// so. To find that out, `decode` is called a second time.
    #[inline]
    pub(super) fn run<R>(self, decode: impl Fn(Self) -> Result<R, String>) -> Result<R, String> {
        match decode(self) {
            Err(reason) if self.is_strict => {
                Err(self.explain(reason, &|mode| decode(mode).is_ok()))
            }
            result => result,
        }
    }

    #[cold]
    fn explain(self, reason: String, succeeds: &dyn Fn(Self) -> bool) -> String {
        let lenient = Self {
            is_strict: false,
            ..self
        };
        if TimeParseOptions::try_leniently(|| succeeds(lenient)) {
            format!("{reason}; the record is refused because of `strict`")
        } else {
            reason
        }
    }
}

/// A deserializer's message, cut to a length that suits a dead letter.
pub(super) fn shorten(message: impl ToString) -> String {
    message.to_string().chars().take(MAX_REASON_CHARS).collect()
}
