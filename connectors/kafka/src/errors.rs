//! Turns librdkafka's errors into Tejo's, each with its kind and its remedy.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use tejo_core::Error;

use crate::client::Client;

/// Keeps the last thing that a client said was wrong. A call that fails often says only that it
/// timed out.
#[derive(Clone, Default)]
pub(crate) struct LastError {
    reported: Arc<Mutex<Option<(Code, String)>>>,
}

impl ClientContext for LastError {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = match error.rdkafka_error_code() {
            // None of these explains why another call failed.
            None
            | Some(Code::AllBrokersDown | Code::PartitionEOF | Code::GroupAuthorizationFailed) => {
                return;
            }
            Some(Code::Authentication) if is_cut_short(reason) => Code::BrokerTransportFailure,
            Some(code) => code,
        };
        *self.reported.lock() = Some((code, reason.to_owned()));
    }
}

impl ConsumerContext for LastError {}

/// librdkafka gives a login whose connection was lost the same code as a login that was refused.
/// Only the text differs.
fn is_cut_short(reason: &str) -> bool {
    ["handshake failed: Local: ", "Disconnected"]
        .iter()
        .any(|sign| reason.contains(sign))
}

pub(crate) fn code_of(cause: &KafkaError) -> Option<Code> {
    match cause {
        KafkaError::Transaction(cause) => Some(cause.code()),
        cause => cause.rdkafka_error_code(),
    }
}

/// Whether the error is about the connection to one broker, which librdkafka makes again by itself.
pub(crate) fn is_about_a_connection(cause: &KafkaError) -> bool {
    matches!(
        code_of(cause),
        Some(
            Code::BrokerTransportFailure
                | Code::Resolve
                | Code::OperationTimedOut
                | Code::Authentication
                | Code::SSL
        )
    )
}

/// Whether the code says no more than that no answer came.
fn is_unanswered(code: Option<Code>) -> bool {
    matches!(
        code,
        Some(
            Code::OperationTimedOut
                | Code::TimedOutQueue
                | Code::MessageTimedOut
                | Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
        )
    )
}

impl Client {
    /// The error for a call that failed. `doing` stands between "cannot" and the endpoint.
    pub(crate) fn failed(&self, doing: &str, cause: &KafkaError) -> Error {
        let (code, why) = match self.last_error.reported.lock().take() {
            Some((code, why)) if is_unanswered(code_of(cause)) => (Some(code), why),
            _ => (code_of(cause), cause.to_string()),
        };
        let text = format!("cannot {doing} {endpoint}: {why}", endpoint = self.endpoint);
        let permanent = |remedy: &str| Error::permanent(format!("{text}; {remedy}"));
        let retryable = |remedy: &str| Error::retryable(format!("{text}; {remedy}"));
        match code {
            Some(Code::Authentication | Code::SaslAuthenticationFailed) => {
                permanent(&format!("{}, and `sasl=`", self.server.login_remedy()))
            }
            Some(Code::TopicAuthorizationFailed) if self.creates_topic => permanent(
                "give the user the permissions Write and Read on the topic, and Create if it is \
                 new",
            ),
            Some(Code::TopicAuthorizationFailed) => {
                permanent("give the user the permission Read on the topic")
            }
            Some(Code::GroupAuthorizationFailed) => permanent(
                "give the user the permission Read on the group, or name another with `group=`",
            ),
            Some(Code::TransactionalIdAuthorizationFailed) => permanent(
                "give the user the permission Write on transactional ids that begin with \
                 `tejo-`, or add `delivery=at-least-once`",
            ),
            Some(Code::ClusterAuthorizationFailed) => {
                permanent("give the user the permission Write on the topic")
            }
            Some(Code::UnsupportedFeature) => {
                permanent("a broker without transactions needs `delivery=at-least-once`")
            }
            Some(Code::InvalidTransactionTimeout) => permanent(&format!(
                "raise the brokers' `transaction.max.timeout.ms` to {millis}, or add \
                 `delivery=at-least-once`",
                millis = self.transaction_timeout().as_millis()
            )),
            Some(
                Code::InvalidRecord
                | Code::InvalidTopic
                | Code::BadCompression
                | Code::NotImplemented,
            ) => Error::permanent(text),
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition) => {
                retryable("create the topic")
            }
            // librdkafka gives the broker's TLS alert only as text, and under the code of whatever
            // it was doing.
            _ if why.contains("alert certificate required")
                || why.contains("alert bad certificate") =>
            {
                retryable(
                    "give the client's certificate and key with `cert=FILE` and `cert_key=FILE`",
                )
            }
            Some(Code::SSL) if why.contains("certificate verify failed") => {
                retryable("name the authority that signed its certificate with `ca=FILE`")
            }
            _ if is_unanswered(code) || code == Some(Code::SSL) => {
                retryable("check the host and port, and whether it expects TLS or a login")
            }
            _ => Error::retryable(text),
        }
    }

    /// The error for a call that needs a connection and has none.
    pub(crate) fn not_open(&self) -> Error {
        Error::retryable(format!("{} is not open", self.endpoint))
    }
}
