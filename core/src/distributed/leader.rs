//! One deployment across nodes, as its leader sees it.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Allocation, ClusterEvent, Release,
    mesh::Mesh,
    protocol::{Assignment, WorkerMessage, malformed},
    resources::{ResourceRequest, graph_signature},
};
use crate::{
    base::{Error, Result},
    job::{PoisonTracker, Run},
    runtime::{ControlMessage, Deployment, Recipients, TaskEvent, TaskReport},
    state::CheckpointPointer,
};

pub(crate) struct DistributedDeployment {
    run: Arc<Run>,
    mesh: Arc<Mesh>,
    heard: UnboundedReceiver<ClusterEvent>,
    dismiss: Option<Release>,
    faulty_worker: Option<(usize, String)>,
    /// No actor is told anything while a share could not yet take its messages.
    unready: usize,
    held: Vec<WorkerMessage>,
    alive: usize,
}

impl DistributedDeployment {
    pub(crate) fn new(
        run: &Arc<Run>,
        allocation: Allocation,
        demand: &ResourceRequest,
        pointer: CheckpointPointer,
    ) -> Self {
        let Allocation {
            names,
            connections,
            placement,
            events: heard,
            release: dismiss,
        } = allocation;
        let placement: Vec<_> = demand
            .chain_of
            .iter()
            .map(|chain| placement[*chain].clone())
            .collect();
        let assignment = WorkerMessage::Assign(Box::new(Assignment {
            graph: graph_signature(&run.plan),
            names: names.clone(),
            placement: placement.clone(),
            pointer,
            recovery_options: run.recovery_options.lock().clone(),
            poison_trackers: run
                .poison_trackers
                .iter()
                .map(PoisonTracker::exported)
                .collect(),
            retries_connectors: run.retries_connectors(),
        }));
        for connection in connections.iter() {
            assignment.send(&**connection);
        }
        let unready = connections.len();
        let alive = placement.iter().map(Vec::len).sum();
        let mesh = Mesh::new(None, names, placement, connections);
        *run.mesh.lock() = Some(mesh.clone());
        Self {
            run: run.clone(),
            mesh,
            heard,
            dismiss: Some(dismiss),
            faulty_worker: None,
            unready,
            held: Vec::new(),
            alive,
        }
    }

    fn send_held(&mut self) {
        for message in self.held.extract_if(.., |_| self.unready == 0) {
            for connection in &self.mesh.connections {
                message.send(&**connection);
            }
        }
    }

    fn hear(&mut self, message: WorkerMessage) -> Result<Option<TaskReport>> {
        match message {
            WorkerMessage::Ready => {
                self.unready = self.unready.saturating_sub(1);
                self.send_held();
            }
            WorkerMessage::Refused {
                worker,
                error,
                is_node_fault,
            } => {
                let error = error.at(format_args!(
                    "node `{}`",
                    self.mesh.names.get(worker).map_or("", String::as_str)
                ));
                self.faulty_worker = is_node_fault.then(|| (worker, error.to_string()));
                return Err(if is_node_fault {
                    Error::interrupted(error)
                } else {
                    error
                });
            }
            WorkerMessage::Metrics(delta) => delta.add_to(&self.run),
            WorkerMessage::Reply { id, result } => self.mesh.receive_reply(id, result),
            WorkerMessage::Report(mut report)
                if self
                    .mesh
                    .placement
                    .get(report.operator)
                    .is_some_and(|all| report.instance < all.len()) =>
            {
                match &mut report.event {
                    TaskEvent::Exited => self.alive -= 1,
                    TaskEvent::Failed(failure) => {
                        failure.error =
                            self.placed(report.operator, report.instance, &failure.error)
                    }
                    _ => {}
                }
                return Ok(Some(report));
            }
            _ => return Err(malformed("it is not for a leader")),
        }
        Ok(None)
    }

    fn placed(&self, operator: usize, instance: usize, error: &Error) -> Error {
        let name = self.mesh.name_of(operator, instance);
        let id = &self.run.plan.operators[operator].id;
        let may_be_elsewhere = error.to_string().ends_with("check the path")
            && !self.run.plan.settings.pins.contains_key(id);
        let placed = error.clone().at(format_args!("on node `{name}`"));
        if !may_be_elsewhere {
            return placed;
        }
        let remedy = format!(
            "if it is only on some nodes, pin the operator to those with `pin = [\"{id}=LABEL\"]`"
        );
        Error::new(error.kind(), format!("{placed}, and {remedy}"))
    }
}

#[async_trait(?Send)]
impl Deployment for DistributedDeployment {
    fn tell(&mut self, control: ControlMessage, recipients: Recipients) {
        let isolating = (0..self.run.poison_trackers.len())
            .filter(|operator| self.run.poison_trackers[*operator].is_isolating());
        self.held.push(WorkerMessage::Control(
            control,
            recipients,
            isolating.collect(),
        ));
        self.send_held();
    }

    async fn next_report(&mut self) -> Result<Option<TaskReport>> {
        while self.alive > 0 {
            let report = match self
                .heard
                .recv()
                .await
                .unwrap_or_else(|| ClusterEvent::Lost("this node no longer leads".into()))
            {
                ClusterEvent::Message(bytes) => self.hear(WorkerMessage::read(&bytes)?.0)?,
                ClusterEvent::Lost(what) => return Err(Error::interrupted(what)),
                ClusterEvent::Rebalance => Some(TaskReport {
                    operator: 0,
                    instance: 0,
                    event: TaskEvent::WantsRebalance,
                }),
            };
            if report.is_some() {
                return Ok(report);
            }
        }
        Ok(None)
    }

    /// It does not wait for the shares to end, because a frozen one would not. The next epoch shuts
    /// them out.
    async fn abort(&mut self) {}
}

impl Drop for DistributedDeployment {
    fn drop(&mut self) {
        for wire in self.run.wires.iter().flatten() {
            wire.channel.set_depth(0);
        }
        self.mesh.close();
        if let Some(dismiss) = self.dismiss.take() {
            dismiss(self.faulty_worker.take());
        }
    }
}
