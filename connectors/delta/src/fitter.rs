//! The operator that fits records to a table's schema, and decides the types of new columns.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tejo_core::{
    Error, Result, Stream,
    engine::{
        AnyBatch, Batch, Context, InputValidator, Operator, OperatorBuilder, OperatorSpec, Output,
        Restored, Snapshot, Stamp, StreamExt, TimeParseOptions,
    },
    unblock,
};
use tejo_formats::{Document, Part, Value, heap_size};

use crate::{
    cell,
    cell::{Cell, DAY},
    key,
    key::{FieldPath, RowKey},
    log::NewColumns,
    schema::{Kind, Misfit},
    stored::Table,
};

/// A new column's type is settled after so many records or bytes, or at the next checkpoint, before
/// which none is seen anyway. So a price that begins as `10` and goes on as `10.5` is a double.
const SAMPLE: (usize, usize) = (10_000, 16 << 20);

#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) time: FieldPath,
    pub(crate) key: Vec<FieldPath>,
    pub(crate) conventions: TimeParseOptions,
    pub(crate) given: Option<Kind>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Self")]
pub(crate) enum Entry {
    /// With its key, its day since 1970, and the version of the schema that it needs.
    Row(Document, RowKey, i32, u32),
    /// It takes another way to the sink than the rows, and may come after some that need it, but
    /// not after their checkpoint.
    Schema(Kind, u32),
}

impl Entry {
    pub(crate) fn key(&self) -> RowKey {
        if let Self::Row(_, key, ..) = self {
            key.clone()
        } else {
            RowKey::default()
        }
    }

    pub(crate) fn document(self) -> Option<Document> {
        if let Self::Row(document, ..) = self {
            Some(document)
        } else {
            None
        }
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Row(document, ..) if serializer.is_human_readable() => {
                Serialize::serialize(document, serializer)
            }
            _ => Self::serialize(self, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

/// Its outputs are the rows and, if there is a table, the schemas.
pub(crate) fn fit(
    documents: Stream<Document>,
    id: &str,
    rules: Arc<Rules>,
    table: Option<Table>,
) -> OperatorBuilder {
    documents.then(
        OperatorSpec::new("fit")
            .label(id)
            .single()
            .drops_event_time()
            .discardable_state(),
        move |setup| {
            Ok(Fitter {
                rules: rules.clone(),
                rows: setup.output(0),
                table: table.clone().map(|table| (table, setup.output(1))),
                schema: Kind::default(),
                new_columns: NewColumns::default(),
                version: 0,
                trial: None,
                screening: (InputValidator::new(setup), 0),
            })
        },
    )
}

struct Fitter {
    rules: Arc<Rules>,
    rows: Output<Entry>,
    table: Option<(Table, Output<Entry>)>,
    schema: Kind,
    new_columns: NewColumns,
    version: u32,
    trial: Option<Trial>,
    /// With the number of batches that it has seen.
    screening: (InputValidator, u64),
}

/// A schema with new columns whose types may still widen, and the records that wait for it.
struct Trial {
    schema: Kind,
    held: Vec<(Document, Stamp)>,
    bytes: usize,
}

impl Rules {
    /// Where a record's time is, and its day.
    fn day(&self, document: &Document) -> Result<(usize, i32), String> {
        if !matches!(Part::root(&document).value(), Value::Object(_)) {
            return Err("it is no object; send one such as {\"id\": 1}".into());
        }
        let part = self
            .time
            .in_record(Part::root(&document))
            .filter(|part| !cell::is_null(*part));
        let part = part.ok_or_else(|| {
            format!(
                "it has no time at `{}`; add one, or correct `--time`",
                self.time
            )
        })?;
        let micros = cell::time(part, self.conventions.epoch_power)
            .map_err(|why| format!("field `{}`: {why}", self.time))?;
        Ok((part.at, micros.div_euclid(DAY) as i32))
    }

    /// Values are taken as their columns hold them, so that the same key comes of reading the
    /// table.
    fn key(&self, document: &Document, schema: &Kind) -> Result<RowKey, String> {
        let mut key = RowKey::default();
        for (at, path) in self.key.iter().enumerate() {
            let cell = path.in_record(Part::root(&document)).and_then(|part| {
                let epoch = self.conventions.epoch_power;
                path.in_schema(schema)
                    .map_or_else(
                        || Cell::of(part, &cell::suggestion(part), epoch),
                        |kind| Cell::of(part, kind, epoch),
                    )
                    .ok()
            });
            if !cell.is_some_and(|cell| key.push(cell, at + 1 == self.key.len())) {
                return Err(format!(
                    "it has no text or number at `{path}` to be its key; add one, or correct \
                     `--key`"
                ));
            }
        }
        if key.len() > key::LONGEST {
            Err(format!(
                "its key is over the limit of {} bytes; shorten it",
                key::LONGEST
            ))
        } else {
            Ok(key)
        }
    }
}

impl Fitter {
    /// The row's key and day, or nothing if it is to wait for the trial's end.
    fn judge(&mut self, document: &Document) -> Result<Option<(RowKey, i32)>, String> {
        let (time, day) = self.rules.day(document)?;
        let root = Part::root(&document);
        let epoch = self.rules.conventions.epoch_power;
        let current = self
            .trial
            .as_ref()
            .map_or(&self.schema, |trial| &trial.schema);
        let misfit = match self
            .table
            .as_ref()
            .map_or(Ok(()), |_| current.check(root, epoch))
        {
            Ok(()) => {
                return Ok(Some((self.rules.key(document, current)?, day))
                    .filter(|_| self.trial.is_none()));
            }
            Err(misfit @ Misfit::At(..)) if self.trial.is_none() => return Err(misfit.to_string()),
            Err(misfit) => misfit,
        };
        let mut grown = current.clone();
        grown.grow(Some(&self.schema), root, time);
        if !grown.is_within_limits() {
            return Err(Misfit::New.to_string());
        }
        grown
            .check(root, epoch)
            .map_err(|misfit| misfit.to_string())?;
        if let Some(why) = self.new_columns.refusal(current, &grown) {
            return Err(why);
        }
        self.rules.key(document, &grown)?;
        let is_widened = current
            .clone()
            .merge(&grown, &mut Vec::new(), &mut |_, _| {})
            .is_err();
        let mut held = self.trial.iter().flat_map(|trial| &trial.held);
        if is_widened && !held.all(|(earlier, _)| grown.check(Part::root(earlier), epoch).is_ok()) {
            return Err(misfit.to_string());
        }
        self.trial
            .get_or_insert_with(|| Trial {
                schema: Kind::default(),
                held: Vec::new(),
                bytes: 0,
            })
            .schema = grown;
        Ok(None)
    }

    async fn take(
        &mut self,
        records: impl IntoIterator<Item = (Document, Stamp)>,
        cx: &Context,
    ) -> Result {
        let records = records.into_iter();
        let mut refused = Vec::new();
        let mut rows = Batch::with_capacity(records.size_hint().0);
        self.rules.clone().conventions.apply(|| {
            for (document, stamp) in records {
                let verdict = self.judge(&document);
                match &verdict {
                    Ok(_) => self.screening.0.passed(),
                    Err(why) => self.screening.0.failed(why, stamp, cx),
                }
                match (verdict, &mut self.trial) {
                    (Ok(Some((key, day))), _) => {
                        rows.push(Entry::Row(document, key, day, self.version), stamp)
                    }
                    (Ok(None), trial) => {
                        let trial = trial.as_mut().expect("only a trial makes a record wait");
                        trial.bytes += heap_size(&document);
                        trial.held.push((document, stamp));
                    }
                    (Err(why), _) => refused.push((document, stamp, why)),
                }
            }
        });
        self.rows.send(rows);
        for (document, stamp, why) in refused {
            cx.dead_letter(&document, stamp, why).await?;
        }
        Ok(())
    }

    fn announce(&mut self, schema: Kind) {
        self.schema = schema;
        self.version += 1;
        if let Some((_, schemas)) = &self.table {
            schemas.send(Batch::packed(
                Entry::Schema(self.schema.clone(), self.version),
                0,
                Vec::new(),
            ));
        }
    }
}

#[async_trait(?Send)]
impl Operator for Fitter {
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        self.screening.0.restore(&restored)
    }

    /// The sink has committed what was pending, so the table has every column that any row has
    /// used.
    async fn on_running(&mut self, cx: &Context) -> Result {
        let Some((table, _)) = &self.table else {
            return Ok(());
        };
        let (columns, new_columns) = loop {
            let table = table.clone();
            match unblock(move || table.schema()).await {
                Ok(schema) => break schema,
                Err(cause) => cx.pause_after(cause).await?,
            }
        };
        self.new_columns = new_columns;
        let mut schema = columns.clone();
        if let Some(given) = &self.rules.given {
            let differs = |how| {
                Error::usage(format!(
                    "the schema does not fit {}: {how}; correct the schema",
                    table.location
                ))
            };
            schema
                .merge(given, &mut Vec::new(), &mut |_, _| {})
                .map_err(differs)?;
            if let Some(why) = new_columns.refusal(&columns, &schema) {
                return Err(Error::usage(format!(
                    "the schema does not fit {}: {why}",
                    table.location
                )));
            }
        }
        self.announce(schema);
        Ok(())
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        self.take(batch.into_typed(), cx).await?;
        let (screening, turn) = &mut self.screening;
        screening
            .end_sequence(std::mem::replace(turn, *turn + 1))
            .await?;
        if self
            .trial
            .as_ref()
            .is_some_and(|trial| trial.held.len() >= SAMPLE.0 || trial.bytes >= SAMPLE.1)
        {
            self.finish_pending(cx).await?;
        }
        Ok(())
    }

    async fn finish_pending(&mut self, cx: &Context) -> Result {
        let Some(Trial { schema, held, .. }) = self.trial.take() else {
            return Ok(());
        };
        self.announce(schema);
        let mut held = held.into_iter();
        while held.len() > 0 {
            self.take(held.by_ref().take(1024), cx).await?;
            cx.ready().await;
        }
        Ok(())
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        self.screening.0.save(snapshot)
    }

    async fn on_end(&mut self, _: &Context) -> Result {
        self.screening.0.end().await
    }
}
