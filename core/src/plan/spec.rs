//! What an operator tells the engine about itself before it runs.

use std::{collections::BTreeMap, fmt::Display, path::PathBuf, time::Duration};

use crate::data::{Data, shape_of};

/// The name under which checkpoints store the shape of an operator's keys.
pub(crate) const KEY_TYPE_SETTING: &str = "key type";

/// The name under which checkpoints store the shape of a source's position.
pub(crate) const POSITION_TYPE_SETTING: &str = "position type";

/// The static facts about an operator.
#[derive(Clone)]
#[must_use]
pub struct OperatorSpec {
    pub(crate) kind: &'static str,
    pub(crate) id: Option<String>,
    /// What an id is made from when the user gave none.
    pub(crate) label: Option<String>,
    pub(crate) role: OperatorRole,
    pub(crate) parallelism: Option<usize>,
    pub(crate) single: bool,
    pub(crate) in_order: bool,
    pub(crate) needs_event_time: bool,
    pub(crate) follows_event_time: bool,
    pub(crate) drops_event_time: bool,
    pub(crate) allowed_lateness: i64,
    pub(crate) stateful: bool,
    /// Whether its state is by key, so that an instance needs only the saved parts that overlap its
    /// key groups.
    pub(crate) keyed: bool,
    pub(crate) discardable: bool,
    pub(crate) on_disk: bool,
    /// The id of the source or sink whose input or output its state describes.
    pub(crate) rebuilt_from: Option<String>,
    /// Shapes and settings that give the state its meaning.
    pub(crate) fingerprint: BTreeMap<String, String>,
    pub(crate) reads: Vec<PathBuf>,
    pub(crate) writes: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OperatorRole {
    Source {
        journaled: bool,
        /// Whether its input comes from others and stays as it is, as a broker's does, so that the
        /// user cannot mend it.
        is_immutable: bool,
    },
    /// A source that gives times and watermarks itself.
    #[cfg_attr(not(feature = "testkit"), expect(dead_code))]
    TimedSource,
    EventTime(EventTimeSettings),
    Transform,
    /// Where all operators' dead letters meet.
    DeadLetters,
    Sink {
        takes_back: bool,
    },
}

impl OperatorRole {
    pub(crate) fn is_source(self) -> bool {
        matches!(self, Self::Source { .. } | Self::TimedSource)
    }

    pub(crate) fn is_sink(self) -> bool {
        matches!(self, Self::Sink { .. })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct EventTimeSettings {
    pub(crate) delay: i64,
    pub(crate) idle_timeout: Option<Duration>,
}

impl OperatorSpec {
    /// A stateless step of the given kind, such as `map`.
    pub fn new(kind: &'static str) -> Self {
        Self {
            kind,
            id: None,
            label: None,
            role: OperatorRole::Transform,
            parallelism: None,
            single: false,
            in_order: false,
            needs_event_time: false,
            follows_event_time: false,
            drops_event_time: false,
            allowed_lateness: 0,
            stateful: false,
            keyed: false,
            discardable: false,
            on_disk: false,
            rebuilt_from: None,
            fingerprint: BTreeMap::new(),
            reads: Vec::new(),
            writes: Vec::new(),
        }
    }

    /// The id that the user chose.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self {
            id: Some(id.into()),
            ..self
        }
    }

    /// The stem of a generated id, in place of the kind.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self {
            label: Some(label.into()),
            ..self
        }
    }

    pub(crate) fn role(self, role: OperatorRole) -> Self {
        Self { role, ..self }
    }

    /// It has one instance unless the user asks for more.
    pub fn one_by_default(self) -> Self {
        Self {
            parallelism: Some(1),
            ..self
        }
    }

    /// It has exactly one instance.
    pub fn single(self) -> Self {
        Self {
            single: true,
            ..self.one_by_default()
        }
    }

    /// It emits only while it handles a batch, so it can pass turns on and keep its input's order.
    pub fn in_order(self) -> Self {
        Self {
            in_order: true,
            ..self
        }
    }

    /// All its inputs must have event time.
    pub fn needs_event_time(self) -> Self {
        Self {
            needs_event_time: true,
            ..self.follows_event_time()
        }
    }

    /// It holds state until the watermark passes, so its sources should keep pace with each other.
    pub fn follows_event_time(self) -> Self {
        Self {
            follows_event_time: true,
            ..self
        }
    }

    /// Its results have no event time.
    pub fn drops_event_time(self) -> Self {
        Self {
            drops_event_time: true,
            ..self
        }
    }

    /// It wants records up to this many milliseconds later than their stream's maximum delay.
    pub fn allowed_lateness(self, millis: i64) -> Self {
        Self {
            allowed_lateness: millis,
            ..self
        }
    }

    /// It stores values of type `T`. A checkpoint taken with another shape under this name is
    /// refused.
    pub fn state<T: Data>(mut self, name: &str) -> Self {
        self.stateful = true;
        self.setting(&format!("{name} type"), shape_of::<T>())
    }

    /// Its state is by keys of type `K`. A checkpoint taken with keys of another shape is refused.
    pub fn keyed_by<K: Data>(mut self) -> Self {
        self.stateful = true;
        self.keyed = true;
        self.setting(KEY_TYPE_SETTING, shape_of::<K>())
    }

    /// It is a source that stores positions of type `P`.
    pub(crate) fn positioned_by<P: Data>(mut self) -> Self {
        self.stateful = true;
        self.setting(POSITION_TYPE_SETTING, shape_of::<P>())
    }

    /// Whether its keyed state is on disk, whatever is set for the pipeline.
    pub fn on_disk(self, on_disk: bool) -> Self {
        Self { on_disk, ..self }
    }

    /// It has state that may be dropped without harm when the graph changes.
    pub fn discardable_state(self) -> Self {
        Self {
            stateful: true,
            discardable: true,
            ..self
        }
    }

    /// Its state describes what the source or sink with this id has read or written, and is given
    /// up whenever that one's is.
    pub fn rebuilt_from(self, id: &str) -> Self {
        Self {
            rebuilt_from: Some(id.to_owned()),
            ..self
        }
    }

    /// A checkpoint taken with another value of this setting is refused.
    pub fn setting(mut self, name: &str, value: impl Display) -> Self {
        self.fingerprint.insert(name.to_owned(), value.to_string());
        self
    }

    /// It reads these files or folders, so nothing may write to them.
    pub fn reads(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.reads.extend(paths);
        self
    }

    pub(crate) fn writes(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.writes.extend(paths);
        self
    }
}
