//! The connector for `redis://` and `rediss://` endpoints: Redis 6.2 or later, and Valkey.
//!
//! # Guarantees
//!
//! They need a state folder, and hold as far as the server keeps its own data. A server that goes
//! back to an older snapshot gives items again, and has lost what was written since.
//!
//! **A source reads each item once.** Neither a list nor a consumer group can be rewound, so the
//! engine journals what a source reads, and the server forgets an item only after that.
//!
//! - A list's items are moved atomically to a second list, and deleted there once they are
//!   journaled. They are numbered, so after a crash the source knows which it already has (`list`).
//! - A stream's entries are acknowledged once they are journaled. Those that come again after a
//!   crash are recognised by their ids. Entries that are taken over from another consumer repeat if
//!   that one had journaled them (`stream`).
//!
//! **The sink writes each record exactly once**, unless it has `delivery=at-least-once`. Messages
//! wait in the checkpoint, and are written in transactions once that is published. Each transaction
//! also stores how far the commit has come, so a repeated commit goes on from there (`sink`).
//!
//! # Connections
//!
//! Every source, sink and lookup has its own connection, so a blocking read delays nothing else. A
//! server that is read-only, out of connections or at `maxmemory` is waited for, and a source still
//! drains one that is full.

mod client;
mod connector;
mod errors;
mod lag;
mod list;
mod lookup;
mod options;
mod sink;
mod stream;

pub use lookup::RedisKeys;
