//! Reading and writing endpoints: files, folders, pipes, TCP, RabbitMQ, Redis, Kafka and tables.
//!
//! A source only cuts its input into chunks of whole records, and the step after it decodes those
//! on all cores. In the same way, records are encoded on all cores and a sink only writes the
//! blocks, in order.

#[cfg(any(feature = "rabbitmq", feature = "redis", feature = "kafka"))]
mod broker;
#[path = "../../formats/src/document/mod.rs"]
mod document;
pub(crate) mod endpoint;
mod file;
#[path = "../../formats/src/lib.rs"]
mod format;
#[path = "api.rs"]
mod inlet;
#[path = "../../formats/src/message.rs"]
mod message;
#[path = "../../formats/src/pool.rs"]
mod pool;
mod reader;
#[cfg(feature = "delta")]
#[path = "../delta/src/lib.rs"]
mod table;
mod tcp;
mod writer;

#[cfg(feature = "redis")]
pub use broker::redis::RedisKeys;
#[doc(no_inline)]
pub use bytes::Bytes;
pub use document::Document;
pub use endpoint::{Endpoint, IntoEndpoint};
pub use format::custom::{Format, parse_cell};
pub use message::Message;
pub use reader::{Reader, read, read_blocks, read_lines, read_messages};
#[cfg(feature = "delta")]
pub use table::{TableWriter, write_table};
pub use writer::{Writer, write, write_bytes, write_messages};
