//! Runs one trial: starts the app with sockets for its inputs, feeds those, and stops the app.

use std::{
    net::{TcpListener, TcpStream},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tejo_connectors::Endpoint;
use tejo_core::{Error, Handle, Result, State, Timestamp, engine::GraphBuilder};
use tejo_operators::Collect;

use super::{
    feeder::{InputSample, Schedule},
    load::Load,
    measurement::{self, TrialResult, check_running},
};
use crate::{catalogue::RegisteredApp, options::RunOptions};

const ACCEPT_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Runs an app as the user would, but for where its inputs come from.
pub(super) struct TrialRunner<'a> {
    app: &'a RegisteredApp,
    params: Value,
    options: RunOptions,
    inputs: Vec<InputFile>,
}

/// A file that one of the app's sources reads.
struct InputFile {
    /// The parameter that names the file.
    param: String,
    sample: InputSample,
}

/// An app that is running, and waits for its records.
struct StartedApp {
    handle: Handle,
    /// One connection for each input, in their order.
    connections: Vec<TcpStream>,
}

impl<'a> TrialRunner<'a> {
    /// Checks the app, and reads a sample of each file that its sources read.
    pub(super) fn new(
        app: &'a RegisteredApp,
        params: Value,
        options: RunOptions,
        time_fields: &[String],
    ) -> Result<Self> {
        let pipeline = options.new_pipeline(app.name);
        app.build(params.clone(), &pipeline)?;
        let source_files = GraphBuilder::of(&pipeline).files_of_sources();
        pipeline.check()?;

        let mut inputs = Vec::new();
        if let Value::Object(params) = &params {
            for (param, value) in params {
                if let Value::String(text) = value
                    && let Ok(endpoint) = text.parse::<Endpoint>()
                    && let Some(path) = endpoint.path()
                    && source_files.iter().any(|file| file == path)
                {
                    inputs.push(InputFile {
                        param: param.clone(),
                        sample: InputSample::read(path, time_fields)?,
                    });
                }
            }
        }
        if inputs.is_empty() {
            return Err(Error::usage(
                "the app has no input to send; give a file of JSON Lines for each input, which is \
                 sent over and over",
            ));
        }

        Ok(Self {
            app,
            params,
            options,
            inputs,
        })
    }

    pub(super) fn run(&self, load: &Load) -> Result<TrialResult> {
        let outcome = self.start_feed_and_stop(load);
        // The next trial must not resume this one. The folder is not the user's, because `bench`
        // refuses a state folder that exists.
        if let Some(folder) = &self.options.state_dir {
            let _ = std::fs::remove_dir_all(folder);
        }
        outcome
    }

    fn start_feed_and_stop(&self, load: &Load) -> Result<TrialResult> {
        let started = self.start()?;
        let result = self.feed_and_measure(&started, load);

        drop(started.connections);
        started.handle.stop();
        started.handle.wait()?;
        result
    }

    fn start(&self) -> Result<StartedApp> {
        let mut params = self.params.clone();
        let mut listeners = Vec::new();
        for input in &self.inputs {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            let address = listener.local_addr()?;
            params[&input.param] = format!("tcp://{address}?format=jsonl").into();
            listeners.push(listener);
        }

        let pipeline = self.options.new_pipeline(self.app.name);
        pipeline.dead_letters().discard("dead_letters");
        self.app.build(params, &pipeline)?;
        let handle = pipeline.start()?;

        let mut connections = Vec::new();
        for listener in listeners {
            connections.push(accept_source(&listener, &handle)?);
        }
        Ok(StartedApp {
            handle,
            connections,
        })
    }

    /// Feeds each input from a thread of its own, while this thread measures.
    fn feed_and_measure(&self, started: &StartedApp, load: &Load) -> Result<TrialResult> {
        let input_count = self.inputs.len();
        let schedule = Schedule {
            load,
            share: 1.0 / input_count as f64,
            started_at: Instant::now(),
            start_time: Timestamp::now(),
        };
        let is_over = AtomicBool::new(false);

        thread::scope(|scope| {
            for (input, connection) in self.inputs.iter().zip(&started.connections) {
                scope.spawn(|| input.sample.send(connection, &schedule, &is_over));
            }
            let result =
                measurement::measure(&started.handle, load, schedule.started_at, input_count);
            is_over.store(true, Relaxed);
            result
        })
    }
}

/// Waits until the pipeline is running and its source has connected. It fails if the pipeline ends.
fn accept_source(listener: &TcpListener, handle: &Handle) -> Result<TcpStream> {
    listener.set_nonblocking(true)?;
    loop {
        if handle.observe().state == State::Running
            && let Ok((connection, _)) = listener.accept()
        {
            return Ok(connection);
        }
        check_running(handle)?;
        thread::sleep(ACCEPT_POLL_INTERVAL);
    }
}
