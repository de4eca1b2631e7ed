//! Kafka, through librdkafka. Its calls that wait for a broker block, and so does dropping a
//! client.

mod client;
mod errors;
mod limits;
mod monitor;
mod read_back;
mod resume;
mod source;
mod topic;
mod writer;

use rdkafka::message::{BorrowedHeaders, Header, Headers};
pub(super) use source::TopicSource;
use tejo_core::engine::catch_panic;
pub(super) use writer::Writer;

/// The header that holds a message's id.
const ID_HEADER: &str = "message-id";

/// A message's header by its number. rdkafka panics at a name that is not UTF-8, and such a header
/// is left out.
fn header(headers: &BorrowedHeaders, index: usize) -> Option<Header<'_, &[u8]>> {
    catch_panic(|| headers.try_get(index)).ok()?
}
