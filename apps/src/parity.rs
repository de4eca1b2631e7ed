//! The smallest useful pipeline: parse, and split.

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{cli::App, prelude::*};

/// Sorts numbers into even and odd.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Parity {
    /// Records such as {"NUMBER":"7"}.
    r#in: Endpoint,
    /// Where the even ones go, as {"number":8}.
    even: Endpoint,
    /// Where the odd ones go.
    odd: Endpoint,
}

#[derive(Serialize, Deserialize)]
struct Text {
    #[serde(rename = "NUMBER")]
    number: CompactString,
}

#[derive(Serialize, Deserialize)]
struct Number {
    number: i64,
}

// Out of line, the call and its result cost a twentieth of this small job's time.
#[inline]
fn parse(text: &Text) -> Result<Number, String> {
    match text.number.trim().parse() {
        Ok(number) => Ok(Number { number }),
        Err(cause) => Err(format!("NUMBER must be a whole number of 64 bits: {cause}")),
    }
}

impl App for Parity {
    const NAME: &str = "parity";

    fn build(self, pipeline: &Pipeline) -> tejo::Result {
        let (even, odd) = pipeline
            .source("numbers", read::<Text>(self.r#in)?)
            .try_map(parse)
            .named("parse")
            .split(|record| record.number % 2 == 0);
        even.sink("even", write(self.even)?);
        odd.sink("odd", write(self.odd)?);
        Ok(())
    }
}
