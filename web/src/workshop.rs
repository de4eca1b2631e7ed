//! Builds the pipelines of jobs.

use std::{path::PathBuf, sync::Arc};

use tejo_core::{
    Blueprint, Error, Pipeline, Result,
    engine::{Sandbox, catch_panic, check_name, disk},
    spread::{BuildPipeline, Cluster},
};

use crate::AppSchema;
use crate::Apps;
use crate::Job;
use crate::Launch;
use crate::Refusal;
use crate::did_you_mean;
use crate::problem::Answer;
use crate::problem::Problem;
use crate::stored::Disk;
use tejo_jobs::MAX_PARALLELISM;

/// Where a server that starts apps works.
pub struct ServerConfig {
    /// Where it keeps its pipelines, unless it is in a cluster.
    pub state_dir: PathBuf,
    /// The folder that file endpoints cannot leave.
    pub root: PathBuf,
    /// Folders besides `state_dir` that they cannot enter.
    pub private: Vec<PathBuf>,
    /// Those that endpoints may reach. With none, all.
    pub hosts: Vec<String>,
    /// The cluster that it is a node of.
    pub cluster: Option<Arc<dyn Cluster>>,
}

pub(crate) struct Workshop {
    apps: Box<dyn Apps>,
    pub(crate) schemas: Vec<AppSchema>,
    confinement: Arc<Sandbox>,
    /// The real path of the folder that endpoints are relative to.
    pub(crate) root: PathBuf,
    /// `None` in a cluster.
    pub(crate) disk: Option<Arc<Disk>>,
}

impl Workshop {
    pub(crate) fn open(apps: Box<dyn Apps>, premises: &ServerConfig) -> Result<Self> {
        let ServerConfig {
            state_dir,
            root,
            private,
            hosts,
            cluster,
        } = premises;
        let disk = if cluster.is_some() {
            disk::create_folder(state_dir).map(|()| None)
        } else {
            Disk::open(state_dir).map(Some)
        }?;
        let confinement = Sandbox::new(
            root,
            &[private, std::slice::from_ref(state_dir)].concat(),
            hosts.clone(),
        )?;
        let root = root.canonicalize().map_err(disk::failed("open", root))?;
        Ok(Self {
            schemas: apps.schemas(),
            apps,
            confinement,
            root,
            disk: disk.map(Arc::new),
        })
    }

    pub(crate) fn build(&self, job: &Job) -> Answer<Pipeline> {
        let names = self.schemas.iter().map(|app| &*app.name);
        if !names.clone().any(|name| name == job.app) {
            return Err(Problem::invalid(
                "app",
                format_args!(
                    "there is no app `{:.100}`; {}",
                    job.app,
                    did_you_mean(&job.app, names)
                ),
            ));
        }
        if job
            .parallelism
            .is_some_and(|instances| !(1..=MAX_PARALLELISM).contains(&instances))
        {
            return Err(Problem::invalid(
                "parallelism",
                format_args!("choose from 1 to {MAX_PARALLELISM}"),
            ));
        }
        let state_dir_of = |name: &str| match &self.disk {
            _ if check_name("", name).is_err() => None,
            Some(disk) => Some(disk.state_dir_of(name)).filter(|folder| folder.is_dir()),
            None => Some(name.into()),
        };
        let state_dir = self.disk.as_ref().map(|disk| disk.state_dir_of(&job.name));
        let launch = Launch {
            confinement: &self.confinement,
            state_dir: state_dir.as_deref(),
            state_dir_of: &state_dir_of,
        };
        let built = catch_panic(|| self.apps.build(job, &launch))
            .map_err(|panic| Problem::invalid("params", panic))?;
        built.map_err(|Refusal { param, why }| {
            Problem::invalid(
                &param.map_or("params".into(), |param| format!("params.{param}")),
                why,
            )
        })
    }

    /// Whether this is a parameter of the app itself, and not one that all apps have.
    pub(crate) fn has_own_param(&self, app: &str, param: &str) -> bool {
        let schema = self.schemas.iter().find(|schema| schema.name == app);
        let property = schema.and_then(|schema| schema.params["properties"].get(param));
        property.is_some_and(|property| property["x-common"] != true)
    }

    pub(crate) fn plan(&self, job: &Job) -> Answer<Blueprint> {
        self.build(job)?
            .check()
            .map_err(|mistake| Problem::invalid("params", mistake))
    }

    /// For the shares that a cluster gives to this node.
    pub(crate) fn builder(self: Arc<Self>) -> BuildPipeline {
        Arc::new(move |job| {
            let job = serde_json::from_slice(job)
                .map_err(|_| Error::permanent("the job has an unknown form"))?;
            self.build(&job)
                .map_err(|problem| Error::permanent(problem.detail))
        })
    }
}
