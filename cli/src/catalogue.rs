//! A program's apps, and how a job of one becomes a pipeline.

use clap::ArgMatches;
use serde_json::{Map, Value, json};
use tejo_core::{
    Pipeline, Result,
    engine::{Frontend, GraphBuilder},
};
use tejo_jobs::{AppSchema, Apps, BuildContext, Job, ParamError, did_you_mean};

use crate::{
    App,
    flags::{self, Flags},
    options::RunOptions,
};

type Build = Box<dyn FnOnce(&Pipeline) -> Result>;

pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) flags: Flags,
    /// Takes the app's own parameters.
    pub(crate) parse: fn(Value) -> Result<Build, ParamError>,
}

#[derive(Default)]
pub(crate) struct Catalogue(pub(crate) Vec<Entry>);

fn refusal(param: Option<&str>, message: impl ToString) -> ParamError {
    ParamError {
        param: param.map(String::from),
        message: message.to_string(),
    }
}

impl Entry {
    pub(crate) fn of<A: App>() -> Self {
        let parse = |params| {
            flags::parse::<A>(params)
                .map(|app| Box::new(|pipeline: &Pipeline| app.build(pipeline)) as Build)
        };
        Self {
            name: A::NAME,
            flags: Flags::of::<A>(),
            parse,
        }
    }

    /// The flags of all apps, without those whose names this app has for parameters of its own.
    pub(crate) fn common_flags(&self) -> Flags {
        Flags::of::<RunOptions>().without(&self.flags)
    }

    pub(crate) fn common_options(&self, matches: &ArgMatches) -> Result<RunOptions> {
        flags::parse(self.common_flags().values(matches)?).map_err(flags::of_flag)
    }

    /// Divides a job's parameters between the app and the flags of all apps, of which `barred` may
    /// not be given.
    pub(crate) fn divide(
        &self,
        params: &Map<String, Value>,
        barred: &[&str],
    ) -> Result<(Build, RunOptions), ParamError> {
        let common = self.common_flags();
        let known = self
            .flags
            .fields()
            .chain(common.fields().filter(|field| !barred.contains(field)));
        if let Some(unknown) = params
            .keys()
            .find(|name| known.clone().all(|known| known != *name))
        {
            let message = match barred.contains(&unknown.as_str()) {
                true => "the server decides that itself; remove it".to_owned(),
                false => format!(
                    "app `{}` has no such parameter; {}",
                    self.name,
                    did_you_mean(unknown, known)
                ),
            };
            return Err(refusal(Some(unknown), message));
        }
        Ok((
            (self.parse)(self.flags.pick(params)?)?,
            flags::parse(common.pick(params)?)?,
        ))
    }
}

impl Catalogue {
    pub(crate) fn find(&self, name: &str) -> Result<&Entry, ParamError> {
        let unknown = || {
            refusal(
                None,
                format!(
                    "there is no app `{name}`; {}",
                    did_you_mean(name, self.0.iter().map(|app| app.name))
                ),
            )
        };
        self.0
            .iter()
            .find(|app| app.name == name)
            .ok_or_else(unknown)
    }
}

impl Apps for Catalogue {
    fn schemas(&self) -> Vec<AppSchema> {
        let mut common = Flags::of::<RunOptions>().schema["properties"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        common.retain(|name, _| !RunOptions::LOCAL.contains(&name.as_str()));
        for schema in common.values_mut() {
            schema["x-common"] = true.into();
        }
        common["replay"]["description"] =
            "Inputs that cannot rewind are read from the journals of the pipeline with this name"
                .into();
        common["dead_letters"]["description"] =
            "Where records that cannot be processed go [default: kept by the server]".into();
        let describe = |app: &Entry| {
            let mut properties = app.flags.schema["properties"]
                .as_object()
                .cloned()
                .unwrap_or_default();
            for (name, schema) in &common {
                properties.entry(name).or_insert_with(|| schema.clone());
            }
            let required = app
                .flags
                .schema
                .get("required")
                .cloned()
                .unwrap_or(json!([]));
            let params = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
            AppSchema {
                name: app.name.to_owned(),
                summary: app.flags.summary(),
                params,
            }
        };
        self.0.iter().map(describe).collect()
    }

    fn build(&self, job: &Job, launch: &BuildContext<'_>) -> Result<Pipeline, ParamError> {
        let (pipeline, options) = launch.sandbox.apply(|| {
            let (build, mut options) = self
                .find(&job.app)?
                .divide(&job.params, &RunOptions::LOCAL)?;
            options.state_dir = launch.state_dir.map(ToOwned::to_owned);
            options.parallelism = job.parallelism;
            let missing = || {
                refusal(
                    Some("replay"),
                    "give the name of another pipeline of this server",
                )
            };
            let other = |name: std::path::PathBuf| {
                name.to_str()
                    .filter(|name| *name != job.name)
                    .and_then(launch.state_dir_of)
            };
            options.replay = options
                .replay
                .take()
                .map(|name| other(name).ok_or_else(missing))
                .transpose()?;
            let pipeline = options.pipeline(&job.name);
            GraphBuilder::of(&pipeline).set_frontend(Frontend::Server);
            if launch.state_dir.is_none() {
                GraphBuilder::of(&pipeline).set_clustered();
            }
            build(&pipeline)
                .map_err(|mistake| refusal(None, mistake))
                .map(|()| (pipeline, options))
        })?;
        if launch.state_dir.is_some() || options.dead_letters.is_some() {
            options
                .sink_dead_letters(&pipeline)
                .map_err(|mistake| refusal(Some("dead_letters"), mistake))?;
        }
        Ok(pipeline)
    }
}
