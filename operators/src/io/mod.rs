//! Reading and writing endpoints.
//!
//! A source only cuts its input into chunks of whole records, and the step after it decodes those on all cores. In
//! the same way, records are encoded on all cores and a sink only writes the blocks, in order.

mod cursor;
mod decode;
mod encode;
mod endpoint;
mod file_sink;
mod file_source;
mod folder_sink;
mod json;
mod mark;
mod pipe_sink;
mod pipe_source;
mod pool;
mod splitter;
mod unwrap;
mod writer;

pub use bytes::Bytes;
use endpoint::Place;
pub use endpoint::{Endpoint, IntoEndpoint};
use file_sink::FileSink;
use file_source::FileSource;
use folder_sink::FolderSink;
use pipe_sink::PipeSink;
use pipe_source::PipeSource;
use splitter::{Chunk, Framing, Splitter};
use tejo_core::{Data, Destination, Error, Input, Pipeline, Result, Stream, Terminal};

/// A source of the records at an endpoint: JSON Lines, or in a file also a JSON array or indented JSON.
///
/// A line that is not a `T` becomes a dead letter. If the first 100 all do, the pipeline fails.
pub fn read<T: Data>(endpoint: impl IntoEndpoint) -> Result<Reader<T>> {
    let endpoint = endpoint.into_endpoint()?;
    let framing = Framing::Lines { limit: endpoint.options.max_record_size, unfold: !endpoint.options.strictly_lines };
    Reader::new(endpoint, framing, |chunks, id| decode::decode(chunks, id, json::decode))
}

/// A source of the lines at an endpoint, as text. Blank lines are left out.
pub fn read_lines(endpoint: impl IntoEndpoint) -> Result<Reader<String>> {
    let endpoint = endpoint.into_endpoint()?;
    let framing = Framing::Lines { limit: endpoint.options.max_record_size, unfold: false };
    Reader::new(endpoint, framing, |chunks, id| decode::decode(chunks, id, |line| Ok(line.to_owned())))
}

/// A source of the bytes at an endpoint, in blocks of `size`. The last is shorter, and is empty if the input is.
pub fn read_blocks(endpoint: impl IntoEndpoint, size: usize) -> Result<Reader<Bytes>> {
    if !(1..=1 << 30).contains(&size) {
        return Err(Error::usage(format!("the block size is {size}; choose from 1 byte to 1 GiB")));
    }
    let endpoint = endpoint.into_endpoint()?;
    if endpoint.path().is_some_and(std::path::Path::is_dir) {
        return Err(Error::usage(format!("{endpoint} is a folder; give one file")));
    }
    Reader::new(endpoint, Framing::Blocks { size }, decode::unpack_blocks)
}

/// What [`read`] and its kin give to [`Pipeline::source`].
#[must_use]
pub struct Reader<T> {
    endpoint: Endpoint,
    framing: Framing,
    decode: fn(Stream<Chunk>, &str) -> Stream<T>,
}

impl<T> Reader<T> {
    fn new(endpoint: Endpoint, framing: Framing, decode: fn(Stream<Chunk>, &str) -> Stream<T>) -> Result<Self> {
        endpoint.check_options("a source", &["format", "max_record_size"])?;
        Ok(Self { endpoint, framing, decode })
    }
}

impl<T: Data> Input<T> for Reader<T> {
    fn attach(self, pipeline: &Pipeline, id: &str) -> Stream<T> {
        let splitter = Splitter::new(self.framing);
        let chunks = match self.endpoint.place {
            Place::Standard => pipeline.source(id, PipeSource::new(None, splitter)),
            Place::Path(path) if is_special(&path) => pipeline.source(id, PipeSource::new(Some(path), splitter)),
            Place::Path(path) => pipeline.source(id, FileSource::new(path, splitter)),
        };
        (self.decode)(chunks, id)
    }
}

/// Whether it is a pipe or a device, which has no length and cannot be rewound.
fn is_special(path: &std::path::Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
        || path.starts_with("/dev/fd")
        || path == "/dev/stdout"
}

/// A sink that writes records to an endpoint as JSON Lines.
///
/// A path with an extension is one file, which is replaced, and is compressed if that is `.gz`. A path without one, or a folder, gets part files.
pub fn write<T: Data>(endpoint: impl IntoEndpoint) -> Result<Writer<T>> {
    let endpoint = endpoint.into_endpoint()?;
    let folder = matches!(&endpoint.place, Place::Path(path) if folder_sink::is_folder(path) && !is_special(path));
    match folder {
        true => endpoint.check_options("a folder", &["format", "delivery", "roll_size", "roll_age"])?,
        false => endpoint.check_options("a file or pipe that is written", &["format", "delivery"])?,
    }
    let ending = endpoint.path().and_then(|path| path.extension()?.to_str()).unwrap_or_default();
    if ["csv", "tsv"].contains(&ending) && !endpoint.options.strictly_lines {
        return Err(Error::usage(format!("{endpoint} would hold JSON Lines, not CSV; name it `.jsonl`")));
    }
    if !folder && ending == "gz" {
        endpoint.check_options("a gzip file, which is always exactly-once", &["format"])?;
        return Ok(Writer {
            endpoint,
            folder,
            lazy: false,
            preamble: encode::gzip(&[])?,
            encode: encode::encode::<T, true>,
        });
    }
    Ok(Writer { endpoint, folder, lazy: false, preamble: Bytes::new(), encode: encode::encode::<T, false> })
}

/// A sink that writes bytes to one file, or to standard output, as they are.
pub fn write_bytes(endpoint: impl IntoEndpoint) -> Result<Writer<Bytes>> {
    let endpoint = endpoint.into_endpoint()?;
    endpoint.check_options("bytes that are written", &[])?;
    Ok(Writer { endpoint, folder: false, lazy: false, preamble: Bytes::new(), encode: |bytes, _| bytes })
}

/// What [`write()`] and [`write_bytes`] give to [`Stream::sink`].
#[must_use]
pub struct Writer<T> {
    endpoint: Endpoint,
    folder: bool,
    lazy: bool,
    /// What a file begins with, so that it is valid even with no records.
    preamble: Bytes,
    encode: fn(Stream<T>, &str) -> Stream<Bytes>,
}

impl<T> Writer<T> {
    /// Creates the file only when there is something to write.
    pub fn only_if_needed(self) -> Self {
        Self { lazy: true, ..self }
    }
}

impl<T: Data> Destination<T> for Writer<T> {
    fn attach(self, stream: Stream<T>, id: &str) -> Terminal {
        let (blocks, Endpoint { place, options, .. }) = ((self.encode)(stream, id), self.endpoint);
        match place {
            Place::Standard => blocks.sink(id, PipeSink::new(None)),
            Place::Path(path) if is_special(&path) => blocks.sink(id, PipeSink::new(Some(path))),
            Place::Path(path) if self.folder => blocks.sink(id, FolderSink::new(path, &options)),
            Place::Path(path) => blocks.sink(id, FileSink::new(path, options.delivery, self.lazy, self.preamble)),
        }
    }
}
