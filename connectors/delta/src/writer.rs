//! From an endpoint to the operators that write a table.

use std::{any::TypeId, ffi::OsStr, path::Path, sync::Arc, time::Duration};

use tejo_connectors::{
    Endpoint, IntoEndpoint, Request, Writer, confine, is_folder, peek_options, read_options, write,
};
use tejo_core::{
    Data, Destination, Error, Result, Size, Stream, Terminal,
    engine::{GraphBuilder, StreamExt},
};
use tejo_formats::{Document, TimeOptions, cast, parse_document, write_json};
use tejo_operators::{
    KeyBy, Transform,
    engine::{DedupTarget, bind_dedup, metric_name},
};

use crate::{
    connector::{DeltaOptions, S3Options, TableOptions},
    fitter,
    fitter::{Entry, Rules},
    key,
    key::FieldPath,
    location::Location,
    schema,
    schema::Kind,
    sink::TableSink,
    stored::Table,
};

/// Each checkpoint is a commit, and makes a file for each day that has new rows.
const INTERVAL: Duration = Duration::from_secs(10);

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
/// # let (events, table) = (folder.path().join("events.jsonl"), folder.path().join("table"));
/// # std::fs::write(&events, "{\"id\":7,\"at\":\"2024-05-01T09:00:00Z\"}\n".repeat(2))?;
/// let pipeline = Pipeline::new("events");
/// pipeline.source("in", read::<Document>(&events)?).sink("out", write_table(&table, "at")?.unique_by(["id"]));
/// assert_eq!(pipeline.run()?.totals.records_out, 1);
/// assert!(table.join("dt=2024-05-01").is_dir());
/// # Ok::<(), tejo::Error>(())
/// ```
pub fn write_table(endpoint: impl IntoEndpoint, time: &str) -> Result<TableWriter> {
    let endpoint = endpoint.into_endpoint()?;
    let target = if is_table(&endpoint)? {
        Target::Table(read_options(&endpoint, "a table", TableSettings::of)?)
    } else {
        Target::Records(Box::new(write(&endpoint)?))
    };
    Ok(TableWriter {
        endpoint,
        target,
        time: time.parse()?,
        key: Vec::new(),
        keep_for: None,
        copies: None,
        given: None,
    })
}

/// Whether the endpoint is a table, as opposed to a file or broker that gets the records as they are.
fn is_table(endpoint: &Endpoint) -> Result<bool> {
    let Some(path) = endpoint.path().filter(|_| endpoint.scheme().is_none()) else {
        return Ok(endpoint.scheme() == Some("s3"));
    };
    let TableOptions { format, .. } = peek_options(endpoint)?;
    let is_table_format = |name: &str| name == "delta" || name == "parquet";
    Ok(match format {
        Some(format) => is_table_format(&format),
        None => {
            path.extension()
                .and_then(OsStr::to_str)
                .is_some_and(is_table_format)
                || is_folder(path)
        }
    })
}

/// Where a table is, and what its endpoint's options say.
struct TableSettings {
    location: Arc<Location>,
    buffer: Size,
    /// Plain Parquet has no log, and so none of these.
    delta: Option<DeltaOptions>,
}

impl TableSettings {
    fn of(request: &mut Request) -> Result<Self> {
        let endpoint = request.endpoint();
        let TableOptions { format, buffer } = request.options()?;
        let delta = match format.as_deref() {
            None | Some("delta") => Some(request.options()?),
            Some("parquet") => {
                request.describe_as("plain Parquet");
                None
            }
            Some(_) => {
                return Err(Error::usage(format!(
                    "{endpoint} is a table, whose format is `delta` or `parquet`; give one of those"
                )));
            }
        };
        // These are read again once the pipeline's options for all inputs are known.
        request.options::<TimeOptions>()?;
        let s3 = match endpoint.bucket() {
            Some(_) => request.options()?,
            None => S3Options::default(),
        };
        let location = Arc::new(Location::open(endpoint, &s3)?);
        Ok(Self {
            location,
            buffer,
            delta,
        })
    }

    fn table(&self) -> Table {
        Table::new(self.location.clone(), self.buffer, self.delta.as_ref())
    }
}

/// What [`write_table`] gives to [`Stream::sink`].
#[must_use]
pub struct TableWriter {
    endpoint: Endpoint,
    target: Target,
    time: FieldPath,
    key: Vec<String>,
    keep_for: Option<Duration>,
    copies: Option<Writer<Document>>,
    given: Option<Kind>,
}

enum Target {
    Table(TableSettings),
    Records(Box<Writer<Document>>),
}

impl TableWriter {
    /// Keeps only the first record of each key, which is the values at these dotted paths. Keys are
    /// kept on disk, by the operator `ID.seen`. When it has no saved state, it first reads those
    /// that the table has.
    pub fn unique_by(self, key: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            key: key.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// As [`Dedup::keep_for`](tejo_operators::Dedup::keep_for).
    pub fn keep_for(self, lifetime: Duration) -> Self {
        Self {
            keep_for: Some(lifetime),
            ..self
        }
    }

    /// Where the copies go that [`unique_by`](Self::unique_by) keeps out.
    pub fn copies_to(self, copies: Writer<Document>) -> Self {
        Self {
            copies: Some(copies),
            ..self
        }
    }

    /// Reads columns to begin with from a JSON file such as
    /// `{"id": "string", "tags": ["string"], "geo": {"lat": "double"}}`.
    pub fn schema(self, file: impl AsRef<Path>) -> Result<Self> {
        if let Target::Records(_) = self.target {
            return Err(Error::usage(format!(
                "{} is no table, and so takes no schema; leave it out",
                self.endpoint
            )));
        }
        Ok(Self {
            given: Some(schema::read(file.as_ref())?),
            ..self
        })
    }

    /// Times are read as the pipeline's inputs read them, unless the table's own options say
    /// otherwise.
    fn rules(&self, site: &GraphBuilder) -> Result<Rules> {
        if self.key.is_empty() && (self.keep_for.is_some() || self.copies.is_some()) {
            return Err(Error::usage(
                "`keep_for` and `copies_to` need a key; call `unique_by`",
            ));
        }
        let mut endpoint = self.endpoint.clone();
        for (name, value) in site.input_options() {
            endpoint = endpoint.or_option(&name, &value)?;
        }
        let times: TimeOptions = peek_options(&endpoint)?;
        let key = self
            .key
            .iter()
            .map(|path| path.parse())
            .collect::<Result<_>>()?;
        Ok(Rules {
            time: self.time.clone(),
            key,
            conventions: times.for_parser(),
            given: self.given.clone(),
        })
    }
}

fn documents<T: Data>(stream: Stream<T>, id: &str) -> Stream<Document> {
    if TypeId::of::<T>() == TypeId::of::<Document>() {
        return cast(stream).expect("the types are the same");
    }
    let convert = |record: &T| {
        let mut json = Vec::new();
        write_json(&mut json, record).and_then(|()| parse_document(&String::from_utf8_lossy(&json)))
    };
    stream.try_map(convert).named(&format!("{id}.documents"))
}

impl<T: Data> Destination<T> for TableWriter {
    fn attach(self, stream: Stream<T>, id: &str) -> Terminal {
        let site = stream.graph();
        site.check(confine(self.endpoint.clone(), site.sandbox()));
        let rules = Arc::new(site.check(self.rules(&site)).unwrap_or_default());
        let table = match &self.target {
            Target::Table(settings) => Some(settings.table()),
            Target::Records(_) => None,
        };
        let fitter = fitter::fit(
            documents(stream, id),
            &format!("{id}.fit"),
            rules.clone(),
            table.clone(),
        );
        let mut rows: Stream<Entry> = fitter.output("out");
        if !rules.key.is_empty() {
            let mut dedup = rows
                .key_by(Entry::key)
                .on_disk()
                .dedup(&format!("{id}.seen"));
            if let Some(lifetime) = self.keep_for {
                dedup = dedup.keep_for(lifetime);
            }
            let target = table.map(|table| DedupTarget {
                sink: id.to_owned(),
                known: key::known(table, rules.key.clone(), self.keep_for),
            });
            bind_dedup(&mut dedup, self.key.join(","), target);
            rows = match self.copies {
                None => dedup.firsts(),
                Some(sink) => {
                    let (firsts, copies) = dedup.split();
                    copies
                        .filter_map(Entry::document)
                        .named(&format!("{id}.copied"))
                        .sink(&format!("{id}.copies"), sink);
                    firsts
                }
            };
        }
        match self.target {
            Target::Records(sink) => rows
                .filter_map(Entry::document)
                .named(&format!("{id}.records"))
                .sink(id, *sink),
            Target::Table(settings) => {
                site.prefer_interval(INTERVAL);
                let table = settings.table();
                let commits = site.pipeline().timer(&metric_name(id, "commit"));
                rows.union(fitter.output("schema"))
                    .sink(id, TableSink::new(table, rules, commits))
            }
        }
    }
}
