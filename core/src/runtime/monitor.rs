//! The closer look at a running pipeline that a server needs.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;

use super::{Handle, Mail, Request, run::Run};
use crate::{Blueprint, DeadLetter, Error, Result, channel::Tap, connect::Inlet, metrics::Latencies};

/// Nothing that is done through it holds up the pipeline, or waits for long inside it.
#[derive(Clone)]
pub struct Monitor(Arc<Run>);

/// Whether both look at the same run.
impl PartialEq for Monitor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

fn unanswered() -> Error {
    Error::retryable("the pipeline ended or restarted before it could answer")
}

impl Monitor {
    /// Of the pipeline with this handle.
    pub fn of(handle: &Handle) -> Self {
        Self(handle.run.clone())
    }

    /// Whether it has stopped, finished or failed, and so has let go of its state folder.
    pub fn has_ended(&self) -> bool {
        self.0.status.lock().ran_for.is_some()
    }

    /// Why it failed.
    pub fn failure(&self) -> Option<Error> {
        self.0.status.lock().failure.clone()
    }

    /// Its graph.
    pub fn blueprint(&self) -> Blueprint {
        Blueprint::of(&self.0.plan)
    }

    /// Its state folder.
    pub fn state_dir(&self) -> Option<std::path::PathBuf> {
        self.0.plan.settings.state_dir.clone()
    }

    /// All latencies of this run.
    pub fn latencies(&self) -> Latencies {
        self.0.latencies()
    }

    /// The file that its dead letters go to.
    pub fn dead_letter_file(&self) -> Option<std::path::PathBuf> {
        let after = self.0.plan.nodes.iter().filter(|node| node.after_dead_letters);
        after.flat_map(|node| &node.def.spec.writes).next().cloned()
    }

    /// The dead letters that it keeps itself, if they have no sink.
    pub fn kept_dead_letters(&self) -> Option<Vec<DeadLetter>> {
        let has_sink = self.0.plan.nodes.iter().any(|node| node.after_dead_letters && node.def.spec.role.is_sink());
        (!has_sink).then(|| self.0.status.lock().dead_letters.clone())
    }

    /// The inlet of a source, if it has one.
    pub fn inlet(&self, source: &str) -> Option<Inlet> {
        self.0.plan.settings.inlets.get(source).cloned()
    }

    /// Taps the channels between two actors or operators for `count` records, if there are any such channels.
    pub fn tap(&self, from: &str, to: &str, count: usize) -> Option<Tap> {
        let (plan, tap) = (&self.0.plan, Tap::new(count));
        let is = |name: &str, node: usize, instance: usize| {
            name == plan.nodes[node].id || name == self.0.actor_id(node, instance)
        };
        let edges =
            plan.edges.iter().zip(&self.0.wires).filter(|(edge, _)| from.starts_with(&plan.nodes[edge.from].id));
        let wires = edges.flat_map(|(edge, wires)| {
            wires.iter().filter(|wire| is(from, edge.from, wire.sender) && is(to, edge.to, wire.receiver))
        });
        (wires.map(|wire| wire.channel.taps.add(&tap)).count() > 0).then_some(tap)
    }

    /// Posts a request to each instance of an operator.
    fn ask<A>(&self, operator: &str, request: impl Fn(oneshot::Sender<A>) -> Request) -> Vec<oneshot::Receiver<A>> {
        let (node, mailboxes) =
            (self.0.plan.nodes.iter().position(|node| node.id == operator), self.0.mailboxes.lock());
        let post = |mailbox: &super::Mailbox| {
            let (sender, answer) = oneshot::channel();
            mailbox.post(Mail::Request(request(sender)));
            answer
        };
        node.and_then(|node| mailboxes.get(node)).into_iter().flatten().map(post).collect()
    }

    /// The state of a key, in an operator that exposes it. It may be ahead of the latest checkpoint.
    pub async fn state(&self, operator: &str, key: &str) -> Result<Option<Value>> {
        let answers = self.ask(operator, |answer| Request::State(key.to_owned(), answer));
        let mut found = if answers.is_empty() { Err(unanswered()) } else { Ok(None) };
        for answer in answers {
            found = answer.await.map_err(|_| unanswered())?;
            if found != Ok(None) {
                break;
            }
        }
        found
    }

    /// Has a source give a record, in a partition of its own. It returns once a checkpoint covers that.
    pub async fn resend(&self, source: &str, record: Value) -> Result {
        let answer = self.ask(source, |answer| Request::Resend(record.clone(), answer)).pop().ok_or_else(unanswered)?;
        answer.await.map_err(|_| unanswered())?
    }
}
