//! One row of CSV into a record.

use std::collections::{HashMap, HashSet};

use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use crate::{
    decoding::lenient,
    decoding::lenient::{Column, Input},
    framing::csv::header::{Header, used_width},
    framing::csv::rows,
    shape::{Shape, field_for},
    text::number::Decimal,
};

/// Names with more dots than this are not taken apart further.
const MAX_DEPTH: usize = 16;

pub(crate) struct Table<'a> {
    header: &'a Header,
    decimal: Decimal,
    columns: Vec<Column>,
}

/// A column's name, taken apart at its dots, and its place in a row.
struct Dotted<'a> {
    path: Vec<&'a str>,
    index: usize,
}

/// Makes one column of all that share a name at this depth and have more after it.
fn nest(dotted: Vec<Dotted<'_>>, depth: usize) -> Vec<Column> {
    let mut columns = Vec::new();
    let mut groups: HashMap<&str, (usize, Vec<Dotted<'_>>)> = HashMap::new();
    for member in dotted {
        let name = member.path[depth];
        let is_leaf = member.path.len() == depth + 1;
        if is_leaf || !groups.contains_key(name) {
            columns.push(Column {
                name: name.to_owned(),
                index: member.index,
                parts: Vec::new(),
            });
        }
        if !is_leaf {
            let (_, members) = groups
                .entry(name)
                .or_insert((columns.len() - 1, Vec::new()));
            members.push(member);
        }
    }
    for (at, members) in groups.into_values() {
        columns[at].parts = nest(members, depth + 1);
    }
    columns
}

/// For a record with no fixed fields. A second column of one name would replace the first in a map,
/// so it gets its number.
fn as_named(names: &[String]) -> Vec<Column> {
    let mut seen = HashSet::with_capacity(names.len());
    let columns = names.iter().enumerate().map(|(index, name)| {
        let name = if seen.insert(name) {
            name.clone()
        } else {
            format!("{name}_{}", index + 1)
        };
        Column {
            name,
            index,
            parts: Vec::new(),
        }
    });
    columns.collect()
}

/// The columns that stand for these fields. One that has a field's very name goes before those that
/// only resemble it.
fn as_fields(names: &[String], fields: &'static [&'static str]) -> Vec<Column> {
    let exact: Vec<_> = fields
        .iter()
        .filter(|field| names.iter().any(|name| name == *field))
        .collect();
    let field = |name: &str| {
        field_for(name, fields).filter(|field| *field == name || !exact.contains(&field))
    };
    let dotted = names.iter().enumerate().filter_map(|(index, name)| {
        if let Some(field) = field(name) {
            return Some(Dotted {
                path: vec![field],
                index,
            });
        }
        let mut path: Vec<_> = name.splitn(MAX_DEPTH, '.').collect();
        path[0] = field(path[0])?;
        Some(Dotted { path, index })
    });
    nest(dotted.collect(), 0)
}

impl<'a> Table<'a> {
    /// Matches columns to fields once, so that no row has to.
    pub(crate) fn new(header: &'a Header, shape: Shape, decimal: Option<Decimal>) -> Self {
        let columns = match shape.fields() {
            [] => as_named(&header.columns),
            fields => as_fields(&header.columns, fields),
        };
        Self {
            header,
            decimal: decimal.unwrap_or(header.decimal),
            columns,
        }
    }

    /// `None` for a row that is empty, is a code fence, or is the header again.
    pub(crate) fn decode<T: DeserializeOwned>(&self, row: &str) -> Result<Option<T>, String> {
        let names = &self.header.columns;
        let mut cells = SmallVec::<[_; 32]>::new();
        rows::split(row, self.header.delimiter, &mut cells)?;
        let used = used_width(&cells);
        let is_header = || {
            names
                .iter()
                .zip(&cells)
                .all(|(name, cell)| name == cell.trim_start_matches('\u{feff}').trim())
        };
        if used == 0
            || (used == names.len() && is_header())
            || (used == 1 && cells[0].starts_with("```"))
        {
            return Ok(None);
        }
        if cells.len() < names.len() || used > names.len() {
            let found = if used > names.len() {
                used
            } else {
                cells.len()
            };
            let wanted = names.len();
            let remedy = if found > wanted {
                "put quotes around a cell that holds the delimiter"
            } else {
                "it may be cut short"
            };
            return Err(format!(
                "it has {found} cells and the header has {wanted}; {remedy}"
            ));
        }
        lenient::read(Input::Row(&self.columns, &cells), self.decimal).map(Some)
    }
}
