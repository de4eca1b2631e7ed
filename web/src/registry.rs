//! The pipelines of a server, and their lives.
//!
//! # Invariants
//!
//! - What is asked of a pipeline is on disk before it is done, so a server that is killed comes back to it.
//! - One change to a pipeline happens at a time, and runs to its end even if its request is dropped.
//! - Shutting down stops pipelines without storing that, so they run again with the server.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tejo_core::{
    Blueprint, Handle, Pipeline, Result, Timestamp,
    engine::{Confinement, Monitor, Site, catch_panic, check_name},
    unblock,
};
use tokio::sync::{OwnedMutexGuard, Semaphore, watch};

use crate::{
    AppSchema, Apps, Job, Launch, Refusal, Status,
    apps::MAX_PARALLELISM,
    did_you_mean,
    problem::{Answer, Problem},
    sampler::{History, Usage},
    stored::{Definition, Shelf},
};

const MAX_PIPELINES: usize = 1000;

/// Event streams and taps that may be open at once.
const MAX_VIEWERS: usize = 100;

/// What a server that can start apps has.
pub(crate) struct Workshop {
    apps: Box<dyn Apps>,
    schemas: Vec<AppSchema>,
    confinement: Arc<Confinement>,
    shelf: Shelf,
}

impl Workshop {
    pub(crate) fn open(apps: Box<dyn Apps>, state_dir: &Path, root: &Path, hosts: Vec<String>) -> Result<Self> {
        let shelf = Shelf::open(state_dir)?;
        Ok(Self { schemas: apps.schemas(), apps, confinement: Confinement::new(root, state_dir, hosts)?, shelf })
    }

    fn build(&self, job: &Job) -> Answer<Pipeline> {
        let names = self.schemas.iter().map(|app| &*app.name);
        if !names.clone().any(|name| name == job.app) {
            return Err(Problem::invalid(
                "app",
                format_args!("there is no app `{:.100}`; {}", job.app, did_you_mean(&job.app, names)),
            ));
        }
        if job.parallelism.is_some_and(|instances| !(1..=MAX_PARALLELISM).contains(&instances)) {
            return Err(Problem::invalid("parallelism", format_args!("choose from 1 to {MAX_PARALLELISM}")));
        }
        let state_dir_of = |name: &str| {
            check_name("", name).ok().map(|()| self.shelf.state_dir_of(name)).filter(|folder| folder.is_dir())
        };
        let launch = Launch {
            confinement: &self.confinement,
            state_dir: &self.shelf.state_dir_of(&job.name),
            state_dir_of: &state_dir_of,
        };
        let built = catch_panic(|| self.apps.build(job, &launch)).map_err(|panic| Problem::invalid("params", panic))?;
        built.map_err(|Refusal { param, why }| {
            Problem::invalid(&param.map_or("params".into(), |param| format!("params.{param}")), why)
        })
    }

    fn plan(&self, job: &Job) -> Answer<Blueprint> {
        self.build(job)?.check().map_err(|mistake| Problem::invalid("params", mistake))
    }
}

/// One start of a pipeline.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) handle: Handle,
    pub(crate) monitor: Monitor,
    pub(crate) began: Timestamp,
}

pub(crate) struct Entry {
    pub(crate) name: String,
    /// `None` for one that an embedding program runs.
    pub(crate) folder: Option<PathBuf>,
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
    /// The dead letters that were sent in again, once they have been read from disk.
    pub(crate) resent: Option<HashSet<String>>,
}

impl Live {
    fn begin(&mut self, handle: &Handle) {
        let monitor = Monitor::of(handle);
        (self.blueprint, self.fault) = (Some(monitor.blueprint().into()), None);
        self.run = Some(Run { handle: handle.clone(), monitor, began: Timestamp::now() });
        self.history.begin_run();
    }
}

impl Entry {
    fn new(name: &str, folder: Option<PathBuf>, live: Live) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), folder, turn: Arc::default(), live: live.into() })
    }

    /// The latest run, which may have ended.
    pub(crate) fn run(&self) -> Option<Run> {
        self.live.lock().run.clone()
    }

    pub(crate) fn running(&self) -> Answer<Run> {
        let stopped = || Problem::conflict(format_args!("pipeline `{}` is not running; start it first", self.name));
        self.run().filter(|run| !run.monitor.has_ended()).ok_or_else(stopped)
    }

    pub(crate) fn at_rest(&self) -> Answer<()> {
        match self.running() {
            Ok(_) => Err(Problem::conflict(format_args!("pipeline `{}` is running; stop it first", self.name))),
            Err(_) => Ok(()),
        }
    }

    pub(crate) fn state_dir(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join("state")).or_else(|| self.run()?.monitor.state_dir())
    }

    fn definition(&self) -> Answer<Definition> {
        let live = self.live.lock();
        let embedded =
            || format!("pipeline `{}` belongs to the program that runs it, and only that can start it", self.name);
        live.definition.clone().ok_or_else(|| Problem::conflict(live.fault.clone().unwrap_or_else(embedded)))
    }

    /// Waits for the change under way.
    pub(crate) async fn turn(&self) -> Answer<OwnedMutexGuard<bool>> {
        let turn = self.turn.clone().lock_owned().await;
        if *turn {
            Err(Problem::not_found(format_args!("pipeline `{}` has been deleted", self.name)))
        } else {
            Ok(turn)
        }
    }
}

pub(crate) struct Registry {
    workshop: Option<Arc<Workshop>>,
    entries: Mutex<BTreeMap<String, Arc<Entry>>>,
    /// Marked each second, and at each change.
    pub(crate) news: watch::Sender<()>,
    pub(crate) viewers: Arc<Semaphore>,
    pub(crate) usage: Mutex<Usage>,
    closed: AtomicBool,
}

impl Registry {
    pub(crate) fn new(workshop: Option<Workshop>) -> Self {
        Self {
            workshop: workshop.map(Arc::new),
            entries: Mutex::default(),
            news: watch::Sender::new(()),
            viewers: Semaphore::new(MAX_VIEWERS).into(),
            usage: Mutex::default(),
            closed: false.into(),
        }
    }

    pub(crate) fn apps(&self) -> &[AppSchema] {
        self.workshop.as_ref().map_or(&[], |workshop| &workshop.schemas)
    }

    fn workshop(&self) -> Answer<Arc<Workshop>> {
        let embedded =
            "this server only shows the pipelines of the program that it is part of; use `serve` to start others";
        let workshop = self.workshop.clone().ok_or_else(|| Problem::conflict(embedded))?;
        if self.is_closed() { Err(Problem::conflict("the server is shutting down")) } else { Ok(workshop) }
    }

    pub(crate) fn all(&self) -> Vec<Arc<Entry>> {
        self.entries.lock().values().cloned().collect()
    }

    pub(crate) fn get(&self, name: &str) -> Answer<Arc<Entry>> {
        let missing = || Problem::not_found(format_args!("there is no pipeline `{name:.100}`"));
        self.entries.lock().get(name).cloned().ok_or_else(missing)
    }

    pub(crate) fn watch(&self, handle: &Handle) {
        let (mut live, name) = (Live::default(), Monitor::of(handle).blueprint().name);
        live.begin(handle);
        self.entries.lock().insert(name.clone(), Entry::new(&name, None, live));
        self.news.send_replace(());
    }

    async fn store(&self, entry: &Entry, definition: Definition) -> Answer<()> {
        let Some(workshop) = self.workshop.clone() else { return Ok(()) };
        let definition = unblock(move || workshop.shelf.save(&definition).map(|()| definition)).await?;
        entry.live.lock().definition = Some(definition);
        Ok(())
    }

    /// Takes in the stored pipelines, and starts those that were running.
    pub(crate) async fn resume(self: &Arc<Self>) -> Result {
        let Some(workshop) = &self.workshop else { return Ok(()) };
        for (name, found) in workshop.shelf.load()? {
            let definition = found
                .clone()
                .ok()
                .map(|found| Definition::new(Job { name: name.clone(), ..found.job }, found.state, found.error));
            let blueprint =
                definition.as_ref().and_then(|definition| workshop.plan(&definition.job).ok()).map(Arc::new);
            let live = Live {
                definition: definition.clone(),
                fault: found.err().map(|fault| fault.to_string()),
                blueprint,
                ..Live::default()
            };
            let entry = Entry::new(&name, Some(workshop.shelf.folder_of(&name)), live);
            self.entries.lock().insert(name, entry.clone());
            if let Some(definition) = definition.filter(|definition| definition.state == Status::Running) {
                // After a power cut, its brokers may take longer to come up than the server.
                let patient = workshop.build(&definition.job).inspect(|pipeline| Site::of(pipeline).be_patient());
                if let Err(problem) = patient.and_then(|pipeline| self.launch(&entry, pipeline)) {
                    entry.live.lock().fault = Some(problem.detail);
                }
            }
            entry.live.lock().fault.iter().for_each(|fault| tracing::error!(pipeline = entry.name, "{fault}"));
        }
        Ok(())
    }

    fn launch(self: &Arc<Self>, entry: &Arc<Entry>, pipeline: Pipeline) -> Answer<()> {
        let handle = pipeline.start().map_err(|mistake| Problem::invalid("params", mistake))?;
        entry.live.lock().begin(&handle);
        self.news.send_replace(());
        let (registry, entry) = (self.clone(), entry.clone());
        actix_rt::spawn(async move {
            let (own, outcome) = (Monitor::of(&handle), handle.await);
            registry.news.send_replace(());
            let (state, error) = match outcome {
                Ok(summary) => (Status::from(summary.state), None),
                Err(error) => (Status::Failed, Some(error.to_string())),
            };
            error.iter().for_each(|error| tracing::error!(pipeline = entry.name, "{error}"));
            let Ok(_turn) = entry.turn().await else { return };
            let is_latest = entry.run().is_some_and(|run| run.monitor == own);
            if let Some(stored) =
                entry.definition().ok().filter(|stored| is_latest && stored.state != state && !registry.is_closed())
            {
                let stored = registry.store(&entry, Definition::new(stored.job, state, error)).await;
                stored.unwrap_or_else(|problem| tracing::error!(pipeline = entry.name, "{}", problem.detail));
            }
        });
        Ok(())
    }

    pub(crate) async fn create(self: Arc<Self>, mut job: Job) -> Answer<Arc<Entry>> {
        let workshop = self.workshop()?;
        check_name("a pipeline's name", &job.name).map_err(|mistake| Problem::invalid("name", mistake))?;
        if let Some(given) = job.params.remove("parallelism").filter(|given| !given.is_null()) {
            let number = given.as_u64().or_else(|| given.as_str()?.parse().ok()).filter(|_| job.parallelism.is_none());
            let wrong = || Problem::invalid("params.parallelism", "give one whole number, here or beside `params`");
            job.parallelism = Some(number.ok_or_else(wrong)? as usize);
        }
        let taken = || {
            Problem::conflict(format_args!(
                "there is a pipeline `{}` already; delete it, or choose another name",
                job.name
            ))
            .about("name")
        };
        self.get(&job.name).map_or(Ok(()), |_| Err(taken()))?;
        let (builder, copy) = (workshop.clone(), job.clone());
        let pipeline = unblock(move || builder.plan(&copy).and_then(|_| builder.build(&copy))).await?;

        let entry = Entry::new(&job.name, Some(workshop.shelf.folder_of(&job.name)), Live::default());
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
        let started = async {
            // A folder of that name with no definition is no state of this pipeline's.
            let name = job.name.clone();
            unblock(move || workshop.shelf.remove(&name)).await?;
            self.store(&entry, Definition::new(job, Status::Running, None)).await?;
            self.launch(&entry, pipeline)
        };
        if let Err(problem) = started.await {
            self.forget(&entry, &mut turn).await.inspect_err(|_| _ = self.entries.lock().remove(&entry.name))?;
            return Err(problem);
        }
        Ok(entry)
    }

    /// Returns when it has stopped, or has taken longer than a client should wait.
    pub(crate) async fn stop(self: Arc<Self>, entry: Arc<Entry>) -> Answer<()> {
        let turn = entry.turn().await?;
        let run = entry.running()?;
        if let Ok(stored) = entry.definition() {
            self.store(&entry, Definition::new(stored.job, Status::Stopped, None)).await?;
        }
        run.handle.stop();
        self.news.send_replace(());
        drop(turn);
        let _ = tokio::time::timeout(Duration::from_secs(20), run.handle.into_future()).await;
        Ok(())
    }

    /// With `is_rescale` it must be running, and is stopped first.
    pub(crate) async fn start(
        self: Arc<Self>,
        entry: Arc<Entry>,
        parallelism: Option<usize>,
        is_rescale: bool,
    ) -> Answer<()> {
        let _turn = entry.turn().await?;
        let (mut job, workshop) = (entry.definition()?.job, self.workshop()?);
        job.parallelism = parallelism.or(job.parallelism);
        let copy = job.clone();
        let pipeline = unblock(move || workshop.plan(&copy).and_then(|_| workshop.build(&copy))).await?;
        let before = if is_rescale { entry.running().map(Some) } else { entry.at_rest().map(|()| None) }?;
        self.store(&entry, Definition::new(job, Status::Running, None)).await?;
        if let Some(Run { handle, .. }) = before {
            handle.stop();
            self.news.send_replace(());
            // If it fails on its way down, it goes on from the checkpoint before.
            let _ = handle.await;
        }
        self.launch(&entry, pipeline)
    }

    /// After its state has been set back, a pipeline that had finished or failed is one that is stopped.
    pub(crate) async fn rewound(&self, entry: &Entry) -> Answer<()> {
        let Ok(stored) = entry.definition() else { return Ok(()) };
        entry.live.lock().run = None;
        self.store(entry, Definition::new(stored.job, Status::Stopped, None)).await
    }

    async fn forget(&self, entry: &Entry, is_deleted: &mut bool) -> Answer<()> {
        if let Some(workshop) = self.workshop.clone().filter(|_| entry.folder.is_some()) {
            let name = entry.name.clone();
            unblock(move || workshop.shelf.remove(&name)).await?;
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

    /// Ends the event streams, and has the server's own pipelines begin to stop.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        self.own_runs().iter().for_each(|run| run.handle.stop());
        self.news.send_replace(());
    }

    fn own_runs(&self) -> Vec<Run> {
        self.all().iter().filter(|entry| entry.folder.is_some()).filter_map(|entry| entry.run()).collect()
    }

    /// One that does not stop in time goes on from its last checkpoint, as after a kill.
    pub(crate) async fn shut_down(&self) {
        self.close();
        let deadline = Instant::now() + Duration::from_secs(20);
        for run in self.own_runs() {
            let _ = tokio::time::timeout_at(deadline.into(), run.handle.into_future()).await;
        }
    }
}
