//! Finds a record's time and key, where the user has said that they are.

use tejo_core::engine::TimeParseOptions;
use tejo_formats::{Document, Value, ValueRef};

use crate::{
    key::{MAX_KEY_BYTES, RowKey},
    schema::{ColumnType, ColumnValue, FieldPath, MICROS_PER_DAY, epoch_micros, is_null},
};

/// What the user has said about how records become rows.
#[derive(Default)]
pub(crate) struct RowRules {
    /// The field whose time decides a row's partition.
    pub(crate) time_field: FieldPath,
    /// The fields of the key. There are none if the table is not deduplicated.
    pub(crate) key_fields: Vec<FieldPath>,
    pub(crate) time_options: TimeParseOptions,
    /// The columns that the table is to have from the start.
    pub(crate) initial_schema: Option<ColumnType>,
}

/// What is known of a record's time.
pub(super) struct RecordTime {
    /// The [`Part::at`] of the field that holds the time.
    pub(super) field_index: usize,
    /// The time's UTC date, in days since 1970.
    pub(super) day: i32,
}

impl RowRules {
    /// The record's time, or else why the record is refused.
    pub(super) fn time_of(&self, document: &Document) -> Result<RecordTime, String> {
        let root = ValueRef::root(document);
        if !matches!(root.value(), Value::Object(_)) {
            return Err("the record is no object; send one such as {\"id\": 1}".into());
        }

        let path = &self.time_field;
        let Some(field) = path.find_in_record(root).filter(|field| !is_null(*field)) else {
            return Err(format!(
                "the record has no time at `{path}`; add one, or correct `--time`"
            ));
        };
        let micros = epoch_micros(field, self.time_options.epoch_power)
            .map_err(|reason| format!("field `{path}`: {reason}"))?;
        Ok(RecordTime {
            field_index: field.index,
            day: micros.div_euclid(MICROS_PER_DAY) as i32,
        })
    }

    /// The record's key, or else why the record is refused.
    pub(super) fn key_of(
        &self,
        document: &Document,
        schema: &ColumnType,
    ) -> Result<RowKey, String> {
        let mut key = RowKey::default();
        for (index, path) in self.key_fields.iter().enumerate() {
            let is_last = index + 1 == self.key_fields.len();
            let value = self.key_value(document, path, schema);
            if !key.push(value.unwrap_or(ColumnValue::Null), is_last) {
                return Err(format!(
                    "the record has no text or number at `{path}` to be its key; add one, or \
                     correct `--key`"
                ));
            }
        }
        if key.is_too_long() {
            return Err(format!(
                "the record's key is over the limit of {MAX_KEY_BYTES} bytes; shorten it"
            ));
        }
        Ok(key)
    }

    /// A field's value as its column holds it, so that reading the table gives the same key.
    #[inline]
    fn key_value<'a>(
        &self,
        document: &'a Document,
        path: &FieldPath,
        schema: &ColumnType,
    ) -> Option<ColumnValue<'a>> {
        let field = path.find_in_record(ValueRef::root(document))?;
        let epoch_power = self.time_options.epoch_power;
        let converted = match path.find_in_schema(schema) {
            Some(data_type) => ColumnValue::convert(field, data_type, epoch_power),
            None => ColumnValue::convert(field, &ColumnType::infer_scalar(field), epoch_power),
        };
        converted.ok()
    }
}
