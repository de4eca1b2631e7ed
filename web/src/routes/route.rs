//! One route of the API: its handler with the types erased, and what the OpenAPI document needs to
//! know of those types.

use std::sync::Arc;

use actix_web::{
    HttpResponse,
    http::{Method, StatusCode},
};
use futures_util::future::LocalBoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tejo_jobs::JobRegistry;

use super::{
    body::Body,
    reply::Reply,
    request::{ApiRequest, Call, RouteKey},
};
use crate::{problem::ApiResult, state::ServerState};

/// What comes before the path of every route.
pub(super) const API_PREFIX: &str = "/api/v1";

type ResponseFuture = LocalBoxFuture<'static, ApiResult<HttpResponse>>;
type ErasedHandler = Box<dyn Fn(ApiRequest, Arc<ServerState>, Arc<JobRegistry>) -> ResponseFuture>;

/// [`Body::describe`] or [`Reply::describe`] of a handler's type.
type Describe = fn(&mut SchemaGenerator) -> Option<Value>;

pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    /// What a client must know beyond the summary.
    pub(super) description: Option<&'static str>,
    /// Whether, in a cluster, the leader must answer. Otherwise each node answers itself.
    pub(super) needs_leader: bool,
    /// The error statuses of this route, beyond those that follow from its method, path and body.
    pub(super) extra_errors: &'static [u16],
    pub(super) query_schema: Schema,
    pub(super) describe_body: Describe,
    pub(super) max_body_bytes: usize,
    pub(super) success_status: StatusCode,
    pub(super) dry_run_status: Option<StatusCode>,
    pub(super) describe_reply: Describe,
    handler: ErasedHandler,
}

impl Route {
    /// A route that the leader answers.
    pub(super) fn new<Q, B, R, F>(
        method: Method,
        path: &'static str,
        handler: fn(Call<Q, B>) -> F,
    ) -> Self
    where
        Q: DeserializeOwned + JsonSchema + 'static,
        B: Body,
        R: Reply,
        F: Future<Output = ApiResult<R>> + 'static,
    {
        let handler: ErasedHandler = Box::new(move |mut request, state, registry| {
            Box::pin(async move {
                let query = request.parse_query()?;
                let body = B::parse(std::mem::take(&mut request.body))?;
                let call = Call {
                    state,
                    registry,
                    request,
                    query,
                    body,
                };
                Ok(handler(call).await?.into_response())
            })
        });

        Self {
            method,
            path,
            summary: "",
            description: None,
            needs_leader: true,
            extra_errors: &[],
            query_schema: schemars::schema_for!(Q),
            describe_body: B::describe,
            max_body_bytes: B::MAX_BYTES,
            success_status: R::STATUS,
            dry_run_status: R::DRY_RUN_STATUS,
            describe_reply: R::describe,
            handler,
        }
    }

    pub(super) fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    pub(super) fn description(self, description: &'static str) -> Self {
        Self {
            description: Some(description),
            ..self
        }
    }

    pub(super) fn errors(self, extra_errors: &'static [u16]) -> Self {
        Self {
            extra_errors,
            ..self
        }
    }

    /// Has each node of a cluster answer this route itself.
    pub(super) fn on_any_node(self) -> Self {
        Self {
            needs_leader: false,
            ..self
        }
    }

    pub(super) fn key(&self) -> RouteKey {
        RouteKey {
            method: self.method.to_string(),
            path: self.path.to_owned(),
        }
    }

    /// Answers a request on this node.
    pub(super) fn handle(
        &self,
        request: ApiRequest,
        state: Arc<ServerState>,
        registry: Arc<JobRegistry>,
    ) -> ResponseFuture {
        (self.handler)(request, state, registry)
    }
}
