//! The connector for `kafka://` and `kafkas://` endpoints, built on librdkafka.
//!
//! # Guarantees
//!
//! **The source reads each committed message exactly once.** The offsets of all partitions are in
//! the checkpoint, and the source assigns the partitions to itself instead of joining a group. It
//! commits offsets to the group only for lag monitors and for a later run without state.
//!
//! - It skips no message silently. Before it resumes, it checks that retention has deleted nothing
//!   unread and that the topic has not been created anew (`source::resume`).
//! - A partition counts as idle only while the brokers confirm that it holds nothing more. So an
//!   outage or an open transaction does not make the backlog late (`source::monitor`).
//!
//! **The sink writes each record exactly once**, unless it has `delivery=at-least-once` or the
//! pipeline has no state folder. Messages wait in the checkpoint, and are produced in transactions
//! once that is published (`sink`).
//!
//! - If the outcome of a commit is unknown, the sink reads the end of the topic back and sends only
//!   what is missing (`sink::read_back`).
//! - A record that the topic would refuse becomes a dead letter before it enters a checkpoint,
//!   where it would fail every attempt to commit (`sink::limits`).
//!
//! # Threads
//!
//! librdkafka's calls that wait for a broker block, and so does dropping a client. Both are kept
//! off the actors' threads, with `unblock` and `BlockingDrop`.

mod blocking_drop;
mod client;
mod connector;
mod headers;
mod options;
mod sink;
mod source;
