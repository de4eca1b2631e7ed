//! The headers of Kafka messages.

use rdkafka::message::{BorrowedHeaders, Header, Headers};
use tejo_core::engine::catch_panic;

/// The header that holds a message's id.
pub(crate) const ID_HEADER: &str = "message-id";

/// A message's header by its number. rdkafka panics at a name that is not UTF-8, and such a header
/// is left out.
pub(crate) fn header(headers: &BorrowedHeaders, index: usize) -> Option<Header<'_, &[u8]>> {
    catch_panic(|| headers.try_get(index)).ok()?
}
