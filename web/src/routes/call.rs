//! Typed requests and replies. The types that a handler takes and gives are also what the OpenAPI
//! document says of it.

use std::{sync::Arc, time::Duration};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header},
    web::{Bytes, Payload},
};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    did_you_mean,
    front::Front,
    problem::{Answer, Problem},
    registry::{Entry, Registry},
};

/// How long a client may take over a body.
const PATIENCE: Duration = Duration::from_secs(30);

/// A request that the guard has admitted, in the form in which it can go to a cluster's leader.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Asked {
    /// The method and the path, as the table has them.
    pub(super) route: (String, String),
    pub(super) parts: Vec<(String, String)>,
    pub(super) query: String,
    pub(super) idempotency_key: Option<String>,
    pub(super) may_change: bool,
    pub(super) body: Bytes,
}

pub(super) struct Call<Q = NoQuery, B = ()> {
    pub(super) registry: Arc<Registry>,
    pub(super) front: Arc<Front>,
    pub(super) asked: Asked,
    pub(super) query: Q,
    pub(super) body: B,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoQuery {}

impl<Q, B> Call<Q, B> {
    /// The part of the path with this name.
    pub(super) fn part(&self, name: &str) -> String {
        // The router leaves these three escaped, so that they cannot change how a path is divided.
        let part = self
            .asked
            .parts
            .iter()
            .find(|(known, _)| known == name)
            .map_or("", |(_, part)| part);
        part.replace("%2F", "/")
            .replace("%2f", "/")
            .replace("%2B", "+")
            .replace("%2b", "+")
            .replace("%25", "%")
    }

    pub(super) fn entry(&self) -> Answer<Arc<Entry>> {
        self.registry.get(&self.part("name"))
    }
}

pub(super) trait Body: Sized + 'static {
    const LIMIT: usize = 1 << 20;

    fn parse(bytes: Bytes) -> Answer<Self>;

    /// An OpenAPI request body.
    fn describe(schemas: &mut SchemaGenerator) -> Option<Value>;
}

impl Body for () {
    fn parse(_: Bytes) -> Answer<()> {
        Ok(())
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        None
    }
}

/// A JSON object. If all its fields are optional, so is the body.
pub(super) struct Json<T>(pub(super) T);

/// To JSON Schema `2.0` is an integer, and some clients write all numbers so.
fn make_whole(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        Value::Number(number) if number.is_f64() => {
            let whole = number
                .as_f64()
                .filter(|number| number.fract() == 0.0 && number.abs() < 2_f64.powi(53));
            if let Some(whole) = whole {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

impl<T: DeserializeOwned + JsonSchema + 'static> Body for Json<T> {
    fn parse(bytes: Bytes) -> Answer<Self> {
        let malformed = |why| {
            Problem::new(
                StatusCode::BAD_REQUEST,
                format_args!("the body is no JSON object: {why}"),
            )
        };
        let json = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes });
        let Value::Object(mut object) = json.map_err(|cause| malformed(cause.to_string()))? else {
            return Err(malformed("put its fields between `{` and `}`".into()));
        };
        object.values_mut().for_each(make_whole);
        let schema = schemars::schema_for!(T);
        let known = schema
            .get("properties")
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
            .map(|(name, _)| &**name);
        if let Some(unknown) = object
            .keys()
            .find(|name| known.clone().all(|known| known != *name))
        {
            return Err(Problem::invalid(
                unknown,
                format_args!("there is no such field; {}", did_you_mean(unknown, known)),
            ));
        }
        let required = schema
            .get("required")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        if let Some(missing) = required
            .into_iter()
            .find(|name| !object.contains_key(*name))
        {
            return Err(Problem::invalid(missing, "it is missing"));
        }
        // The message would quote a text of the wrong place, which may be a URL with its password.
        let unquoted = |cause: String| {
            cause
                .split_once(" \"")
                .zip(cause.rsplit_once('"'))
                .map_or(cause.clone(), |((before, _), (_, after))| {
                    [before, after].concat()
                })
        };
        let parsed = serde_path_to_error::deserialize(Value::Object(object));
        parsed.map(Self).map_err(|cause| {
            Problem::invalid(
                &cause.path().to_string(),
                unquoted(cause.inner().to_string()),
            )
        })
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        let required = schemars::schema_for!(T).get("required").is_some();
        Some(
            json!({ "required": required, "content": { "application/json": { "schema": schemas.subschema_for::<T>() } } }),
        )
    }
}

/// Input for a source, in any format that it reads.
pub(super) struct Records(pub(super) Bytes);

impl Body for Records {
    const LIMIT: usize = 16 << 20;

    fn parse(bytes: Bytes) -> Answer<Self> {
        Ok(Self(bytes))
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        let text = json!({ "schema": { "type": "string" } });
        Some(
            json!({ "content": { "application/json": { "schema": {} }, "application/x-ndjson": text, "text/csv": text } }),
        )
    }
}

pub(super) fn read_query<Q: DeserializeOwned>(query: &str) -> Answer<Q> {
    let pairs = form_urlencoded::parse(query.as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map_err(|cause| {
        let problem = Problem::new(StatusCode::BAD_REQUEST, cause.inner());
        // One that is missing has no path, and is named in the message.
        cause
            .path()
            .iter()
            .fold(problem, |problem, name| problem.about(&name.to_string()))
    })
}

pub(super) async fn read_body(
    request: &HttpRequest,
    payload: Payload,
    limit: usize,
) -> Answer<Bytes> {
    let too_large = || {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format_args!("the body is over the limit of {limit} bytes"),
        )
    };
    let declared = request
        .headers()
        .get(header::CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if declared > Some(limit) {
        return Err(too_large());
    }
    let read = tokio::time::timeout(PATIENCE, payload.to_bytes_limited(limit)).await;
    let read = read.map_err(|_| {
        Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body took too long to arrive",
        )
    })?;
    read.map_err(|_| too_large())?
        .map_err(|cause| Problem::new(StatusCode::BAD_REQUEST, cause))
}

pub(super) trait Reply: 'static {
    const STATUS: StatusCode = StatusCode::OK;

    fn respond(self) -> HttpResponse;

    /// The content of an OpenAPI response.
    fn describe(schemas: &mut SchemaGenerator) -> Option<Value>;
}

impl Reply for () {
    const STATUS: StatusCode = StatusCode::NO_CONTENT;

    fn respond(self) -> HttpResponse {
        HttpResponse::new(Self::STATUS)
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        None
    }
}

impl<T: Serialize + JsonSchema + 'static> Reply for Json<T> {
    fn respond(self) -> HttpResponse {
        HttpResponse::Ok().json(self.0)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Some(json!({ "application/json": { "schema": schemas.subschema_for::<T>() } }))
    }
}

pub(super) struct Created<T>(pub(super) T);

impl<T: Serialize + JsonSchema + 'static> Reply for Created<T> {
    const STATUS: StatusCode = StatusCode::CREATED;

    fn respond(self) -> HttpResponse {
        HttpResponse::Created().json(self.0)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        <Json<T> as Reply>::describe(schemas)
    }
}

/// Runs a change to its end, also if the client goes away.
pub(super) async fn detached<T: 'static>(
    change: impl Future<Output = Answer<T>> + 'static,
) -> Answer<T> {
    actix_rt::spawn(change)
        .await
        .map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?
}

/// Waits for a pipeline's answer, though not for ever.
pub(super) async fn in_time<T>(
    seconds: u64,
    otherwise: &str,
    answer: impl Future<Output = T>,
) -> Answer<T> {
    let late = |_| {
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format_args!("there was no answer in {seconds} s; {otherwise}"),
        )
    };
    tokio::time::timeout(Duration::from_secs(seconds), answer)
        .await
        .map_err(late)
}
