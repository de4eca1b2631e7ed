//! Remembers the last error that librdkafka has reported in the background.
//!
//! A call that fails often says only that it timed out. The cause, such as a refused login, goes to
//! the client's error callback instead.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode as Code},
};

/// The context of all of librdkafka's clients. Its clones share the error.
#[derive(Clone, Default)]
pub(crate) struct LastError {
    reported: Arc<Mutex<Option<ReportedError>>>,
}

pub(super) struct ReportedError {
    pub(super) code: Code,
    pub(super) reason: String,
}

impl LastError {
    pub(super) fn take(&self) -> Option<ReportedError> {
        self.reported.lock().take()
    }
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
            Some(Code::Authentication) if is_interrupted_login(reason) => {
                Code::BrokerTransportFailure
            }
            Some(code) => code,
        };
        let reason = reason.to_owned();
        *self.reported.lock() = Some(ReportedError { code, reason });
    }
}

impl ConsumerContext for LastError {}

/// Whether a login failed because its connection was lost. librdkafka gives that the same code as a
/// login that was refused, so only the text tells them apart.
fn is_interrupted_login(reason: &str) -> bool {
    reason.contains("handshake failed: Local: ") || reason.contains("Disconnected")
}
