//! Reading and writing endpoints: files, folders, pipes, TCP, RabbitMQ, Redis and Kafka.
//!
//! A source only cuts its input into chunks of whole records, and the step after it decodes those on all cores. In
//! the same way, records are encoded on all cores and a sink only writes the blocks, in order.

#[cfg(any(feature = "rabbitmq", feature = "redis", feature = "kafka"))]
mod broker;
mod endpoint;
mod file;
mod format;
mod inlet;
mod message;
mod pool;
mod reader;
mod tcp;
mod writer;

#[cfg(feature = "redis")]
pub use broker::redis::RedisKeys;
pub use bytes::Bytes;
pub use endpoint::{Endpoint, IntoEndpoint, without_passwords};
pub use format::custom::{Format, parse_cell};
pub use message::Message;
pub use reader::{Reader, read, read_blocks, read_lines, read_messages};
pub use writer::{Writer, write, write_bytes, write_messages};
