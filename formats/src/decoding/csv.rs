//! Decodes a row of CSV.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use super::{
    lenient::{self, Column, UntypedValue},
    mode::ReadMode,
};
use crate::{
    document::mark_as_cells,
    framing::csv::{
        header::CsvHeader,
        rows::{self, Padding, used_width},
    },
    shape::{RecordShape, field_for},
    text::number::DecimalStyle,
};

/// The name of a column is taken apart into at most so many parts.
const MAX_DEPTH: usize = 16;

/// Decodes the rows under one header. It matches columns to fields once, so that no row has to.
pub(super) struct CsvDecoder<'a> {
    header: &'a CsvHeader,
    mode: ReadMode,
    /// The columns, under the names of the fields that they resemble.
    lenient_columns: Vec<Column>,
    /// The columns that have exactly a field's name. It is empty unless the mode is strict.
    strict_columns: Vec<Column>,
}

impl<'a> CsvDecoder<'a> {
    pub(super) fn new(header: &'a CsvHeader, shape: RecordShape, mut mode: ReadMode) -> Self {
        if mode.decimal == DecimalStyle::Unknown {
            mode.decimal = header.decimal;
        }
        let columns = |is_strict| match shape.fields() {
            [] => columns_as_named(&header.columns),
            fields => columns_of_fields(&header.columns, fields, is_strict),
        };
        Self {
            header,
            mode,
            lenient_columns: columns(false),
            strict_columns: if mode.is_strict {
                columns(true)
            } else {
                Vec::new()
            },
        }
    }

    /// `None` for a row that is no record.
    pub(super) fn decode<T: DeserializeOwned + 'static>(
        &self,
        bytes: &[u8],
    ) -> Result<Option<T>, String> {
        self.mode.run(|mode| self.decode_in(mode, bytes))
    }

    fn decode_in<T: DeserializeOwned + 'static>(
        &self,
        mode: ReadMode,
        bytes: &[u8],
    ) -> Result<Option<T>, String> {
        let row = mode.text(bytes)?;
        let padding = if mode.is_strict {
            Padding::Keep
        } else {
            Padding::Trim
        };
        let mut cells = SmallVec::<[_; 32]>::new();
        rows::split(&row, self.header.delimiter, padding, &mut cells)?;

        let width = used_width(&cells);
        let is_filler = if mode.is_strict {
            row.trim().is_empty()
        } else {
            width == 0 || (width == 1 && cells[0].starts_with("```"))
        };
        if is_filler || self.is_header(&cells[..width]) {
            return Ok(None);
        }
        self.check_width(cells.len(), width)?;

        let columns = if mode.is_strict {
            &self.strict_columns
        } else {
            &self.lenient_columns
        };
        let record = lenient::read(UntypedValue::Row(columns, &cells), mode)?;
        Ok(Some(mark_as_cells(record)))
    }

    /// Whether a row is the header again, as where files have been concatenated.
    fn is_header(&self, cells: &[Cow<'_, str>]) -> bool {
        let names = &self.header.columns;
        let mut pairs = names.iter().zip(cells);
        cells.len() == names.len()
            && pairs.all(|(name, cell)| name == cell.trim_start_matches('\u{feff}').trim())
    }

    /// A row may have more cells than the header only if those are empty.
    fn check_width(&self, cell_count: usize, used_width: usize) -> Result<(), String> {
        let expected = self.header.columns.len();
        let mismatch = |found: usize, remedy: &str| {
            Err(format!(
                "the row has {found} cells and the header has {expected}; {remedy}"
            ))
        };
        if used_width > expected {
            mismatch(
                used_width,
                "put quotes around a cell that holds the delimiter",
            )
        } else if cell_count < expected {
            mismatch(cell_count, "it may be cut short")
        } else {
            Ok(())
        }
    }
}

/// The columns for a record with no fixed fields. A second column of one name would replace the
/// first in a map, so it gets its number.
fn columns_as_named(names: &[String]) -> Vec<Column> {
    let mut seen = HashSet::with_capacity(names.len());
    let mut columns = Vec::with_capacity(names.len());
    for (index, name) in names.iter().enumerate() {
        let name = if seen.insert(name) {
            name.clone()
        } else {
            format!("{name}_{number}", number = index + 1)
        };
        columns.push(Column::new(name, index));
    }
    columns
}

/// The columns that stand for these fields. One that has a field's very name goes before those that
/// only resemble it.
fn columns_of_fields(
    names: &[String],
    fields: &'static [&'static str],
    is_strict: bool,
) -> Vec<Column> {
    let has_own_column = |field: &&str| names.iter().any(|name| name == field);
    let exactly_named: Vec<&str> = fields.iter().copied().filter(has_own_column).collect();
    let field_of = |name: &str| {
        let field = field_for(name, fields)?;
        let may_resemble = !is_strict && !exactly_named.contains(&field);
        (field == name || may_resemble).then_some(field)
    };

    let paths = names.iter().enumerate().filter_map(|(index, name)| {
        if let Some(field) = field_of(name) {
            let path = vec![field];
            return Some(ColumnPath { path, index });
        }
        let mut path: Vec<_> = name.splitn(MAX_DEPTH, '.').collect();
        path[0] = field_of(path[0])?;
        Some(ColumnPath { path, index })
    });
    nest(paths.collect(), 0)
}

/// A column's name, taken apart at its dots, and its index in a row.
struct ColumnPath<'a> {
    path: Vec<&'a str>,
    index: usize,
}

/// The columns that share a name at one depth and have more after it.
struct ColumnGroup<'a> {
    /// The index of the one column that stands for them.
    parent: usize,
    members: Vec<ColumnPath<'a>>,
}

/// Makes one column of each group at this depth, with the group's members as its parts.
fn nest(paths: Vec<ColumnPath<'_>>, depth: usize) -> Vec<Column> {
    let mut columns = Vec::new();
    let mut groups = HashMap::new();
    for member in paths {
        let name = member.path[depth];
        let is_leaf = member.path.len() == depth + 1;
        if is_leaf || !groups.contains_key(name) {
            columns.push(Column::new(name.to_owned(), member.index));
        }
        if !is_leaf {
            let group = groups.entry(name).or_insert(ColumnGroup {
                parent: columns.len() - 1,
                members: Vec::new(),
            });
            group.members.push(member);
        }
    }

    for group in groups.into_values() {
        columns[group.parent].parts = nest(group.members, depth + 1);
    }
    columns
}
