//! A request to the API: in the form that can cross to another node, and as a handler gets it.

use std::sync::Arc;

use actix_web::{HttpMessage, HttpRequest, web::Bytes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tejo_jobs::{JobRegistry, ManagedJob};

use crate::{
    guard::Access,
    problem::{ApiResult, Problem},
    state::ServerState,
};

/// Identifies a route, also to another node.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RouteKey {
    pub(crate) method: String,
    /// The path as the table has it, such as `/pipelines/{name}`.
    pub(crate) path: String,
}

/// The value of one `{placeholder}` of a route's path.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PathParam {
    name: String,
    value: String,
}

/// A request that the guard has admitted, with its whole body.
///
/// Nodes of different versions send this to each other as MessagePack without field names. So the
/// order of the fields must not change, here or in the types of the fields.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ApiRequest {
    pub(crate) route: RouteKey,
    pub(crate) path_params: Vec<PathParam>,
    pub(crate) query: String,
    pub(crate) idempotency_key: Option<String>,
    /// Whether the sender's token allows changes.
    pub(crate) may_change: bool,
    pub(crate) body: Bytes,
}

impl ApiRequest {
    pub(crate) fn new(route: RouteKey, request: &HttpRequest, body: Bytes) -> Self {
        let path_params = request.match_info().iter().map(|(name, value)| PathParam {
            name: name.to_owned(),
            value: value.to_owned(),
        });
        let idempotency_key = request
            .headers()
            .get("idempotency-key")
            .map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
        let may_change = request.extensions().get() == Some(&Access::Change);

        Self {
            route,
            path_params: path_params.collect(),
            query: request.query_string().to_owned(),
            idempotency_key,
            may_change,
            body,
        }
    }

    pub(crate) fn parse_query<Q: DeserializeOwned>(&self) -> ApiResult<Q> {
        let pairs = form_urlencoded::parse(self.query.as_bytes());
        let deserializer = serde_urlencoded::Deserializer::new(pairs);
        serde_path_to_error::deserialize(deserializer).map_err(|cause| {
            let mut problem = Problem::bad_request(cause.inner());
            // A parameter that is missing has no path, and is named in the message.
            for segment in cause.path() {
                problem = problem.in_field(&segment.to_string());
            }
            problem
        })
    }
}

/// The argument of a handler: a request with its query and body parsed, and what is needed to
/// answer it.
pub(crate) struct Call<Q = NoQuery, B = ()> {
    pub(crate) state: Arc<ServerState>,
    /// The registry that was current when the request came. A change of leader does not replace it
    /// in the middle of the request.
    pub(crate) registry: Arc<JobRegistry>,
    pub(crate) request: ApiRequest,
    pub(crate) query: Q,
    pub(crate) body: B,
}

/// The query of a route that takes none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoQuery {}

impl<Q, B> Call<Q, B> {
    /// The decoded value of the path's placeholder with this name.
    pub(crate) fn path_param(&self, name: &str) -> String {
        let mut params = self.request.path_params.iter();
        let Some(param) = params.find(|param| param.name == name) else {
            return String::new();
        };
        // The router leaves `/`, `+` and `%` escaped, so that they cannot change how a path is
        // divided. It has decoded all the rest.
        param
            .value
            .replace("%2F", "/")
            .replace("%2f", "/")
            .replace("%2B", "+")
            .replace("%2b", "+")
            .replace("%25", "%")
    }

    /// The job that the path names.
    pub(crate) fn job(&self) -> ApiResult<Arc<ManagedJob>> {
        Ok(self.registry.get(&self.path_param("name"))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_sent_as_nested_arrays_in_a_fixed_order() {
        let wire_form = (
            ("POST", "/pipelines/{name}/stop"),
            [("name", "p")],
            "a=1",
            Some("key"),
            true,
            Bytes::from("{}"),
        );
        let bytes = rmp_serde::to_vec(&wire_form).unwrap();

        let request: ApiRequest = rmp_serde::from_slice(&bytes).unwrap();
        assert_eq!(request.route.method, "POST");
        assert_eq!(request.path_params[0].value, "p");
        assert_eq!(request.query, "a=1");
        assert_eq!(rmp_serde::to_vec(&request).unwrap(), bytes);
    }
}
