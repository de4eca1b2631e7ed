//! The operator that validates records against a table's schema, and infers the types of new
//! columns.
//!
//! A record that needs a new column begins a *candidate schema*. From then on all records are held
//! back, while the new columns may still widen. So a price that begins as `10` and goes on as
//! `10.5` becomes a double. The candidate is settled once it has a large enough sample, or else at
//! the next checkpoint, before which no reader would see the rows anyway.
//!
//! # Invariants
//!
//! - Every row that is sent fits the version of the schema that it names, and that version was sent
//!   before it. A record that fits no schema is a dead letter.
//! - Rows leave in the order in which their records came.
//! - No record is held back across a checkpoint, and the schema is read from the table at each
//!   start. So the operator's only state is that of its input validator.

use std::sync::Arc;

use async_trait::async_trait;
use tejo_core::{
    Error, Result, Stream,
    engine::{
        AnyBatch, Batch, Context, InputValidator, Operator, OperatorBuilder, OperatorSpec, Output,
        Restored, Snapshot, Stamp, StreamExt,
    },
    unblock,
};
use tejo_formats::{Document, ValueRef, heap_size};

use super::{
    RowRules,
    record::{Row, TableRecord},
};
use crate::{
    key::RowKey,
    log::ColumnRestrictions,
    schema::{ColumnType, SchemaMismatch},
    table::{ExistingSchema, TargetTable},
};

/// A candidate schema is settled once this many records wait for it.
const SAMPLE_RECORDS: usize = 10_000;

/// A candidate schema is settled once the records that wait for it take this much memory.
const SAMPLE_BYTES: usize = 16 << 20;

/// The held records are released in batches of this size, each when the next operator has room.
const RELEASE_BATCH_RECORDS: usize = 1024;

/// Adds the operator to the graph. Its first output has the rows, and its second the schemas.
///
/// Without a table it only finds each record's time and key, and has no second output.
pub(crate) fn add_schema_inference(
    documents: Stream<Document>,
    label: &str,
    rules: Arc<RowRules>,
    table: Option<TargetTable>,
) -> OperatorBuilder {
    let spec = OperatorSpec::new("fit")
        .label(label)
        .single()
        .drops_event_time()
        .discardable_state();
    documents.then(spec, move |setup| {
        Ok(SchemaInference {
            rules: rules.clone(),
            rows: setup.output(0),
            table: table.clone(),
            schemas: table.is_some().then(|| setup.output(1)),
            schema: ColumnType::default(),
            schema_version: 0,
            restrictions: ColumnRestrictions::default(),
            candidate: None,
            validator: InputValidator::new(setup),
            batch_count: 0,
        })
    })
}

struct SchemaInference {
    rules: Arc<RowRules>,
    rows: Output<TableRecord>,
    table: Option<TargetTable>,
    /// The output for schemas, if there is a table.
    schemas: Option<Output<TableRecord>>,
    /// The settled schema, whose columns' types no longer change.
    schema: ColumnType,
    schema_version: u32,
    restrictions: ColumnRestrictions,
    candidate: Option<CandidateSchema>,
    /// Is told of each record whether it was accepted, to notice an input that is wrong as a whole.
    validator: InputValidator,
    /// The number of batches so far, which is the validator's next sequence number.
    batch_count: u64,
}

/// A schema with new columns whose types may still widen, and the records that wait for it.
#[derive(Default)]
struct CandidateSchema {
    schema: ColumnType,
    held: Vec<(Document, Stamp)>,
    held_bytes: usize,
}

/// What becomes of a record that is not refused.
enum Admission {
    /// It is sent on as a row.
    Send { key: RowKey, day: i32 },
    /// It waits until the candidate schema is settled.
    Hold,
}

struct RefusedRecord {
    document: Document,
    stamp: Stamp,
    reason: String,
}

impl CandidateSchema {
    fn hold(&mut self, document: Document, stamp: Stamp) {
        self.held_bytes += heap_size(&document);
        self.held.push((document, stamp));
    }

    fn has_full_sample(&self) -> bool {
        self.held.len() >= SAMPLE_RECORDS || self.held_bytes >= SAMPLE_BYTES
    }

    /// Whether all the held records would also fit `evolved`. Only a widened column can prevent
    /// that.
    fn can_become(&self, evolved: &ColumnType, epoch_power: Option<i8>) -> bool {
        let only_adds_columns = self.schema.clone().merge(evolved).is_ok();
        let fits = |document| {
            evolved
                .validate(ValueRef::root(document), epoch_power)
                .is_ok()
        };
        only_adds_columns || self.held.iter().all(|(document, _)| fits(document))
    }
}

impl SchemaInference {
    /// Sends each record on, holds it back, or makes it a dead letter.
    async fn process(
        &mut self,
        records: impl IntoIterator<Item = (Document, Stamp)>,
        cx: &Context,
    ) -> Result {
        let records = records.into_iter();
        let (record_count, _) = records.size_hint();
        let mut rows = Batch::with_capacity(record_count);
        let mut refused = Vec::new();

        let rules = self.rules.clone();
        rules.time_options.apply(|| {
            for (document, stamp) in records {
                match self.admit(&document) {
                    Ok(Admission::Send { key, day }) => {
                        self.validator.passed();
                        let row = Row {
                            document,
                            key,
                            day,
                            schema_version: self.schema_version,
                        };
                        rows.push(TableRecord::Row(row), stamp);
                    }
                    Ok(Admission::Hold) => {
                        self.validator.passed();
                        let candidate = self.candidate.as_mut();
                        let candidate = candidate.expect("only a candidate schema holds records");
                        candidate.hold(document, stamp);
                    }
                    Err(reason) => {
                        self.validator.failed(&reason, stamp, cx);
                        refused.push(RefusedRecord {
                            document,
                            stamp,
                            reason,
                        });
                    }
                }
            }
        });

        self.rows.send(rows);
        for record in refused {
            cx.dead_letter(&record.document, record.stamp, record.reason)
                .await?;
        }
        Ok(())
    }

    /// Decides what becomes of a record, or gives the reason to refuse it. A refused record changes
    /// no schema.
    fn admit(&mut self, document: &Document) -> Result<Admission, String> {
        let time = self.rules.time_of(document)?;
        let schema = self.latest_schema();

        if self.table.is_some()
            && let Err(mismatch) = schema.validate(
                ValueRef::root(document),
                self.rules.time_options.epoch_power,
            )
        {
            self.evolve_candidate(document, time.field_index, mismatch)?;
            return Ok(Admission::Hold);
        }

        let key = self.rules.key_of(document, schema)?;
        match self.candidate {
            Some(_) => Ok(Admission::Hold),
            None => Ok(Admission::Send { key, day: time.day }),
        }
    }

    /// The candidate schema if there is one, and otherwise the settled one.
    fn latest_schema(&self) -> &ColumnType {
        match &self.candidate {
            Some(candidate) => &candidate.schema,
            None => &self.schema,
        }
    }

    /// Begins or changes the candidate schema, so that it takes a record that has this `mismatch`
    /// with the latest schema. If none can, this gives the reason to refuse the record.
    fn evolve_candidate(
        &mut self,
        document: &Document,
        time_index: usize,
        mismatch: SchemaMismatch,
    ) -> Result<(), String> {
        // With no candidate all columns are settled, so only a new column can help.
        if self.candidate.is_none() && !matches!(mismatch, SchemaMismatch::NewColumn) {
            return Err(mismatch.to_string());
        }

        let root = ValueRef::root(document);
        let epoch_power = self.rules.time_options.epoch_power;
        let mut evolved = self.latest_schema().clone();
        evolved.evolve(Some(&self.schema), root, time_index);

        if !evolved.is_within_limits() {
            return Err(SchemaMismatch::NewColumn.to_string());
        }
        evolved
            .validate(root, epoch_power)
            .map_err(|remaining| remaining.to_string())?;
        self.restrictions.check(self.latest_schema(), &evolved)?;
        self.rules.key_of(document, &evolved)?;
        if let Some(candidate) = &self.candidate
            && !candidate.can_become(&evolved, epoch_power)
        {
            // `mismatch` may only be a new column. The reason is what remains once that is added.
            let mut unwidened = candidate.schema.clone();
            unwidened.evolve(Some(&candidate.schema), root, time_index);
            let remaining = unwidened.validate(root, epoch_power).err();
            return Err(remaining.unwrap_or(mismatch).to_string());
        }

        self.candidate.get_or_insert_default().schema = evolved;
        Ok(())
    }

    /// Makes this the settled schema, and sends it to the sink.
    fn settle(&mut self, schema: ColumnType) {
        self.schema = schema;
        self.schema_version += 1;
        if let Some(schemas) = &self.schemas {
            let record = TableRecord::Schema {
                schema: self.schema.clone(),
                version: self.schema_version,
            };
            // The batch counts as no record, since a schema is not a row.
            schemas.send(Batch::packed(record, 0, Vec::new()));
        }
    }

    /// The table's columns, followed by those of the user's initial schema that it lacks.
    fn starting_schema(
        &self,
        table: &TargetTable,
        existing: &ExistingSchema,
    ) -> Result<ColumnType> {
        let mut schema = existing.schema.clone();
        let Some(initial) = &self.rules.initial_schema else {
            return Ok(schema);
        };

        let misconfigured = |reason: String| {
            let location = &table.location;
            Error::usage(format!("the schema does not fit {location}: {reason}"))
        };
        schema
            .merge(initial)
            .map_err(|difference| misconfigured(format!("{difference}; correct the schema")))?;
        let allowed = existing.restrictions.check(&existing.schema, &schema);
        allowed.map_err(misconfigured)?;
        Ok(schema)
    }
}

#[async_trait(?Send)]
impl Operator for SchemaInference {
    async fn start(&mut self, restored: Restored, _: &Context) -> Result {
        self.validator.restore(&restored)
    }

    /// By now the sink has committed what was pending, so the table has every column that any row
    /// has used.
    async fn on_running(&mut self, cx: &Context) -> Result {
        let Some(table) = &self.table else {
            return Ok(());
        };
        let existing = loop {
            let table = table.clone();
            match unblock(move || table.read_schema()).await {
                Ok(existing) => break existing,
                Err(cause) => cx.wait_to_retry(cause).await?,
            }
        };

        self.restrictions = existing.restrictions;
        let schema = self.starting_schema(table, &existing)?;
        self.settle(schema);
        Ok(())
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        self.process(batch.into_typed(), cx).await?;

        let sequence_number = self.batch_count;
        self.batch_count += 1;
        self.validator.end_sequence(sequence_number).await?;

        if let Some(candidate) = &self.candidate
            && candidate.has_full_sample()
        {
            self.finish_pending(cx).await?;
        }
        Ok(())
    }

    /// Settles the candidate schema, and releases the records that have waited for it.
    async fn finish_pending(&mut self, cx: &Context) -> Result {
        let Some(candidate) = self.candidate.take() else {
            return Ok(());
        };
        self.settle(candidate.schema);

        let mut held = candidate.held.into_iter();
        while held.len() > 0 {
            self.process(held.by_ref().take(RELEASE_BATCH_RECORDS), cx)
                .await?;
            cx.ready().await;
        }
        Ok(())
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        self.validator.save(snapshot)
    }

    async fn on_end(&mut self, _: &Context) -> Result {
        self.validator.end().await
    }
}
