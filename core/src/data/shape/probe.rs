//! Finds the *full* shape of a type: every variant of every enum, and fields in their own order.
//!
//! `serde-reflection` walks a type once, so it stops at the first part that needs real data, and
//! misses the later variants of an enum inside an `Option` or a `Vec`. Here each part is found by a
//! run of the type's `Deserialize` of its own, which follows one path and is cut short at its end.
//! So one part that cannot be explored hides no other.

use std::{any::type_name, fmt, iter};

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, VariantAccess, Visitor,
    value::{MapDeserializer, SeqDeserializer, StrDeserializer},
};

use crate::{base::catch_panic, data::Data};

/// What lies deeper in a type than this, or comes after so many parts, is described as `?`.
const MAX_DEPTH: usize = 48;
const MAX_PARTS: usize = 10_000;

/// Describes `T` in the notation of [`shape_of`](super::shape_of).
pub(crate) fn full_shape_of<T: Data>() -> String {
    let mut explorer = Explorer {
        find: find::<T>,
        path: Vec::new(),
        enclosing: Vec::new(),
        parts: 0,
    };
    explorer.describe()
}

/// The part of `T` at a path, in which each number chooses a field, a variant or an element.
fn find<T: Data>(path: &[usize]) -> Option<Part> {
    let probe = Probe {
        path: Some(path),
        depth: 0,
    };
    catch_panic(|| T::deserialize(probe).err()?.0).ok()?
}

#[derive(Debug)]
enum Part {
    Scalar(&'static str),
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(Members),
    Enum(Members),
}

/// The names of a struct's fields or of an enum's variants.
#[derive(Debug)]
struct Members {
    /// The Rust type, by which recursion is noticed. A variant's fields have none of their own.
    owner: Option<&'static str>,
    names: &'static [&'static str],
}

struct Explorer {
    find: fn(&[usize]) -> Option<Part>,
    path: Vec<usize>,
    /// The owners of the members that are being described.
    enclosing: Vec<Option<&'static str>>,
    parts: usize,
}

impl Explorer {
    fn describe(&mut self) -> String {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return "?".into();
        }
        match (self.find)(&self.path) {
            None => "?".into(),
            Some(Part::Struct(members) | Part::Enum(members))
                if members.owner.is_some() && self.enclosing.contains(&members.owner) =>
            {
                "?".into()
            }
            Some(Part::Scalar(name)) => name.into(),
            Some(Part::Option) => format!("option {}", self.child(0)),
            Some(Part::List) => format!("[{}]", self.child(0)),
            Some(Part::Map) => format!("[{}: {}]", self.child(0), self.child(1)),
            Some(Part::Tuple(length)) => {
                let elements: Vec<_> = (0..length).map(|index| self.child(index)).collect();
                format!("({})", elements.join(", "))
            }
            Some(Part::Struct(members)) => {
                let fields = self.members(&members, |name, shape| format!("{name}: {shape}"));
                format!("{{{}}}", fields.join(", "))
            }
            Some(Part::Enum(members)) => {
                let variants = self.members(&members, |name, shape| format!("{name}({shape})"));
                format!("<{}>", variants.join(" | "))
            }
        }
    }

    fn child(&mut self, index: usize) -> String {
        self.path.push(index);
        let shape = self.describe();
        self.path.pop();
        shape
    }

    fn members(&mut self, members: &Members, join: fn(&str, String) -> String) -> Vec<String> {
        self.enclosing.push(members.owner);
        let names = members.names.iter().enumerate();
        let described = names
            .map(|(index, name)| join(name, self.child(index)))
            .collect();
        self.enclosing.pop();
        described
    }
}

/// Ends a run, with the part that was sought if it was reached.
#[derive(Debug)]
struct Stop(Option<Part>);

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the type is only being explored")
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(None)
    }
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// The rest of the way to the part that is sought. Off that way, as in the earlier elements of
    /// a tuple, there is none, and the probe gives the simplest value that it can.
    path: Option<&'a [usize]>,
    depth: usize,
}

impl Probe<'_> {
    /// Stops if this is the part that is sought. Otherwise returns the child that leads to it.
    fn enter(self, part: Part) -> Result<Option<usize>, Stop> {
        match self.path {
            _ if self.depth > MAX_DEPTH => Err(Stop(None)),
            Some([]) => Err(Stop(Some(part))),
            Some([next, ..]) => Ok(Some(*next)),
            None => Ok(None),
        }
    }

    fn child(self, index: usize) -> Self {
        Self {
            path: self.path.and_then(|path| path.strip_prefix(&[index])),
            depth: self.depth + 1,
        }
    }

    fn elements<'de, V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        let elements = (0..length).map(|index| self.child(index));
        visitor.visit_seq(SeqDeserializer::new(elements))
    }

    fn fields<'de, V: Visitor<'de>>(self, fields: Members, visitor: V) -> Result<V::Value, Stop> {
        let names = fields.names;
        match self.enter(Part::Struct(fields))? {
            Some(index) => {
                let field = (names[index], self.child(index));
                visitor.visit_map(MapDeserializer::new(iter::once(field)))
            }
            None => self.elements(names.len(), visitor),
        }
    }
}

impl IntoDeserializer<'_, Stop> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! scalars {
    ($($method:ident $name:literal $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.enter(Part::Scalar($name))?;
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    scalars! {
        deserialize_any "?" visit_unit();
        deserialize_ignored_any "?" visit_unit();
        deserialize_identifier "?" visit_str("");
        deserialize_unit "()" visit_unit();
        deserialize_bool "bool" visit_bool(false);
        deserialize_i8 "i8" visit_i8(1);
        deserialize_i16 "i16" visit_i16(1);
        deserialize_i32 "i32" visit_i32(1);
        deserialize_i64 "i64" visit_i64(1);
        deserialize_i128 "i128" visit_i128(1);
        deserialize_u8 "u8" visit_u8(1);
        deserialize_u16 "u16" visit_u16(1);
        deserialize_u32 "u32" visit_u32(1);
        deserialize_u64 "u64" visit_u64(1);
        deserialize_u128 "u128" visit_u128(1);
        deserialize_f32 "f32" visit_f32(1.0);
        deserialize_f64 "f64" visit_f64(1.0);
        deserialize_char "char" visit_char('a');
        deserialize_str "str" visit_str("");
        deserialize_string "str" visit_str("");
        deserialize_bytes "bytes" visit_bytes(&[]);
        deserialize_byte_buf "bytes" visit_bytes(&[]);
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.enter(Part::Option)? {
            Some(index) => visitor.visit_some(self.child(index)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let is_on_path = self.enter(Part::List)?.is_some();
        self.elements(usize::from(is_on_path), visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.enter(Part::Tuple(length))?;
        self.elements(length, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let next = self.enter(Part::Map)?;
        let entry = next.map(|_| (self.child(0), self.child(1)));
        visitor.visit_map(MapDeserializer::new(entry.into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let owner = Some(type_name::<V::Value>());
        self.fields(Members { owner, names }, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let owner = Some(type_name::<V::Value>());
        let next = self.enter(Part::Enum(Members { owner, names }))?;
        let index = next.unwrap_or(0);
        visitor.visit_enum(Variant {
            name: names.get(index).ok_or(Stop(None))?,
            content: self.child(index),
        })
    }

    /// As in the stored form.
    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Variant<'a> {
    name: &'static str,
    content: Probe<'a>,
}

impl<'de, 'a> EnumAccess<'de> for Variant<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        let variant = seed.deserialize(StrDeserializer::<Stop>::new(self.name))?;
        Ok((variant, self.content))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.enter(Part::Scalar("()")).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.fields(Members { owner: None, names }, visitor)
    }
}
