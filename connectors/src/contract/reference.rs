//! The suite's own source and sink, which stand opposite the side that is tested.
//!
//! Both are exactly-once through kills. Neither syncs a file, because no case cuts the power.

use std::{
    fs::{self, File},
    io,
    marker::PhantomData,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tejo_core::{Data, Error, Outbox, Result, Sink, SinkContext, Source, SourceStatus};

use super::Record;

/// Gives the records from number 0 on, as far as the test has released them.
pub(super) struct Generator {
    released: Arc<AtomicU64>,
    next: u64,
}

impl Generator {
    pub(super) fn new(released: Arc<AtomicU64>) -> Self {
        Self { released, next: 0 }
    }

    fn has_more(&self) -> bool {
        self.next < self.released.load(Relaxed)
    }
}

impl Source for Generator {
    type Record = Record;
    type Position = u64;

    async fn open(&mut self, resume: Option<u64>) -> Result {
        self.next = resume.unwrap_or(0);
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Record>) -> Result<SourceStatus> {
        while !self.has_more() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        while self.has_more() && !out.is_full() {
            out.push(Record::new(self.next));
            self.next += 1;
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> u64 {
        self.next
    }
}

/// Writes JSON lines to a file, once a checkpoint has covered them.
pub(super) struct Recorder<T> {
    path: PathBuf,
    /// What has been written since the last `prepare`.
    unprepared: Segment,
    record_type: PhantomData<fn(T)>,
}

/// Lines with their place in the file, so that writing them again changes nothing.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Segment {
    offset: u64,
    lines: String,
}

impl Segment {
    /// The empty segment that begins where this one ends.
    fn successor(&self) -> Self {
        Self {
            offset: self.offset + self.lines.len() as u64,
            lines: String::new(),
        }
    }
}

impl<T: Data> Recorder<T> {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            unprepared: Segment::default(),
            record_type: PhantomData,
        }
    }

    /// The records that have been committed to the file at `path`.
    pub(super) fn committed(path: &Path) -> Result<Vec<T>> {
        let bytes = match fs::read(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|cause| Error::file("read", path, &cause))?,
        };
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let whole_lines = lines.filter(|line| line.ends_with(b"\n"));
        whole_lines
            .map(|line| serde_json::from_slice(line).map_err(Error::permanent))
            .collect()
    }
}

impl<T: Data> Sink for Recorder<T> {
    type Record = T;
    type State = Segment;

    async fn open(&mut self, resume: Option<&Segment>, _: &SinkContext) -> Result {
        self.unprepared = resume.map(Segment::successor).unwrap_or_default();
        Ok(())
    }

    async fn write(&mut self, records: &mut Vec<T>) -> Result {
        for record in records.drain(..) {
            self.unprepared.lines += &serde_json::to_string(&record).map_err(Error::permanent)?;
            self.unprepared.lines.push('\n');
        }
        Ok(())
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<Segment> {
        let successor = self.unprepared.successor();
        Ok(std::mem::replace(&mut self.unprepared, successor))
    }

    async fn commit(&mut self, segment: &Segment) -> Result {
        let mut options = File::options();
        let file = options.create(true).write(true).open(&self.path)?;
        Ok(file.write_all_at(segment.lines.as_bytes(), segment.offset)?)
    }
}
