//! The operator of `map_async`. It numbers its records in order of arrival.
//!
//! # Invariants
//!
//! - At most `concurrency` records are in flight. A result that waits for an earlier one counts.
//! - A watermark is passed on only after every record that came before it has left.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Display,
    sync::Arc,
    task::{self, Poll},
};

use async_trait::async_trait;
use tejo_core::{
    Data, Error, Result, Span,
    engine::{AnyBatch, Context, Operator, Output, Stamp, catch_async},
};
use tokio::task::{JoinError, JoinSet};

use super::settings::Async;

/// The delay between attempts doubles at most this many times.
const MAX_DOUBLINGS: u32 = 16;

pub(super) struct AsyncMapOperator<T, U, C> {
    call: Arc<C>,
    settings: Async,
    out: Output<U>,
    /// Each call is a task, so that it goes on while the actor waits for credit.
    calls: JoinSet<FinishedCall<T, U>>,
    /// The call that `poll_wake` has found finished, until `on_wake` handles it.
    woken_by: Option<Result<FinishedCall<T, U>, JoinError>>,
    /// The records that have not left yet, by number.
    in_flight: BTreeMap<u64, InFlight<U>>,
    held_watermarks: VecDeque<HeldWatermark>,
    next_number: u64,
}

struct InFlight<U> {
    stamp: Stamp,
    /// The result, if it is there but must wait for that of an earlier record.
    result: Option<U>,
}

struct HeldWatermark {
    watermark: i64,
    /// The number of the first record after the watermark.
    next_number: u64,
}

struct FinishedCall<T, U> {
    number: u64,
    /// An error here is a panic of the user's function.
    outcome: Result<CallOutcome<T, U>>,
}

enum CallOutcome<T, U> {
    Succeeded(U),
    /// Every attempt has failed.
    Failed {
        record: T,
        reason: String,
    },
}

async fn call_with_retries<T: Clone, U, E: Display, F: Future<Output = Result<U, E>>>(
    call: Arc<impl Fn(T) -> F>,
    record: T,
    settings: Async,
) -> CallOutcome<T, U> {
    let mut retries = 0;
    loop {
        let reason = match tokio::time::timeout(settings.timeout, call(record.clone())).await {
            Ok(Ok(result)) => return CallOutcome::Succeeded(result),
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => format!("no answer within {}", Span(settings.timeout)),
        };

        if retries == settings.retries {
            let reason = match retries {
                0 => reason,
                _ => format!("{reason} (after {retries} retries)"),
            };
            return CallOutcome::Failed { record, reason };
        }

        let backoff = 1 << retries.min(MAX_DOUBLINGS);
        tokio::time::sleep(settings.first_delay.saturating_mul(backoff)).await;
        retries += 1;
    }
}

impl<T: Data, U: Data, C> AsyncMapOperator<T, U, C> {
    pub(super) fn new(call: Arc<C>, settings: Async, out: Output<U>) -> Self {
        Self {
            call,
            settings,
            out,
            calls: JoinSet::new(),
            woken_by: None,
            in_flight: BTreeMap::new(),
            held_watermarks: VecDeque::new(),
            next_number: 0,
        }
    }

    /// Handles a call's outcome, and passes on the results and watermarks that waited for it.
    async fn on_finished(
        &mut self,
        finished: Result<FinishedCall<T, U>, JoinError>,
        cx: &Context,
    ) -> Result {
        let FinishedCall { number, outcome } =
            finished.map_err(|cause| Error::permanent(&cause).with_source(cause))?;

        match outcome? {
            CallOutcome::Succeeded(result) if self.settings.ordered => {
                if let Some(in_flight) = self.in_flight.get_mut(&number) {
                    in_flight.result = Some(result);
                }
            }
            CallOutcome::Succeeded(result) => {
                if let Some(in_flight) = self.in_flight.remove(&number) {
                    self.out.emit(result, in_flight.stamp).await;
                }
            }
            CallOutcome::Failed { record, reason } => {
                if let Some(in_flight) = self.in_flight.remove(&number) {
                    cx.dead_letter(&record, in_flight.stamp, reason).await?;
                }
            }
        }

        while let Some(mut oldest) = self.in_flight.first_entry()
            && let Some(result) = oldest.get_mut().result.take()
        {
            let stamp = oldest.remove().stamp;
            self.out.emit(result, stamp).await;
        }
        self.release_watermarks(cx);
        Ok(())
    }

    fn release_watermarks(&mut self, cx: &Context) {
        let oldest_in_flight = self.in_flight.keys().next().copied().unwrap_or(u64::MAX);
        while let Some(held) = self.held_watermarks.front()
            && held.next_number <= oldest_in_flight
        {
            cx.advance_watermark(held.watermark);
            self.held_watermarks.pop_front();
        }
    }

    /// Handles finished calls until at most `limit` records are in flight.
    async fn drain_to(&mut self, limit: usize, cx: &Context) -> Result {
        while self.in_flight.len() > limit {
            let mut finished = self.calls.try_join_next();
            if finished.is_none() {
                // The wait may be long, so the results so far are sent first.
                cx.flush();
                cx.ready().await;
                finished = self.calls.join_next().await;
            }

            let Some(finished) = finished else { break };
            self.on_finished(finished, cx).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl<T: Data + Clone, U: Data, E: Display + 'static, F, C> Operator for AsyncMapOperator<T, U, C>
where
    C: Fn(T) -> F + 'static,
    F: Future<Output = Result<U, E>> + 'static,
{
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        for (record, stamp) in batch.into_typed::<T>() {
            self.drain_to(self.settings.concurrency - 1, cx).await?;

            let number = self.next_number;
            self.next_number += 1;
            let call = catch_async(call_with_retries(self.call.clone(), record, self.settings));
            self.calls.spawn_local(async move {
                let outcome = call.await;
                FinishedCall { number, outcome }
            });
            self.in_flight.insert(
                number,
                InFlight {
                    stamp,
                    result: None,
                },
            );
        }
        Ok(())
    }

    async fn on_watermark(&mut self, watermark: i64, cx: &Context) -> Result {
        let next_number = self.next_number;
        match self.held_watermarks.back_mut() {
            // No record has come since the last watermark, so this one replaces it.
            Some(last) if last.next_number == next_number => last.watermark = watermark,
            _ => self.held_watermarks.push_back(HeldWatermark {
                watermark,
                next_number,
            }),
        }
        self.release_watermarks(cx);
        Ok(())
    }

    fn poll_wake(&mut self, task: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        self.woken_by = task::ready!(self.calls.poll_join_next(task));
        match self.woken_by {
            Some(_) => Poll::Ready(()),
            // No call is running, so only new input can bring work.
            None => Poll::Pending,
        }
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        match self.woken_by.take() {
            Some(finished) => self.on_finished(finished, cx).await,
            None => Ok(()),
        }
    }

    async fn finish_pending(&mut self, cx: &Context) -> Result {
        self.drain_to(0, cx).await
    }
}
