//! Writes to standard output, a named pipe or a device. Nothing can be taken back there, so it is
//! at-least-once.

use std::{
    fs::File,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use tejo_core::{Result, Sink, SinkContext, engine::disk::failed, unblock};
use tejo_formats::Block;

use super::appender::Appender;

pub(in crate::file) struct PipeSink {
    /// `None` is standard output.
    path: Option<PathBuf>,
    writer: Option<Appender>,
    begun: bool,
}

impl PipeSink {
    pub(in crate::file) fn new(path: Option<PathBuf>) -> Self {
        Self {
            path,
            writer: None,
            begun: false,
        }
    }
}

impl Sink for PipeSink {
    type Record = Block;
    type State = ();

    async fn open(&mut self, _: Option<&()>, _: &SinkContext) -> Result {
        if self.writer.is_none() {
            let path = self.path.clone();
            let open = move || match path {
                Some(path) => File::options().append(true).open(path),
                None => std::io::stdout()
                    .as_fd()
                    .try_clone_to_owned()
                    .map(File::from),
            };
            let name = self.path.as_deref().unwrap_or(Path::new("stdout"));
            self.writer = Some(Appender::new(
                unblock(open).await.map_err(failed("open", name))?,
                name,
            ));
        }
        Ok(())
    }

    async fn write(&mut self, blocks: &mut Vec<Block>) -> Result {
        for (block, writer) in blocks.drain(..).zip(self.writer.iter().cycle()) {
            if !std::mem::replace(&mut self.begun, true) {
                writer.write(block.head).await?;
            }
            writer.write(block.bytes).await?;
        }
        // A pipe's reader may be slow. What is queued here could be neither overtaken by a barrier
        // nor saved in a checkpoint.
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
