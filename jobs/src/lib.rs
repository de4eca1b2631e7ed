//! Stored jobs and their lives. It knows nothing of HTTP.
//!
//! Depend on the `tejo` crate, which re-exports what is meant for users.

mod apps;

pub use apps::{
    AppSchema, Apps, Job, Launch, MAX_PARALLELISM, NAME_PATTERN, Refusal, did_you_mean,
};
