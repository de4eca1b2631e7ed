//! Writes each event exactly once, to a Delta table that is partitioned by day.

use schemars::JsonSchema;
use serde::Deserialize;
use tejo::{
    Error,
    cli::App,
    io::{Document, write_table},
    prelude::*,
};

/// Keeps the first record of each key, however late its copies come, in a Delta table by day.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Ingest {
    /// Events, with any fields.
    r#in: Endpoint,
    /// A folder or s3://BUCKET/PREFIX for the table. A file or a broker gets the records as they came.
    out: Endpoint,
    /// The fields that tell events apart, with commas between them, as in user.id,sequence.
    #[schemars(extend("format" = "fields"))]
    key: String,
    /// The field with an event's time, which gives its day.
    #[schemars(extend("format" = "field"))]
    time: String,
    /// How long a key is remembered [default: for ever].
    keep_for: Option<Span>,
    /// Where copies go [default: they are only counted].
    copies: Option<Endpoint>,
    /// A JSON file of columns and their types [default: they are inferred].
    #[schemars(extend("format" = "file"))]
    schema: Option<Endpoint>,
}

impl App for Ingest {
    const NAME: &str = "ingest";

    fn build(self, pipeline: &Pipeline) -> tejo::Result {
        let key_fields = self.key.split(',').map(str::trim);
        let mut table = write_table(self.out, &self.time)?.unique_by(key_fields);
        if let Some(lifetime) = self.keep_for {
            table = table.keep_for(lifetime.into());
        }
        if let Some(copies) = self.copies {
            table = table.copies_to(write(copies)?);
        }
        if let Some(schema) = self.schema {
            let Some(path) = schema.path() else {
                return Err(Error::usage(format!("--schema is {schema}; give a file")));
            };
            table = table.schema(path)?;
        }

        pipeline
            .source("events", read::<Document>(self.r#in)?)
            .sink("out", table);
        Ok(())
    }
}
