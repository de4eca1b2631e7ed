//! One node's part in one deployment: it runs that node's actors, and stands between them and the
//! other nodes.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::{sync::mpsc::UnboundedReceiver, time::MissedTickBehavior};

use super::{
    Connection,
    mesh::Mesh,
    metrics_delta::LastReported,
    protocol::{Assignment, RemoteCall, WorkerMessage, encoded, malformed},
    resources::graph_signature,
};
use crate::{
    base::{Error, Result},
    data::IngestQueue,
    graph::{Pipeline, Plan},
    job::Run,
    metrics::State,
    runtime::{
        ControlMessage, Deployment, Executor, LocalDeployment, Monitor, TaskEvent, TaskReport,
        unblock,
    },
    state::{CheckpointStore, ClusterStorage, Fence, Store},
};

/// The leader samples once a second, and so always sees four of these.
const METRICS_INTERVAL: Duration = Duration::from_millis(250);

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
    let fitting = match WorkerMessage::read(&first) {
        Ok((WorkerMessage::Assign(assignment), _)) => {
            fit(pipeline, &assignment, seat.connections.len()).map(|plan| (plan, *assignment))
        }
        _ => Err(malformed("it is no assignment")),
    };
    let leader = seat.leader.clone();
    let worker = seat.worker;
    let is_node_fault = fitting.is_err();
    if let Err(error) = async { WorkerDeployment::run(fitting?, seat).await }.await {
        WorkerMessage::Refused {
            worker,
            error,
            is_node_fault,
        }
        .send(&*leader);
    }
}

/// The plan, if it is the same as the leader's.
fn fit(pipeline: Result<Pipeline>, assignment: &Assignment, workers: usize) -> Result<Plan> {
    let plan = pipeline
        .and_then(Pipeline::into_plan)
        .map_err(|cause| cause.at("it cannot build the pipeline"))?;
    plan.check_files()?;
    let ours = graph_signature(&plan);
    let theirs = &assignment.graph;
    if let Some(at) = (0..ours.len().max(theirs.len())).find(|at| ours.get(*at) != theirs.get(*at))
    {
        let [ours, theirs] = [ours.get(at), theirs.get(at)]
            .map(|connection| connection.map_or("nothing", String::as_str));
        return Err(Error::permanent(format!(
            "its graph has {ours} where the leader's has {theirs}; run the same program on all \
             nodes"
        )));
    }
    let placement = &assignment.placement;
    let is_whole = placement
        .iter()
        .map(Vec::len)
        .eq(plan.operators.iter().map(|operator| operator.instances))
        && placement
            .iter()
            .flatten()
            .all(|worker| *worker < workers.min(assignment.names.len()));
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
    deployment: LocalDeployment,
    last_reported: LastReported,
    /// The actors' shares of the checkpoint under way, until all have given theirs.
    saved: Vec<TaskReport>,
    actors: usize,
    /// Answers and uploads. Each gives the reports that may go on once it is done.
    pending_tasks: FuturesUnordered<LocalBoxFuture<'static, Result<Vec<TaskReport>>>>,
}

impl WorkerDeployment {
    async fn run((mut plan, assignment): (Plan, Assignment), seat: WorkerAssignment) -> Result {
        let WorkerAssignment {
            worker,
            connections,
            leader,
            mut inbox,
            storage,
        } = seat;
        let Assignment {
            names,
            placement,
            pointer,
            recovery_options,
            poison_trackers,
            retries_connectors,
            ..
        } = assignment;
        let archive = CheckpointStore::join(&storage, &plan.name, pointer);
        let checkpoint = tokio::select! {
            biased;
            loaded = archive.load(&plan, &recovery_options, |operator, instance| placement[operator][instance] == worker) => loaded?,
            () = async { while inbox.recv().await.is_some() {} } => return Ok(()),
        };
        let factories = plan.take_factories();
        let executor = Executor::shared()?;
        let mesh = Mesh::new(Some(worker), names, placement, connections);
        plan.settings.retry_at_start = retries_connectors;
        let run = Run::new(plan, executor.clone(), executor.clock());
        let run = Arc::new(Run {
            mesh: Some(mesh.clone()).into(),
            fence: Fence::of(&archive),
            recovery_options: recovery_options.into(),
            ..run
        });
        for (watch, orders) in run.poison_trackers.iter().zip(poison_trackers) {
            watch.follow(orders);
        }
        let deployment = LocalDeployment::spawn(
            &run,
            &factories,
            checkpoint.as_ref(),
            Some(&Store::Archive(archive.clone())),
        );
        drop((factories, checkpoint));

        WorkerMessage::Ready.send(&*leader);
        let actors = deployment.alive;
        let pending_tasks = FuturesUnordered::new();
        let mut share = Self {
            run,
            mesh,
            leader,
            archive,
            deployment,
            last_reported: LastReported::default(),
            saved: Vec::new(),
            actors,
            pending_tasks,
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
            .ingest_queues
            .values()
            .for_each(IngestQueue::close);
        outcome
    }

    async fn serve(&mut self, inbox: &mut UnboundedReceiver<Bytes>) -> Result {
        let mut ticks = tokio::time::interval(METRICS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let run = self.run.clone();
        loop {
            tokio::select! {
                biased;
                hang = run.hang() => return Err(hang),
                _ = ticks.tick() => self.send_metrics(),
                Some(reports) = self.pending_tasks.next() => self.pass_on(reports?),
                Some(report) = self.deployment.recv() => self.note(report),
                bytes = inbox.recv() => match bytes {
                    Some(bytes) => self.hear(&bytes)?,
                    None => return Ok(()),
                },
            }
        }
    }

    fn send_metrics(&mut self) {
        WorkerMessage::Metrics(self.last_reported.read(&self.run, &self.mesh)).send(&*self.leader);
    }

    /// The leader's counters must not be behind a checkpoint, or behind the end.
    fn pass_on(&mut self, reports: Vec<TaskReport>) {
        let ends = |report: &TaskReport| {
            matches!(report.event, TaskEvent::Saved(_) | TaskEvent::Failed(_))
                || self.deployment.alive == 0
        };
        if reports.iter().any(ends) {
            self.send_metrics();
        }
        for report in reports {
            WorkerMessage::Report(report).send(&*self.leader);
        }
    }

    fn note(&mut self, report: TaskReport) {
        if !matches!(report.event, TaskEvent::Saved(_)) {
            return self.pass_on(vec![report]);
        }
        self.saved.push(report);
        if self.saved.len() < self.actors {
            return;
        }
        let mut reports = std::mem::take(&mut self.saved);
        let archive = self.archive.clone();
        let worker = self.mesh.me.unwrap_or(0);
        reports.sort_by_key(|report| (report.operator, report.instance));
        self.pending_tasks.push(Box::pin(async move {
            let mut contents = Vec::new();
            let mut files = Vec::new();
            let mut pre_commit_actions = Vec::new();
            for report in &mut reports {
                if let TaskEvent::Saved(saved) = &mut report.event {
                    pre_commit_actions.append(&mut saved.pre_commit_actions);
                    files.extend_from_slice(&saved.state.files);
                    contents.push(&mut saved.state.content);
                }
            }
            unblock(|| {
                pre_commit_actions
                    .into_iter()
                    .try_for_each(|action| action())
            })
            .await?;
            archive.upload_files(files).await?;
            archive.upload(worker, contents).await.map(|()| reports)
        }));
    }

    fn hear(&mut self, bytes: &Bytes) -> Result {
        let unknown = || malformed("it names what this node does not have");
        match WorkerMessage::read(bytes)? {
            (WorkerMessage::Channel(id, payload), batch) => {
                self.deployment
                    .receivers
                    .get(&id)
                    .ok_or_else(unknown)?
                    .deliver(payload, batch, self.run.partition_ids.clone());
            }
            (WorkerMessage::Fragment(id), fragment) => self
                .deployment
                .receivers
                .get(&id)
                .ok_or_else(unknown)?
                .add_fragment(&fragment),
            (WorkerMessage::Credit((edge, wire)), _) => {
                self.run
                    .wires
                    .get(edge)
                    .and_then(|wires| wires.get(wire))
                    .ok_or_else(unknown)?
                    .channel
                    .give_remote_credit();
            }
            (WorkerMessage::Control(control, recipients, isolating), _) => {
                match control {
                    ControlMessage::Go => self.run.set_state(State::Running),
                    ControlMessage::Checkpoint(barrier) => self.archive.begin(barrier.id),
                    _ => {}
                }
                let calm = self
                    .run
                    .poison_trackers
                    .iter()
                    .enumerate()
                    .filter(|(operator, _)| !isolating.contains(operator));
                for (_, watch) in calm {
                    watch.follow(None);
                }
                self.deployment.tell(control, recipients);
            }
            (WorkerMessage::Progress { source, progress }, _) => self
                .deployment
                .progress_by_operator
                .get(source)
                .and_then(Option::as_ref)
                .ok_or_else(unknown)?
                .receive_remote(progress),
            (WorkerMessage::Reply { id, result }, _) => self.mesh.receive_reply(id, result),
            (WorkerMessage::Call { from, id, call }, _) => {
                let connection = from
                    .map_or(Some(&self.leader), |worker| {
                        self.mesh.connections.get(worker)
                    })
                    .ok_or_else(unknown)?
                    .clone();
                let reply = move |result: Vec<u8>| {
                    WorkerMessage::Reply {
                        id,
                        result: result.into(),
                    }
                    .send(&*connection)
                };
                self.pending_tasks.push(Box::pin(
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

    fn answer(&self, call: RemoteCall) -> Option<LocalBoxFuture<'static, Vec<u8>>> {
        fn later<A: serde::Serialize>(
            answer: impl Future<Output = Result<A>> + 'static,
        ) -> Option<LocalBoxFuture<'static, Vec<u8>>> {
            Some(Box::pin(answer.map(|answer| encoded(&answer))))
        }
        let source_progress =
            |source: usize| self.deployment.progress_by_operator.get(source)?.clone();
        let coordinator_state = &self.deployment.coordinator_state;
        let monitor = Monitor(self.run.clone());
        match call {
            RemoteCall::Watermarks {
                source,
                sequence,
                newest,
            } => later(source_progress(source)?.ask(sequence, newest).map(Ok)),
            RemoteCall::Validate { operator, report } => later(std::future::ready(
                coordinator_state.get(operator)?.validate(report),
            )),
            RemoteCall::Agree { operator, proposal } => {
                later(std::future::ready(Ok(coordinator_state
                    .get(operator)?
                    .agree(proposal))))
            }
            RemoteCall::State { operator, key } => {
                later(async move { monitor.state(&operator, &key).await })
            }
            RemoteCall::Resend(resend) => later(async move { monitor.resend(resend).await }),
            RemoteCall::Post { source, bytes, id } => {
                later(async move { monitor.post(&source, bytes, id).await })
            }
            RemoteCall::Tap {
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
