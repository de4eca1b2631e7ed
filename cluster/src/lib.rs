//! Tejo's cluster layer: membership, leader election, placement, the links between nodes, and
//! shared storage.
//!
//! Depend on the `tejo` crate, whose `serve` command uses this one. The messages that nodes
//! exchange about a running pipeline are defined in `tejo_core`; this crate only carries them.
//!
//! Every node runs the same program and is a *worker*, which runs actors as Flink's TaskManager
//! does. One node is also the *leader*, which supervises all pipelines as Flink's JobManager does.
//! A *deployment* is one attempt to run a pipeline on a fixed set of workers. The loss of any of
//! those workers, or of a link between them, ends the whole deployment.
//!
//! # Modules
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `settings`, `crypto`, `threads` | Configuration, the TLS provider, and the crate's threads |
//! | `etcd` | Leases, reads and transactions, behind a trait |
//! | `membership` | This node's lease, the list of members, and **leader election** |
//! | `storage` | The object store, and the metadata in etcd with its **fencing** |
//! | `transport` | Frames, the links that carry them, and TLS |
//! | `worker` | The parts of deployments that run on this node |
//! | `leader` | The state of a term: workers, deployments and placement |
//! | `node` | Passes events between the above, and states the rules for their locks |
//! | `startup` | Builds a node on the real etcd, store and network |
//! | `simulation` | Tests whole clusters on simulated ones, under seeded faults |

mod crypto;
mod etcd;
mod leader;
mod membership;
mod node;
mod settings;
#[cfg(test)]
mod simulation;
mod startup;
mod storage;
mod threads;
mod transport;
mod worker;

pub use settings::Settings;
pub use startup::open;
pub use transport::make_certificates;
