//! A shape as a tree, read from the text that checkpoints hold.

use std::collections::BTreeMap;

use rmpv::Value;

use crate::data::Step;

/// A text that nests deeper than this, or has a longer array, is not read.
const MAX_DEPTH: usize = 128;
const MAX_ARRAY_LENGTH: usize = 1024;

/// The form of a stored type. The order of fields and variants is no part of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// A part that cannot be explored without data, or a type inside itself.
    Unknown,
    /// A type such as `u64` or `str`.
    Scalar(String),
    Option(Box<Shape>),
    List(Box<Shape>),
    Map {
        key: Box<Shape>,
        value: Box<Shape>,
    },
    Tuple(Vec<Shape>),
    Struct(BTreeMap<String, Shape>),
    /// Each variant, with its content.
    Enum(BTreeMap<String, Shape>),
}

impl Shape {
    /// Reads a description. It is unknown if the name of a field has made the text ambiguous.
    pub(crate) fn parse(text: &str) -> Self {
        let mut parser = Parser { rest: text };
        let shape = parser.shape(0).filter(|_| parser.rest.is_empty());
        shape.unwrap_or(Self::Unknown)
    }

    /// The parts directly inside this one, each with the step that leads to it.
    pub(crate) fn children(&self) -> Vec<(Step, &Self)> {
        match self {
            Self::Unknown | Self::Scalar(_) => Vec::new(),
            Self::Option(inner) => vec![(Step::Present, &**inner)],
            Self::List(item) => vec![(Step::Items, &**item)],
            Self::Map { key, value } => vec![(Step::Keys, &**key), (Step::Values, &**value)],
            Self::Tuple(elements) => (0..).map(Step::Element).zip(elements).collect(),
            Self::Struct(members) | Self::Enum(members) => members
                .iter()
                .map(|(name, shape)| (Step::Member(name.clone()), shape))
                .collect(),
        }
    }

    pub(crate) fn child(&self, step: &Step) -> Option<&Self> {
        let mut children = self.children().into_iter();
        children.find_map(|(own, child)| (own == *step).then_some(child))
    }

    /// Whether `part` is this shape, or anywhere inside it.
    pub(crate) fn contains(&self, part: &Self) -> bool {
        let mut children = self.children().into_iter();
        self == part || children.any(|(_, child)| child.contains(part))
    }

    /// Whether this description, which may lack parts and variants, can be one of `full`.
    pub(crate) fn may_describe(&self, full: &Self) -> bool {
        let children = self.children();
        let do_children_agree = children.iter().all(|(step, child)| {
            full.child(step)
                .is_some_and(|other| child.may_describe(other))
        });
        match (self, full) {
            (Self::Unknown, _) => true,
            (Self::Scalar(_), _) => self == full,
            (Self::Enum(_), Self::Enum(_)) => do_children_agree,
            _ => {
                std::mem::discriminant(self) == std::mem::discriminant(full)
                    && children.len() == full.children().len()
                    && do_children_agree
            }
        }
    }

    /// The name of a field in `value` that a type of this shape would pass over, if there is one.
    pub(crate) fn unknown_field(&self, value: &mut Value) -> Option<String> {
        if let (Self::Struct(fields), Value::Map(stored)) = (self, &*value) {
            let mut names = stored.iter().filter_map(|(name, _)| name.as_str());
            if let Some(name) = names.find(|name| !fields.contains_key(*name)) {
                return Some(name.to_owned());
            }
        }
        self.children().into_iter().find_map(|(step, child)| {
            let mut inner = step.follow(value).into_iter();
            inner.find_map(|inner| child.unknown_field(inner))
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn skip(&mut self, text: &str) -> bool {
        let rest = self.rest.strip_prefix(text);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn take_until(&mut self, is_end: impl Fn(char) -> bool) -> String {
        let end = self.rest.find(is_end).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken.to_owned()
    }

    /// Reads items up to and including `end`.
    fn separated<T>(
        &mut self,
        separator: &str,
        end: &str,
        item: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.skip(end) {
            if !items.is_empty() && !self.skip(separator) {
                return None;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    fn shape(&mut self, depth: usize) -> Option<Shape> {
        if depth > MAX_DEPTH {
            return None;
        }
        let depth = depth + 1;
        if self.skip("?") {
            Some(Shape::Unknown)
        } else if self.skip("option ") {
            Some(Shape::Option(Box::new(self.shape(depth)?)))
        } else if self.skip("(") {
            let elements = self.separated(", ", ")", |parser| parser.shape(depth))?;
            Some(Shape::Tuple(elements))
        } else if self.skip("[") {
            let collection = self.collection(depth)?;
            self.skip("]").then_some(collection)
        } else if self.skip("{") {
            let fields = self.separated(", ", "}", |parser| parser.field(depth))?;
            Some(Shape::Struct(fields.into_iter().collect()))
        } else if self.skip("<") {
            let variants = self.separated(" | ", ">", |parser| parser.variant(depth))?;
            Some(Shape::Enum(variants.into_iter().collect()))
        } else {
            let name = self.take_until(|letter| !letter.is_ascii_alphanumeric());
            (!name.is_empty()).then_some(Shape::Scalar(name))
        }
    }

    /// Reads what is inside `[item]`, `[key: value]` or `[element; length]`.
    fn collection(&mut self, depth: usize) -> Option<Shape> {
        let first = self.shape(depth)?;
        if self.skip(": ") {
            return Some(Shape::Map {
                key: Box::new(first),
                value: Box::new(self.shape(depth)?),
            });
        }
        if self.skip("; ") {
            let length: usize = self.take_until(|letter| letter == ']').parse().ok()?;
            return (length <= MAX_ARRAY_LENGTH).then(|| Shape::Tuple(vec![first; length]));
        }
        Some(Shape::List(Box::new(first)))
    }

    fn field(&mut self, depth: usize) -> Option<(String, Shape)> {
        let (name, rest) = self.rest.split_once(": ")?;
        self.rest = rest;
        Some((name.to_owned(), self.shape(depth)?))
    }

    fn variant(&mut self, depth: usize) -> Option<(String, Shape)> {
        let end = self.rest.find(['(', '{', '?', '|', '>'])?;
        let name = self.rest[..end].trim_end();
        self.rest = &self.rest[name.len()..];
        if !self.rest.starts_with(['(', '{', '?']) {
            return Some((name.to_owned(), Shape::Tuple(Vec::new())));
        }
        let content = match self.shape(depth)? {
            Shape::Tuple(mut only) if only.len() == 1 => only.remove(0),
            content => content,
        };
        Some((name.to_owned(), content))
    }
}
