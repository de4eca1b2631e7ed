//! Any node of a cluster answers the API, by passing requests to the leader over the link between
//! them.

use std::{sync::Arc, time::Duration};

use actix_web::{
    HttpResponse,
    body::to_bytes,
    http::{StatusCode, header::HeaderName},
    web::Bytes,
};
use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, ErrorKind, Result,
    spread::{Cluster, LeaderTerm},
};
use tokio::time::Instant;

use super::{Handler, call::Asked, table};
use crate::{
    front::Front,
    problem::{Answer, Problem},
};

/// How long a request waits for a leader, which is long enough for one to be replaced.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) struct Answered {
    pub(super) status: u16,
    headers: Vec<(String, String)>,
    pub(super) body: Bytes,
}

pub(super) async fn ask(cluster: &dyn Cluster, asked: &Asked) -> Result<Answered> {
    let answer = cluster
        .ask_leader(rmp_serde::to_vec(asked).map_err(Error::permanent)?.into())
        .await?;
    rmp_serde::from_slice(&answer).map_err(Error::permanent)
}

pub(super) async fn to_leader(
    handler: &Handler,
    asked: Asked,
    front: Arc<Front>,
) -> Answer<HttpResponse> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let (None, Some(cluster)) = (front.leading(), &front.cluster) else {
            return handler(asked, front.clone(), front.registry()).await;
        };
        match ask(&**cluster, &asked).await {
            Ok(Answered {
                status,
                headers,
                body,
            }) => {
                let mut response = HttpResponse::build(
                    StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY),
                );
                headers
                    .into_iter()
                    .for_each(|header| _ = response.insert_header(header));
                return Ok(response.body(body));
            }
            Err(cause) if cause.kind() != ErrorKind::Retryable && asked.route.0 != "GET" => {
                return Err(Problem::unavailable(format_args!(
                    "{cause}; it may or may not have been done, so look before you repeat it"
                )));
            }
            Err(cause) if Instant::now() >= deadline || front.is_closed() => {
                return Err(Problem::unavailable(format_args!(
                    "{cause}; nothing was done, so try again or ask another node"
                )));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// Returns when the term is over. A question that is dropped is asked again, of the next leader.
pub(crate) async fn answer_questions(front: &Arc<Front>, term: &dyn LeaderTerm) {
    let routes = table();
    while let Some((question, answerer)) = term.next_request().await {
        let (Ok(asked), Some(registry)) =
            (rmp_serde::from_slice::<Asked>(&question), front.leading())
        else {
            continue;
        };
        let answer = routes
            .iter()
            .find(|route| route.key() == asked.route)
            .map(|route| (route.handler)(asked, front.clone(), registry));
        actix_rt::spawn(async move {
            let older = Problem::not_found("the leader runs a version that has no such route");
            let response = async { answer.ok_or(older)?.await }
                .await
                .unwrap_or_else(|problem| problem.response());
            let text = |(name, value): (&HeaderName, &actix_web::http::header::HeaderValue)| {
                Some((name.to_string(), value.to_str().ok()?.to_owned()))
            };
            let status = response.status().as_u16();
            let headers = response.headers().iter().filter_map(text).collect();
            let answered = Answered {
                status,
                headers,
                body: to_bytes(response.into_body()).await.unwrap_or_default(),
            };
            let _ = answerer.send(rmp_serde::to_vec(&answered).unwrap_or_default().into());
        });
    }
}
