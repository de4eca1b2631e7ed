//! What a connector's author tells the suite.

use std::{any::Any, path::Path, process::Command};

use serde::{Deserialize, Serialize};
use tejo_core::{Handle, Pipeline, Result, Stream, Terminal};

use crate::{read, write};

/// The system behind a connector, as a test reaches it without Tejo.
///
/// For a source, implement [`source`](Self::source) and [`send`](Self::send). For a sink, implement
/// [`sink`](Self::sink) and [`received`](Self::received). A method that cannot do its work panics.
///
/// The functions without `self` are called in the pipeline's process, which has no fixture.
#[allow(unused_variables)]
pub trait Fixture {
    /// Makes a new, empty input for one case, or returns `None` if the connector has no source.
    ///
    /// The source must wait for more when it has read everything, and not end. `folder` is empty,
    /// and is deleted after the case.
    fn source(&mut self, folder: &Path) -> Option<Claim> {
        None
    }

    /// Adds messages to the newest input, and returns once the system has them. They have no line
    /// ends. It is only called while the pipeline runs and the system is there.
    fn send(&mut self, messages: &[Vec<u8>]) {
        panic!("the fixture has a source; implement `Fixture::send`");
    }

    /// Makes a new, empty output for one case, or returns `None` if the connector has no sink.
    ///
    /// Records must become visible while the pipeline runs. `folder` is empty, and is deleted after
    /// the case.
    fn sink(&mut self, folder: &Path) -> Option<Claim> {
        None
    }

    /// All whole messages or lines that the newest output has got so far, in order and with any
    /// copies.
    fn received(&mut self) -> Vec<Vec<u8>> {
        panic!("the fixture has a sink; implement `Fixture::received`");
    }

    /// Takes the system away, calls `meanwhile`, and brings the system back with its data.
    ///
    /// By default `meanwhile` is not called, and the case is reported as not applicable.
    fn outage(&mut self, meanwhile: impl FnOnce()) {}

    /// A record as a message in the source's format, which by default is JSON.
    fn encode(&self, record: &Record) -> Vec<u8> {
        serde_json::to_vec(record).expect("a record is two numbers")
    }

    /// The record in a message of the sink's format, which by default is JSON.
    fn decode(&self, message: &[u8]) -> Option<Record> {
        serde_json::from_slice(message).ok()
    }

    /// Prepares the command that starts the pipeline's process, as by putting credentials into its
    /// environment.
    fn configure(&self, command: &mut Command) {}

    /// Adds the source under `id`. The default uses [`read`].
    fn attach_source(pipeline: &Pipeline, id: &str, endpoint: &str) -> Result<Stream<Record>> {
        Ok(pipeline.source(id, read(endpoint)?))
    }

    /// Adds the sink under `id`. The default uses [`write()`].
    fn attach_sink(records: Stream<Record>, id: &str, endpoint: &str) -> Result<Terminal> {
        Ok(records.sink(id, write(endpoint)?))
    }

    /// Starts what must run beside the pipeline, such as a server that feeds it. The result is kept
    /// until the process ends. `folder` is the one that the case's endpoint was made with.
    fn on_start(pipeline: &Handle, folder: &Path) -> Result<Box<dyn Any>> {
        Ok(Box::new(()))
    }
}

/// An endpoint, and what its connector promises for it.
#[derive(Clone)]
pub struct Claim {
    pub(super) endpoint: String,
    pub(super) guarantee: Guarantee,
    pub(super) is_ordered: bool,
}

impl Claim {
    /// The endpoint keeps this guarantee, and the order of its records.
    pub fn new(endpoint: impl Into<String>, guarantee: Guarantee) -> Self {
        Self {
            endpoint: endpoint.into(),
            guarantee,
            is_ordered: true,
        }
    }

    /// The endpoint promises no order, as with a table or with several partitions.
    #[must_use]
    pub fn unordered(self) -> Self {
        Self {
            is_ordered: false,
            ..self
        }
    }
}

/// What a source or sink promises in a pipeline that has a state folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guarantee {
    /// No record is lost or repeated.
    ExactlyOnce,
    /// No record is lost, but some may be repeated.
    AtLeastOnce,
    /// No record is repeated. Those under way at a kill, a stop or an outage may be lost, and no
    /// others.
    AtMostOnce,
    /// Records may be repeated, and may be lost as with [`AtMostOnce`](Self::AtMostOnce).
    BestEffort,
}

impl Guarantee {
    pub(super) fn may_lose(self) -> bool {
        matches!(self, Self::AtMostOnce | Self::BestEffort)
    }

    pub(super) fn may_repeat(self) -> bool {
        matches!(self, Self::AtLeastOnce | Self::BestEffort)
    }
}

/// What the suite sends through a connector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The record's place in the input, from 0.
    pub number: u64,
    /// How many records of its key the pipeline has counted, or 0 if nothing has counted it.
    pub count: u64,
}

impl Record {
    pub(super) const KEYS: u64 = 7;

    pub(super) fn new(number: u64) -> Self {
        Self { number, count: 0 }
    }

    pub(super) fn key(&self) -> u64 {
        self.number % Self::KEYS
    }
}
