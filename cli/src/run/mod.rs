//! Runs a pipeline in the foreground, with its progress, dead letters and summary.
//!
//! The first stop signal stops the pipeline cleanly. The second ends the process at once.

pub(crate) mod command;
mod progress;
mod summary;

use std::time::Duration;

use progress::Progress;
use tejo_core::{Handle, Pipeline, Result, Summary};
use tejo_web::Serving;

use crate::{
    log,
    options::RunOptions,
    signals::{StopSignals, block_on},
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Runs a pipeline as the `run` command does: with a progress bar on a terminal, a clean stop on
/// Ctrl-C, dead letters in a file in the temporary folder, and a summary on standard error.
pub fn run(pipeline: Pipeline) -> Result<Summary> {
    run_in_foreground(pipeline, &RunOptions::default(), None)
}

/// Runs a pipeline as [`run`] does, and shows it on a server, whose address it prints.
pub fn run_shown(pipeline: Pipeline, server: &Serving) -> Result<Summary> {
    run_in_foreground(pipeline, &RunOptions::default(), Some(server))
}

fn run_in_foreground(
    pipeline: Pipeline,
    options: &RunOptions,
    server: Option<&Serving>,
) -> Result<Summary> {
    let dead_letters = options.add_dead_letter_sink(&pipeline)?;
    let summary = block_on(async {
        // The handlers are installed first, so that no signal kills the process once the pipeline
        // runs.
        let signals = StopSignals::listen()?;
        let handle = pipeline.start()?;
        if let Some(server) = server {
            show_on(server, &handle);
        }
        wait_for_end(&handle, signals).await
    })?;

    if !summary.output_closed {
        let can_resume = options.state_dir.is_some();
        log::info(summary::render(
            &summary,
            &dead_letters.to_string(),
            can_resume,
        ));
    }
    Ok(summary)
}

fn show_on(server: &Serving, handle: &Handle) {
    server.show(handle);
    log::info(format_args!(
        "the live graph is at {url}/#/pipelines/{name}\n",
        url = server.url(),
        name = handle.observe().name
    ));
}

/// Shows the pipeline's progress and obeys stop signals, until the pipeline has ended.
async fn wait_for_end(handle: &Handle, mut signals: StopSignals) -> Result<Summary> {
    let progress = Progress::new();
    let mut end = handle.clone().into_future();
    let mut is_stopping = false;
    loop {
        tokio::select! {
            outcome = &mut end => return outcome,
            () = tokio::time::sleep(PROGRESS_INTERVAL), if progress.is_visible() => {
                progress.update(&handle.observe());
            }
            exit_status = signals.next() => {
                if is_stopping {
                    // `exit` runs no destructors, and the bar must be cleared.
                    drop(progress);
                    std::process::exit(exit_status);
                }
                is_stopping = true;
                handle.stop();
                progress.log("stopping; a second signal exits at once\n");
            }
        }
    }
}
