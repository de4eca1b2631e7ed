//! From an endpoint to the encoder and the sink that write it.

use bytes::Bytes;
use tejo_core::{
    Data, Destination, Error, Result, Stream, Terminal,
    engine::{OperatorBuilder, StreamExt},
};

use super::{
    Endpoint, IntoEndpoint, Message,
    endpoint::{Place, Protocol},
    file::{FileSink, FolderSink, PipeSink, is_folder, is_special},
    format::{
        encode::{Block, Encoding, encode, gzip, pass_bytes},
        mistake::ToleratedMistake,
    },
    message::{Bare, Enveloped},
    tcp::TcpSink,
};

/// The options of all sinks of records.
const ENCODING: &str = "format delimiter columns formulas";

/// A sink that writes records to an endpoint: as CSV to a `.csv` or `.tsv` file, as text to a
/// `.txt` file, and otherwise as JSON, unless `?format=` says which.
///
/// A path with an extension is one file, which is compressed if it ends in `.gz`. What it holds is
/// replaced once the input has proved readable. An ending such as `.parquet` or `.zst` is refused
/// at the start, unless `?format=` is given. A path without an extension, or a folder, gets part
/// files. A broker gets a message for each record.
pub fn write<T: Data>(endpoint: impl IntoEndpoint) -> Result<Writer<T>> {
    Writer::new(endpoint.into_endpoint()?, Items::Records, encode::<T, Bare>)
}

/// As [`write()`], with each record's id, key and headers.
pub fn write_messages<T: Data>(endpoint: impl IntoEndpoint) -> Result<Writer<Message<T>>> {
    Writer::new(
        endpoint.into_endpoint()?,
        Items::Messages,
        encode::<Message<T>, Enveloped>,
    )
}

/// A sink that writes bytes as they are: to one file, a pipe or a connection, or to a broker as one
/// message each.
pub fn write_bytes(endpoint: impl IntoEndpoint) -> Result<Writer<Bytes>> {
    Writer::new(
        endpoint.into_endpoint()?,
        Items::Bytes,
        |bytes, id, writing| pass_bytes(bytes, id, writing.as_messages),
    )
}

type Encode<T> = fn(Stream<T>, &str, Encoding) -> OperatorBuilder;

/// Adds a sink after its encoder.
pub(super) type Attach = Box<dyn FnOnce(OperatorBuilder, &str) -> Terminal + Send>;

/// What [`write()`] and its kin give to [`Stream::sink`].
#[must_use]
pub struct Writer<T> {
    endpoint: Endpoint,
    target: Target,
    writing: Encoding,
    encode: Encode<T>,
}

/// What a writer is given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Items {
    Records,
    /// Records with their ids, keys and headers.
    Messages,
    Bytes,
}

enum Target {
    File(FileSink),
    Other(Attach),
}

pub(super) fn attach<R: Data>(sink: impl Destination<R> + Send + 'static) -> Attach {
    Box::new(|encoder, id| encoder.output::<R>("out").sink(id, sink))
}

impl<T> Writer<T> {
    fn new(endpoint: Endpoint, items: Items, encode: Encode<T>) -> Result<Self> {
        let of_records = items != Items::Bytes;
        let as_messages =
            matches!(&endpoint.place, Place::Server(server) if server.protocol != Protocol::Tcp);
        let mut writing = Encoding::new(&endpoint, as_messages)?;
        let options = &endpoint.options;
        let encoding = if of_records { ENCODING } else { "" };
        let wrong_ending = ToleratedMistake::of_ending(&endpoint).filter(|_| of_records);
        let takes = |what, own| endpoint.check_options(what, &[own, encoding]);
        let pipe = |path| {
            takes("a pipe that is written", "delivery")
                .map(|()| Target::Other(attach(PipeSink::new(path))))
        };
        let target = match &endpoint.place {
            Place::Api => {
                return Err(Error::usage(
                    "`api://` is only a source; give a path or a URL",
                ));
            }
            Place::Bucket(_) => return Err(endpoint.only_a_table()),
            Place::Standard => pipe(None)?,
            Place::Path(path) if is_special(path) => pipe(Some(path.clone()))?,
            Place::Path(path) if of_records && is_folder(path) => {
                takes("a folder", "delivery roll_size roll_age")?;
                writing.gzip = false;
                Target::Other(attach(FolderSink::new(
                    path.clone(),
                    writing.ending(),
                    options,
                    wrong_ending,
                )))
            }
            Place::Path(path) => {
                let preamble = if of_records && writing.gzip {
                    gzip(&[])?
                } else {
                    Bytes::new()
                };
                match of_records && !writing.gzip {
                    true => takes("a file that is written", "delivery")?,
                    false => takes("a binary file that is written, always exactly-once", "")?,
                }
                Target::File(FileSink::new(
                    path.clone(),
                    options.delivery(),
                    preamble,
                    wrong_ending,
                ))
            }
            Place::Server(server) => match server.protocol {
                Protocol::Tcp => {
                    takes("a connection that is written", "greeting timeout")?;
                    Target::Other(attach(TcpSink::new(endpoint.clone(), server)))
                }
                #[cfg(any(feature = "rabbitmq", feature = "redis", feature = "kafka"))]
                _ => Target::Other(super::broker::sink(
                    &endpoint,
                    server,
                    encoding,
                    items == Items::Messages,
                )?),
            },
        };
        Ok(Self {
            endpoint,
            target,
            writing,
            encode,
        })
    }

    /// Creates the file only when there is something to write.
    pub fn only_if_needed(mut self) -> Self {
        if let Target::File(file) = &mut self.target {
            file.lazy = true;
        }
        self
    }
}

impl<T: Data> Destination<T> for Writer<T> {
    fn attach(self, stream: Stream<T>, id: &str) -> Terminal {
        let site = stream.graph();
        site.check(self.endpoint.held_to(site.sandbox()));
        let encoder = (self.encode)(stream, id, self.writing);
        match self.target {
            Target::File(file) => encoder.output::<Block>("out").sink(id, file),
            Target::Other(attach) => attach(encoder, id),
        }
    }
}
