//! One row of CSV into a record.

use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use super::{
    header::{Header, used_width},
    loose::{self, Column, Input},
    number::Decimal,
    rows,
    shape::{Shape, field_for},
};

/// Names with more dots than this are not taken apart further.
const MAX_DEPTH: usize = 16;

pub(super) struct Table<'a> {
    header: &'a Header,
    decimal: Decimal,
    columns: Vec<Column>,
}

fn add(columns: &mut Vec<Column>, path: &[&str], index: usize) {
    let Some((name, rest)) = path.split_first() else { return };
    let group = columns.iter().position(|column| column.name == *name && !column.parts.is_empty() && !rest.is_empty());
    let at = group.unwrap_or_else(|| {
        columns.push(Column { name: (*name).to_owned(), index, parts: Vec::new() });
        columns.len() - 1
    });
    add(&mut columns[at].parts, rest, index);
}

impl<'a> Table<'a> {
    /// Matches columns to fields once, so that no row has to.
    pub(super) fn new(header: &'a Header, shape: Shape, decimal: Option<Decimal>) -> Self {
        let (fields, mut columns) = (shape.fields(), Vec::new());
        let field = |name: &str| {
            field_for(name, fields).filter(|field| *field == name || header.columns.iter().all(|other| other != field))
        };
        for (index, name) in header.columns.iter().enumerate() {
            let mut path: Vec<_> = name.splitn(MAX_DEPTH, '.').collect();
            match (field(name), field(path[0])) {
                _ if fields.is_empty() => {
                    // A second column of one name would replace the first in a map.
                    let repeats = header.columns[..index].contains(name);
                    let name = if repeats { format!("{name}_{}", index + 1) } else { name.clone() };
                    columns.push(Column { name, index, parts: Vec::new() });
                }
                (Some(field), _) => add(&mut columns, &[field], index),
                (None, Some(field)) => {
                    path[0] = field;
                    add(&mut columns, &path, index);
                }
                (None, None) => {}
            }
        }
        Self { header, decimal: decimal.unwrap_or(header.decimal), columns }
    }

    /// `None` for a row that is empty, is a code fence, or is the header again.
    pub(super) fn decode<T: DeserializeOwned>(&self, row: &str) -> Result<Option<T>, String> {
        let (names, mut cells) = (&self.header.columns, SmallVec::<[_; 32]>::new());
        rows::split(row, self.header.delimiter, &mut cells)?;
        let used = used_width(&cells);
        let is_header =
            || names.iter().zip(&cells).all(|(name, cell)| name == cell.trim_start_matches('\u{feff}').trim());
        if used == 0 || (used == names.len() && is_header()) || (used == 1 && cells[0].starts_with("```")) {
            return Ok(None);
        }
        if cells.len() < names.len() || used > names.len() {
            let (found, wanted) = (if used > names.len() { used } else { cells.len() }, names.len());
            let remedy = if found > wanted {
                "put quotes around a cell that holds the delimiter"
            } else {
                "it may be cut short"
            };
            return Err(format!("it has {found} cells and the header has {wanted}; {remedy}"));
        }
        loose::read(Input::Row(&self.columns, &cells), self.decimal).map(Some)
    }
}
