//! The form in which records go from one node to another.
//!
//! It describes itself, as it must for `serde_json::Value`, untagged enums, `flatten` and skipped
//! fields. Unlike the MessagePack of checkpoints, it spells the name of a field or variant once in
//! a batch and then gives a one-byte number, has numbers at fixed widths, and tells `Some(None)`
//! from `None`.
//!
//! A value begins with a tag. Lengths and numbers are little-endian. Sequences and maps end with
//! [`END`].

mod read;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

use crate::base::Error;

// Each of these three is the first of a range of tags that hold a small number.

/// An integer below 64, which is the tag itself.
const SMALL: u8 = 0x00;
/// Text of fewer than 64 bytes. The tag holds the length, and the bytes follow.
const SHORT_TEXT: u8 = 0x40;
/// One of the first [`EARLY_NAMES`] names of the batch. The tag holds the name's number.
const EARLY_NAME: u8 = 0x80;

/// The number of names that can be given by a tag alone.
const EARLY_NAMES: usize = (UNIT - EARLY_NAME) as usize;

const UNIT: u8 = 0xe0;
const NONE: u8 = 0xe1;
const SOME: u8 = 0xe2;
const FALSE: u8 = 0xe3;
const TRUE: u8 = 0xe4;
const U16: u8 = 0xe5;
const U32: u8 = 0xe6;
const U64: u8 = 0xe7;
const U128: u8 = 0xe8;
const I32: u8 = 0xe9;
const I64: u8 = 0xea;
const I128: u8 = 0xeb;
const F32: u8 = 0xec;
const F64: u8 = 0xed;
/// Longer text. A length of four bytes follows, and then the bytes.
const TEXT: u8 = 0xee;
/// A byte string, laid out as [`TEXT`] is.
const BYTES: u8 = 0xef;
/// The first use of a name. Its text follows, and it gets the next number.
const NEW_NAME: u8 = 0xf0;
/// A name whose number is too high for [`EARLY_NAME`]. The number follows in four bytes.
const LATE_NAME: u8 = 0xf1;
const SEQUENCE: u8 = 0xf2;
const MAP: u8 = 0xf3;
/// A name and a value. A variant that holds nothing is its name alone.
const VARIANT: u8 = 0xf4;
const END: u8 = 0xf5;

/// Why a value could not be written or read. It is boxed twice to be one word, so that results stay
/// in registers.
#[derive(Debug)]
pub(crate) struct CodecError(Box<Box<str>>);

impl std::fmt::Display for CodecError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CodecError {}

impl From<CodecError> for Error {
    fn from(cause: CodecError) -> Self {
        Self::permanent(&cause).with_source(cause)
    }
}

impl serde::ser::Error for CodecError {
    #[cold]
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(Box::new(message.to_string().into()))
    }
}

impl serde::de::Error for CodecError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        serde::ser::Error::custom(message)
    }
}
