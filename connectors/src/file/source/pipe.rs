//! Reads standard input, a named pipe or a device.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tejo_core::{Error, Outbox, Result, Source, SourceStatus, engine::disk::failed};
use tejo_formats::{BuiltinFormat, Chunk, Layout, PIECE_BYTES, Preprocessor, Splitter};
use tokio::task::JoinHandle;

/// A read that is waiting looks this often whether it should give up.
const PATIENCE: Duration = Duration::from_millis(100);

pub(in crate::file) struct PipeSource {
    /// `None` is standard input.
    path: Option<PathBuf>,
    pipe: Arc<Pipe>,
    splitter: Splitter,
    /// Kept here, so that its bytes survive if `read` is dropped.
    reading: Option<JoinHandle<io::Result<Filled>>>,
    at_end: bool,
}

/// The pending bytes with the new ones, and whether the input has ended.
type Filled = (Vec<u8>, bool);

struct Pipe {
    unwrap: Mutex<Preprocessor>,
    file: OnceLock<File>,
    stopping: AtomicBool,
}

fn is_readable(file: &File, within: Duration) -> io::Result<bool> {
    let timeout = Timespec::try_from(within).map_err(io::Error::other)?;
    match poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&timeout)) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

impl Pipe {
    /// Waits for bytes, and adds up to `more` of those that come without a pause. Returns whether
    /// the input has ended.
    fn fill(&self, path: Option<&Path>, buffer: &mut Vec<u8>, more: usize) -> io::Result<bool> {
        // Opening a named pipe waits for its writer, so it is left until now. `io::stdin` would
        // read ahead.
        let open = || {
            path.map_or_else(
                || io::stdin().as_fd().try_clone_to_owned().map(File::from),
                File::open,
            )
        };
        let mut file = match self.file.get() {
            Some(file) => file,
            None => open().map(|file| self.file.get_or_init(|| file))?,
        };
        while !is_readable(file, PATIENCE)? {
            if self.stopping.load(Relaxed) {
                return Ok(false);
            }
        }
        let full = buffer.len() + more;
        let mut piece = [0; 64 << 10];
        let mut unwrap = self.unwrap.lock();
        loop {
            let wanted = if unwrap.is_plain() {
                piece.len()
            } else {
                PIECE_BYTES
            }
            .min(full - buffer.len());
            let count = match file.read(&mut piece[..wanted]) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                count => count?,
            };
            unwrap.push(&piece[..count], count == 0, buffer)?;
            // A writer that filled the pipe has more, and larger reads mean fewer syncs of the
            // journal.
            let wait = if count > piece.len() / 2 {
                Duration::from_millis(1)
            } else {
                Duration::ZERO
            };
            if count == 0 || buffer.len() >= full || !is_readable(file, wait)? {
                return Ok(count == 0);
            }
        }
    }
}

impl PipeSource {
    pub(in crate::file) fn new(path: Option<PathBuf>, splitter: Splitter) -> Self {
        let pipe = Pipe {
            unwrap: Preprocessor::new(&splitter.rules).into(),
            file: OnceLock::new(),
            stopping: false.into(),
        };
        let splitter = splitter.another(path.as_deref().and_then(BuiltinFormat::of_file));
        Self {
            path,
            pipe: pipe.into(),
            splitter,
            reading: None,
            at_end: false,
        }
    }

    fn name(&self) -> &Path {
        self.path.as_deref().unwrap_or(Path::new("stdin"))
    }

    fn give(
        &mut self,
        out: &mut Outbox<Chunk>,
        limit: Option<usize>,
        at_end: bool,
    ) -> Result<bool> {
        self.splitter
            .give(out, limit, at_end)
            .map_err(|cause| cause.at(self.name().display()))
    }

    async fn read_more(&mut self, at_most: usize) -> Result {
        let reading = self.reading.get_or_insert_with(|| {
            let (mut buffer, more) = self.splitter.buffer();
            let pipe = self.pipe.clone();
            let path = self.path.clone();
            tokio::task::spawn_blocking(move || {
                let at_end = pipe.fill(path.as_deref(), &mut buffer, more.min(at_most))?;
                Ok((buffer, at_end))
            })
        });
        let result = reading.await.map_err(Error::permanent);
        self.reading = None;
        let (buffer, at_end) = result?.map_err(failed("read", self.name()))?;
        self.splitter.refill(buffer);
        self.at_end = at_end;
        Ok(())
    }
}

impl Drop for PipeSource {
    fn drop(&mut self) {
        self.pipe.stopping.store(true, Relaxed);
    }
}

impl Source for PipeSource {
    type Record = Chunk;
    /// The next run takes its input as a continuation, which has no header.
    type Position = Option<Arc<Layout>>;

    async fn open(&mut self, resume: Option<Self::Position>) -> Result {
        self.splitter.progress.layout = resume.flatten();
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let limit = out.rate_limit();
        if !self.give(out, limit, self.at_end)? && !self.at_end {
            self.read_more(usize::MAX).await?;
            self.give(out, limit, self.at_end)?;
        }
        Ok(if self.at_end && self.splitter.pending.is_empty() {
            SourceStatus::End
        } else {
            SourceStatus::More
        })
    }

    /// Reads on to the end of the line it is in, byte by byte, so that the next process begins with
    /// a whole one.
    async fn stop(&mut self, out: &mut Outbox<Chunk>) -> Result {
        self.pipe.stopping.store(true, Relaxed);
        if self.reading.is_some() && self.pipe.file.get().is_some() {
            self.read_more(0).await?;
        }
        let deadline = tokio::time::Instant::now() + 20 * PATIENCE;
        while self.splitter.is_within_line()
            && !self.at_end
            && tokio::time::Instant::now() < deadline
        {
            self.read_more(1).await?;
        }
        let (mut buffer, _) = self.splitter.buffer();
        // That gzip or an array ends early is no failure here.
        let _ = self
            .pipe
            .unwrap
            .try_lock()
            .map(|mut unwrap| unwrap.push(&[], true, &mut buffer));
        self.splitter.refill(buffer);
        // A line that is still unfinished is given as it is, and so ends as a dead letter rather
        // than nowhere.
        if !self.splitter.pending.is_empty() {
            self.give(out, None, true)?;
        }
        Ok(())
    }

    fn position(&self) -> Self::Position {
        self.splitter.progress.layout.clone()
    }

    fn rewinds(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.name().display().to_string()]
    }

    /// A file that the shell has made standard input is an input too.
    fn files(&self) -> Vec<PathBuf> {
        Path::new("/dev/stdin")
            .canonicalize()
            .into_iter()
            .filter(|file| self.path.is_none() && file.is_file())
            .collect()
    }
}
