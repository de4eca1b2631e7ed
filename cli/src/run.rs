//! Runs a pipeline in the foreground: progress, signals, dead letters and the summary.

pub(crate) mod signals;

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use signals::StopSignals;
use tejo_core::{Handle, Observation, Pipeline, Result, Summary};
use tejo_web::{Server, Serving};

use crate::{options::RunOptions, report, serve::with_tokens, tell};

/// Runs a pipeline as the `run` command does: with a progress bar on a terminal, a clean stop on
/// Ctrl-C, dead letters in a file in the temporary folder, and a summary on standard error.
pub fn run(pipeline: Pipeline) -> Result<Summary> {
    foreground(pipeline, &RunOptions::default(), None)
}

/// As [`run`], and shows the pipeline on a server, whose address it prints.
pub fn run_shown(pipeline: Pipeline, server: &Serving) -> Result<Summary> {
    foreground(pipeline, &RunOptions::default(), Some(server))
}

pub(crate) fn run_with(pipeline: Pipeline, options: &RunOptions) -> Result {
    let server = || {
        with_tokens(
            options
                .ui_listen
                .iter()
                .fold(Server::new(), |server, at| server.listen(at)),
            [None; 2],
        )?
        .start()
    };
    let server = (options.ui || options.ui_listen.is_some())
        .then(server)
        .transpose()?;
    let outcome = foreground(pipeline, options, server.as_ref());
    outcome.and(server.map_or(Ok(()), Serving::stop))
}

fn foreground(
    pipeline: Pipeline,
    options: &RunOptions,
    server: Option<&Serving>,
) -> Result<Summary> {
    let endpoint = options.sink_dead_letters(&pipeline)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let summary = runtime.block_on(async {
        // Listening begins first, so that no signal finds the pipeline running and unguarded.
        let mut signals = StopSignals::listen()?;
        let handle = pipeline.start()?;
        if let Some(server) = server {
            server.show(&handle);
            tell(format_args!(
                "the live graph is at {}/#/pipelines/{}\n",
                server.url(),
                handle.observe().name
            ));
        }
        let bar = Progress::new();
        let mut end = handle.clone().into_future();
        let mut stopping = false;
        loop {
            let status = tokio::select! {
                outcome = &mut end => return outcome,
                () = tokio::time::sleep(Duration::from_millis(100)), if !bar.0.is_hidden() => {
                    bar.show(&handle.observe());
                    continue;
                }
                status = signals.next() => status,
            };
            if std::mem::replace(&mut stopping, true) {
                drop(bar);
                std::process::exit(status);
            }
            stop(&handle, &bar);
        }
    })?;
    if !summary.output_closed {
        tell(report::summary(
            &summary,
            &endpoint.to_string(),
            options.state_dir.is_some(),
        ));
    }
    Ok(summary)
}

fn stop(handle: &Handle, bar: &Progress) {
    handle.stop();
    bar.0
        .suspend(|| tell("stopping; a second signal exits at once\n"));
}

/// Draws nothing unless standard error is a terminal.
struct Progress(ProgressBar);

impl Progress {
    const STEPS: u64 = 10_000;

    fn new() -> Self {
        Self(if super::log::is_json() {
            ProgressBar::hidden()
        } else {
            ProgressBar::new(Self::STEPS)
        })
    }

    fn show(&self, seen: &Observation) {
        let template = match seen.progress {
            Some(_) => "{prefix} {wide_bar} {percent:>3}%  {msg}, {eta} left",
            None => "{prefix} {spinner} {msg}, for {elapsed}",
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.0.set_style(style);
        }
        let records = seen.totals.records_in;
        let seconds = seen.elapsed.as_secs_f64();
        self.0.set_prefix(seen.name.clone());
        self.0.set_message(format!(
            "{} records, {} a second",
            HumanCount(records),
            HumanCount((records as f64 / seconds) as u64)
        ));
        self.0
            .set_position((seen.progress.unwrap_or(0.0) * Self::STEPS as f64) as u64);
        self.0.tick();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
