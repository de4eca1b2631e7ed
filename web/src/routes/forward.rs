//! Lets any node of a cluster answer the API, by passing requests to the leader over the connection
//! between them.
//!
//! # Invariants
//!
//! - A request that changes something is repeated only if it is known not to have been carried out.
//! - The leader does not check a forwarded request's token. The node that received it has.

use std::{sync::Arc, time::Duration};

use actix_web::{
    HttpResponse,
    body::to_bytes,
    http::{Method, StatusCode},
    web::Bytes,
};
use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, ErrorKind, Result,
    cluster::{Cluster, LeaderTerm},
};
use tejo_jobs::JobManager;
use tokio::time::Instant;

use super::{request::ApiRequest, route::Route};
use crate::{
    problem::{ApiResult, Problem},
    state::ServerState,
};

/// The time that a request waits for a leader. It is long enough for a leader to be replaced.
const LEADER_TIMEOUT: Duration = Duration::from_secs(10);

const RETRY_DELAY: Duration = Duration::from_millis(50);

/// The leader's response to a forwarded request.
///
/// It is sent as MessagePack without field names, so the order of the fields must not change.
#[derive(Serialize, Deserialize)]
pub(super) struct ApiResponse {
    pub(super) status: u16,
    /// Each header's name and value.
    headers: Vec<(String, String)>,
    pub(super) body: Bytes,
}

impl ApiResponse {
    async fn from_http(response: HttpResponse) -> Self {
        let mut headers = Vec::new();
        for (name, value) in response.headers() {
            if let Ok(value) = value.to_str() {
                headers.push((name.to_string(), value.to_owned()));
            }
        }
        Self {
            status: response.status().as_u16(),
            headers,
            body: to_bytes(response.into_body()).await.unwrap_or_default(),
        }
    }

    fn into_http(self) -> HttpResponse {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        let mut response = HttpResponse::build(status);
        for header in self.headers {
            response.insert_header(header);
        }
        response.body(self.body)
    }
}

/// The cluster whose leader has the jobs, or `None` if this server has them itself.
pub(super) fn cluster_if_follower(jobs: &JobManager) -> Option<&dyn Cluster> {
    match jobs.registry_if_leading() {
        Some(_) => None,
        None => jobs.cluster(),
    }
}

/// Sends a request to the leader, once. After a retryable error the leader has not carried it out.
/// After any other error that is not known.
pub(super) async fn send_to_leader(
    cluster: &dyn Cluster,
    request: &ApiRequest,
) -> Result<ApiResponse> {
    let encoded =
        rmp_serde::to_vec(request).map_err(|cause| Error::permanent(&cause).with_source(cause))?;
    let response = cluster.ask_leader(encoded.into()).await?;
    rmp_serde::from_slice(&response).map_err(|cause| Error::permanent(&cause).with_source(cause))
}

/// Has a request answered by whichever server has the jobs. That may be this one, or become this
/// one while the request waits.
pub(super) async fn handle_on_leader(
    route: &Route,
    request: ApiRequest,
    state: Arc<ServerState>,
) -> ApiResult<HttpResponse> {
    let deadline = Instant::now() + LEADER_TIMEOUT;
    while let Some(cluster) = cluster_if_follower(&state.jobs) {
        let cause = match send_to_leader(cluster, &request).await {
            Ok(response) => return Ok(response.into_http()),
            Err(cause) => cause,
        };

        let is_safe_to_repeat = cause.kind() == ErrorKind::Retryable || route.method == Method::GET;
        if !is_safe_to_repeat {
            return Err(Problem::unavailable(format_args!(
                "{cause}; it may or may not have been done, so look before you repeat it"
            )));
        }
        if Instant::now() >= deadline || state.jobs.is_closed() {
            return Err(Problem::unavailable(format_args!(
                "{cause}; nothing was done, so try again or ask another node"
            )));
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }

    let registry = state.jobs.registry();
    route.handle(request, state, registry).await
}

/// Answers the other nodes' requests, each in a task of its own, and returns when the term is over.
pub(super) async fn serve(routes: &[Route], state: &Arc<ServerState>, term: &dyn LeaderTerm) {
    while let Some((encoded, response_sender)) = term.next_request().await {
        // A request that is dropped here is sent again, to the next leader.
        let Ok(request) = rmp_serde::from_slice::<ApiRequest>(&encoded) else {
            continue;
        };
        let Some(registry) = state.jobs.registry_if_leading() else {
            continue;
        };

        let route = routes.iter().find(|route| route.key() == request.route);
        let handling = route.map(|route| route.handle(request, state.clone(), registry));
        actix_rt::spawn(async move {
            let outcome = match handling {
                Some(handling) => handling.await,
                None => Err(Problem::not_found(
                    "the leader runs a version that has no such route",
                )),
            };
            let response = outcome.unwrap_or_else(Problem::into_response);
            let response = ApiResponse::from_http(response).await;
            let encoded = rmp_serde::to_vec(&response).unwrap_or_default();
            let _ = response_sender.send(encoded.into());
        });
    }
}
