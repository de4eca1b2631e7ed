//! Runs a plan.
//!
//! A [`Handle`] starts a *supervisor*, which runs one [`Deployment`] after another on an
//! [`ExecutionTarget`]. In each, a *coordinator* opens the actors and leads the checkpoints.
//!
//! Supervisor and coordinator are the same for one process and for a cluster. What differs is
//! behind [`ExecutionTarget`], [`Deployment`], [`JobGateway`], [`Network`] and the state backend.
//! This layer implements them for one process, and `distributed` does for a cluster.

mod coordinator;
mod coordinator_state;
mod deployment;
mod gateway;
mod handle;
mod messages;
mod monitor;
mod supervisor;
mod target;
mod task;
mod thread_pool;
mod wiring;

pub(crate) use deployment::{Deployment, DeploymentEnvironment, LocalDeployment};
pub(crate) use gateway::{JobGateway, LocalGateway, unanswered};
pub use handle::{Handle, Pending, Summary, checkpoint_now};
pub(crate) use messages::{ControlMessage, Recipients, Reporter, TaskEvent, TaskReport};
pub use monitor::Monitor;
pub(crate) use target::ExecutionTarget;
pub(crate) use task::{EncodedMail, Mail, Mailbox};
pub(crate) use thread_pool::default_executor;
pub(crate) use wiring::{ChannelEnd, Network};
