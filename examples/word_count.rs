//! Counts the words in a file, or on standard input, and prints each word's count as it rises.
//!
//! `cargo run --example word_count -- README.md`

use tejo::{io::read_lines, prelude::*};

fn words(line: String) -> Vec<String> {
    line.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

fn main() -> tejo::Result {
    let input = std::env::args().nth(1).unwrap_or("-".into());
    let pipeline = Pipeline::new("word_count");
    pipeline
        .source("text", read_lines(input)?)
        .flat_map(words)
        .key_by(String::clone)
        .count("count")
        .sink("out", write("-")?);
    pipeline.run()?;
    Ok(())
}
