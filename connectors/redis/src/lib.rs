//! Redis 6.2 or later, and Valkey. Every source, sink and lookup has its own connection, so a
//! blocking read delays nothing else.

mod client;
mod connector;
mod keys;
mod list;
mod options;
mod pusher;
mod stream;

pub use keys::RedisKeys;
