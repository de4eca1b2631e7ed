//! What the connectors of message brokers have in common: how they connect, some options, and one
//! sink that makes any of them exactly-once.

mod connection;
mod options;
mod sink;

use std::hash::{BuildHasher, RandomState};

pub use connection::{Certificates, ConnectionSettings, TlsOptions};
pub use options::{DeliveryOptions, KeyOptions, OnLoss, UntilOptions};
pub use sink::{Broker, Confirmation, PendingCommit, Refused};

/// One read takes no more than about this from a broker.
pub const READ_BYTES: usize = 1 << 20;

/// A random name that nothing else has, of 24 hexadecimal digits.
pub fn unique_id() -> String {
    // The standard library's keys come from the operating system, and no test can seed them.
    let random = || RandomState::new().hash_one(());
    format!("{:016x}{:08x}", random(), random() as u32)
}
