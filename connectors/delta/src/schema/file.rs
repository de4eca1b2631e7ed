//! Reads the JSON file in which a user gives the columns that a table begins with.
//!
//! The file has the shape of a record, with the name of a type in the place of each value.

use std::{fs::File, io::Read, path::Path};

use tejo_core::{Error, Result};
use tejo_formats::{Value, ValueRef, parse_document};

use super::{
    Column, ColumnType, SchemaMismatch,
    delta::PRIMITIVE_TYPES,
    names::{column_name, find_column},
    value::MAX_PRECISION,
};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The schema in a user's file.
pub(crate) fn read_schema_file(path: &Path) -> Result<ColumnType> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text))
        .map_err(|cause| Error::usage(Error::file("read", path, &cause)).with_source(cause))?;

    parse_schema(text.trim_start_matches('\u{feff}'))
        .map_err(|reason| Error::usage(reason).at(format_args!("the schema {}", path.display())))
}

fn parse_schema(text: &str) -> Result<ColumnType, String> {
    let document =
        parse_document(text).map_err(|cause| format!("it is not JSON of up to 1 MiB: {cause}"))?;
    let schema = parse_type(ValueRef::root(&document)).map_err(|mismatch| mismatch.to_string())?;
    if schema.columns().is_empty() {
        return Err(r#"write an object such as {"id": "string"}"#.to_owned());
    }
    if !schema.is_within_limits() {
        return Err(SchemaMismatch::NewColumn.to_string());
    }
    Ok(schema)
}

fn parse_type(part: ValueRef<'_>) -> Result<ColumnType, SchemaMismatch> {
    let child_count = part.children().count();
    match part.value() {
        Value::Text(name) => parse_type_name(part.text(name)),
        Value::List(_) if child_count == 1 => {
            let item = ValueRef {
                index: part.index + 1,
                ..part
            };
            Ok(ColumnType::List(Box::new(parse_type(item)?)))
        }
        Value::Object(_) if child_count > 0 => parse_struct(part),
        _ => Err(SchemaMismatch::invalid(
            "write the name of a type, a list with one type in it, or an object of types",
        )),
    }
}

fn parse_struct(object: ValueRef<'_>) -> Result<ColumnType, SchemaMismatch> {
    let is_top_level = object.index == 0;
    let mut columns = Vec::new();
    for field in object.children() {
        let parsed = match find_column(&columns, field.name(), 0, is_top_level) {
            Some(_) => Err(SchemaMismatch::invalid("it is there twice; remove one")),
            None => parse_type(field),
        };
        let data_type = parsed.map_err(|mismatch| mismatch.in_field(field.name()))?;
        let name = column_name(field.name(), is_top_level);
        columns.push(Column { name, data_type });
    }
    Ok(ColumnType::Struct(columns))
}

/// Case and spaces do not matter in the name.
fn parse_type_name(name: &str) -> Result<ColumnType, SchemaMismatch> {
    let name = name.to_ascii_lowercase().replace(' ', "");
    let mut primitives = PRIMITIVE_TYPES.into_iter().map(|(primitive, _)| primitive);
    let primitive = primitives.find(|primitive| primitive.to_string() == name);
    if let Some(column_type) = primitive.or_else(|| parse_decimal_type(&name)) {
        return Ok(column_type);
    }

    let known_names = PRIMITIVE_TYPES.map(|(primitive, _)| primitive.to_string());
    Err(SchemaMismatch::invalid(format!(
        "`{name:.60}` is no type; use {} or decimal(38,2)",
        known_names.join(", ")
    )))
}

/// Parses a name such as `decimal(38,2)`.
fn parse_decimal_type(name: &str) -> Option<ColumnType> {
    let parameters = name.strip_prefix("decimal(")?.strip_suffix(')')?;
    let (precision, scale) = parameters.split_once(',')?;
    let precision = precision.parse().ok()?;
    let scale = scale.parse().ok()?;
    let is_valid = (1..=MAX_PRECISION).contains(&precision) && scale <= precision;
    is_valid.then_some(ColumnType::Decimal(precision, scale))
}
