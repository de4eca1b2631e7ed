//! Formats that a program defines itself.
//!
//! There are two kinds. A *registered* format implements [`Framer`], [`Decoder`] and perhaps
//! [`Encoder`], works on `serde_json::Value`, and serves every endpoint of the program. A *typed*
//! format implements [`Format`], makes records of one type, and serves the readers that it is added
//! to. The rest of the crate sees both through the object-safe traits of [`erased`].

pub(crate) mod erased;
mod traits;
mod typed;

pub use traits::{Decoder, Encoder, Framer};
pub use typed::{Format, TypedFormats};
