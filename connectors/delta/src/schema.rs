//! The types of a table's columns: how they are given, inferred and checked. Columns are only ever
//! added, at the end.

use std::{fmt, path::Path};

use serde::{Deserialize, Serialize};
use tejo_core::{Error, Result};
use tejo_formats::{Part, Value, parse_document};

use crate::{cell, cell::Cell};

pub(crate) const PARTITION: &str = "dt";
const MOST_COLUMNS: usize = 1000;
/// Readers give up on schemas that are much deeper.
const DEEPEST: usize = 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    String,
    Boolean,
    /// With its number of bits.
    Integer(u8),
    Float(u8),
    /// With its number of digits, and of those after the point.
    Decimal(u8, u8),
    Timestamp,
    Date,
    List(Box<Kind>),
    Struct(Vec<Column>),
    /// Another writer's, which only takes nulls.
    Foreign(String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) kind: Kind,
}

const NAMED: [(&str, Kind); 10] = [
    ("string", Kind::String),
    ("boolean", Kind::Boolean),
    ("long", Kind::Integer(64)),
    ("integer", Kind::Integer(32)),
    ("short", Kind::Integer(16)),
    ("byte", Kind::Integer(8)),
    ("double", Kind::Float(64)),
    ("float", Kind::Float(32)),
    ("timestamp", Kind::Timestamp),
    ("date", Kind::Date),
];

impl Default for Kind {
    fn default() -> Self {
        Self::Struct(Vec::new())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(digits, decimals) => write!(f, "decimal({digits},{decimals})"),
            Self::List(item) => write!(f, "list of {item}"),
            Self::Struct(_) => f.write_str("object"),
            Self::Foreign(name) => f.write_str(name),
            _ => f.write_str(
                NAMED
                    .iter()
                    .find(|(_, kind)| kind == self)
                    .map_or("", |(name, _)| name),
            ),
        }
    }
}

/// What a field's column is called. Delta has no use for some characters, and `dt` is taken.
pub(crate) fn column_name(field: &str, is_top: bool) -> String {
    let name = field.replace(
        |letter: char| letter.is_control() || " ,;{}()=".contains(letter),
        "_",
    );
    if name.is_empty() || (is_top && name.eq_ignore_ascii_case(PARTITION)) {
        name + "_"
    } else {
        name
    }
}

/// Delta does not tell names apart by case.
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    one == other
        || one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
        // The kernel lowers whole names, which differs from lowering each letter in that a last `Σ`
        // becomes `ς`.
        || ((one.contains('Σ') || other.contains('Σ')) && one.to_lowercase() == other.to_lowercase())
}

/// The column of a field. Most records have their fields in one order, so it is likely to be at
/// `guess`.
#[inline]
pub(crate) fn find(columns: &[Column], field: &str, guess: usize, is_top: bool) -> Option<usize> {
    if columns
        .get(guess)
        .is_some_and(|column| column.name == field)
    {
        return Some(guess);
    }
    columns
        .iter()
        .position(|column| column.name == field)
        .or_else(|| {
            let name = columns.first().map(|_| column_name(field, is_top))?;
            columns
                .iter()
                .position(|column| is_same_name(&column.name, &name))
        })
}

/// Why a record does not fit.
pub(crate) enum Misfit {
    /// It has a field with a value and no column.
    New,
    /// The path from the inside out, and what is wrong there.
    At(Vec<String>, String),
}

impl Misfit {
    fn inside(mut self, name: &str) -> Self {
        if let Self::At(path, _) = &mut self {
            path.push(format!("{name:.100}"));
        }
        self
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::New => {
                write!(
                    f,
                    "its new fields would pass the table's limit of {MOST_COLUMNS} columns or \
                     {DEEPEST} levels"
                )
            }
            Self::At(path, why) if path.is_empty() => f.write_str(why),
            Self::At(path, why) => {
                write!(
                    f,
                    "field `{}`: {why}",
                    path.iter().rev().cloned().collect::<Vec<_>>().join(".")
                )
            }
        }
    }
}

/// Whether there is nothing in it that tells a type.
fn is_void(part: Part<'_>) -> bool {
    match part.value() {
        Value::Object(_) | Value::List(_) => part.parts().all(is_void),
        _ => cell::is_null(part),
    }
}

impl Kind {
    pub(crate) fn columns(&self) -> &[Column] {
        if let Self::Struct(columns) = self {
            columns
        } else {
            &[]
        }
    }

    pub(crate) fn check(&self, part: Part<'_>, epoch: Option<i8>) -> Result<(), Misfit> {
        match (self, part.value()) {
            (Self::Struct(columns), Value::Object(_)) => {
                let mut guess = 0;
                let mut taken = smallvec::SmallVec::<[bool; 32]>::from_elem(false, columns.len());
                for field in part
                    .parts()
                    .filter(|field| !matches!(field.value(), Value::Null))
                {
                    let checked = match find(columns, field.name(), guess, part.at == 0) {
                        Some(at) if std::mem::replace(&mut taken[at], true) => Err(Misfit::At(
                            Vec::new(),
                            "another field has the same column; rename one".into(),
                        )),
                        Some(at) => {
                            guess = at + 1;
                            columns[at].kind.check(field, epoch)
                        }
                        None if is_void(field) => Ok(()),
                        None => Err(Misfit::New),
                    };
                    checked.map_err(|misfit| misfit.inside(field.name()))?;
                }
                Ok(())
            }
            (Self::List(kind), Value::List(_)) => {
                part.parts().try_for_each(|item| kind.check(item, epoch))
            }
            _ => Cell::of(part, self, epoch)
                .map(drop)
                .map_err(|why| Misfit::At(Vec::new(), why)),
        }
    }

    /// The type that a value suggests. `time` is where the record's time is.
    fn infer(part: Part<'_>, time: usize) -> Option<Self> {
        let mut kind = match part.value() {
            _ if is_void(part) => return None,
            _ if part.at == time => Self::Timestamp,
            Value::Object(_) => Self::default(),
            Value::List(_) => Self::List(Box::new(
                part.parts().find_map(|item| Self::infer(item, time))?,
            )),
            _ => return Some(cell::suggestion(part)),
        };
        kind.grow(None, part, time);
        Some(kind)
    }

    /// Adds the columns that a value needs, and widens those that are not among the `settled` ones.
    /// It may still not fit.
    pub(crate) fn grow(&mut self, settled: Option<&Self>, part: Part<'_>, time: usize) {
        match (&mut *self, part.value()) {
            (Self::Struct(columns), Value::Object(_)) => {
                for field in part.parts() {
                    match find(columns, field.name(), 0, part.at == 0) {
                        Some(at) => {
                            let settled =
                                settled.and_then(|settled| Some(&settled.columns().get(at)?.kind));
                            columns[at].kind.grow(settled, field, time);
                        }
                        None if columns.len() > MOST_COLUMNS => return,
                        None => {
                            let name = column_name(field.name(), part.at == 0);
                            columns
                                .extend(Self::infer(field, time).map(|kind| Column { name, kind }));
                        }
                    }
                }
            }
            (Self::List(kind), Value::List(_)) => {
                let settled = if let Some(Self::List(item)) = settled {
                    Some(&**item)
                } else {
                    None
                };
                for item in part.parts() {
                    kind.grow(settled, item, time);
                }
            }
            (Self::Integer(_) | Self::Float(_) | Self::Decimal(..) | Self::Boolean, _)
                if settled.is_none() && !is_void(part) =>
            {
                match (&*self, cell::suggestion(part)) {
                    (Self::Integer(_), wider @ (Self::Float(_) | Self::Decimal(..))) => {
                        *self = wider
                    }
                    _ if part.is_cell() && Cell::of(part, self, None).is_err() => {
                        *self = Self::String
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// Its columns at all levels, and how many levels there are.
    fn extent(&self) -> (usize, usize) {
        let (columns, depth) = match self {
            Self::List(item) => item.extent(),
            Self::Struct(columns) => {
                let inner = columns.iter().map(|column| column.kind.extent());
                inner.fold((0, 0), |(count, depth), (more, deeper)| {
                    (count + more, depth.max(deeper))
                })
            }
            _ => return (1, 0),
        };
        (columns, depth + 1)
    }

    pub(crate) fn is_within_limits(&self) -> bool {
        let (columns, depth) = self.extent();
        columns <= MOST_COLUMNS && depth <= DEEPEST
    }

    /// Takes in the columns that only `other` has, and tells `added` of each, with the path of its
    /// parent.
    pub(crate) fn merge(
        &mut self,
        other: &Self,
        path: &mut Vec<String>,
        added: &mut impl FnMut(&[String], &Column),
    ) -> Result<(), String> {
        let inside =
            |name: &str, own: &mut Self, other: &Self, path: &mut Vec<String>, added: &mut _| {
                path.push(name.to_owned());
                own.merge(other, path, added).map(|()| drop(path.pop()))
            };
        match (self, other) {
            (Self::List(own), Self::List(other)) => inside("element", own, other, path, added),
            (Self::Struct(own), Self::Struct(others)) => others.iter().try_for_each(|other| {
                match own
                    .iter_mut()
                    .find(|own| is_same_name(&own.name, &other.name))
                {
                    Some(own) => return inside(&own.name, &mut own.kind, &other.kind, path, added),
                    None => added(path, own.push_mut(other.clone())),
                }
                Ok(())
            }),
            (own, other) if own == other => Ok(()),
            (own, other) => Err(format!(
                "column `{}` is {own} there, and not {other}",
                path.join(".")
            )),
        }
    }
}

fn given(part: Part<'_>) -> Result<Kind, Misfit> {
    let wrong = |what: &str| Misfit::At(Vec::new(), what.to_owned());
    match (part.value(), part.parts().count()) {
        (Value::Text(name), _) => {
            let name = part.text(name).to_ascii_lowercase().replace(' ', "");
            let decimal = || {
                let (digits, decimals) = name
                    .strip_prefix("decimal(")?
                    .strip_suffix(')')?
                    .split_once(',')?;
                let digits = digits.parse().ok()?;
                let decimals = decimals.parse().ok()?;
                ((1..=38).contains(&digits) && decimals <= digits)
                    .then_some(Kind::Decimal(digits, decimals))
            };
            NAMED
                .into_iter()
                .find(|(known, _)| *known == name)
                .map(|(_, kind)| kind)
                .or_else(decimal)
                .ok_or_else(|| {
                    wrong(&format!(
                        "`{name:.60}` is no type; use {} or decimal(38,2)",
                        NAMED.map(|(name, _)| name).join(", ")
                    ))
                })
        }
        (Value::List(_), 1) => Ok(Kind::List(Box::new(given(Part {
            at: part.at + 1,
            ..part
        })?))),
        (Value::Object(_), 1..) => {
            let mut columns = Vec::new();
            for field in part.parts() {
                let kind = match find(&columns, field.name(), 0, part.at == 0) {
                    Some(_) => Err(wrong("it is there twice; remove one")),
                    None => given(field),
                };
                let kind = kind.map_err(|misfit| misfit.inside(field.name()))?;
                columns.push(Column {
                    name: column_name(field.name(), part.at == 0),
                    kind,
                });
            }
            Ok(Kind::Struct(columns))
        }
        _ => Err(wrong(
            "write the name of a type, a list with one type in it, or an object of types",
        )),
    }
}

/// The columns in a user's file.
pub(crate) fn read(file: &Path) -> Result<Kind> {
    use std::io::Read;
    let mut text = String::new();
    let read =
        std::fs::File::open(file).and_then(|opened| opened.take(1 << 20).read_to_string(&mut text));
    read.map_err(|cause| Error::usage(Error::file("read", file, &cause)))?;
    let document = parse_document(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| format!("it is not JSON of up to 1 MiB: {cause}"));
    let kind = document
        .and_then(|document| given(Part::root(&document)).map_err(|misfit| misfit.to_string()));
    match kind {
        Ok(kind) if kind.columns().is_empty() => {
            Err(r#"write an object such as {"id": "string"}"#.to_owned())
        }
        Ok(kind) if !kind.is_within_limits() => Err(Misfit::New.to_string()),
        kind => kind,
    }
    .map_err(|why| Error::usage(why).at(format_args!("the schema {}", file.display())))
}
