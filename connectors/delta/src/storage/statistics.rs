//! Derives a file's statistics for the Delta log from its Parquet footer.
//!
//! Readers skip a file by its statistics, so a wrong bound hides rows. A bound that is left out is
//! always right, and so any that is in doubt is left out.

use delta_kernel::parquet::{
    basic::ConvertedType,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData},
        statistics::{Statistics, ValueStatistics},
    },
};
use serde_json::{Value, json};
use tejo_core::Timestamp;

use crate::schema::MICROS_PER_DAY;

/// One end of the range of a column's values.
#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Min,
    Max,
}

impl Bound {
    /// This bound of one column chunk.
    fn of_chunk<T>(self, statistics: &ValueStatistics<T>) -> Option<&T> {
        match self {
            Self::Min => statistics.min_opt(),
            Self::Max => statistics.max_opt(),
        }
    }

    /// This bound of all the chunks, each of which is read by `read`. It is unknown if that of any
    /// chunk with values is.
    fn of_chunks<'a, T: PartialOrd>(
        self,
        chunks: &[&'a ColumnChunkMetaData],
        read: impl Fn(&'a Statistics) -> Option<T>,
    ) -> Option<T> {
        let mut extreme = None;
        for chunk in chunks {
            let statistics = chunk.statistics()?;
            let has_only_nulls = statistics.null_count_opt() == Some(chunk.num_values() as u64);
            if has_only_nulls {
                continue;
            }
            let value = read(statistics)?;
            let replaces = |extreme: &T| (value < *extreme) == (self == Self::Min);
            if extreme.as_ref().is_none_or(replaces) {
                extreme = Some(value);
            }
        }
        extreme
    }
}

/// The value of `stats` in the action that adds the file to a log.
pub(super) fn delta_statistics(footer: &ParquetMetaData) -> Value {
    let metadata = footer.file_metadata();
    let mut statistics = json!({ "numRecords": metadata.num_rows(), "tightBounds": true });
    for (index, column) in metadata.schema_descr().columns().iter().enumerate() {
        // Delta has no statistics for what is in a list.
        if column.max_rep_level() != 0 {
            continue;
        }
        let row_groups = footer.row_groups().iter();
        let chunks: Vec<_> = row_groups.map(|group| group.column(index)).collect();

        let sections = [
            ("nullCount", null_count(&chunks).map(Value::from)),
            ("minValues", column_bound(&chunks, Bound::Min)),
            ("maxValues", column_bound(&chunks, Bound::Max)),
        ];
        for (section, value) in sections {
            if let Some(value) = value {
                set_nested(&mut statistics[section], column.path().parts(), value);
            }
        }
    }
    statistics
}

fn set_nested(mut object: &mut Value, path: &[String], value: Value) {
    for name in path {
        object = &mut object[name];
    }
    *object = value;
}

fn null_count(chunks: &[&ColumnChunkMetaData]) -> Option<u64> {
    chunks
        .iter()
        .map(|chunk| chunk.statistics()?.null_count_opt())
        .sum()
}

/// The least or the greatest value in the chunks of a column, as Delta writes it. The Parquet
/// writer has already shortened long text to a valid bound.
fn column_bound(chunks: &[&ColumnChunkMetaData], bound: Bound) -> Option<Value> {
    // The bound of a column whose chunks have this variant of `Statistics`.
    macro_rules! bound_of {
        ($variant:ident, $convert:expr) => {
            bound.of_chunks(chunks, |statistics| match statistics {
                Statistics::$variant(values) => bound.of_chunk(values).and_then($convert),
                _ => None,
            })?
        };
        ($variant:ident) => {
            bound_of!($variant, |number| Some(*number))
        };
    }

    let first = chunks.first()?;
    let value = match (first.column_descr().converted_type(), first.statistics()?) {
        (ConvertedType::DECIMAL, _) => return None,
        (ConvertedType::UTF8, _) => bound_of!(ByteArray, |text| text.as_utf8().ok()).into(),
        (ConvertedType::TIMESTAMP_MICROS, _) => format_time(bound_of!(Int64))?.into(),
        (ConvertedType::DATE, _) => format_date(bound_of!(Int32))?.into(),
        (_, Statistics::Int32(_)) => bound_of!(Int32).into(),
        (_, Statistics::Int64(_)) => bound_of!(Int64).into(),
        (_, Statistics::Float(_)) => bound_of!(Float).into(),
        (_, Statistics::Double(_)) => bound_of!(Double).into(),
        _ => return None,
    };
    Some(value)
}

/// Rows from another writer's file can have times that no reader would parse. Those give `None`.
fn format_time(epoch_micros: i64) -> Option<String> {
    let time = Timestamp::from_millis(epoch_micros.div_euclid(1000));
    let is_valid = (Timestamp::MIN..=Timestamp::MAX).contains(&time);
    is_valid.then(|| time.to_string())
}

fn format_date(epoch_days: i32) -> Option<String> {
    let midnight = format_time(i64::from(epoch_days).checked_mul(MICROS_PER_DAY)?)?;
    midnight.get(.."YYYY-MM-DD".len()).map(str::to_owned)
}
