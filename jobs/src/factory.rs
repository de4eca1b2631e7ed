//! Builds the pipelines of jobs, within the limits that the server sets.
//!
//! An app's `build` is user code, so a panic in it is caught and reported as a fault of the job.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tejo_core::{
    Blueprint, Error, Pipeline, Result,
    cluster::BuildPipeline,
    engine::{Sandbox, catch_panic, check_name, disk},
};

use crate::{
    apps::{AppSchema, Apps, BuildContext, COMMON_PARAM_MARKER, ParamError},
    config::ServerConfig,
    did_you_mean::did_you_mean,
    error::{JobError, JobResult},
    job::{Job, MAX_PARALLELISM},
    store::LocalJobStore,
};

pub(crate) struct PipelineFactory {
    apps: Box<dyn Apps>,
    schemas: Vec<AppSchema>,
    sandbox: Arc<Sandbox>,
    /// The real path of the folder that file endpoints are relative to.
    root: PathBuf,
    /// The store that has the pipelines' state folders. It is `None` in a cluster.
    local_store: Option<LocalJobStore>,
}

impl PipelineFactory {
    pub(crate) fn new(
        apps: Box<dyn Apps>,
        config: &ServerConfig,
        local_store: Option<LocalJobStore>,
    ) -> Result<Self> {
        let root = &config.root;
        let mut private_dirs = config.private_dirs.clone();
        private_dirs.push(config.state_dir.clone());
        let sandbox = Sandbox::new(root, &private_dirs, config.allowed_hosts.clone())?;
        let root = root.canonicalize().map_err(disk::failed("open", root))?;

        Ok(Self {
            schemas: apps.schemas(),
            apps,
            sandbox,
            root,
            local_store,
        })
    }

    pub(crate) fn schemas(&self) -> &[AppSchema] {
        &self.schemas
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Builds a job's pipeline, without checking its graph or starting it.
    pub(crate) fn build(&self, job: &Job) -> JobResult<Pipeline> {
        self.check_app_exists(&job.app)?;
        if let Some(parallelism) = job.parallelism
            && !(1..=MAX_PARALLELISM).contains(&parallelism)
        {
            let remedy = format!("choose from 1 to {MAX_PARALLELISM}");
            return Err(JobError::invalid("parallelism", remedy));
        }

        let local_store = self.local_store.as_ref();
        let state_dir = local_store.map(|store| store.state_dir_of(&job.name));
        let context = BuildContext {
            sandbox: &self.sandbox,
            state_dir: state_dir.as_deref(),
            state_dir_of: &|name| self.existing_state_dir(name),
        };

        match catch_panic(|| self.apps.build(job, &context)) {
            Ok(Ok(pipeline)) => Ok(pipeline),
            Ok(Err(error)) => Err(invalid_params(error)),
            Err(panic) => Err(JobError::invalid("params", panic)),
        }
    }

    /// Builds a job's pipeline, checks it, and returns its graph.
    pub(crate) fn plan(&self, job: &Job) -> JobResult<Blueprint> {
        let checked = self.build(job)?.check();
        checked.map_err(|error| invalid_params(ParamError::of_pipeline(&error, job)))
    }

    /// Whether `param` is a parameter of the app itself, and not one that all apps have.
    pub(crate) fn has_own_param(&self, app: &str, param: &str) -> bool {
        let schema = self.schemas.iter().find(|schema| schema.name == app);
        let property = schema.and_then(|schema| schema.params["properties"].get(param));
        property.is_some_and(|property| property[COMMON_PARAM_MARKER] != true)
    }

    /// The function with which this node, as a worker, builds the jobs that a leader sends it.
    pub(crate) fn worker_builder(self: Arc<Self>) -> BuildPipeline {
        Arc::new(move |json| {
            // The parser's error is left out, because it may quote an endpoint with its password.
            let job = serde_json::from_slice(json)
                .map_err(|_| Error::permanent("the job has an unknown form"))?;
            self.build(&job).map_err(Error::permanent)
        })
    }

    fn check_app_exists(&self, app: &str) -> JobResult {
        if self.schemas.iter().any(|schema| schema.name == app) {
            return Ok(());
        }
        let remedy = did_you_mean(app, self.schemas.iter().map(|schema| &*schema.name));
        let message = format!("there is no app `{app:.100}`; {remedy}");
        Err(JobError::invalid("app", message))
    }

    /// The state folder of the job with this name, which comes from a request. A cluster has no
    /// such folders, and there the name itself stands for the job's state.
    fn existing_state_dir(&self, name: &str) -> Option<PathBuf> {
        check_name("", name).ok()?;
        match &self.local_store {
            Some(store) => Some(store.state_dir_of(name)).filter(|folder| folder.is_dir()),
            None => Some(name.into()),
        }
    }
}

fn invalid_params(ParamError { param, message }: ParamError) -> JobError {
    match param {
        Some(param) => JobError::invalid(&format!("params.{param}"), message),
        None => JobError::invalid("params", message),
    }
}
