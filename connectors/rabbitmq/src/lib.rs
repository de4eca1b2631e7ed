//! The connector for `amqp://` and `amqps://` endpoints: RabbitMQ by AMQP 0-9-1, through lapin.
//!
//! # Guarantees
//!
//! **The source loses no message**, if the pipeline has a state folder. A queue cannot be rewound,
//! so the engine journals what the source reads, and a delivery is acknowledged only once it is in
//! the journal (`source`).
//!
//! - A crash between journaling and acknowledging makes the broker deliver messages again. Those
//!   that have an id are recognised and dropped, and those without one repeat.
//! - A quorum queue drops a message that was returned to it too often, so the source takes care to
//!   return as few as it can (`source::subscription`).
//! - A stream is read by offset. Before the source resumes, it checks that the stream is the same
//!   one and that retention has removed nothing unread (`source::stream`).
//! - No message can make the connection fail. Frames that lapin cannot parse are repaired before it
//!   sees them (`transport::repair`).
//!
//! **The sink writes each record at least once.** It publishes persistent messages, and a
//! checkpoint waits for the broker's confirms (`sink`). AMQP cannot tell afterwards what an earlier
//! process has published, so there is no exactly-once.
//!
//! - A message keeps its id when it is sent again after a lost connection, so a consumer can drop
//!   the copy.
//! - A message that the broker cannot take or route is never dropped silently. It becomes a dead
//!   letter, or fails the pipeline if no message can be routed (`sink::route`).

mod client;
mod connector;
mod errors;
mod options;
mod protocol;
mod sink;
mod source;
mod transport;
