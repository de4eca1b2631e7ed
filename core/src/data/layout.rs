//! Where the user's values lie in what an operator stores.
//!
//! An operator wraps the user's state or records in types of its own, for timers, panes and stamps.
//! Its [`Layout`] describes that wrapping. A migration and an export then work on the stored form,
//! with no code for each operator.

use rmpv::Value;

use super::{Data, decode, encode, full_shape_of};
use crate::base::{Error, Result};

/// The stored form of one of Tejo's own types, down to the user's values in it.
#[derive(Clone, Copy)]
pub enum Layout {
    /// A part that holds no value of the user's.
    Own,
    /// A value of the type that the operator's spec declares under this name.
    User(&'static str),
    /// A list.
    List(&'static Layout),
    /// A map, with the layout of its values.
    Map(&'static Layout),
    /// Null, or a tuple of one element.
    Present(&'static Layout),
    /// Fields that are stored by position.
    Tuple(&'static [Field]),
    /// Fields that are stored by name. Those that need no other name or layout can be left out.
    Struct(&'static [Field]),
}

/// A field of a [`Layout`].
#[derive(Clone, Copy)]
pub struct Field {
    pub(crate) stored: &'static str,
    /// The field's name in an export.
    pub(crate) shown: &'static str,
    pub(crate) layout: Layout,
}

impl Field {
    /// A field that is exported under its stored name.
    pub const fn new(name: &'static str, layout: Layout) -> Self {
        Self {
            stored: name,
            shown: name,
            layout,
        }
    }

    /// Sets the name in checkpoints, where that is not the one for an export.
    pub const fn stored_as(self, stored: &'static str) -> Self {
        Self { stored, ..self }
    }
}

impl Layout {
    /// The paths to the values of the type that is declared as `name`.
    pub(crate) fn paths_to(self, name: &str) -> Vec<Vec<Step>> {
        let children: Vec<(Step, Self)> = match self {
            Self::User(own) if own == name => return vec![Vec::new()],
            Self::Own | Self::User(_) => Vec::new(),
            Self::List(item) => vec![(Step::Items, *item)],
            Self::Map(value) => vec![(Step::Values, *value)],
            Self::Present(inner) => vec![(Step::Element(0), *inner)],
            Self::Tuple(fields) => {
                let layouts = fields.iter().map(|field| field.layout);
                (0..).map(Step::Element).zip(layouts).collect()
            }
            Self::Struct(fields) => fields
                .iter()
                .map(|field| (Step::Member(field.stored.to_owned()), field.layout))
                .collect(),
        };

        let mut paths = Vec::new();
        for (step, child) in children {
            for mut path in child.paths_to(name) {
                path.insert(0, step.clone());
                paths.push(path);
            }
        }
        paths
    }
}

/// One step of a path into a stored value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    /// To the value itself, unless it is null.
    Present,
    /// To a field of a struct, or to the content of a variant. The two are stored alike.
    Member(String),
    Element(usize),
    Items,
    Keys,
    Values,
}

impl Step {
    /// The parts of `value` that this step leads to.
    pub(crate) fn follow<'a>(&self, value: &'a mut Value) -> Vec<&'a mut Value> {
        match (self, value) {
            (_, Value::Nil) => Vec::new(),
            (Self::Present, value) => vec![value],
            (Self::Member(name), Value::Map(entries)) => entries
                .iter_mut()
                .filter(|(key, _)| key.as_str() == Some(name.as_str()))
                .map(|(_, value)| value)
                .collect(),
            (Self::Element(index), Value::Array(items)) => Vec::from_iter(items.get_mut(*index)),
            (Self::Items, Value::Array(items)) => items.iter_mut().collect(),
            (Self::Keys, Value::Map(entries)) => entries.iter_mut().map(|(key, _)| key).collect(),
            (Self::Values, Value::Map(entries)) => {
                entries.iter_mut().map(|(_, value)| value).collect()
            }
            _ => Vec::new(),
        }
    }

    /// How the user would write this step after a dot.
    pub(crate) fn name(&self) -> Option<String> {
        match self {
            Self::Member(name) => Some(name.clone()),
            Self::Element(index) => Some(index.to_string()),
            _ => None,
        }
    }
}

/// The parts of `value` that a path leads to.
pub(crate) fn parts_at<'a>(value: &'a mut Value, path: &[Step]) -> Vec<&'a mut Value> {
    let mut parts = vec![value];
    for step in path {
        let inner = parts.into_iter().flat_map(|part| step.follow(part));
        parts = inner.collect();
    }
    parts
}

/// Takes one value of any type off the front of `bytes`.
pub(crate) fn decode_untyped(bytes: &mut &[u8]) -> Result<Value> {
    rmpv::decode::read_value(bytes).map_err(|cause| Error::permanent(&cause).with_source(cause))
}

pub(crate) fn encode_untyped(value: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).map_err(Error::permanent)?;
    Ok(bytes)
}

/// A type that is stored, with the type itself erased.
#[derive(Clone, Copy)]
pub(crate) struct StoredType {
    /// Takes one value off the front of some bytes, and appends it as the type writes it.
    pub(crate) recode: fn(&mut &[u8], &mut Vec<u8>) -> Result,
    pub(crate) layout: Layout,
    /// Describes the type.
    pub(crate) shape: fn() -> String,
}

impl StoredType {
    /// The type `T`, which has this layout.
    pub(crate) fn of<T: Data>(layout: Layout) -> Self {
        Self {
            recode: |stored, out| encode(out, &decode::<T>(stored)?),
            shape: full_shape_of::<T>,
            layout,
        }
    }
}
