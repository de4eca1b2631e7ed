//! Writes to standard output, a named pipe or a device. Nothing can be taken back there, so the
//! sink is at-least-once.

use std::{
    fs::File,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use tejo_core::{Result, Sink, SinkContext, engine::disk::failed, unblock};
use tejo_formats::Block;

use super::appender::Appender;

pub(in crate::file) struct PipeSink {
    /// The pipe's path, or `None` for standard output.
    path: Option<PathBuf>,
    /// The pipe stays open through a rollback.
    appender: Option<Appender>,
    /// Whether the head of the first block, such as a CSV header, has been written.
    has_written_head: bool,
}

impl PipeSink {
    pub(in crate::file) fn new(path: Option<PathBuf>) -> Self {
        Self {
            path,
            appender: None,
            has_written_head: false,
        }
    }
}

fn open_pipe(path: Option<PathBuf>) -> io::Result<File> {
    match path {
        Some(path) => File::options().append(true).open(path),
        None => io::stdout().as_fd().try_clone_to_owned().map(File::from),
    }
}

impl Sink for PipeSink {
    type Record = Block;
    type State = ();

    async fn open(&mut self, _: Option<&()>, _: &SinkContext) -> Result {
        if self.appender.is_some() {
            return Ok(());
        }
        let name = self.path.as_deref().unwrap_or(Path::new("stdout"));
        let path = self.path.clone();
        let opened = unblock(move || open_pipe(path)).await;
        let file = opened.map_err(failed("open", name))?;
        self.appender = Some(Appender::new(file, name));
        Ok(())
    }

    async fn write(&mut self, blocks: &mut Vec<Block>) -> Result {
        let blocks = blocks.drain(..);
        let Some(appender) = &self.appender else {
            return Ok(());
        };
        for block in blocks {
            if !self.has_written_head {
                self.has_written_head = true;
                appender.write(block.head).await?;
            }
            appender.write(block.bytes).await?;
        }

        // A pipe's reader may be slow. Blocks that stayed queued here could be neither overtaken by
        // a barrier nor saved in a checkpoint.
        appender.drain().await
    }

    /// A file that the shell has made standard output is an output too.
    fn files(&self) -> Vec<PathBuf> {
        match Path::new("/dev/stdout").canonicalize() {
            Ok(file) if self.path.is_none() && file.is_file() => vec![file],
            _ => Vec::new(),
        }
    }
}
