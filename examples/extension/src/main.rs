//! Tejo's command line, with a URL scheme and a format of this program's own.

mod logfmt;
mod spool;
#[cfg(test)]
mod tests;

use tejo::{cli, prelude::*};

/// Copies records from any endpoint and format to any other.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Relay {
    r#in: Endpoint,
    out: Endpoint,
}

impl cli::App for Relay {
    const NAME: &str = "relay";

    fn build(self, pipeline: &Pipeline) -> tejo::Result {
        let records = pipeline.source("in", read::<serde_json::Value>(self.r#in)?);
        records.sink("out", write(self.out)?);
        Ok(())
    }
}

fn main() -> tejo::Result<std::process::ExitCode> {
    tejo::connector::register(spool::Spool)?;
    tejo::io::register_format(logfmt::Logfmt)?;
    Ok(cli::Cli::new("extension", "1.0.0").app::<Relay>().main())
}
