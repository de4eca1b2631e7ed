//! Chooses the source or sink for a path: that of a file, a folder or a pipe.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::{Result, Size, Span};
use tejo_formats::{InputKind, Packaging, gzip};

use super::{
    sink::{FileSink, FolderSink, PipeSink, is_folder},
    source::{FileSource, PipeSource},
};
use crate::{
    connector::{AnySink, AnySource, Connector, ConnectorInfo, Request, is_special},
    options::Delivery,
};

/// The connector of paths and of `-`.
pub(crate) struct Files;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ReadOptions {
    /// Goes on reading what is appended, and the files that appear in a folder.
    pub(super) follow: bool,
    /// In a followed folder, how long a file is quiet before it stops holding back the watermark.
    pub(super) settle: Span,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            follow: false,
            settle: Span::secs(10),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct WriteOptions {
    /// With `at-least-once`, nothing that was written is taken back after a crash.
    #[serde(default)]
    delivery: Delivery,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RollOptions {
    /// A part file is closed once it has this size.
    pub(super) roll_size: Size,
    /// A part file is closed once it is this old.
    pub(super) roll_age: Span,
}

impl Default for RollOptions {
    fn default() -> Self {
        Self {
            roll_size: Size(128 << 20),
            roll_age: Span::secs(60),
        }
    }
}

impl Connector for Files {
    fn info(&self) -> ConnectorInfo {
        let summary = "A file, a folder, a named pipe, or `-` for standard input or output.";
        ConnectorInfo::new("file", summary)
            .options::<ReadOptions>("A file or folder that is read")
            .options::<WriteOptions>("A text file or folder that is written")
            .options::<RollOptions>("A folder that is written")
    }

    fn source(&self, request: &mut Request) -> Result<AnySource> {
        let endpoint = request.endpoint();
        let source = match endpoint.path().map(Path::to_owned) {
            Some(path) if !is_special(&path) => {
                request.describe_as("a file that is read");
                let options = request.options()?;
                let sandbox = endpoint.sandbox();
                AnySource::of_bytes(move |cx| {
                    Ok(FileSource::new(path, cx.splitter(), &options, sandbox))
                })
            }
            pipe => {
                request.describe_as("a pipe that is read");
                AnySource::of_bytes(move |cx| Ok(PipeSource::new(pipe, cx.splitter())))
            }
        };
        Ok(AnySource {
            kind: InputKind::Files,
            ..source
        })
    }

    fn sink(&self, request: &mut Request) -> Result<AnySink> {
        match request.endpoint().path().map(Path::to_owned) {
            Some(path) if !is_special(&path) => file_or_folder_sink(path, request),
            pipe => {
                request.describe_as("a pipe that is written");
                // A pipe is at-least-once whatever is asked for. The option is taken so that one
                // set of options serves a file and a pipe.
                request.options::<WriteOptions>()?;
                let packaging = packaging(pipe.as_deref(), request);
                Ok(AnySink::new(|_| PipeSink::new(pipe), packaging))
            }
        }
    }
}

fn file_or_folder_sink(path: PathBuf, request: &mut Request) -> Result<AnySink> {
    let encoding = request.encoding.clone();
    let wrong_ending = encoding
        .as_ref()
        .and_then(|encoding| encoding.wrong_ending());

    if let Some(encoding) = encoding.as_ref().filter(|_| is_folder(&path)) {
        request.describe_as("a folder");
        let WriteOptions { delivery } = request.options()?;
        let roll = request.options()?;
        let sink = FolderSink::new(path, encoding.ending(), delivery, &roll, wrong_ending);
        return Ok(AnySink::of_bytes(sink));
    }

    let packaging = packaging(Some(&path), request);
    let is_gzip = matches!(packaging, Packaging::GzipBlocks);
    let delivery = if encoding.is_some() && !is_gzip {
        request.describe_as("a file that is written");
        request.options::<WriteOptions>()?.delivery
    } else {
        request.describe_as("a binary file that is written, always exactly-once");
        Delivery::ExactlyOnce
    };
    // An empty member makes a file with no records valid gzip too.
    let preamble = if is_gzip { gzip(&[])? } else { Bytes::new() };
    let mut sink = FileSink::new(path, delivery, preamble, wrong_ending);
    Ok(AnySink::new(
        move |settings| {
            sink.lazy = settings.is_lazy;
            sink
        },
        packaging,
    ))
}

/// Records are compressed if the name ends in `.gz`. Raw bytes are always written as they are.
fn packaging(path: Option<&Path>, request: &Request) -> Packaging {
    let ending = path.and_then(Path::extension);
    if request.encoding.is_some() && ending.is_some_and(|ending| ending.eq_ignore_ascii_case("gz"))
    {
        Packaging::GzipBlocks
    } else {
        Packaging::Blocks
    }
}
