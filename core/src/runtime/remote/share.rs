//! One node's part in one deployment: it runs that node's actors, and stands between them and the
//! other nodes.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::{sync::mpsc::UnboundedReceiver, time::MissedTickBehavior};

use super::{
    Call, Connection, Mesh,
    demand::outline,
    protocol::{Assignment, Message, encoded, malformed},
    readings::Told,
};
use crate::{
    Error, Fence, Pipeline, Result, State,
    connect::IngestQueue,
    graph::Plan,
    runtime::{
        Control, Event, Executor, Monitor, Report, Troupe, deployment::Deployment, run::Run,
        unblock,
    },
    state::{CheckpointStore, ClusterStorage, Store},
};

/// The leader samples once a second, and so always sees four of these.
const READINGS: Duration = Duration::from_millis(250);

/// What a node that has been enlisted is given.
pub struct WorkerAssignment {
    /// Which party it is.
    pub worker: usize,
    /// By party.
    pub connections: Vec<Arc<dyn Connection>>,
    /// To the leader.
    pub leader: Arc<dyn Connection>,
    /// From the leader and all parties. The share ends when it is closed.
    pub inbox: UnboundedReceiver<Bytes>,
    /// Where state is kept.
    pub storage: ClusterStorage,
}

/// Runs a share, and returns when its actors are gone.
pub async fn run_worker(pipeline: Result<Pipeline>, mut seat: WorkerAssignment) {
    let Some(first) = seat.inbox.recv().await else {
        return;
    };
    let fitting = match Message::read(&first) {
        Ok((Message::Assign(assignment), _)) => {
            fit(pipeline, &assignment, seat.connections.len()).map(|plan| (plan, *assignment))
        }
        _ => Err(malformed("it is no assignment")),
    };
    let leader = seat.leader.clone();
    let party = seat.worker;
    let is_unfit = fitting.is_err();
    if let Err(error) = async { WorkerDeployment::run(fitting?, seat).await }.await {
        Message::Refused {
            party,
            error,
            is_unfit,
        }
        .send(&*leader);
    }
}

/// The plan, if it is the same as the leader's.
fn fit(pipeline: Result<Pipeline>, assignment: &Assignment, parties: usize) -> Result<Plan> {
    let plan = pipeline
        .and_then(Pipeline::into_plan)
        .map_err(|cause| cause.at("it cannot build the pipeline"))?;
    plan.check_files()?;
    let ours = outline(&plan);
    let theirs = &assignment.graph;
    if let Some(at) = (0..ours.len().max(theirs.len())).find(|at| ours.get(*at) != theirs.get(*at))
    {
        let [ours, theirs] =
            [ours.get(at), theirs.get(at)].map(|line| line.map_or("nothing", String::as_str));
        return Err(Error::permanent(format!(
            "its graph has {ours} where the leader's has {theirs}; run the same program on all \
             nodes"
        )));
    }
    let placement = &assignment.placement;
    let is_whole = placement
        .iter()
        .map(Vec::len)
        .eq(plan.nodes.iter().map(|node| node.instances))
        && placement
            .iter()
            .flatten()
            .all(|party| *party < parties.min(assignment.names.len()));
    if is_whole {
        Ok(plan)
    } else {
        Err(malformed("its placement does not fit"))
    }
}

struct WorkerDeployment {
    run: Arc<Run>,
    mesh: Arc<Mesh>,
    leader: Arc<dyn Connection>,
    archive: Arc<CheckpointStore>,
    deployment: Deployment,
    told: Told,
    /// The actors' shares of the checkpoint under way, until all have given theirs.
    saved: Vec<Report>,
    actors: usize,
    /// Answers and uploads. Each gives the reports that may go on once it is done.
    errands: FuturesUnordered<LocalBoxFuture<'static, Result<Vec<Report>>>>,
}

impl WorkerDeployment {
    async fn run((mut plan, assignment): (Plan, Assignment), seat: WorkerAssignment) -> Result {
        let WorkerAssignment {
            worker: party,
            connections: lines,
            leader,
            mut inbox,
            storage: vault,
        } = seat;
        let Assignment {
            names,
            placement,
            head,
            resumption,
            watches,
            is_patient,
            ..
        } = assignment;
        let archive = CheckpointStore::join(&vault, &plan.name, head);
        let checkpoint = tokio::select! {
            biased;
            loaded = archive.load(&plan, &resumption, |node, instance| placement[node][instance] == party) => loaded?,
            () = async { while inbox.recv().await.is_some() {} } => return Ok(()),
        };
        let factories = plan.take_factories();
        let executor = Executor::shared()?;
        let mesh = Mesh::new(Some(party), names, placement, lines);
        plan.settings.patient = is_patient;
        let run = Run::new(plan, executor.clone(), executor.clock());
        let run = Arc::new(Run {
            mesh: Some(mesh.clone()).into(),
            fence: Fence::of(&archive),
            resumption: resumption.into(),
            ..run
        });
        for (watch, orders) in run.watches.iter().zip(watches) {
            watch.follow(orders);
        }
        let deployment = Deployment::spawn(
            &run,
            &factories,
            checkpoint.as_ref(),
            Some(&Store::Archive(archive.clone())),
        );
        drop((factories, checkpoint));

        Message::Ready.send(&*leader);
        let actors = deployment.alive;
        let errands = FuturesUnordered::new();
        let mut share = Self {
            run,
            mesh,
            leader,
            archive,
            deployment,
            told: Told::default(),
            saved: Vec::new(),
            actors,
            errands,
        };
        let outcome = share.serve(&mut inbox).await;
        share.archive.dismiss();
        // A hung actor would never be gone.
        if share.run.given_up_as_hung.borrow().is_none() {
            share.deployment.abort().await;
        }
        share.mesh.close();
        share
            .run
            .plan
            .settings
            .inlets
            .values()
            .for_each(IngestQueue::close);
        outcome
    }

    async fn serve(&mut self, inbox: &mut UnboundedReceiver<Bytes>) -> Result {
        let mut ticks = tokio::time::interval(READINGS);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let run = self.run.clone();
        loop {
            tokio::select! {
                biased;
                hang = run.hang() => return Err(hang),
                _ = ticks.tick() => self.send_readings(),
                Some(reports) = self.errands.next() => self.pass_on(reports?),
                Some(report) = self.deployment.recv() => self.note(report),
                bytes = inbox.recv() => match bytes {
                    Some(bytes) => self.hear(&bytes)?,
                    None => return Ok(()),
                },
            }
        }
    }

    fn send_readings(&mut self) {
        Message::Readings(self.told.read(&self.run, &self.mesh)).send(&*self.leader);
    }

    /// The leader's counters must not be behind a checkpoint, or behind the end.
    fn pass_on(&mut self, reports: Vec<Report>) {
        let ends = |report: &Report| {
            matches!(report.event, Event::Saved(_) | Event::Failed(_)) || self.deployment.alive == 0
        };
        if reports.iter().any(ends) {
            self.send_readings();
        }
        for report in reports {
            Message::Report(report).send(&*self.leader);
        }
    }

    fn note(&mut self, report: Report) {
        if !matches!(report.event, Event::Saved(_)) {
            return self.pass_on(vec![report]);
        }
        self.saved.push(report);
        if self.saved.len() < self.actors {
            return;
        }
        let mut reports = std::mem::take(&mut self.saved);
        let archive = self.archive.clone();
        let party = self.mesh.me.unwrap_or(0);
        reports.sort_by_key(|report| (report.node, report.instance));
        self.errands.push(Box::pin(async move {
            let mut contents = Vec::new();
            let mut files = Vec::new();
            let mut chores = Vec::new();
            for report in &mut reports {
                if let Event::Saved(saved) = &mut report.event {
                    chores.append(&mut saved.chores);
                    files.extend_from_slice(&saved.state.files);
                    contents.push(&mut saved.state.content);
                }
            }
            unblock(|| chores.into_iter().try_for_each(|chore| chore())).await?;
            archive.stash_files(files).await?;
            archive.stash(party, contents).await.map(|()| reports)
        }));
    }

    fn hear(&mut self, bytes: &Bytes) -> Result {
        let unknown = || malformed("it names what this node does not have");
        match Message::read(bytes)? {
            (Message::Channel(id, cargo), batch) => {
                self.deployment.docks.get(&id).ok_or_else(unknown)?.land(
                    cargo,
                    batch,
                    self.run.places.clone(),
                );
            }
            (Message::Fragment(id), fragment) => self
                .deployment
                .docks
                .get(&id)
                .ok_or_else(unknown)?
                .add_fragment(&fragment),
            (Message::Credit((edge, wire)), _) => {
                self.run
                    .wires
                    .get(edge)
                    .and_then(|wires| wires.get(wire))
                    .ok_or_else(unknown)?
                    .channel
                    .give_remote_credit();
            }
            (Message::Control(control, whom, careful), _) => {
                match control {
                    Control::Go => self.run.set_state(State::Running),
                    Control::Checkpoint(barrier) => self.archive.begin(barrier.id),
                    _ => {}
                }
                let calm = self
                    .run
                    .watches
                    .iter()
                    .enumerate()
                    .filter(|(node, _)| !careful.contains(node));
                for (_, watch) in calm {
                    watch.follow(None);
                }
                self.deployment.tell(control, whom);
            }
            (Message::Reach { source, reach }, _) => self
                .deployment
                .ledgers
                .get(source)
                .and_then(Option::as_ref)
                .ok_or_else(unknown)?
                .hear(reach),
            (Message::Reply { id, result }, _) => self.mesh.hear_reply(id, result),
            (Message::Call { from, id, call }, _) => {
                let line = from
                    .map_or(Some(&self.leader), |party| self.mesh.lines.get(party))
                    .ok_or_else(unknown)?
                    .clone();
                let reply = move |result: Vec<u8>| {
                    Message::Reply {
                        id,
                        result: result.into(),
                    }
                    .send(&*line)
                };
                self.errands.push(Box::pin(
                    self.answer(call)
                        .ok_or_else(unknown)?
                        .map(reply)
                        .map(|()| Ok(Vec::new())),
                ));
            }
            _ => return Err(malformed("it is not for a share")),
        }
        Ok(())
    }

    fn answer(&self, call: Call) -> Option<LocalBoxFuture<'static, Vec<u8>>> {
        fn later<A: serde::Serialize>(
            answer: impl Future<Output = Result<A>> + 'static,
        ) -> Option<LocalBoxFuture<'static, Vec<u8>>> {
            Some(Box::pin(answer.map(|answer| encoded(&answer))))
        }
        let ledger = |source: usize| self.deployment.ledgers.get(source)?.clone();
        let minutes = &self.deployment.minutes;
        let monitor = Monitor(self.run.clone());
        match call {
            Call::Rule {
                source,
                turn,
                newest,
            } => later(ledger(source)?.ask(turn, newest).map(Ok)),
            Call::Screen { node, finding } => {
                later(std::future::ready(minutes.get(node)?.screen(finding)))
            }
            Call::Agree { node, proposal } => {
                later(std::future::ready(Ok(minutes.get(node)?.agree(proposal))))
            }
            Call::State { operator, key } => {
                later(async move { monitor.state(&operator, &key).await })
            }
            Call::Resend(resend) => later(async move { monitor.resend(resend).await }),
            Call::Post { source, bytes, id } => {
                later(async move { monitor.post(&source, bytes, id).await })
            }
            Call::Tap {
                from,
                to,
                count,
                wait,
            } => later(async move {
                Ok(monitor
                    .tap(&from, &to, count, wait)
                    .await
                    .unwrap_or_default())
            }),
        }
    }
}
