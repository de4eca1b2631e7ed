//! The handles through which sources and `event_time` instances share an aligner across threads.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{
    aligner::{SourceGroup, SourceState},
    messages::{
        AlignmentRules, EventTimeSnapshot, ProgressBroadcaster, SequenceWatermarks, SourceEvent,
        WatermarkProgress,
    },
};

/// Aligns the watermarks of one group of sources. [`SourceGroup`] has the rules.
#[derive(Default)]
pub(crate) struct WatermarkAligner {
    group: Mutex<SourceGroup>,
}

/// The handle on one source of a [`WatermarkAligner`].
#[derive(Clone)]
pub(crate) struct SourceProgress {
    aligner: Arc<WatermarkAligner>,
    /// The source's index in its group.
    index: usize,
}

impl WatermarkAligner {
    /// Adds a source whose watermark is `delay` milliseconds behind its newest time.
    ///
    /// A source on another node is known only through [`SourceProgress::receive_remote`]. A source
    /// on this node needs a `broadcaster` if other nodes have sources of the group.
    pub(crate) fn add_source(
        self: &Arc<Self>,
        delay: i64,
        is_remote: bool,
        broadcaster: Option<ProgressBroadcaster>,
    ) -> SourceProgress {
        let sources = &mut self.group.lock().sources;
        sources.push(SourceState::new(delay, is_remote, broadcaster));
        SourceProgress {
            aligner: self.clone(),
            index: sources.len() - 1,
        }
    }
}

impl SourceProgress {
    pub(crate) fn set_rules(&self, rules: AlignmentRules) {
        self.source().rules = rules;
    }

    /// Says whether the source's slowest partition is silent or trickles.
    pub(crate) fn set_slow(&self, is_slow: bool) {
        self.group().set_slow(self.index, is_slow);
    }

    /// Says whether the source is loading a table. It is not paused meanwhile, because the sources
    /// that it would wait for may be waiting for that table.
    pub(crate) fn set_loading(&self, is_loading: bool) {
        self.group().set_loading(self.index, is_loading);
    }

    /// Adds a partition whose newest time so far is `newest`, unless the source has it already.
    pub(crate) fn add_partition(&self, partition: u32, newest: i64) {
        self.source().partitions.add(partition, newest);
    }

    /// The source has named its first partitions, and goes on from `watermark`.
    pub(crate) fn open(&self, watermark: i64) {
        self.group().open(self.index, watermark);
    }

    /// Takes the progress of a source that is on another node.
    pub(crate) fn receive_remote(&self, progress: WatermarkProgress) {
        self.group().receive_remote(self.index, progress);
    }

    /// Says what a sequence number stands for. The source calls this before it sends that number
    /// downstream. Numbers begin at 0 and have no gaps.
    pub(crate) fn announce(&self, sequence: u64, event: SourceEvent) {
        self.group().announce(self.index, sequence, event);
    }

    /// Asks for the watermarks around a sequence number. The answer comes when all earlier numbers
    /// are reported.
    ///
    /// `newest` is the report: the newest time of all records under this number. It takes effect at
    /// once, whether or not the answer is awaited. An instance that has not yet seen all those
    /// records passes `None`, and reports in a later call.
    pub(crate) fn watermarks(
        &self,
        sequence: u64,
        newest: Option<i64>,
    ) -> impl Future<Output = SequenceWatermarks> + use<> {
        self.group().request(self.index, sequence, newest);

        let progress = self.clone();
        let answer = move |source: &mut SourceState| source.take_answer(sequence, newest.is_some());
        async move { progress.wait_for(answer).await }
    }

    /// Waits until the first `sequences` sequence numbers are resolved, and returns the source's
    /// event time.
    pub(crate) async fn snapshot_after(&self, sequences: u64) -> EventTimeSnapshot {
        self.wait_for(|source| {
            (source.next_to_resolve >= sequences).then(|| EventTimeSnapshot {
                watermark: source.watermark,
                newest: source.partitions.newest_of_each(),
            })
        })
        .await
    }

    /// The partition that is furthest behind, among those that are neither idle nor closing.
    pub(crate) fn slowest_partition(&self) -> Option<u32> {
        self.source().partitions.slowest_partition()
    }

    /// The partitions that have run ahead and should not be read for now, in ascending order.
    pub(crate) fn paused_partitions(&self) -> Vec<u32> {
        self.source().partitions.paused().collect()
    }

    /// Ready unless every partition of the source is paused.
    pub(crate) fn poll_may_read(&self, cx: &Context<'_>) -> Poll<()> {
        let mut source = self.source();
        if source.partitions.are_all_paused() {
            source.paused_reader = Some(cx.waker().clone());
            Poll::Pending
        } else {
            source.paused_reader = None;
            Poll::Ready(())
        }
    }

    /// Waits until `answer` has a value. It is tried again whenever the source's sequence numbers
    /// have been resolved further.
    async fn wait_for<R>(&self, answer: impl Fn(&mut SourceState) -> Option<R>) -> R {
        poll_fn(|cx| {
            let mut source = self.source();
            match answer(&mut source) {
                Some(value) => Poll::Ready(value),
                None => {
                    source.wakers.push(cx.waker().clone());
                    Poll::Pending
                }
            }
        })
        .await
    }

    fn group(&self) -> MutexGuard<'_, SourceGroup> {
        self.aligner.group.lock()
    }

    fn source(&self) -> MappedMutexGuard<'_, SourceState> {
        MutexGuard::map(self.group(), |group| &mut group.sources[self.index])
    }
}
