//! From an endpoint to the source and the decoder that read it.

use std::{marker::PhantomData, path::Path, sync::Arc};

use bytes::Bytes;
use tejo_core::{
    Data, Error, Input, Outbox, Pipeline, Result, Source, SourceStatus, Stream,
    engine::GraphBuilder,
};

use super::{
    Endpoint, Format, IntoEndpoint, Message,
    endpoint::{Place, Protocol},
    file::{FileSource, PipeSource, is_special},
    format::{
        custom::{AnyFormat, Erased, Framing},
        decode::{Decoding, decode, unpack_blocks},
        layout::{BuiltinFormat, FormatChoice, FramingRules},
        shape::Shape,
        splitter::{Chunk, Splitter},
    },
    inlet::InletSource,
    message::{Bare, Enveloped},
    tcp::TcpSource,
};

/// The options of all sources of records.
const DECODING: &str = "format max_record_size delimiter columns decimal dates time_zone epoch";

/// A source of the records at an endpoint, in JSON, CSV or text. Its first lines tell which.
///
/// A record that is not a `T` becomes a dead letter. If the first 100 all do, the pipeline fails.
pub fn read<T: Data>(endpoint: impl IntoEndpoint) -> Result<Reader<T>> {
    Reader::new(
        endpoint.into_endpoint()?,
        FormatChoice::Any,
        Shape::of::<T>(),
        decode::<T, Bare>,
    )
}

/// As [`read`], with each record's id, key and headers.
pub fn read_messages<T: Data>(endpoint: impl IntoEndpoint) -> Result<Reader<Message<T>>> {
    Reader::new(
        endpoint.into_endpoint()?,
        FormatChoice::Any,
        Shape::of::<T>(),
        decode::<Message<T>, Enveloped>,
    )
}

/// A source of the lines at an endpoint, as text. Blank lines are left out.
pub fn read_lines(endpoint: impl IntoEndpoint) -> Result<Reader<String>> {
    Reader::new(
        endpoint.into_endpoint()?,
        FormatChoice::Builtin(BuiltinFormat::Text),
        Shape::Other,
        decode::<String, Bare>,
    )
}

/// A source of the bytes at an endpoint, in blocks of `size`. The last is shorter, and is empty if
/// the input is. From a broker, each message is a block.
pub fn read_blocks(endpoint: impl IntoEndpoint, size: usize) -> Result<Reader<Bytes>> {
    if !(1..=1 << 30).contains(&size) {
        return Err(Error::usage(format!(
            "the block size is {size}; choose from 1 byte to 1 GiB"
        )));
    }
    let endpoint = endpoint.into_endpoint()?;
    if endpoint.path().is_some_and(Path::is_dir) {
        return Err(Error::usage(format!(
            "{endpoint} is a folder; give one file"
        )));
    }
    Reader::new(endpoint, FormatChoice::Blocks(size), Shape::Other, unpack_blocks)
}

type Decode<T> = fn(Stream<Chunk>, &str, Decoding<T>) -> Stream<T>;

/// What [`read`] and its kin give to [`Pipeline::source`].
#[must_use]
pub struct Reader<T> {
    endpoint: Endpoint,
    /// The options that it takes.
    takes: [&'static str; 3],
    choice: FormatChoice,
    shape: Shape,
    formats: Vec<Arc<dyn AnyFormat<T>>>,
    decode: Decode<T>,
}

impl<T: Data> Reader<T> {
    fn new(endpoint: Endpoint, choice: FormatChoice, shape: Shape, decode: Decode<T>) -> Result<Self> {
        let (what, connecting, own) = match &endpoint.place {
            Place::Path(path) if !is_special(path) => ("a file that is read", "", "follow settle"),
            Place::Api => ("requests", "", ""),
            Place::Bucket(_) => return Err(endpoint.only_a_table()),
            Place::Standard | Place::Path(_) => ("a pipe that is read", "", ""),
            Place::Server(server) => match server.protocol {
                Protocol::Tcp if endpoint.options.is_on("listen") => {
                    ("a port that is listened on", "", "listen")
                }
                Protocol::Tcp => (
                    "a connection that is read",
                    "",
                    "listen follow greeting timeout",
                ),
                #[cfg(any(feature = "rabbitmq", feature = "redis", feature = "kafka"))]
                _ => (
                    "this source",
                    super::broker::connecting_options(server),
                    super::broker::source_options(&endpoint, server)?,
                ),
            },
        };
        let takes = [
            own,
            connecting,
            if matches!(choice, FormatChoice::Blocks(_)) {
                ""
            } else {
                DECODING
            },
        ];
        endpoint.check_options(what, &takes)?;
        Ok(Self {
            endpoint,
            takes,
            choice,
            shape,
            formats: Vec::new(),
            decode,
        })
    }

    /// Adds a format of your own. It is used for an input that it recognises, or if `?format=`
    /// names it.
    pub fn or_format(mut self, format: impl Format<T>) -> Self {
        self.formats.push(Arc::new(Erased(format, PhantomData)));
        self
    }

    fn try_attach(&self, pipeline: &Pipeline, id: &str) -> Result<Stream<T>> {
        let mut endpoint = self
            .endpoint
            .clone()
            .held_to(GraphBuilder::of(pipeline).sandbox())?;
        for (name, value) in GraphBuilder::of(pipeline).input_options() {
            let with = endpoint.clone().or_option(&name, &value)?;
            endpoint = if with.check_options("", &self.takes).is_ok() {
                with
            } else {
                endpoint
            };
        }
        let framings = self
            .formats
            .iter()
            .map(|format| format.clone() as Arc<dyn Framing>)
            .collect();
        let rules = Arc::new(
            FramingRules::new(&endpoint.options, self.choice, self.shape, framings)
                .map_err(|cause| cause.at(&endpoint))?,
        );
        let splitter = Splitter::new(rules.clone());
        let chunks = match &endpoint.place {
            Place::Api => pipeline.source(
                id,
                InletSource::new(GraphBuilder::of(pipeline).ingest_queue(id), splitter),
            ),
            Place::Bucket(_) => return Err(endpoint.only_a_table()),
            Place::Standard => pipeline.source(id, PipeSource::new(None, splitter)),
            Place::Path(path) if is_special(path) => {
                pipeline.source(id, PipeSource::new(Some(path.clone()), splitter))
            }
            Place::Path(path) => {
                pipeline.source(id, FileSource::new(path.clone(), splitter, &endpoint))
            }
            Place::Server(server) => match server.protocol {
                Protocol::Tcp => {
                    pipeline.source(id, TcpSource::new(endpoint.clone(), server, splitter))
                }
                #[cfg(any(feature = "rabbitmq", feature = "redis", feature = "kafka"))]
                _ => {
                    rules.of_messages().map_err(|cause| cause.at(&endpoint))?;
                    super::broker::source(pipeline, id, &endpoint, server)?
                }
            },
        };
        let is_file = matches!(endpoint.place, Place::Standard | Place::Path(_));
        Ok((self.decode)(
            chunks,
            id,
            Decoding::new(rules, self.formats.clone(), &endpoint.options, is_file),
        ))
    }
}

impl<T: Data> Input<T> for Reader<T> {
    fn attach(self, pipeline: &Pipeline, id: &str) -> Stream<T> {
        // After a mistake the pipeline will not start, but the rest of it still needs a stream to
        // be built on.
        let stream = GraphBuilder::of(pipeline).check(self.try_attach(pipeline, id));
        stream.unwrap_or_else(|| pipeline.source(id, Nothing(PhantomData)))
    }
}

struct Nothing<T>(PhantomData<T>);

impl<T: Data> Source for Nothing<T> {
    type Record = T;
    type Position = ();

    async fn read(&mut self, _: &mut Outbox<T>) -> Result<SourceStatus> {
        Ok(SourceStatus::End)
    }

    fn position(&self) {}
}
