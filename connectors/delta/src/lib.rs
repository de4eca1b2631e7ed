//! Tables of Parquet files by day, with a Delta log or without.
//!
//! One actor fits each record to the schema, in the source's order, before anything marks it as
//! seen. Deduplication follows on all cores. The sink gathers rows by day, and has other threads
//! encode them.

mod cell;
mod columns;
mod compaction;
mod fitter;
mod keeper;
mod key;
mod location;
mod log;
mod parquet;
mod plain;
mod schema;
mod sink;
mod stored;
mod vacuum;

use std::{any::TypeId, path::Path, sync::Arc, time::Duration};

use fitter::{Entry, Rules};
use key::FieldPath;
use location::Location;
use schema::Kind;
use sink::TableSink;
use stored::Table;
use tejo_core::{
    Data, Destination, Error, Result, Stream, Terminal,
    engine::{GraphBuilder, StreamExt},
};

use super::{
    Document, Endpoint, IntoEndpoint, Writer, document::cast, endpoint::Place, file::is_folder,
    write,
};
use crate::{KeyBy, Transform, json::write_json};

/// Each checkpoint is a commit, and makes a file for each day that has new rows.
const INTERVAL: Duration = Duration::from_secs(10);
const TIMES: &str = "dates time_zone epoch";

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
    let is_plain = endpoint
        .options
        .chosen("format", [("delta", false), ("parquet", true)]);
    let (is_table, place) = match &endpoint.place {
        Place::Bucket(_) => (true, "endpoint region ca"),
        Place::Path(path) => {
            let is_named = path
                .extension()
                .is_some_and(|ending| ending == "delta" || ending == "parquet");
            (
                is_plain.is_some()
                    || (!endpoint.options.has("format") && (is_named || is_folder(path))),
                "",
            )
        }
        _ => (false, ""),
    };
    let target = if !is_table {
        Target::Records(Box::new(write(&endpoint)?))
    } else if is_plain.is_none() && endpoint.options.has("format") {
        return Err(Error::usage(format!(
            "{endpoint} is a table, whose format is `delta` or `parquet`; give one of those"
        )));
    } else {
        let (what, own) = if is_plain == Some(true) {
            ("plain Parquet", "")
        } else {
            ("a table", "file_size retain")
        };
        endpoint.check_options(what, &["format buffer", own, TIMES, place])?;
        Target::Table(Arc::new(Location::open(&endpoint)?))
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
    Table(Arc<Location>),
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

    /// As [`Dedup::keep_for`](crate::Dedup::keep_for).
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
        let inherited = site
            .input_options()
            .into_iter()
            .filter(|(name, _)| TIMES.split(' ').any(|own| own == name));
        let endpoint = inherited
            .into_iter()
            .try_fold(self.endpoint.clone(), |endpoint, (name, value)| {
                endpoint.or_option(&name, &value)
            })?;
        let key = self
            .key
            .iter()
            .map(|path| path.parse())
            .collect::<Result<_>>()?;
        Ok(Rules {
            time: self.time.clone(),
            key,
            conventions: endpoint.options.conventions(),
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
        write_json(&mut json, record)
            .and_then(|()| Document::parse(&String::from_utf8_lossy(&json)))
    };
    stream.try_map(convert).named(&format!("{id}.documents"))
}

impl<T: Data> Destination<T> for TableWriter {
    fn attach(self, stream: Stream<T>, id: &str) -> Terminal {
        let site = stream.graph();
        site.check(self.endpoint.clone().held_to(site.sandbox()));
        let rules = Arc::new(site.check(self.rules(&site)).unwrap_or_default());
        let table = match &self.target {
            Target::Table(location) => Some(Table::new(location.clone(), &self.endpoint.options)),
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
            let dedup = rows
                .key_by(Entry::key)
                .on_disk()
                .dedup(&format!("{id}.seen"));
            let mut dedup = self
                .keep_for
                .into_iter()
                .fold(dedup, crate::Dedup::keep_for);
            dedup.fingerprint = Some(self.key.join(","));
            dedup.known = table
                .clone()
                .map(|table| key::known(table, rules.key.clone(), self.keep_for));
            dedup.sink = table.is_some().then(|| id.to_owned());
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
            Target::Table(location) => {
                site.prefer_interval(INTERVAL);
                let table = Table::new(location, &self.endpoint.options);
                let commits = site.pipeline().timer(&crate::metric_name(id, "commit"));
                rows.union(fitter.output("schema"))
                    .sink(id, TableSink::new(table, rules, commits))
            }
        }
    }
}
