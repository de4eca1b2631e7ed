//! The job manager: it stores jobs, and starts, stops and resumes them. It knows nothing of HTTP.
//!
//! A [`Job`] is a name, an app and the app's parameters. Each start builds a new pipeline from it,
//! and that is one [`JobRun`]. Users know a job by its pipeline, so messages say "pipeline".
//!
//! | Type | Is |
//! |---|---|
//! | [`JobManager`] | One for each server. In a cluster, it takes over when its node leads. |
//! | [`JobRegistry`] | The jobs of one server or leader term, and the operations on them. |
//! | [`ManagedJob`] | One job in a registry, with its latest run. |
//! | [`JobView`] | A consistent reading of a job's status, counters and rates. |
//! | [`Apps`] | What the program supplies to turn a job into a pipeline. |
//!
//! The manager spawns local tasks, so its async functions must run on an actix runtime.
//!
//! Depend on the `tejo` crate, which re-exports what is meant for users.

mod apps;
mod config;
mod connectors;
mod dead_letter_log;
pub mod dead_letters;
mod definition;
mod did_you_mean;
mod error;
mod factory;
mod history;
mod job;
mod log;
mod managed;
mod manager;
mod registry;
pub mod savepoints;
mod store;
mod view;

pub use apps::{AppSchema, Apps, BuildContext, COMMON_PARAM_MARKER, ParamError};
pub use config::ServerConfig;
pub use connectors::{ConnectorCatalogue, ConnectorDescription, FormatDescription};
pub use did_you_mean::did_you_mean;
pub use error::{JobError, JobResult};
pub use history::{ActorRates, ActorSample, ChannelRates, History, Latency, Sample, is_replay};
pub use job::{Job, JobStatus, MAX_PARALLELISM, NAME_PATTERN};
pub use managed::{JobRun, ManagedJob};
pub use manager::{JobManager, LOCAL_NODE};
pub use registry::{JobRegistry, StateChanges};
pub use view::JobView;
