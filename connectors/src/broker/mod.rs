//! Message brokers, and what their connectors have in common.

#[cfg(feature = "rabbitmq")]
#[path = "../../rabbitmq/src/lib.rs"]
mod amqp;
#[cfg(feature = "kafka")]
#[path = "../../kafka/src/lib.rs"]
mod kafka;
#[cfg(feature = "redis")]
#[path = "../../redis/src/lib.rs"]
pub(super) mod redis;
mod sink;
#[cfg(any(feature = "rabbitmq", feature = "redis"))]
mod tls;

use bytes::Bytes;
use sink::BrokerSink;
use tejo_core::{Error, Outbox, Pipeline, Result, Stream, engine::GraphBuilder};

use super::{
    Endpoint, Message,
    endpoint::{Protocol, Server},
    format::splitter::{CHUNK_BYTES, Chunk},
    writer::{Attach, attach},
};

/// One read takes no more than about this from a broker.
#[cfg(any(feature = "rabbitmq", feature = "redis"))]
const READ_BYTES: usize = 1 << 20;

pub(super) fn connecting_options(server: &Server) -> &'static str {
    if server.has_tls() {
        "timeout ca cert cert_key"
    } else {
        "timeout"
    }
}

#[cfg_attr(not(feature = "redis"), expect(unused_variables))]
pub(super) fn source_options(endpoint: &Endpoint, server: &Server) -> Result<&'static str> {
    Ok(match server.protocol {
        Protocol::Tcp => "",
        #[cfg(feature = "rabbitmq")]
        Protocol::Amqp => "queue prefetch lost until",
        #[cfg(feature = "redis")]
        Protocol::Redis if endpoint.options.has("stream") => {
            "stream group consumer claim_after field start until"
        }
        #[cfg(feature = "redis")]
        Protocol::Redis if endpoint.options.has("list") => "list consumer side until",
        #[cfg(feature = "redis")]
        Protocol::Redis => {
            return Err(Error::usage(format!(
                "{endpoint} names nothing to read; add `?list=KEY` or `?stream=KEY`"
            )));
        }
        #[cfg(feature = "kafka")]
        Protocol::Kafka => "group start lost discover until sasl kafka.*",
    })
}

#[cfg_attr(
    not(any(feature = "redis", feature = "kafka")),
    expect(unused_variables)
)]
pub(super) fn source(
    pipeline: &Pipeline,
    id: &str,
    endpoint: &Endpoint,
    server: &Server,
) -> Result<Stream<Chunk>> {
    // What the source calls itself to the broker, the same in every run.
    let name = format!(
        "tejo-{pipeline}-{id}",
        pipeline = GraphBuilder::of(pipeline).name()
    );
    Ok(match server.protocol {
        Protocol::Tcp => return Err(Error::usage(format!("{endpoint} is no broker"))),
        #[cfg(feature = "rabbitmq")]
        Protocol::Amqp => pipeline.source(
            id,
            amqp::QueueSource::new(endpoint, server, GraphBuilder::of(pipeline).is_clustered())?,
        ),
        #[cfg(feature = "redis")]
        Protocol::Redis if endpoint.options.has("stream") => {
            pipeline.source(id, redis::StreamSource::new(endpoint, server, &name)?)
        }
        #[cfg(feature = "redis")]
        Protocol::Redis => pipeline.source(id, redis::ListSource::new(endpoint, server)?),
        #[cfg(feature = "kafka")]
        Protocol::Kafka => pipeline.source(id, kafka::TopicSource::new(endpoint, server, &name)?),
    })
}

/// `has_keys` is whether records can bring keys of their own.
#[cfg_attr(not(feature = "redis"), expect(unused_variables))]
pub(super) fn sink(
    endpoint: &Endpoint,
    server: &Server,
    encoding: &str,
    has_keys: bool,
) -> Result<Attach> {
    let takes =
        |own| endpoint.check_options("this sink", &[own, connecting_options(server), encoding]);
    Ok(match server.protocol {
        Protocol::Tcp => return Err(Error::usage(format!("{endpoint} is no broker"))),
        #[cfg(feature = "rabbitmq")]
        Protocol::Amqp => {
            takes(if endpoint.options.has("exchange") {
                "exchange routing_key key delivery"
            } else {
                "queue delivery"
            })?;
            attach(BrokerSink::new(
                amqp::Publisher::new(endpoint, server)?,
                endpoint,
            )?)
        }
        #[cfg(feature = "redis")]
        Protocol::Redis => {
            let (pusher, options) = redis::Pusher::new(endpoint, server, has_keys)?;
            takes(options)?;
            attach(BrokerSink::new(pusher, endpoint)?)
        }
        #[cfg(feature = "kafka")]
        Protocol::Kafka => {
            takes("key delivery lost sasl kafka.*")?;
            attach(BrokerSink::new(
                kafka::Writer::new(endpoint, server)?,
                endpoint,
            )?)
        }
    })
}

/// How many messages one read may give.
fn wanted(out: &Outbox<Chunk>) -> usize {
    out.rate_limit().unwrap_or(usize::MAX).min(2048)
}

/// Gives messages in chunks that all cores can share.
fn give(messages: Vec<Message<Bytes>>, out: &mut Outbox<Chunk>) {
    let mut rest = messages.into_iter();
    while rest.len() > 0 {
        let mut bytes = 0;
        let sizes = rest.as_slice().iter().map(|message| message.value.len());
        let count = sizes
            .take_while(|size| {
                let room = bytes < CHUNK_BYTES;
                bytes += size;
                room
            })
            .count();
        Chunk::Messages(rest.by_ref().take(count).collect()).put(count, out);
    }
}

/// A name that nothing else has.
fn unique() -> String {
    let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    format!("{:016x}{:08x}", random(), random() as u32)
}

#[cfg(any(feature = "rabbitmq", feature = "redis"))]
fn is_tls_failure(cause: &str) -> bool {
    ["certificate", "tls", "handshake", "corrupt message"]
        .iter()
        .any(|sign| cause.to_ascii_lowercase().contains(sign))
}

/// The error for a connection that could not be made.
#[cfg(any(feature = "rabbitmq", feature = "redis"))]
fn unreachable(endpoint: &Endpoint, cause: impl std::fmt::Display) -> Error {
    let remedy = match is_tls_failure(&cause.to_string()) {
        true => {
            "check that the port speaks TLS, and name the authority that signed its certificate \
             with `&ca=FILE`"
        }
        false => "check the host and port, that the server is running, and whether it expects TLS",
    };
    Error::retryable(format!("cannot connect to {endpoint}: {cause}; {remedy}"))
}
