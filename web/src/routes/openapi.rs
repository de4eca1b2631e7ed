//! Makes the OpenAPI document from the table of routes.
//!
//! Schemas get their descriptions from doc comments. A comment's line breaks are only those of the
//! source file, so the document has spaces in their place.

use actix_web::http::{Method, StatusCode};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::route::{API_PREFIX, Route};
use crate::problem::{MEDIA_TYPE, Problem};

const DESCRIPTION: &str =
    "Times are epoch milliseconds, and durations are seconds. Later versions may add fields.";

pub(super) fn document(routes: &[Route]) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut schemas = settings.into_generator();
    let problem_content = json!({ MEDIA_TYPE: { "schema": schemas.subschema_for::<Problem>() } });

    let mut paths = json!({});
    for route in routes {
        let path = format!("{API_PREFIX}{path}", path = route.path);
        let method = route.method.as_str().to_lowercase();
        paths[path][method] = operation(route, &mut schemas, &problem_content);
    }

    let mut document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Tejo",
            "version": env!("CARGO_PKG_VERSION"),
            "description": DESCRIPTION,
        },
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    });
    join_description_lines(&mut document);
    document
}

fn operation(route: &Route, schemas: &mut SchemaGenerator, problem_content: &Value) -> Value {
    let request_body = (route.describe_body)(schemas);

    let mut success = json!({ "description": reason(route.success_status) });
    if let Some(content) = (route.describe_reply)(schemas) {
        success["content"] = content;
    }
    let mut responses = Map::new();
    if let Some(status) = route.dry_run_status {
        let mut dry_run = json!({ "description": "The answer to a dry run" });
        if status != StatusCode::NO_CONTENT {
            dry_run["content"] = success["content"].clone();
        }
        responses.insert(status.as_str().to_owned(), dry_run);
    }
    responses.insert(route.success_status.as_str().to_owned(), success);
    for code in error_codes(route, request_body.is_some()) {
        if let Ok(status) = StatusCode::from_u16(code) {
            let response = json!({ "description": reason(status), "content": problem_content });
            responses.insert(code.to_string(), response);
        }
    }
    responses.sort_keys();

    let mut parameters = path_parameters(route);
    parameters.extend(query_parameters(route));

    let mut operation = json!({
        "operationId": operation_id(route),
        "summary": route.summary,
    });
    if let Some(description) = route.description {
        operation["description"] = description.into();
    }
    operation["parameters"] = parameters.into();
    operation["responses"] = responses.into();
    if let Some(request_body) = request_body {
        operation["requestBody"] = request_body;
    }
    operation
}

/// An id such as `post_pipelines_name_stop`.
fn operation_id(route: &Route) -> String {
    let method = route.method.as_str().to_lowercase();
    let path = route.path.replace(['/', '-'], "_").replace(['{', '}'], "");
    format!("{method}{path}")
}

fn reason(status: StatusCode) -> &'static str {
    status.canonical_reason().unwrap_or_default()
}

/// The statuses with which a route can fail.
fn error_codes(route: &Route, has_body: bool) -> Vec<u16> {
    let mut codes = vec![400, 401, 403, 413];
    if has_body {
        codes.extend([408, 422]);
    }
    if route.path.contains('{') {
        codes.push(404);
    }
    if route.method != Method::GET {
        codes.push(500);
    }
    if route.needs_leader {
        codes.push(503);
    }
    codes.extend(route.extra_errors);
    codes
}

fn path_parameters(route: &Route) -> Vec<Value> {
    let segments = route.path.split('/');
    let names = segments.filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let schema = json!({ "type": "string" });
    let describe = |name| json!({ "name": name, "in": "path", "required": true, "schema": schema });
    names.map(describe).collect()
}

fn query_parameters(route: &Route) -> Vec<Value> {
    let query = route.query_schema.as_value();
    let Some(properties) = query["properties"].as_object() else {
        return Vec::new();
    };
    let required = query["required"].as_array();

    let mut parameters = Vec::new();
    for (name, property) in properties {
        let mut schema = property.clone();
        // An optional field's type is a list that ends in `null`. A query has no null: what is
        // optional is left out.
        if let Some(first_type) = property["type"].get(0) {
            schema["type"] = first_type.clone();
        }
        if schema["type"] == "integer" && schema["maximum"].is_null() {
            schema["maximum"] = i64::MAX.into();
        }

        parameters.push(json!({
            "name": name,
            "in": "query",
            "required": required.is_some_and(|names| names.contains(&json!(name))),
            "description": property["description"].as_str().unwrap_or_default(),
            "schema": schema,
        }));
    }
    parameters
}

/// Joins the lines of each paragraph, in every description below `value`.
fn join_description_lines(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if let Some(Value::String(text)) = fields.get_mut("description") {
                let paragraphs = text.split("\n\n").map(|lines| lines.replace('\n', " "));
                *text = paragraphs.collect::<Vec<_>>().join("\n\n");
            }
            for field in fields.values_mut() {
                join_description_lines(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                join_description_lines(item);
            }
        }
        _ => {}
    }
}
