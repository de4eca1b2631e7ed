//! What can be asked of a running operator from outside.

use serde_json::Value;
use tokio::sync::oneshot;

use crate::{
    base::Result,
    data::{KeyQuery, ListedKey, Resend},
};

/// A request to an operator instance. It needs no credit, and is handled between two batches. An
/// operator drops a request that is not meant for its kind.
pub enum Request {
    /// To a keyed operator: asks for the state of a key, which is given as text or as JSON.
    State(String, oneshot::Sender<Result<Option<Value>>>),
    /// To a keyed operator: asks for some of the keys that have state.
    Keys(KeyQuery, oneshot::Sender<Result<Vec<ListedKey>>>),
    /// To a source: emits a dead letter's record again, and answers when a checkpoint covers it.
    Resend(Resend, oneshot::Sender<Result>),
}
