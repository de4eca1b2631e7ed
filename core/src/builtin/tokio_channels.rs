//! Tokio's channels as a source and a sink, for a pipeline inside a service.

use tokio::sync::mpsc::{Receiver, Sender};

use super::{
    sink::Sink,
    source::{Outbox, Source, SourceStatus},
};
use crate::{
    base::{Error, ErrorKind, Result},
    data::Data,
};

/// Reads the records that are sent to the channel. While the pipeline is behind, `send` waits.
///
/// With a state folder, records are journaled as they are taken, so a crash loses only those that
/// were still on their way to the journal. [`Handle::stop`](crate::Handle::stop) loses none.
/// Dropping all senders ends the input for good, so stop first if a later run should go on.
impl<T: Data> Source for Receiver<T> {
    type Record = T;
    type Position = ();

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        let Some(first) = self.recv().await else {
            return Ok(SourceStatus::End);
        };
        out.push(first);
        while !out.is_full()
            && let Ok(next) = self.try_recv()
        {
            out.push(next);
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) {}

    async fn stop(&mut self, out: &mut Outbox<T>) -> Result {
        self.close();
        // A `send` that has already reserved room still succeeds, so this waits for it.
        while let Some(record) = self.recv().await {
            out.push(record);
        }
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }
}

/// Sends each record as it comes, and again if a recovery replays it. The receiver must keep up, or
/// the pipeline waits, and a stop runs into its timeout. The sender is dropped when the pipeline
/// ends, and the pipeline stops if the receiver is dropped.
impl<T: Data> Sink for Sender<T> {
    type Record = T;
    type State = ();

    async fn write(&mut self, records: &mut Vec<T>) -> Result {
        for record in records.drain(..) {
            if self.send(record).await.is_err() {
                let message = "the sink's channel is closed";
                return Err(Error::new(ErrorKind::OutputClosed, message));
            }
        }
        Ok(())
    }
}
