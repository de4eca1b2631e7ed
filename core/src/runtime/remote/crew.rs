//! One deployment across nodes, as its leader sees it.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Allocation, ClusterEvent, Mesh, Release, ResourceRequest,
    demand::outline,
    protocol::{Assignment, Message, malformed},
};
use crate::{
    Error, Result,
    runtime::{Control, Event, Report, Troupe, Whom, careful::Watch, run::Run},
    state::CheckpointPointer,
};

pub(in crate::runtime) struct Crew {
    run: Arc<Run>,
    mesh: Arc<Mesh>,
    heard: UnboundedReceiver<ClusterEvent>,
    dismiss: Option<Release>,
    unfit: Option<(usize, String)>,
    /// No actor is told anything while a share could not yet take its messages.
    unready: usize,
    held: Vec<Message>,
    alive: usize,
}

impl Crew {
    pub(in crate::runtime) fn new(
        run: &Arc<Run>,
        enlisted: Allocation,
        demand: &ResourceRequest,
        head: CheckpointPointer,
    ) -> Self {
        let Allocation {
            names,
            connections: lines,
            placement,
            events: heard,
            release: dismiss,
        } = enlisted;
        let placement: Vec<_> = demand
            .chain_of
            .iter()
            .map(|chain| placement[*chain].clone())
            .collect();
        let assignment = Message::Assign(Box::new(Assignment {
            graph: outline(&run.plan),
            names: names.clone(),
            placement: placement.clone(),
            head,
            resumption: run.resumption.lock().clone(),
            watches: run.watches.iter().map(Watch::orders).collect(),
            is_patient: run.is_patient(),
        }));
        for line in lines.iter() {
            assignment.send(&**line);
        }
        let unready = lines.len();
        let alive = placement.iter().map(Vec::len).sum();
        let mesh = Mesh::new(None, names, placement, lines);
        *run.mesh.lock() = Some(mesh.clone());
        Self {
            run: run.clone(),
            mesh,
            heard,
            dismiss: Some(dismiss),
            unfit: None,
            unready,
            held: Vec::new(),
            alive,
        }
    }

    fn send_held(&mut self) {
        for message in self.held.extract_if(.., |_| self.unready == 0) {
            for line in &self.mesh.lines {
                message.send(&**line);
            }
        }
    }

    fn hear(&mut self, message: Message) -> Result<Option<Report>> {
        match message {
            Message::Ready => {
                self.unready = self.unready.saturating_sub(1);
                self.send_held();
            }
            Message::Refused {
                party,
                error,
                is_unfit,
            } => {
                let error = error.at(format_args!(
                    "node `{}`",
                    self.mesh.names.get(party).map_or("", String::as_str)
                ));
                self.unfit = is_unfit.then(|| (party, error.to_string()));
                return Err(if is_unfit {
                    Error::interrupted(error)
                } else {
                    error
                });
            }
            Message::Readings(readings) => readings.add_to(&self.run),
            Message::Reply { id, result } => self.mesh.hear_reply(id, result),
            Message::Report(mut report)
                if self
                    .mesh
                    .placement
                    .get(report.node)
                    .is_some_and(|all| report.instance < all.len()) =>
            {
                match &mut report.event {
                    Event::Exited => self.alive -= 1,
                    Event::Failed(failure) => {
                        failure.error = self.placed(report.node, report.instance, &failure.error)
                    }
                    _ => {}
                }
                return Ok(Some(report));
            }
            _ => return Err(malformed("it is not for a leader")),
        }
        Ok(None)
    }

    fn placed(&self, node: usize, instance: usize, error: &Error) -> Error {
        let name = self.mesh.name_of(node, instance);
        let id = &self.run.plan.nodes[node].id;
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
impl Troupe for Crew {
    fn tell(&mut self, control: Control, whom: Whom) {
        let careful =
            (0..self.run.watches.len()).filter(|node| self.run.watches[*node].is_careful());
        self.held
            .push(Message::Control(control, whom, careful.collect()));
        self.send_held();
    }

    async fn next_report(&mut self) -> Result<Option<Report>> {
        while self.alive > 0 {
            let report = match self
                .heard
                .recv()
                .await
                .unwrap_or_else(|| ClusterEvent::Lost("this node no longer leads".into()))
            {
                ClusterEvent::Message(bytes) => self.hear(Message::read(&bytes)?.0)?,
                ClusterEvent::Lost(what) => return Err(Error::interrupted(what)),
                ClusterEvent::Rebalance => Some(Report {
                    node: 0,
                    instance: 0,
                    event: Event::WantsMove,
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

impl Drop for Crew {
    fn drop(&mut self) {
        for wire in self.run.wires.iter().flatten() {
            wire.channel.set_depth(0);
        }
        self.mesh.close();
        if let Some(dismiss) = self.dismiss.take() {
            dismiss(self.unfit.take());
        }
    }
}
