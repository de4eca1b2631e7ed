//! The routes of the server.
//!
//! The API's routes are listed once, in [`table`], and both the router and the OpenAPI document are
//! made from that list. The types that a handler takes and returns are what the document says of
//! it, so the two cannot disagree.
//!
//! A request that the guard has admitted is read whole into an [`ApiRequest`]. In a cluster,
//! [`forward`] passes that to the leader. There the route parses the query and the body, and calls
//! its handler.

mod body;
mod forward;
mod handlers;
mod openapi;
mod probes;
mod reply;
mod request;
mod route;
mod table;

use std::{future::ready, rc::Rc, sync::Arc};

use actix_web::{
    HttpRequest, HttpResponse, Resource, guard,
    http::{StatusCode, header},
    web::{self, Data, Payload, ServiceConfig},
};
use request::ApiRequest;
use route::{API_PREFIX, Route};
use tejo_core::cluster::LeaderTerm;

use crate::{
    assets::ASSETS,
    problem::{ApiResult, Problem},
    state::ServerState,
};

/// Registers the API, the OpenAPI document, the probes and the pages.
pub(crate) fn configure(config: &mut ServiceConfig) {
    let routes = table::routes();
    let document = openapi::document(&routes);

    let routes: Vec<_> = routes.into_iter().map(Rc::new).collect();
    for same_path in routes.chunk_by(|first, second| first.path == second.path) {
        config.service(api_resource(same_path));
    }

    let send_document = move || ready(HttpResponse::Ok().json(&document));
    let document_path = format!("{API_PREFIX}/openapi.json");
    config.route(&document_path, get_or_head().to(send_document));
    config.route("/metrics", get_or_head().to(probes::metrics));
    config.route("/healthz", get_or_head().to(probes::health));
    config.route("/readyz", get_or_head().to(probes::readiness));

    for asset in ASSETS {
        let send_asset = || {
            let mut response = HttpResponse::Ok();
            ready(response.content_type(asset.media_type).body(asset.text))
        };
        config.route(asset.path, get_or_head().to(send_asset));
    }
    config.default_service(web::to(no_such_route));
}

/// Answers the requests that other nodes forward to this one, until its term as leader is over.
pub(crate) async fn serve_forwarded(state: &Arc<ServerState>, term: &dyn LeaderTerm) {
    forward::serve(&table::routes(), state, term).await;
}

/// Makes one resource of the routes that share a path.
fn api_resource(routes: &[Rc<Route>]) -> Resource {
    let methods: Vec<_> = routes.iter().map(|route| route.method.as_str()).collect();
    let allowed = methods.join(", ");
    let mut resource = web::resource(format!("{API_PREFIX}{path}", path = routes[0].path))
        .default_service(web::to(move || ready(method_not_allowed(&allowed))));

    for route in routes {
        let method = web::method(route.method.clone());
        let route = route.clone();
        resource = resource
            .route(method.to(move |request, payload, state| {
                respond(route.clone(), request, payload, state)
            }));
    }
    resource
}

async fn respond(
    route: Rc<Route>,
    request: HttpRequest,
    payload: Payload,
    state: Data<ServerState>,
) -> HttpResponse {
    let outcome = dispatch(&route, &request, payload, state.into_inner()).await;
    outcome.unwrap_or_else(Problem::into_response)
}

async fn dispatch(
    route: &Route,
    request: &HttpRequest,
    payload: Payload,
    state: Arc<ServerState>,
) -> ApiResult<HttpResponse> {
    let body = body::read(request, payload, route.max_body_bytes).await?;
    let request = ApiRequest::new(route.key(), request, body);
    if route.needs_leader {
        return forward::handle_on_leader(route, request, state).await;
    }
    let registry = state.jobs.registry();
    route.handle(request, state, registry).await
}

fn get_or_head() -> actix_web::Route {
    web::route().guard(guard::Any(guard::Get()).or(guard::Head()))
}

fn method_not_allowed(allowed: &str) -> HttpResponse {
    let detail = format!("this path takes {allowed}");
    let mut response = Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail).into_response();
    if let Ok(allowed) = allowed.parse() {
        response.headers_mut().insert(header::ALLOW, allowed);
    }
    response
}

async fn no_such_route() -> HttpResponse {
    let detail = format!("there is no such route; {API_PREFIX}/openapi.json lists them");
    Problem::not_found(detail).into_response()
}
