//! Errors as RFC 9457 has them.

use std::fmt::Display;

use actix_web::{
    HttpResponse,
    http::{StatusCode, header},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::{Error, ErrorKind};

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

pub(crate) type Answer<T> = Result<T, Problem>;

/// Why a request was refused.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Problem {
    /// Always `about:blank`, so the status says what kind of problem it is.
    r#type: String,
    /// The name of the status.
    title: String,
    pub(crate) status: u16,
    /// The cause and the remedy.
    pub(crate) detail: String,
    /// The field at fault, such as `params.window`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) field: Option<String>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        // It may quote what was sent, which can be as long as a body.
        let detail = detail.to_string().chars().take(2000).collect();
        Self {
            r#type: "about:blank".into(),
            title,
            status: status.as_u16(),
            detail,
            field: None,
        }
    }

    pub(crate) fn invalid(field: &str, detail: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail).about(field)
    }

    pub(crate) fn not_found(detail: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub(crate) fn conflict(detail: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub(crate) fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub(crate) fn too_many(detail: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
    }

    /// A pipeline's answer: a usage error is the fault of `field`, and any other is due to the
    /// state that it is in.
    pub(crate) fn refused(field: &str, error: &Error) -> Self {
        if error.kind() == ErrorKind::Usage {
            Self::invalid(field, error)
        } else {
            Self::conflict(error)
        }
    }

    pub(crate) fn about(self, field: &str) -> Self {
        let field: String = field.chars().take(200).collect();
        Self {
            detail: format!("{field}: {}", self.detail),
            field: Some(field),
            ..self
        }
    }

    pub(crate) fn response(&self) -> HttpResponse {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = HttpResponse::build(status);
        match status {
            StatusCode::UNAUTHORIZED => {
                response.insert_header((header::WWW_AUTHENTICATE, "Bearer"))
            }
            StatusCode::TOO_MANY_REQUESTS => response.insert_header((header::RETRY_AFTER, "1")),
            _ => &mut response,
        };
        response.content_type(MEDIA_TYPE).json(self)
    }
}

/// A failure of the server's own, such as a full disk, or of its cluster.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Interrupted {
            Self::unavailable(error)
        } else {
            Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
        }
    }
}
