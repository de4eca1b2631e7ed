//! The types that a handler can return, and the responses that they become.

use actix_web::{HttpResponse, http::StatusCode};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use super::body::Json;

/// A type that a handler can return when it succeeds.
pub(crate) trait Reply: 'static {
    const STATUS: StatusCode = StatusCode::OK;

    /// The status of a dry run, if that is another.
    const DRY_RUN_STATUS: Option<StatusCode> = None;

    fn into_response(self) -> HttpResponse;

    /// Returns the content of the OpenAPI response, or `None` if the response has no body.
    fn describe(schemas: &mut SchemaGenerator) -> Option<Value>;
}

impl Reply for () {
    const STATUS: StatusCode = StatusCode::NO_CONTENT;

    fn into_response(self) -> HttpResponse {
        HttpResponse::new(Self::STATUS)
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        None
    }
}

impl<T: Serialize + JsonSchema + 'static> Reply for Json<T> {
    fn into_response(self) -> HttpResponse {
        HttpResponse::Ok().json(self.0)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        Some(json!({ "application/json": { "schema": schemas.subschema_for::<T>() } }))
    }
}

/// A JSON response with the status 201.
pub(crate) struct Created<T>(pub(super) T);

impl<T: Serialize + JsonSchema + 'static> Reply for Created<T> {
    const STATUS: StatusCode = StatusCode::CREATED;

    fn into_response(self) -> HttpResponse {
        HttpResponse::Created().json(self.0)
    }

    fn describe(schemas: &mut SchemaGenerator) -> Option<Value> {
        <Json<T> as Reply>::describe(schemas)
    }
}
