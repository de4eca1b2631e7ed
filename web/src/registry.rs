//! The pipelines of a server, and their lives.
//!
//! # Invariants
//!
//! - What is asked of a pipeline is stored before it is done, so a server that is killed comes back
//!   to it.
//! - One change to a pipeline happens at a time, and runs to its end even if its request is
//!   dropped.
//! - No pipeline is created whose output another has.
//! - Shutting down stops pipelines without storing that, so they run again with the server.

mod ownership;
mod restart;

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use ownership::Clash;
use parking_lot::Mutex;
pub(crate) use restart::StateChanges;
use tejo_core::{
    Blueprint, Handle, Pipeline, Result, State, Timestamp,
    engine::{GraphBuilder, Monitor, check_name},
    spread::{CheckpointStore, ResourceRequest},
    unblock,
};
use tokio::sync::{OwnedMutexGuard, watch};

use crate::Job;
use crate::Status;
use crate::problem::Answer;
use crate::problem::Problem;
use crate::sampler::History;
use crate::shelf::Home;
use crate::shelf::Shelf;
use crate::stored::Definition;
use crate::workshop::Workshop;
use tejo_jobs::MAX_PARALLELISM;

const MAX_PIPELINES: usize = 1000;

/// A request to stop is answered after this at the latest. It is longer than a stop takes, unless
/// the job has set otherwise.
const STOP_PATIENCE: Duration = Duration::from_secs(35);

/// The most that a pipeline's stop may take when the server shuts down.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(30);

/// One start of a pipeline.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) handle: Handle,
    pub(crate) monitor: Monitor,
    pub(crate) began: Timestamp,
}

pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) home: Home,
    /// Held during a change. It says whether the pipeline has been deleted.
    turn: Arc<tokio::sync::Mutex<bool>>,
    pub(crate) live: Mutex<Live>,
}

#[derive(Default)]
pub(crate) struct Live {
    pub(crate) definition: Option<Definition>,
    /// Why it has no definition, or could not be started.
    pub(crate) fault: Option<String>,
    pub(crate) blueprint: Option<Arc<Blueprint>>,
    pub(crate) run: Option<Run>,
    pub(crate) history: History,
    /// The dead letters that were sent in again, once they have been read.
    pub(crate) resent: Option<HashSet<String>>,
}

impl Live {
    fn begin(&mut self, handle: &Handle) {
        let monitor = Monitor::of(handle);
        self.blueprint = Some(monitor.blueprint().into());
        self.fault = None;
        self.run = Some(Run {
            handle: handle.clone(),
            monitor,
            began: Timestamp::now(),
        });
        self.history.begin_run();
    }
}

impl Entry {
    fn new(name: &str, home: Home, live: Live) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            home,
            turn: Arc::default(),
            live: live.into(),
        })
    }

    /// The latest run, which may have ended.
    pub(crate) fn run(&self) -> Option<Run> {
        self.live.lock().run.clone()
    }

    pub(crate) fn running(&self) -> Answer<Run> {
        let stopped = || {
            Problem::conflict(format_args!(
                "pipeline `{}` is not running; start it first",
                self.name
            ))
        };
        self.run()
            .filter(|run| !run.monitor.has_ended())
            .ok_or_else(stopped)
    }

    pub(crate) fn at_rest(&self) -> Answer<()> {
        match self.running() {
            Ok(_) => Err(Problem::conflict(format_args!(
                "pipeline `{}` is running; stop it first",
                self.name
            ))),
            Err(_) => Ok(()),
        }
    }

    /// Whether it is running or has finished, and this source of it has read all its input.
    pub(crate) fn has_source_ended(&self, source: &str) -> bool {
        match self.run() {
            Some(run) if run.monitor.has_ended() => run.handle.observe().state == State::Finished,
            Some(run) => run.monitor.has_source_ended(source),
            None => self
                .definition()
                .is_ok_and(|stored| stored.state == Status::Finished),
        }
    }

    pub(crate) fn is_stored(&self) -> bool {
        !matches!(self.home, Home::Embedded)
    }

    pub(crate) fn state_dir(&self) -> Option<PathBuf> {
        match &self.home {
            Home::Folder(folder) => Some(folder.join("state")),
            _ => self.run()?.monitor.state_dir(),
        }
    }

    pub(crate) fn archive(&self) -> Option<Arc<CheckpointStore>> {
        if let Home::Vault(vault) = &self.home {
            Some(CheckpointStore::of(vault, &self.name))
        } else {
            None
        }
    }

    fn definition(&self) -> Answer<Definition> {
        let live = self.live.lock();
        let embedded = || {
            format!(
                "pipeline `{}` belongs to the program that runs it, and only that can start it",
                self.name
            )
        };
        live.definition
            .clone()
            .ok_or_else(|| Problem::conflict(live.fault.clone().unwrap_or_else(embedded)))
    }

    /// Waits for the change under way.
    pub(crate) async fn turn(&self) -> Answer<OwnedMutexGuard<bool>> {
        let turn = self.turn.clone().lock_owned().await;
        if *turn {
            Err(Problem::not_found(format_args!(
                "pipeline `{}` has been deleted",
                self.name
            )))
        } else {
            Ok(turn)
        }
    }
}

pub(crate) struct Registry {
    /// `None` if it only shows the pipelines of an embedding program.
    means: Option<(Arc<Workshop>, Shelf)>,
    entries: Mutex<BTreeMap<String, Arc<Entry>>>,
    /// Held from the check of a new pipeline's outputs until it is among the entries, so that two
    /// cannot both pass.
    admission: tokio::sync::Mutex<()>,
    news: watch::Sender<()>,
    closed: AtomicBool,
}

impl Registry {
    pub(crate) fn new(means: Option<(Arc<Workshop>, Shelf)>, news: watch::Sender<()>) -> Self {
        Self {
            means,
            entries: Mutex::default(),
            admission: Default::default(),
            news,
            closed: false.into(),
        }
    }

    pub(crate) fn shelf(&self) -> Option<&Shelf> {
        self.means.as_ref().map(|(_, shelf)| shelf)
    }

    fn means(&self) -> Answer<(Arc<Workshop>, Shelf)> {
        let embedded = "this server only shows the pipelines of the program that it is part of; use \
             `serve` to start others";
        let means = self
            .means
            .clone()
            .ok_or_else(|| Problem::conflict(embedded))?;
        if self.is_closed() {
            Err(Problem::conflict("the server is shutting down"))
        } else {
            Ok(means)
        }
    }

    /// Checks a job and builds it. A cluster's default parallelism is fixed now, so that a failover
    /// does not change it.
    async fn prepare(&self, job: &mut Job) -> Answer<(Pipeline, Arc<Blueprint>)> {
        let (workshop, shelf) = self.means()?;
        job.parallelism = job
            .parallelism
            .or(shelf.cores().map(|cores| cores.clamp(1, MAX_PARALLELISM)));
        let (job, fleet) = (job.clone(), shelf.fleet(job));
        unblock(move || {
            let blueprint = workshop.plan(&job)?;
            if let Some(fleet) = fleet {
                let placed = fleet.check(&ResourceRequest::of_pipeline(workshop.build(&job)?)?);
                let is_pinned = job.params.contains_key("pin");
                placed.map_err(|why| {
                    if is_pinned {
                        Problem::invalid("params.pin", why)
                    } else {
                        Problem::conflict(why)
                    }
                })?;
            }
            Ok((workshop.build(&job)?, blueprint.into()))
        })
        .await
    }

    async fn check_outputs(&self, blueprint: Arc<Blueprint>, clash: Clash) -> Answer<()> {
        let (workshop, _) = self.means()?;
        let others = self
            .all()
            .iter()
            .filter_map(|entry| entry.live.lock().blueprint.clone())
            .collect();
        ownership::check(blueprint, others, clash, &workshop.root).await
    }

    pub(crate) fn all(&self) -> Vec<Arc<Entry>> {
        self.entries.lock().values().cloned().collect()
    }

    pub(crate) fn get(&self, name: &str) -> Answer<Arc<Entry>> {
        let missing = || Problem::not_found(format_args!("there is no pipeline `{name:.100}`"));
        self.entries.lock().get(name).cloned().ok_or_else(missing)
    }

    pub(crate) fn watch(&self, handle: &Handle) {
        let mut live = Live::default();
        let name = Monitor::of(handle).blueprint().name;
        live.begin(handle);
        self.entries
            .lock()
            .insert(name.clone(), Entry::new(&name, Home::Embedded, live));
        self.news.send_replace(());
    }

    async fn store(&self, entry: &Entry, definition: Definition) -> Answer<()> {
        let Some(shelf) = self.shelf() else {
            return Ok(());
        };
        shelf.save(&definition).await?;
        entry.live.lock().definition = Some(definition);
        Ok(())
    }

    /// Takes in the stored pipelines, and starts those that were running, with the failover that is
    /// the cause.
    pub(crate) async fn resume(self: &Arc<Self>, failover: Option<&str>) -> Result {
        let Some((workshop, shelf)) = &self.means else {
            return Ok(());
        };
        for (name, found) in shelf.load().await? {
            let definition = found.clone().ok().map(|found| {
                Definition::new(
                    Job {
                        name: name.clone(),
                        ..found.job
                    },
                    found.state,
                    found.error,
                )
            });
            let blueprint = definition
                .as_ref()
                .and_then(|definition| workshop.plan(&definition.job).ok())
                .map(Arc::new);
            let live = Live {
                definition: definition.clone(),
                fault: found.err().map(|fault| fault.to_string()),
                blueprint,
                ..Live::default()
            };
            let entry = Entry::new(&name, shelf.home_of(&name), live);
            self.entries.lock().insert(name, entry.clone());
            if let Some(definition) =
                definition.filter(|definition| definition.state == Status::Running)
            {
                // After a power cut, its brokers may take longer to come up than the server.
                let patient = workshop
                    .build(&definition.job)
                    .inspect(|pipeline| GraphBuilder::of(pipeline).retry_at_start());
                if let Err(problem) = patient.and_then(|pipeline| self.launch(&entry, pipeline)) {
                    entry.live.lock().fault = Some(problem.detail);
                }
                if let Some((run, cause)) = entry.run().zip(failover) {
                    run.monitor.note_failover(cause);
                }
            }
            for fault in entry.live.lock().fault.iter() {
                tracing::error!(pipeline = entry.name, "{fault}");
            }
        }
        Ok(())
    }

    fn launch(self: &Arc<Self>, entry: &Arc<Entry>, pipeline: Pipeline) -> Answer<()> {
        let started = match entry
            .definition()
            .ok()
            .and_then(|stored| self.shelf()?.fleet(&stored.job))
        {
            Some(fleet) => fleet.start(pipeline),
            None => pipeline.start(),
        };
        let handle = started.map_err(|mistake| Problem::invalid("params", mistake))?;
        entry.live.lock().begin(&handle);
        self.news.send_replace(());
        let registry = self.clone();
        let entry = entry.clone();
        actix_rt::spawn(async move {
            let own = Monitor::of(&handle);
            let outcome = handle.await;
            registry.news.send_replace(());
            let (state, error) = match outcome {
                Ok(summary) => (Status::from(summary.state), None),
                Err(error) => (Status::Failed, Some(error.to_string())),
            };
            for error in error.iter() {
                tracing::error!(pipeline = entry.name, "{error}");
            }
            let Ok(_turn) = entry.turn().await else {
                return;
            };
            let is_latest = entry.run().is_some_and(|run| run.monitor == own);
            if let Some(stored) = entry
                .definition()
                .ok()
                .filter(|stored| is_latest && stored.state != state && !registry.is_closed())
            {
                let stored = registry
                    .store(&entry, Definition::new(stored.job, state, error))
                    .await;
                stored.unwrap_or_else(|problem| {
                    tracing::error!(pipeline = entry.name, "{}", problem.detail)
                });
            }
        });
        Ok(())
    }

    pub(crate) async fn create(self: Arc<Self>, mut job: Job) -> Answer<Arc<Entry>> {
        let (_, shelf) = self.means()?;
        check_name("a pipeline's name", &job.name)
            .map_err(|mistake| Problem::invalid("name", mistake))?;
        if let Some(given) = job
            .params
            .remove("parallelism")
            .filter(|given| !given.is_null())
        {
            let number = given
                .as_u64()
                .or_else(|| given.as_str()?.parse().ok())
                .filter(|_| job.parallelism.is_none());
            let wrong = || {
                Problem::invalid(
                    "params.parallelism",
                    "give one whole number, here or beside `params`",
                )
            };
            job.parallelism = Some(number.ok_or_else(wrong)? as usize);
        }
        let name = job.name.clone();
        let taken = || {
            Problem::conflict(format_args!(
                "there is a pipeline `{name}` already; delete it, or choose another name"
            ))
            .about("name")
        };
        self.get(&name).map_or(Ok(()), |_| Err(taken()))?;
        let (pipeline, blueprint) = self.prepare(&mut job).await?;

        let admission = self.admission.lock().await;
        self.check_outputs(blueprint.clone(), Clash::Any).await?;
        let entry = Entry::new(
            &name,
            shelf.home_of(&name),
            Live {
                blueprint: Some(blueprint),
                ..Live::default()
            },
        );
        let mut turn = entry.turn().await?;
        {
            let mut entries = self.entries.lock();
            if entries.len() >= MAX_PIPELINES {
                return Err(Problem::conflict(format_args!(
                    "this server has its limit of {MAX_PIPELINES} pipelines; delete some"
                )));
            }
            entries.get(&job.name).map_or(Ok(()), |_| Err(taken()))?;
            entries.insert(job.name.clone(), entry.clone());
        }
        drop(admission);
        let started = async {
            shelf.make_room(&name).await?;
            self.store(&entry, Definition::new(job, Status::Running, None))
                .await?;
            self.launch(&entry, pipeline)
        };
        if let Err(problem) = started.await {
            // A cluster that could not be reached may have the definition after all, and may hold
            // state from before.
            if matches!(shelf, Shelf::Disk(_)) || entry.definition().is_ok() {
                let _ = self.forget(&entry, &mut turn).await;
            }
            *turn = true;
            _ = self.entries.lock().remove(&name);
            return Err(problem);
        }
        Ok(entry)
    }

    /// Returns when it has stopped, or has taken longer than a client should wait.
    pub(crate) async fn stop(self: Arc<Self>, entry: Arc<Entry>) -> Answer<()> {
        let turn = entry.turn().await?;
        let run = entry.running()?;
        if let Ok(stored) = entry.definition() {
            self.store(&entry, Definition::new(stored.job, Status::Stopped, None))
                .await?;
        }
        run.handle.stop();
        self.news.send_replace(());
        drop(turn);
        let _ = tokio::time::timeout(STOP_PATIENCE, run.handle.into_future()).await;
        Ok(())
    }

    /// After its state has been set back, a pipeline that had finished or failed is one that is
    /// stopped.
    pub(crate) async fn rewound(&self, entry: &Entry) -> Answer<()> {
        let Ok(stored) = entry.definition() else {
            return Ok(());
        };
        entry.live.lock().run = None;
        self.store(entry, Definition::new(stored.job, Status::Stopped, None))
            .await
    }

    async fn forget(&self, entry: &Entry, is_deleted: &mut bool) -> Answer<()> {
        if let Some(shelf) = self.shelf().filter(|_| entry.is_stored()) {
            shelf.remove(&entry.name).await?;
        }
        *is_deleted = true;
        self.entries.lock().remove(&entry.name);
        self.news.send_replace(());
        Ok(())
    }

    pub(crate) async fn delete(self: Arc<Self>, entry: Arc<Entry>) -> Answer<()> {
        let mut turn = entry.turn().await?;
        entry.at_rest()?;
        self.forget(&entry, &mut turn).await
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Has the server's own pipelines begin to stop.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        for run in self.own_runs().iter() {
            run.handle.stop();
        }
        self.news.send_replace(());
    }

    fn own_runs(&self) -> Vec<Run> {
        self.all()
            .iter()
            .filter(|entry| entry.is_stored())
            .filter_map(|entry| entry.run())
            .collect()
    }

    /// One that does not stop in time goes on from its last checkpoint, as after a kill.
    pub(crate) async fn shut_down(&self) {
        self.close();
        let runs = self.own_runs();
        for run in runs.iter() {
            run.monitor.limit_stop(SHUTDOWN_LIMIT);
        }
        let deadline = Instant::now() + STOP_PATIENCE;
        for run in runs {
            let _ = tokio::time::timeout_at(deadline.into(), run.handle.into_future()).await;
        }
    }
}
