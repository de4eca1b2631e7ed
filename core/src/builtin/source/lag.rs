//! Keeps a source's lag up to date.
//!
//! A source that is paused or held back is not read, and that is when its lag grows. So a
//! [`LagProbe`] runs in a task of its own. It lives from the source's `open` to its next `open`,
//! its end or its stop, so it never keeps a connection that the source has given up.

use std::{sync::Arc, time::Duration};

use futures_util::future::LocalBoxFuture;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{Outbox, SourceStatus};
use crate::{
    base::{Result, catch_async},
    metrics::{ActorMetrics, Lag, LagGauge},
};

/// The shortest pause between two measurements.
const PAUSE: Duration = Duration::from_secs(1);

/// The pause is this many times as long as the measurement before it, so that a slow one takes
/// little from the server or the disk that the source reads.
const PAUSE_PER_MEASURING_TIME: u32 = 10;

/// The longest pause, which is also the one after a failure.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A measurement that takes longer has failed.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Measures a source's lag beside its reads. See [`Source::lag_probe`](super::Source::lag_probe).
///
/// ```
/// use tejo::{LagProbe, observe::Lag};
///
/// # async fn queue_length() -> tejo::Result<u64> { Ok(0) }
/// let probe = LagProbe::new(async || Ok(Lag::messages(queue_length().await?)));
/// ```
pub struct LagProbe {
    run: Box<dyn FnOnce(Arc<LagGauge>) -> LocalBoxFuture<'static, ()>>,
}

impl LagProbe {
    /// Has `measure` called about once a second, or less often if it is slow.
    ///
    /// It runs on the source's thread, so blocking calls belong in [`unblock`](crate::unblock). An
    /// error does not fail the pipeline: the lag is unknown until a later call succeeds.
    pub fn new(measure: impl AsyncFnMut() -> Result<Lag> + 'static) -> Self {
        Self {
            run: Box::new(move |gauge| Box::pin(keep_measuring(measure, gauge))),
        }
    }
}

async fn keep_measuring(mut measure: impl AsyncFnMut() -> Result<Lag>, gauge: Arc<LagGauge>) {
    loop {
        let began = Instant::now();
        let outcome = timeout(TIMEOUT, catch_async(measure())).await;
        let lag = match outcome.map(Result::flatten) {
            Ok(Ok(lag)) => Some(lag),
            Ok(Err(cause)) => {
                tracing::debug!("cannot measure a source's lag: {cause}");
                None
            }
            Err(_) => None,
        };
        gauge.set(lag);

        let pause = match lag {
            Some(_) => PAUSE_PER_MEASURING_TIME * began.elapsed(),
            None => LONGEST_PAUSE,
        };
        sleep(pause.clamp(PAUSE, LONGEST_PAUSE)).await;
    }
}

/// Brings what a source says of its lag into its metrics.
pub(super) struct LagMeter {
    gauge: Arc<LagGauge>,
    probe: Option<JoinHandle<()>>,
}

impl LagMeter {
    pub(super) fn new(metrics: &ActorMetrics) -> Self {
        Self {
            gauge: metrics.source.add_lag_gauge(),
            probe: None,
        }
    }

    /// Runs the probe of a source that has just opened, if it has one.
    pub(super) fn start(&mut self, probe: Option<LagProbe>) {
        self.stop();
        if let Some(probe) = probe {
            self.gauge.set(None);
            let measuring = (probe.run)(self.gauge.clone());
            self.probe = Some(tokio::task::spawn_local(measuring));
        }
    }

    /// Ends the probe. Its last measurement would soon be wrong, so that is forgotten.
    pub(super) fn stop(&mut self) {
        if let Some(probe) = self.probe.take() {
            probe.abort();
            self.gauge.set(None);
        }
    }

    pub(super) fn after_read<T>(&mut self, out: &mut Outbox<T>, status: SourceStatus) {
        if let Some(lag) = out.lag.take() {
            self.gauge.set(Some(lag));
        }
        if status == SourceStatus::End {
            if let Some(probe) = self.probe.take() {
                probe.abort();
            }
            self.gauge.end();
        }
    }
}

impl Drop for LagMeter {
    fn drop(&mut self) {
        self.stop();
    }
}
