//! The table of routes, from which both the router and the OpenAPI document are made.

mod call;
mod events;
mod forward;
mod inspect;
mod letters;
mod openapi;
mod pipelines;
mod records;
mod savepoints;

use std::{rc::Rc, sync::Arc};

use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    http::{Method, StatusCode, header},
    web::{self, Data, Payload, ServiceConfig},
};
use call::{Asked, Body, Call, Reply, read_body, read_query};
pub(crate) use forward::answer_questions;
use futures_util::future::LocalBoxFuture;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    assets,
    front::Front,
    guard::Access,
    metrics,
    problem::{Answer, Problem},
    registry::Registry,
};

const PREFIX: &str = "/api/v1";

/// Each node of a cluster answers these itself. The others are the leader's.
const OWN: [&str; 3] = ["/server", "/apps", "/events"];

type Handler =
    Rc<dyn Fn(Asked, Arc<Front>, Arc<Registry>) -> LocalBoxFuture<'static, Answer<HttpResponse>>>;
type Describe = fn(&mut SchemaGenerator) -> Option<Value>;

struct Route {
    method: Method,
    path: &'static str,
    summary: &'static str,
    /// Those that it has beyond what all have.
    refusals: &'static [u16],
    query: schemars::Schema,
    body: Describe,
    body_limit: usize,
    reply: (StatusCode, Describe),
    handler: Handler,
}

fn route<Q, B, R, F>(
    method: Method,
    path: &'static str,
    handle: fn(Call<Q, B>) -> F,
    refusals: &'static [u16],
    summary: &'static str,
) -> Route
where
    Q: DeserializeOwned + JsonSchema + 'static,
    B: Body,
    R: Reply,
    F: Future<Output = Answer<R>> + 'static,
{
    let handler: Handler = Rc::new(move |mut asked, front, registry| {
        Box::pin(async move {
            let query = read_query(&asked.query)?;
            let body = B::parse(std::mem::take(&mut asked.body))?;
            handle(Call {
                registry,
                front,
                asked,
                query,
                body,
            })
            .await
            .map(R::respond)
        })
    });
    Route {
        method,
        path,
        summary,
        refusals,
        query: schemars::schema_for!(Q),
        body: B::describe,
        body_limit: B::LIMIT,
        reply: (R::STATUS, R::describe),
        handler,
    }
}

impl Route {
    fn key(&self) -> (String, String) {
        (self.method.to_string(), self.path.to_owned())
    }

    async fn serve(
        &self,
        request: HttpRequest,
        payload: Payload,
        front: Arc<Front>,
    ) -> Answer<HttpResponse> {
        let may_change = request.extensions().get() == Some(&Access::Change);
        let asked = Asked {
            route: self.key(),
            parts: request
                .match_info()
                .iter()
                .map(|(name, part)| (name.to_owned(), part.to_owned()))
                .collect(),
            query: request.query_string().to_owned(),
            idempotency_key: request
                .headers()
                .get("idempotency-key")
                .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned()),
            may_change,
            body: read_body(&request, payload, self.body_limit).await?,
        };
        match OWN.contains(&self.path) {
            true => (self.handler)(asked, front.clone(), front.registry()).await,
            false => forward::to_leader(&self.handler, asked, front).await,
        }
    }
}

#[rustfmt::skip]
fn table() -> Vec<Route> {
    use Method as M;
    vec![
        route(M::GET, "/server", pipelines::server, &[], "The server's version, and what the caller may do"),
        route(M::GET, "/nodes", pipelines::nodes, &[], "The nodes of the cluster, the oldest first, or this server alone"),
        route(M::GET, "/apps", pipelines::apps, &[], "The apps, with the schemas of their parameters"),
        route(M::GET, "/events", events::stream, &[404, 429], "Server-sent events, each second and at each change"),
        route(M::GET, "/pipelines", pipelines::list, &[], "All pipelines, by name"),
        route(M::POST, "/pipelines", pipelines::create, &[409], "Stores a pipeline and starts it"),
        route(M::GET, "/pipelines/{name}", pipelines::show, &[], "One pipeline"),
        route(M::DELETE, "/pipelines/{name}", pipelines::delete, &[409], "Deletes a pipeline that is not running, with its state but not its output"),
        route(M::POST, "/pipelines/{name}/stop", pipelines::stop, &[409], "Stops it at a checkpoint, and waits up to 20 s for that"),
        route(M::POST, "/pipelines/{name}/start", pipelines::start, &[409], "Resumes it from its latest checkpoint"),
        route(M::POST, "/pipelines/{name}/rescale", pipelines::rescale, &[409], "Stops a running pipeline and starts it at another parallelism"),
        route(M::GET, "/pipelines/{name}/graph", inspect::graph, &[], "Its operators, actors and channels, as they are now"),
        route(M::GET, "/pipelines/{name}/layout", inspect::layout, &[409], "Where to draw its operators and edges"),
        route(M::GET, "/pipelines/{name}/history", inspect::history, &[], "Its last five minutes, and an actor's last two"),
        route(M::GET, "/pipelines/{name}/restarts", inspect::restarts, &[], "The latest 100 restarts of its run, newest first"),
        route(M::GET, "/pipelines/{name}/checkpoints", inspect::checkpoints, &[], "The latest 100 checkpoints of its run, newest first"),
        route(M::GET, "/pipelines/{name}/tap", inspect::tap, &[409, 422, 429], "The next few records on a channel"),
        route(M::GET, "/pipelines/{name}/state/{operator}/{key}", inspect::state, &[409, 422], "A key's state, in an operator that exposes it"),
        route(M::POST, "/pipelines/{name}/sources/{source}", records::post, &[409, 429], "Gives records to a source that reads `api://`, and answers once they are in its \
             journal"),
        route(M::GET, "/pipelines/{name}/dead-letters", letters::list, &[409, 422], "Its dead letters, newest first"),
        route(M::POST, "/pipelines/{name}/dead-letters/{id}/resend", letters::resend, &[409], "Sends a dead letter in again at its source, and answers once a checkpoint covers it"),
        route(M::GET, "/pipelines/{name}/savepoints", savepoints::list, &[], "Its savepoints"),
        route(M::POST, "/pipelines/{name}/savepoints", savepoints::create, &[409], "Keeps its state as it is now under a name"),
        route(M::DELETE, "/pipelines/{name}/savepoints/{savepoint}", savepoints::delete, &[409], "Deletes a savepoint"),
        route(M::POST, "/pipelines/{name}/savepoints/{savepoint}/restore", savepoints::restore, &[409], "Has a pipeline that is not running go on from a savepoint at its next start"),
    ]
}

fn wrong_method(allowed: &str) -> HttpResponse {
    let mut response = Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        format_args!("this path takes {allowed}"),
    )
    .response();
    allowed
        .parse()
        .into_iter()
        .for_each(|allowed| _ = response.headers_mut().insert(header::ALLOW, allowed));
    response
}

async fn scrape(front: Data<Front>) -> HttpResponse {
    match tejo_core::unblock(move || metrics::scrape(&front)).await {
        Ok(text) => HttpResponse::Ok()
            .content_type(prometheus::TEXT_FORMAT)
            .body(text),
        Err(cause) => Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause).response(),
    }
}

/// Only a new process gets back the thread of a hung actor.
async fn health() -> HttpResponse {
    match tejo_core::engine::hung_actor() {
        Some(hang) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, hang).response(),
        None => HttpResponse::Ok()
            .content_type("text/plain; charset=utf-8")
            .body("ok\n"),
    }
}

async fn readiness(front: Data<Front>) -> HttpResponse {
    match front.unreadiness() {
        Some(why) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, why).response(),
        None => HttpResponse::Ok()
            .content_type("text/plain; charset=utf-8")
            .body("ok\n"),
    }
}

pub(crate) fn configure(config: &mut ServiceConfig) {
    let routes = table();
    let document = openapi::document(&routes);
    let routes: Vec<_> = routes.into_iter().map(Rc::new).collect();
    for same in routes.chunk_by(|a, b| a.path == b.path) {
        let allowed = same
            .iter()
            .map(|route| route.method.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let resource = web::resource(format!("{PREFIX}{}", same[0].path))
            .default_service(web::to(move || std::future::ready(wrong_method(&allowed))));
        config.service(same.iter().fold(resource, |resource, route| {
            let route = route.clone();
            resource.route(web::method(route.method.clone()).to(
                move |request, payload, front: Data<Front>| {
                    let route = route.clone();
                    async move {
                        route
                            .serve(request, payload, front.into_inner())
                            .await
                            .unwrap_or_else(|problem| problem.response())
                    }
                },
            ))
        }));
    }
    let readable = || {
        web::route()
            .guard(actix_web::guard::Any(actix_web::guard::Get()).or(actix_web::guard::Head()))
    };
    config.route(
        &format!("{PREFIX}/openapi.json"),
        readable().to(move || std::future::ready(HttpResponse::Ok().json(&document))),
    );
    config
        .route("/metrics", readable().to(scrape))
        .route("/healthz", readable().to(health));
    config.route("/readyz", readable().to(readiness));
    for (path, kind, text) in assets::FILES {
        config.route(
            path,
            readable()
                .to(move || std::future::ready(HttpResponse::Ok().content_type(*kind).body(*text))),
        );
    }
    let missing = format!("there is no such route; {PREFIX}/openapi.json lists them");
    config.default_service(web::to(move || {
        std::future::ready(Problem::not_found(&missing).response())
    }));
}
