//! Turns librdkafka's errors into Tejo's, each with its kind and its remedy.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tejo_core::Error;

use super::Client;

/// The error's code, also for the errors of transactions.
pub(crate) fn code_of(cause: &KafkaError) -> Option<Code> {
    match cause {
        KafkaError::Transaction(cause) => Some(cause.code()),
        cause => cause.rdkafka_error_code(),
    }
}

/// Whether the error is about the connection to one broker, which librdkafka restores by itself.
pub(crate) fn is_connection_error(cause: &KafkaError) -> bool {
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
    /// The error for a call that failed: "cannot `action` ENDPOINT: reason; remedy".
    ///
    /// If the call only got no answer, the last error from the background gives the reason.
    pub(crate) fn error(&self, action: &str, cause: &KafkaError) -> Error {
        let error = match self.last_error.take() {
            Some(reported) if is_unanswered(code_of(cause)) => {
                self.classify(action, Some(reported.code), &reported.reason)
            }
            _ => self.classify(action, code_of(cause), &cause.to_string()),
        };
        error.with_source(cause.clone())
    }

    /// The error for a call that needs a connection and has none.
    pub(crate) fn not_open(&self) -> Error {
        Error::retryable(format!("{} is not open", self.endpoint))
    }

    fn classify(&self, action: &str, code: Option<Code>, reason: &str) -> Error {
        let text = format!("cannot {action} {}: {reason}", self.endpoint);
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
            _ => match certificate_remedy(code, reason) {
                Some(remedy) => retryable(remedy),
                None if is_unanswered(code) || code == Some(Code::SSL) => {
                    retryable("check the host and port, and whether it expects TLS or a login")
                }
                None => Error::retryable(text),
            },
        }
    }
}

/// The remedy for a failure that is about a certificate.
///
/// librdkafka passes OpenSSL's errors on only as text, and a broker's TLS alert comes under the
/// code of whatever call was under way. The text chooses only the remedy, not the error's kind.
fn certificate_remedy(code: Option<Code>, reason: &str) -> Option<&'static str> {
    if reason.contains("alert certificate required") || reason.contains("alert bad certificate") {
        Some("give the client's certificate and key with `cert=FILE` and `cert_key=FILE`")
    } else if code == Some(Code::SSL) && reason.contains("certificate verify failed") {
        Some("name the authority that signed its certificate with `ca=FILE`")
    } else {
        None
    }
}
