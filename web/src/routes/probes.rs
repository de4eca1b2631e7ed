//! The endpoints for monitoring: `/metrics`, `/healthz` and `/readyz`. Each node answers them
//! itself.

use actix_web::{HttpResponse, web::Data};
use tejo_core::{engine::hung_actor, unblock};

use crate::{metrics::scrape, problem::Problem, state::ServerState};

pub(super) async fn metrics(state: Data<ServerState>) -> HttpResponse {
    match unblock(move || scrape(&state.jobs)).await {
        Ok(text) => HttpResponse::Ok()
            .content_type(prometheus::TEXT_FORMAT)
            .body(text),
        Err(cause) => Problem::internal(cause).into_response(),
    }
}

/// Fails while an actor is hung, because only a new process gets back the actor's thread.
pub(super) async fn health() -> HttpResponse {
    match hung_actor() {
        Some(hang) => Problem::unavailable(hang).into_response(),
        None => ok(),
    }
}

/// Fails while requests should go to another server.
pub(super) async fn readiness(state: Data<ServerState>) -> HttpResponse {
    if state.jobs.is_closed() {
        return Problem::unavailable("the server is shutting down").into_response();
    }
    if let Some(cluster) = state.jobs.cluster()
        && cluster.leader().is_none()
    {
        return Problem::unavailable("this node knows of no leader; check etcd").into_response();
    }
    ok()
}

fn ok() -> HttpResponse {
    HttpResponse::Ok()
        .content_type("text/plain; charset=utf-8")
        .body("ok\n")
}
