//! Describes the shape of a stored type, so that a changed one is noticed before it is misread.
//!
//! Names of types are left out, so renaming one is harmless. A part that cannot be explored without
//! real data, such as `serde_json::Value` or text that is validated, shows as `?` and so does what
//! follows it. Decoding every stored value at start is the second check.

use std::{any::type_name, fmt, marker::PhantomData};

use serde::{Deserialize, Deserializer, de::Visitor};
use serde_reflection::{
    ContainerFormat, Format, Named, Registry, Tracer, TracerConfig, VariantFormat,
};

use super::Data;
use crate::base::{Result, catch_panic};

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
    Describer {
        registry: &tracer.registry_unchecked(),
        open: Vec::new(),
    }
    .named("$root")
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

fn is_added(format: &Format) -> bool {
    match format {
        Format::Variable(known) => known.borrow().as_ref().is_some_and(is_added),
        Format::TypeName(name) => name.starts_with(concat!(module_path!(), "::AddedField<")),
        _ => false,
    }
}

struct Describer<'a> {
    registry: &'a Registry,
    /// The types being described, to cut recursion short.
    open: Vec<String>,
}

impl Describer<'_> {
    fn named(&mut self, name: &str) -> String {
        let Some(container) = self
            .registry
            .get(name)
            .filter(|_| !self.open.iter().any(|open| open == name))
        else {
            return "?".into();
        };
        self.open.push(name.to_owned());
        let shape = match container {
            ContainerFormat::UnitStruct => "()".into(),
            ContainerFormat::NewTypeStruct(inner) => self.format(inner),
            ContainerFormat::TupleStruct(items) => self.tuple(items),
            ContainerFormat::Struct(fields) => self.fields(fields),
            ContainerFormat::Enum(variants) => {
                let variants = variants
                    .values()
                    .map(|variant| format!("{}{}", variant.name, self.variant(&variant.value)));
                format!("<{}>", variants.collect::<Vec<_>>().join(" | "))
            }
        };
        self.open.pop();
        shape
    }

    fn variant(&mut self, variant: &VariantFormat) -> String {
        match variant {
            VariantFormat::Variable(known) => known
                .borrow()
                .as_ref()
                .map_or("?".into(), |inner| self.variant(inner)),
            VariantFormat::Unit => String::new(),
            VariantFormat::NewType(inner) => format!("({})", self.format(inner)),
            VariantFormat::Tuple(items) => self.tuple(items),
            VariantFormat::Struct(fields) => self.fields(fields),
        }
    }

    /// Fields are stored by name, so their order does not matter.
    fn fields(&mut self, fields: &[Named<Format>]) -> String {
        let original = fields.iter().filter(|field| !is_added(&field.value));
        let mut fields: Vec<_> = original
            .map(|field| format!("{}: {}", field.name, self.format(&field.value)))
            .collect();
        fields.sort();
        format!("{{{}}}", fields.join(", "))
    }

    fn tuple(&mut self, items: &[Format]) -> String {
        format!(
            "({})",
            items
                .iter()
                .map(|item| self.format(item))
                .collect::<Vec<_>>()
                .join(", ")
        )
    }

    fn format(&mut self, format: &Format) -> String {
        match format {
            Format::Variable(known) => known
                .borrow()
                .as_ref()
                .map_or("?".into(), |inner| self.format(inner)),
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
        struct Loose {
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
        assert_eq!(shape_of::<Loose>(), "{id: u64, rest: ?}");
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
        let read: (Later, Later) = crate::data::decode(&mut &bytes[..]).unwrap();
        assert_eq!(
            read,
            (
                Later {
                    id: 1,
                    name: None,
                    counts: Vec::new()
                },
                later
            )
        );
    }
}
