//! One operator instance's state on its way into a checkpoint, and back out of one.

use bytes::Bytes;
use serde::Serialize;

use super::{
    compatibility::RecoveryOptions,
    files::{FileMeta, FileRef},
    fingerprint::OutputFingerprint,
    manifest::Checkpoint,
};
use crate::{
    base::{Error, Result},
    data::{Data, KEY_GROUPS, Key, KeyRouter, Resend, decode, encode, key_groups_of},
    plan::{OperatorRole, Plan},
};

/// Slow work that a sink has left for another thread, and that must succeed before the checkpoint
/// is published.
pub(crate) type PreCommitAction = Box<dyn FnOnce() -> Result + Send>;

/// Runs them in order, up to the first that fails. It blocks.
pub(crate) fn run_pre_commit_actions(actions: Vec<PreCommitAction>) -> Result {
    actions.into_iter().try_for_each(|action| action())
}

/// A list of values.
#[derive(Default)]
pub struct Snapshot {
    pub(crate) bytes: Vec<u8>,
    pub(crate) files: Vec<FileMeta>,
    /// Run off the actors' threads. The checkpoint is published only if they all succeed.
    pub(crate) pre_commit_actions: Vec<PreCommitAction>,
    /// For a journaled source: the first entry that the checkpoint does not cover.
    pub(crate) journal: Option<u64>,
    /// For a source: the dead letters that it has given again since the checkpoint before.
    pub(crate) resent: Vec<String>,
    pub(crate) outputs: Vec<OutputFingerprint>,
}

impl Snapshot {
    /// Adds a value. Keyed state is added as `(key, state)` pairs.
    pub fn put(&mut self, value: &impl Serialize) -> Result {
        encode(&mut self.bytes, value).map_err(|cause| cause.at("cannot save its state"))
    }

    /// Adds a file of this length. A snapshot that has files holds one value, which says what they
    /// mean.
    pub fn add_file(&mut self, file: &FileRef, bytes: u64) {
        self.files.push(FileMeta {
            name: file.name().to_owned(),
            bytes,
        });
    }
}

/// What all instances of an operator saved in the checkpoint that is being resumed.
#[derive(Default)]
pub struct Restored {
    /// One for each instance there was. Empty on a first start.
    parts: Vec<Bytes>,
    /// For each of those, whether it has files.
    has_files: Vec<bool>,
    instance: usize,
    instances: usize,
    ended: bool,
    pub(crate) rewound: bool,
    pub(crate) committed: bool,
    pub(crate) closed_until: Option<i64>,
    pub(crate) gave_final_results: bool,
    /// Only for `event_time`.
    pub(crate) closed_downstream: Option<ClosedDownstream>,
    pub(crate) source: SourceStart,
}

/// The latest time up to which an operator after an `event_time` has given results.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClosedDownstream {
    pub(crate) until: i64,
    /// That operator's id.
    pub(crate) operator: String,
}

/// How a source goes on, besides from its saved position.
#[derive(Default)]
pub(crate) struct SourceStart {
    /// Whether it looks for more input, if that had ended.
    pub(crate) may_reopen: bool,
    /// Whether the user has given up its state.
    pub(crate) is_given_up: bool,
    /// Whether the user has reset its `event_time`.
    pub(crate) forgets_time: bool,
    /// The first entry of its journal that has not been processed.
    pub(crate) journal: Option<u64>,
    pub(crate) resends: Vec<Resend>,
}

fn type_mismatch(cause: Error) -> Error {
    Error::state_mismatch(format!(
        "its saved state does not fit its type ({cause}); undo the change to that type"
    ))
}

fn values<T: Data>(part: &Bytes) -> impl Iterator<Item = Result<T>> {
    let mut rest = &part[..];
    std::iter::from_fn(move || {
        let value = (!rest.is_empty()).then(|| decode(&mut rest))?;
        Some(value.map_err(|cause| {
            rest = &[];
            type_mismatch(cause)
        }))
    })
}

/// For each of the `before` instances that saved keyed state, whether it had key groups that this
/// one now owns.
pub(super) fn overlapping_instances(instance: usize, instances: usize, before: usize) -> Vec<bool> {
    let mut needed = vec![false; before];
    let mine = key_groups_of(instance, instances).filter(|_| before > 0);
    for group in mine {
        needed[usize::from(group) * before / KEY_GROUPS] = true;
    }
    needed
}

impl Restored {
    /// For one instance of the operator with the number `operator`.
    pub(crate) fn of(
        checkpoint: Option<&Checkpoint>,
        plan: &Plan,
        operator: usize,
        instance: usize,
        recovery_options: &RecoveryOptions,
    ) -> Self {
        let planned = &plan.operators[operator];
        let id = &planned.id;
        let source = SourceStart {
            may_reopen: recovery_options.reopens_sources,
            is_given_up: recovery_options.dropped.contains(id),
            resends: recovery_options
                .resends
                .iter()
                .filter(|resend| resend.source == *id)
                .cloned()
                .collect(),
            ..SourceStart::default()
        };
        let mut restored = Self {
            instance,
            instances: planned.instances,
            source,
            ..Self::default()
        };
        let Some(checkpoint) = checkpoint else {
            return restored;
        };
        let manifest = &checkpoint.manifest;
        restored.rewound = manifest.rewound;
        restored.committed = checkpoint.committed;
        restored.source.is_given_up |= manifest.given_up.contains(id);
        restored.source.journal = manifest.lineage.journals.get(id).copied();
        let mut timed = plan
            .operators
            .iter()
            .filter(|other| other.time.is_some_and(|time| time.source == operator));
        restored.source.forgets_time = timed.any(|other| manifest.given_up.contains(&other.id));
        if matches!(planned.def.spec.role, OperatorRole::EventTime(_)) {
            let closed = |id: &String| {
                Some(ClosedDownstream {
                    until: manifest.operators.get(id)?.closed_until?,
                    operator: id.clone(),
                })
            };
            restored.closed_downstream = plan
                .timed_downstream(operator)
                .filter_map(|later| closed(&later.id))
                .max();
        }
        if let Some(saved) = manifest.operators.get(id) {
            restored.parts = checkpoint.parts.get(id).cloned().unwrap_or_default();
            restored.has_files = saved
                .parts
                .iter()
                .map(|part| !part.files.is_empty())
                .collect();
            restored.ended = saved.ended;
            restored.closed_until = saved.closed_until;
            restored.gave_final_results = saved.gave_final_results;
            restored.source.journal = saved.journal.or(restored.source.journal);
        }
        restored
    }

    /// Whether the operator had already seen the end of its input.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether sinks may hold output that this state knows nothing of: it is a first start, or a
    /// savepoint was gone back to.
    pub fn is_behind(&self) -> bool {
        self.parts.is_empty() || self.rewound
    }

    /// Whether state was saved by another number of instances than there are now.
    pub fn is_rescaled(&self) -> bool {
        !self.parts.is_empty() && self.parts.len() != self.instances
    }

    /// The values of all instances.
    pub fn all<T: Data>(&self) -> impl Iterator<Item = Result<T>> {
        self.parts.iter().flat_map(values)
    }

    /// The first value of the instance that had this one's number, or of another if there were
    /// fewer.
    pub fn own<T: Data>(&self) -> Result<Option<T>> {
        self.parts
            .get(self.instance % self.parts.len().max(1))
            .and_then(|part| values(part).next())
            .transpose()
    }

    /// For an operator of one instance: its first value, and the values of another type that follow
    /// it.
    pub(crate) fn own_and_rest<T: Data, R: Data>(&self) -> Result<(Option<T>, Vec<R>)> {
        let Some(part) = self.parts.first().filter(|part| !part.is_empty()) else {
            return Ok((None, Vec::new()));
        };
        let mut rest = &part[..];
        let first = decode(&mut rest).map_err(type_mismatch)?;
        Ok((
            Some(first),
            values(&part.slice_ref(rest)).collect::<Result<_>>()?,
        ))
    }

    /// The values of the instances that had some of this one's key groups, and either had files or
    /// did not.
    fn overlapping<T: Data>(&self, has_files: bool) -> impl Iterator<Item = Result<T>> {
        let needed = overlapping_instances(self.instance, self.instances, self.parts.len())
            .into_iter()
            .zip(&self.has_files);
        let parts = self
            .parts
            .iter()
            .zip(needed)
            .filter(move |(_, (needed, has))| *needed && **has == has_files);
        parts.flat_map(|(part, _)| values(part))
    }

    /// What those of them that kept their keyed state on disk said of their files.
    pub fn on_disk<T: Data>(&self) -> impl Iterator<Item = Result<T>> {
        self.overlapping(true)
    }

    /// The `(key, state)` pairs that were kept in memory, and whose key group this instance now
    /// owns.
    pub fn keyed<K: Key, V: Data>(&self) -> impl Iterator<Item = Result<(K, V)>> {
        let mut router = KeyRouter::default();
        let pairs = self.overlapping::<(K, V)>(false);
        pairs.filter(move |pair| match pair {
            Ok((key, _)) if self.is_rescaled() => {
                router.owner(key, self.instances) == self.instance
            }
            _ => true,
        })
    }
}
