//! The public API: from an endpoint to the operators that write a table.
//!
//! The operators' ids, such as `ID.fit` and `ID.seen`, must not change. State is filed under them.

mod settings;

use std::{any::TypeId, path::Path, sync::Arc, time::Duration};

use settings::{TableSettings, is_table};
use tejo_connectors::{Endpoint, IntoEndpoint, Writer, confine, peek_options, write};
use tejo_core::{
    Data, Destination, Error, Result, Stream, Terminal,
    engine::{GraphBuilder, StreamExt, TimeParseOptions},
};
use tejo_formats::{Document, TimeOptions, cast, parse_document, write_json};
use tejo_operators::{
    KeyBy, Transform,
    engine::{DedupTarget, bind_dedup, metric_name},
};

use crate::{
    key::existing_keys,
    operator::{RowRules, TableRecord, TableSink, add_schema_inference},
    schema::{ColumnType, FieldPath, read_schema_file},
    table::TargetTable,
};

/// The time between checkpoints that a table asks for. Each checkpoint is a commit, and makes a
/// file for each day that has new rows.
const PREFERRED_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(10);

/// Those of the pipeline's options for all inputs that also apply to a table: the [`TimeOptions`].
const INHERITED_OPTIONS: [&str; 4] = ["dates", "time_zone", "epoch", "time_format"];

/// A sink that writes records to a Delta table in a folder or at `s3://BUCKET/PREFIX`, exactly
/// once. The table is partitioned by `dt`, the UTC date of the field at the dotted path `time`.
///
/// Its columns are inferred, and added as they appear. A record that does not fit them, or has no
/// time, is a dead letter. With `?format=parquet` there is no log. An endpoint that can be no
/// table, such as a `.jsonl` file, gets the records as they are.
///
/// ```
/// # use tejo::{io::{Document, write_table}, prelude::*};
/// # let folder = tempfile::tempdir()?;
/// # let events = folder.path().join("events.jsonl");
/// # let table = folder.path().join("table");
/// # std::fs::write(&events, "{\"id\":7,\"at\":\"2024-05-01T09:00:00Z\"}\n".repeat(2))?;
/// let pipeline = Pipeline::new("events");
/// pipeline
///     .source("in", read::<Document>(&events)?)
///     .sink("out", write_table(&table, "at")?.unique_by(["id"]));
/// assert_eq!(pipeline.run()?.totals.records_out, 1);
/// assert!(table.join("dt=2024-05-01").is_dir());
/// # Ok::<(), tejo::Error>(())
/// ```
pub fn write_table(endpoint: impl IntoEndpoint, time: &str) -> Result<TableWriter> {
    let endpoint = endpoint.into_endpoint()?;
    let target = if is_table(&endpoint)? {
        WriteTarget::Table(TableSettings::of(&endpoint)?)
    } else {
        WriteTarget::Records(Box::new(write(&endpoint)?))
    };
    Ok(TableWriter {
        endpoint,
        target,
        time_field: time.parse()?,
        key_fields: Vec::new(),
        keep_for: None,
        copies: None,
        initial_schema: None,
    })
}

/// What [`write_table`] gives to [`Stream::sink`].
#[must_use]
pub struct TableWriter {
    endpoint: Endpoint,
    target: WriteTarget,
    time_field: FieldPath,
    /// The dotted paths of the key, as the user wrote them.
    key_fields: Vec<String>,
    keep_for: Option<Duration>,
    copies: Option<Writer<Document>>,
    initial_schema: Option<ColumnType>,
}

/// Where the rows end up.
enum WriteTarget {
    Table(TableSettings),
    /// A file or a broker, which gets the records as they are.
    Records(Box<Writer<Document>>),
}

impl TableWriter {
    /// Keeps only the first record of each key, which is the values at these dotted paths. Keys are
    /// kept on disk, by the operator `ID.seen`. When that has no saved state, it first reads the
    /// keys that the table has.
    pub fn unique_by(self, key: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            key_fields: key.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Sets how long a key is remembered, as [`Dedup::keep_for`](tejo_operators::Dedup::keep_for)
    /// does. It needs [`unique_by`](Self::unique_by).
    pub fn keep_for(self, lifetime: Duration) -> Self {
        Self {
            keep_for: Some(lifetime),
            ..self
        }
    }

    /// Sets where the copies go that [`unique_by`](Self::unique_by) keeps out.
    pub fn copies_to(self, copies: Writer<Document>) -> Self {
        Self {
            copies: Some(copies),
            ..self
        }
    }

    /// Reads columns to begin with from a JSON file such as
    /// `{"id": "string", "tags": ["string"], "geo": {"lat": "double"}}`.
    pub fn schema(self, file: impl AsRef<Path>) -> Result<Self> {
        if let WriteTarget::Records(_) = self.target {
            return Err(Error::usage(format!(
                "{} is no table, and so takes no schema; leave it out",
                self.endpoint
            )));
        }
        Ok(Self {
            initial_schema: Some(read_schema_file(file.as_ref())?),
            ..self
        })
    }

    fn row_rules(&self, graph: &GraphBuilder) -> Result<RowRules> {
        if self.key_fields.is_empty() && (self.keep_for.is_some() || self.copies.is_some()) {
            return Err(Error::usage(
                "`keep_for` and `copies_to` need a key; call `unique_by`",
            ));
        }
        let time_options = self.time_options(graph)?;
        let key_fields = self.key_fields.iter().map(|path| path.parse());
        Ok(RowRules {
            time_field: self.time_field.clone(),
            key_fields: key_fields.collect::<Result<_>>()?,
            time_options,
            initial_schema: self.initial_schema.clone(),
        })
    }

    /// Times are read as the pipeline's inputs read them, unless the table's own options say
    /// otherwise.
    fn time_options(&self, graph: &GraphBuilder) -> Result<TimeParseOptions> {
        let mut endpoint = self.endpoint.clone();
        for (name, value) in graph.input_options() {
            if INHERITED_OPTIONS.contains(&name.as_str()) {
                endpoint = endpoint.or_option(&name, &value)?;
            }
        }
        let options: TimeOptions = peek_options(&endpoint)?;
        Ok(options.for_parser())
    }

    /// Adds deduplication, and the sink for copies if there is one. It returns the first rows.
    fn deduplicate(
        &mut self,
        rows: Stream<TableRecord>,
        id: &str,
        rules: &RowRules,
        table: Option<TargetTable>,
    ) -> Stream<TableRecord> {
        let keyed = rows.key_by(TableRecord::key).on_disk();
        let mut dedup = keyed.dedup(&format!("{id}.seen"));
        if let Some(lifetime) = self.keep_for {
            dedup = dedup.keep_for(lifetime);
        }
        let target = table.map(|table| DedupTarget {
            sink: id.to_owned(),
            known: existing_keys(table, &rules.key_fields, self.keep_for),
        });
        bind_dedup(&mut dedup, self.key_fields.join(","), target);

        let Some(copies_sink) = self.copies.take() else {
            return dedup.firsts();
        };
        let (firsts, copies) = dedup.split();
        copies
            .filter_map(TableRecord::into_document)
            .named(&format!("{id}.copied"))
            .sink(&format!("{id}.copies"), copies_sink);
        firsts
    }
}

impl<T: Data> Destination<T> for TableWriter {
    fn attach(mut self, stream: Stream<T>, id: &str) -> Terminal {
        // The graph keeps these errors, and reports them when the pipeline is started.
        let graph = stream.graph();
        graph.check(confine(self.endpoint.clone(), graph.sandbox()));
        let rules = Arc::new(graph.check(self.row_rules(&graph)).unwrap_or_default());

        // Inference and deduplication only read the table. The sink gets a handle of its own.
        let table = match &self.target {
            WriteTarget::Table(settings) => Some(settings.new_handle()),
            WriteTarget::Records(_) => None,
        };
        let documents = into_documents(stream, id);
        let label = format!("{id}.fit");
        let inference = add_schema_inference(documents, &label, rules.clone(), table.clone());

        let mut rows: Stream<TableRecord> = inference.output("out");
        if !rules.key_fields.is_empty() {
            rows = self.deduplicate(rows, id, &rules, table);
        }

        match self.target {
            WriteTarget::Records(sink) => rows
                .filter_map(TableRecord::into_document)
                .named(&format!("{id}.records"))
                .sink(id, *sink),
            WriteTarget::Table(settings) => {
                graph.prefer_checkpoint_interval(PREFERRED_CHECKPOINT_INTERVAL);
                let commit_timer = graph.pipeline().timer(&metric_name(id, "commit"));
                let sink = TableSink::new(settings.new_handle(), rules, commit_timer);
                rows.union(inference.output("schema")).sink(id, sink)
            }
        }
    }
}

/// The stream as documents. Records of any other type are converted through their JSON.
fn into_documents<T: Data>(stream: Stream<T>, id: &str) -> Stream<Document> {
    if TypeId::of::<T>() == TypeId::of::<Document>() {
        return cast(stream).expect("the types are the same");
    }
    let convert = |record: &T| {
        let mut json = Vec::new();
        write_json(&mut json, record)?;
        parse_document(&String::from_utf8_lossy(&json))
    };
    stream.try_map(convert).named(&format!("{id}.documents"))
}
