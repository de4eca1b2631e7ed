//! The OpenAPI document.

use actix_web::http::{Method, StatusCode};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{OWN, PREFIX, Route};
use crate::problem::{MEDIA_TYPE, Problem};

fn parameters(route: &Route) -> Vec<Value> {
    let parts = route
        .path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parts =
        parts.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
    let query = route.query.as_value();
    let fields = query["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let required = query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
let mut schema = field.clone();
        // A query has no null. What is optional is left out.
        schema["type"] = field["type"].get(0).unwrap_or(&field["type"]).clone();
        if schema["type"] == "integer" && schema["maximum"].is_null() {
            schema["maximum"] = i64::MAX.into();
        }
        json!({ "name": name, "in": "query", "required": required, "description": field["description"].as_str().unwrap_or_default(), "schema": schema })
    });
    parts.chain(fields).collect()
}

pub(super) fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let mut paths = json!({});
    let problem = json!({ MEDIA_TYPE: { "schema": schemas.subschema_for::<Problem>() } });
    let reason = |status: StatusCode| status.canonical_reason().unwrap_or_default();
    for route in routes {
        let body = (route.body)(&mut schemas);
        let (status, describe) = route.reply;
        let mut responses = Map::from_iter([(
            status.as_str().to_owned(),
            json!({ "description": reason(status) }),
        )]);
        if let Some(content) = describe(&mut schemas) {
            responses[status.as_str()]["content"] = content;
        }
        let with_body = body.iter().flat_map(|_| [408, 422]);
        let with_name = route.path.contains('{').then_some(404);
        let changes = (route.method != Method::GET).then_some(500);
        let refusals = [400, 401, 403, 413]
            .into_iter()
            .chain(with_body)
            .chain(with_name)
            .chain(changes)
            .chain((!OWN.contains(&route.path)).then_some(503))
            .chain(route.refusals.iter().copied());
        for status in refusals.filter_map(|status| StatusCode::from_u16(status).ok()) {
            responses.insert(
                status.as_str().to_owned(),
                json!({ "description": reason(status), "content": problem }),
            );
        }
        responses.sort_keys();
        let method = route.method.as_str().to_lowercase();
        let id = format!(
            "{method}{}",
            route.path.replace(['/', '-'], "_").replace(['{', '}'], "")
        );
        let mut operation = json!({ "operationId": id, "summary": route.summary, "parameters": parameters(route), "responses": responses });
        if let Some(body) = body {
            operation["requestBody"] = body;
        }
        paths[format!("{PREFIX}{}", route.path)][method] = operation;
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Tejo",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Times are epoch milliseconds, and durations are seconds. Later versions may \
                 add fields.",
        },
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}
