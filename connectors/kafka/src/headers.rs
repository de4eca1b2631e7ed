//! The headers that Tejo sets on Kafka messages, and a safe way to read headers.

use rdkafka::message::{BorrowedHeaders, Header, Headers};
use tejo_core::engine::catch_panic;

/// The header that holds a message's id.
pub(crate) const ID_HEADER: &str = "message-id";

/// The last header of each message that is written exactly once. Its value says which commit and
/// which transaction the message belongs to.
pub(crate) const COMMIT_HEADER: &str = "tejo-commit";

/// The header with this index, or `None` if its name is not UTF-8. rdkafka panics at such a name.
pub(crate) fn header_at(headers: &BorrowedHeaders, index: usize) -> Option<Header<'_, &[u8]>> {
    catch_panic(|| headers.try_get(index)).ok()?
}
