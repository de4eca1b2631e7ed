//! Writes to standard output, a named pipe or a device. Nothing can be taken back there, so it is at-least-once.

use std::{
    fs::File,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use tejo_core::{Result, Sink, SinkContext, engine::disk::failed, unblock};

use super::writer::Writer;

pub(super) struct PipeSink {
    /// `None` is standard output.
    path: Option<PathBuf>,
    writer: Option<Writer>,
}

impl PipeSink {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        Self { path, writer: None }
    }
}

impl Sink for PipeSink {
    type Record = Bytes;
    type State = ();

    async fn open(&mut self, _: Option<&()>, _: &SinkContext) -> Result {
        if self.writer.is_none() {
            let path = self.path.clone();
            let open = move || match path {
                Some(path) => File::options().append(true).open(path),
                None => std::io::stdout().as_fd().try_clone_to_owned().map(File::from),
            };
            let name = self.path.as_deref().unwrap_or(Path::new("stdout"));
            self.writer = Some(Writer::new(unblock(open).await.map_err(failed("open", name))?, name));
        }
        Ok(())
    }

    async fn write(&mut self, blocks: &mut Vec<Bytes>) -> Result {
        for (block, writer) in blocks.drain(..).zip(self.writer.iter().cycle()) {
            writer.write(block).await?;
        }
        Ok(())
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result {
        match &self.writer {
            Some(writer) => writer.drain().await,
            None => Ok(()),
        }
    }

    /// A file that the shell has made standard output is an output too.
    fn files(&self) -> Vec<PathBuf> {
        Path::new("/dev/stdout")
            .canonicalize()
            .into_iter()
            .filter(|file| self.path.is_none() && file.is_file())
            .collect()
    }
}
