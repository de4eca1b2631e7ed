//! Describes the shape of a stored type, so that a changed one is noticed before it is misread.
//!
//! Names of types are left out, so renaming one is harmless. A checkpoint has two descriptions in
//! one notation. [`shape_of`] gives that of the first release, which is partial: a part that needs
//! real data, such as `serde_json::Value`, shows as `?` and so does what follows it, and a nested
//! enum lacks its later variants. Its text for a given type must never change. [`full_shape_of`]
//! leaves out only what needs real data.

mod changes;
#[cfg(test)]
mod full_tests;
mod probe;
mod tree;

use std::{any::type_name, fmt, marker::PhantomData};

pub(crate) use changes::{Change, changes_between};
pub(crate) use probe::full_shape_of;
use serde::{Deserialize, Deserializer, de::Visitor};
use serde_reflection::{
    ContainerFormat, Format, Named, Registry, Tracer, TracerConfig, VariantFormat,
};
pub(crate) use tree::Shape;

use super::Data;
use crate::base::{Result, catch_panic};

/// Describes `T`, as in `{id: u64, tags: [str]}`.
pub(crate) fn shape_of<T: Data>() -> String {
    /// Puts `T` in the registry, where what was learnt of it survives a failure.
    #[derive(Deserialize)]
    #[serde(rename = "$root")]
    struct Root<T>(T);

    let mut tracer = Tracer::new(TracerConfig::default());
    let _ = catch_panic(|| {
        // Tracing `T` itself visits all its variants, if it is an enum.
        let _ = tracer.trace_simple_type::<T>();
        let _ = tracer.trace_simple_type::<Root<T>>();
    });

    let registry = tracer.registry_unchecked();
    let mut describer = ShapeDescriber {
        registry: &registry,
        enclosing: Vec::new(),
    };
    describer.named("$root")
}

/// Reads a field that a stored type has gained since a release, and leaves it out of the type's
/// shape.
///
/// Put the field last, with
/// `#[serde(default, deserialize_with = "tejo_core::engine::added_field")]`. Checkpoints that lack
/// it then still fit.
pub fn added_field<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    // A newtype has no stored form of its own, but the tracer sees its name.
    deserializer.deserialize_newtype_struct(type_name::<AddedField<T>>(), AddedField(PhantomData))
}

struct AddedField<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for AddedField<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored field")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        T::deserialize(deserializer)
    }
}

/// Whether a field is read by [`added_field`].
fn is_added_field(format: &Format) -> bool {
    match format {
        Format::Variable(variable) => variable.borrow().as_ref().is_some_and(is_added_field),
        Format::TypeName(name) => name.starts_with(concat!(module_path!(), "::AddedField<")),
        _ => false,
    }
}

struct ShapeDescriber<'a> {
    registry: &'a Registry,
    /// The types being described, to cut recursion short.
    enclosing: Vec<String>,
}

impl ShapeDescriber<'_> {
    fn named(&mut self, name: &str) -> String {
        let is_recursive = self.enclosing.iter().any(|outer| outer == name);
        if is_recursive {
            return "?".into();
        }
        let Some(container) = self.registry.get(name) else {
            return "?".into();
        };

        self.enclosing.push(name.to_owned());
        let shape = match container {
            ContainerFormat::UnitStruct => "()".into(),
            ContainerFormat::NewTypeStruct(inner) => self.format(inner),
            ContainerFormat::TupleStruct(items) => self.tuple(items),
            ContainerFormat::Struct(fields) => self.fields(fields),
            ContainerFormat::Enum(variants) => {
                let variants: Vec<_> = variants
                    .values()
                    .map(|variant| format!("{}{}", variant.name, self.variant(&variant.value)))
                    .collect();
                format!("<{}>", variants.join(" | "))
            }
        };
        self.enclosing.pop();
        shape
    }

    fn variant(&mut self, variant: &VariantFormat) -> String {
        match variant {
            VariantFormat::Variable(variable) => match &*variable.borrow() {
                Some(inner) => self.variant(inner),
                None => "?".into(),
            },
            VariantFormat::Unit => String::new(),
            VariantFormat::NewType(inner) => format!("({})", self.format(inner)),
            VariantFormat::Tuple(items) => self.tuple(items),
            VariantFormat::Struct(fields) => self.fields(fields),
        }
    }

    /// Fields are stored by name, so their order does not matter.
    fn fields(&mut self, fields: &[Named<Format>]) -> String {
        let original = fields.iter().filter(|field| !is_added_field(&field.value));
        let mut fields: Vec<_> = original
            .map(|field| format!("{}: {}", field.name, self.format(&field.value)))
            .collect();
        fields.sort();
        format!("{{{}}}", fields.join(", "))
    }

    fn tuple(&mut self, items: &[Format]) -> String {
        let items: Vec<_> = items.iter().map(|item| self.format(item)).collect();
        format!("({})", items.join(", "))
    }

    fn format(&mut self, format: &Format) -> String {
        match format {
            Format::Variable(variable) => match &*variable.borrow() {
                Some(inner) => self.format(inner),
                None => "?".into(),
            },
            Format::TypeName(name) => self.named(name),
            Format::Unit => "()".into(),
            Format::Option(inner) => format!("option {}", self.format(inner)),
            Format::Seq(item) => format!("[{}]", self.format(item)),
            Format::Map { key, value } => format!("[{}: {}]", self.format(key), self.format(value)),
            Format::Tuple(items) => self.tuple(items),
            Format::TupleArray { content, size } => format!("[{}; {size}]", self.format(content)),
            primitive => format!("{primitive:?}").to_lowercase(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use serde::Serialize;

    use super::*;

    /// Checkpoints hold these texts, so they must not change.
    #[test]
    fn shapes_are_stable() {
        #[derive(Serialize, Deserialize)]
        enum Mode {
            Off,
            Level(u8),
        }
        #[derive(Serialize, Deserialize)]
        struct Tree {
            name: String,
            children: Vec<Tree>,
            at: Option<crate::base::Timestamp>,
        }
        #[derive(Serialize, Deserialize)]
        struct WithValue {
            id: u64,
            rest: serde_json::Value,
        }
        assert_eq!(
            shape_of::<(u64, HashMap<String, f64>)>(),
            "(u64, [str: f64])"
        );
        assert_eq!(shape_of::<Mode>(), "<Off | Level(u8)>");
        assert_eq!(
            shape_of::<Tree>(),
            "{at: option i64, children: [?], name: str}"
        );
        assert_eq!(shape_of::<WithValue>(), "{id: u64, rest: ?}");
    }

    #[test]
    fn an_added_field_changes_no_shape_and_is_read_where_it_is_stored() {
        #[derive(Serialize, Deserialize)]
        struct Released {
            id: u64,
        }
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Later {
            id: u64,
            #[serde(default, deserialize_with = "added_field")]
            name: Option<String>,
            #[serde(default, deserialize_with = "added_field")]
            counts: Vec<u8>,
        }
        assert_eq!(shape_of::<Later>(), shape_of::<Released>());
        let later = Later {
            id: 2,
            name: Some("a".into()),
            counts: vec![3],
        };
        let mut bytes = Vec::new();
        crate::data::encode(&mut bytes, &(Released { id: 1 }, &later)).unwrap();

        let (old, new): (Later, Later) = crate::data::decode(&mut &bytes[..]).unwrap();
        let with_defaults = Later {
            id: 1,
            name: None,
            counts: Vec::new(),
        };
        assert_eq!(old, with_defaults);
        assert_eq!(new, later);
    }
}
