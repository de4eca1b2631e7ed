//! Reads and parses the bodies of requests.

use std::time::Duration;

use actix_web::{
    HttpRequest,
    http::{StatusCode, header},
    web::{Bytes, Payload},
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tejo_jobs::did_you_mean;

use crate::problem::{ApiResult, Problem};

/// The time in which a client must have sent its whole body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// From 2⁵³ on, an `f64` no longer holds every integer.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// A type that a handler can take as its request's body.
pub(crate) trait Body: Sized + 'static {
    const MAX_BYTES: usize = 1 << 20;

    fn parse(bytes: Bytes) -> ApiResult<Self>;

    /// Returns the OpenAPI request body, or `None` if the route takes no body.
    fn describe(schemas: &mut SchemaGenerator) -> Option<Value>;
}

/// Reads a whole body, if it is no longer than `max_bytes`.
pub(crate) async fn read(
    request: &HttpRequest,
    payload: Payload,
    max_bytes: usize,
) -> ApiResult<Bytes> {
    let too_large = || {
        let detail = format!("the body is over the limit of {max_bytes} bytes");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    if declared_length(request).is_some_and(|length| length > max_bytes) {
        return Err(too_large());
    }

    let reading = payload.to_bytes_limited(max_bytes);
    let Ok(limited) = tokio::time::timeout(BODY_TIMEOUT, reading).await else {
        let detail = "the body took too long to arrive";
        return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail));
    };
    let read = limited.map_err(|_| too_large())?;
    read.map_err(Problem::bad_request)
}

fn declared_length(request: &HttpRequest) -> Option<usize> {
    let length = request.headers().get(header::CONTENT_LENGTH)?;
    length.to_str().ok()?.parse().ok()
}

/// The body of a route that takes none. Whatever is sent is ignored.
impl Body for () {
    fn parse(_: Bytes) -> ApiResult<()> {
        Ok(())
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        None
    }
}

/// Input for a source, in any format that the source reads.
pub(crate) struct Records(pub(super) Bytes);

impl Body for Records {
    const MAX_BYTES: usize = 16 << 20;

    fn parse(bytes: Bytes) -> ApiResult<Self> {
        Ok(Self(bytes))
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        let text = json!({ "schema": { "type": "string" } });
        Some(json!({
            "content": {
                "application/json": { "schema": {} },
                "application/x-ndjson": text,
                "text/csv": text,
            },
        }))
    }
}

/// A body in JSON. That of a request must be an object, and may be left out if all the object's
/// fields are optional.
pub(crate) struct Json<T>(pub(super) T);

impl<T: DeserializeOwned + JsonSchema + 'static> Body for Json<T> {
    fn parse(bytes: Bytes) -> ApiResult<Self> {
        let mut object = parse_object(&bytes)?;
        convert_whole_numbers(&mut object);
        check_field_names(&object, &schemars::schema_for!(T))?;

        let parsed = serde_path_to_error::deserialize(Value::Object(object));
        parsed.map(Self).map_err(|cause| {
            let detail = without_quoted_text(&cause.inner().to_string());
            Problem::invalid(&cause.path().to_string(), detail)
        })
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        let has_required_fields = schemars::schema_for!(T).get("required").is_some();
        Some(json!({
            "required": has_required_fields,
            "content": { "application/json": { "schema": schemas.subschema_for::<T>() } },
        }))
    }
}

fn parse_object(bytes: &[u8]) -> ApiResult<Map<String, Value>> {
    if bytes.is_empty() {
        return Ok(Map::new());
    }
    let cause = match serde_json::from_slice(bytes) {
        Ok(Value::Object(object)) => return Ok(object),
        Ok(_) => "put its fields between `{` and `}`".to_owned(),
        Err(cause) => cause.to_string(),
    };
    Err(Problem::bad_request(format_args!(
        "the body is no JSON object: {cause}"
    )))
}

/// Turns numbers such as `2.0` into integers, in nested objects too. JSON Schema counts them as
/// integers, and some clients write all numbers so, but serde would refuse them.
fn convert_whole_numbers(object: &mut Map<String, Value>) {
    for value in object.values_mut() {
        if let Value::Object(nested) = value {
            convert_whole_numbers(nested);
        } else if value.is_f64()
            && let Some(number) = value.as_f64()
            && number.fract() == 0.0
            && number.abs() < MAX_EXACT_INTEGER
        {
            *value = Value::from(number as i64);
        }
    }
}

/// Refuses an unknown or missing field. Serde would too, but without giving the field's path or
/// suggesting a name.
fn check_field_names(object: &Map<String, Value>, schema: &Schema) -> ApiResult<()> {
    let mut known = Vec::new();
    if let Some(Value::Object(properties)) = schema.get("properties") {
        known.extend(properties.keys().map(String::as_str));
    }
    if let Some(unknown) = object.keys().find(|name| !known.contains(&name.as_str())) {
        let detail = format!("there is no such field; {}", did_you_mean(unknown, known));
        return Err(Problem::invalid(unknown, detail));
    }

    if let Some(Value::Array(required)) = schema.get("required") {
        for name in required.iter().filter_map(Value::as_str) {
            if !object.contains_key(name) {
                return Err(Problem::invalid(name, "it is missing"));
            }
        }
    }
    Ok(())
}

/// Serde's message quotes a text that is in the wrong place, and that text may be a URL with its
/// password. Serde offers nothing but the message, so the quotation is cut out of it.
fn without_quoted_text(message: &str) -> String {
    if let Some((before, _)) = message.split_once(" \"")
        && let Some((_, after)) = message.rsplit_once('"')
    {
        return format!("{before}{after}");
    }
    message.to_owned()
}
