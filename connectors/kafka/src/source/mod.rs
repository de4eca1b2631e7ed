//! Reads all partitions of a topic, from the offsets in the checkpoint.
//!
//! Each read takes from one partition, in round-robin order, and passes over those that are ahead
//! of the others in event time.

mod group;
mod lag;
mod monitor;
mod position;
mod resume;
mod session;

use std::sync::Arc;

use lag::ReadState;
use parking_lot::Mutex;
use position::Offsets;
use session::ConsumerSession;
use tejo_core::{LagProbe, Outbox, Result, Source, SourceStatus, unblock};
use tejo_formats::Chunk;

use crate::{blocking_drop::BlockingDrop, client::Client, options::SourceSettings};

pub(crate) struct TopicSource {
    client: Client,
    settings: SourceSettings,
    session: Option<BlockingDrop<ConsumerSession>>,
    offsets: Offsets,
    /// The number of partitions that the pipeline has been told of.
    announced_partitions: usize,
    /// The partition that gave the latest messages.
    last_partition: usize,
    read_state: Arc<Mutex<ReadState>>,
}

impl TopicSource {
    pub(crate) fn new(client: Client, settings: SourceSettings) -> Self {
        Self {
            client,
            settings,
            session: None,
            offsets: Offsets::default(),
            announced_partitions: 0,
            last_partition: 0,
            read_state: Arc::default(),
        }
    }
}

impl Source for TopicSource {
    type Record = Chunk;
    type Position = Offsets;

    async fn open(&mut self, resume: Option<Offsets>) -> Result {
        self.session = None;

        let client = self.client.clone();
        let settings = self.settings.clone();
        let opening = unblock(move || -> Result<_> {
            let (session, offsets) = ConsumerSession::open(&client, settings, resume)?;
            Ok((BlockingDrop::new(session), offsets))
        });
        let (session, offsets) = opening.await?;
        *self.read_state.lock() = ReadState {
            consumer: session.monitor.unassigned_consumer(),
            next: offsets.next.clone(),
        };
        self.session = Some(session);
        self.offsets = offsets;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let client = &self.client;
        let session = self.session.as_mut().ok_or_else(|| client.not_open())?;
        let count = session.partition_count();

        // A new partition must hold back the watermark even before its first message.
        for name in session
            .partition_names
            .iter()
            .skip(self.announced_partitions)
        {
            out.partition(name);
        }
        self.announced_partitions = count;

        // No partition may become idle before the monitor has answered, or while the source opens
        // again. The pipeline learns that only when a read returns, so this one returns first.
        let is_outdated = session.is_outdated();
        if (is_outdated || !session.has_reported_behind()) && session.report_all_behind(out) {
            return Ok(SourceStatus::More);
        }
        if is_outdated {
            self.open(Some(self.position())).await?;
            return Ok(SourceStatus::More);
        }

        session.begin_read(client)?;
        let mut has_read = false;
        for step in 1..=count {
            let partition = (self.last_partition + step) % count;
            if out.is_ahead(&session.partition_names[partition]) {
                continue;
            }
            has_read = session.read_partition(client, partition, &mut self.offsets, out)?;
            if has_read {
                self.last_partition = partition;
                break;
            }
        }

        if !has_read {
            session.skip_markers(&mut self.offsets);
            if self.settings.ends_when_empty && session.close_ended_partitions(out) {
                return Ok(SourceStatus::End);
            }
            session.await_arrival(out).await;
        }
        self.read_state.lock().next.clone_from(&self.offsets.next);
        session.update_behind(&self.offsets, out).await?;
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Offsets {
        self.offsets.clone()
    }

    async fn commit(&mut self, offsets: Offsets) -> Result {
        if let Some(session) = &mut self.session {
            session.committer.commit(&self.client, offsets).await;
        }
        Ok(())
    }

    fn reopens(&self) -> bool {
        true
    }

    fn lag_probe(&self) -> Option<LagProbe> {
        Some(lag::probe(self.client.clone(), self.read_state.clone()))
    }

    fn partitions(&self) -> Vec<String> {
        match &self.session {
            Some(session) => session.partition_names.clone(),
            None => Vec::new(),
        }
    }
}
