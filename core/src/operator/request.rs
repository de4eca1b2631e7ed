//! What can be asked of a running operator from outside.

use serde_json::Value;
use tokio::sync::oneshot;

use crate::{base::Result, data::Resend};

/// It needs no credit, and is taken between two batches. An operator that it is not meant for drops
/// it.
pub enum Request {
    /// To a keyed step: the state of a key, which is given as text or as JSON.
    State(String, oneshot::Sender<Result<Option<Value>>>),
    /// To a source: gives this as one of its records, and answers when a checkpoint covers it.
    Resend(Resend, oneshot::Sender<Result>),
}
