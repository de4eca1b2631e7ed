//! One operator instance's state on its way into a checkpoint, and back out of one.

use bytes::Bytes;
use serde::Serialize;

use super::{Checkpoint, Lease, Listed};
use crate::{
    Data, Error, Key, Result,
    data::{self, KEY_GROUPS, KeyRouter},
};

pub(crate) type Chore = Box<dyn FnOnce() -> Result + Send>;

/// A list of values.
#[derive(Default)]
pub struct Snapshot {
    pub(crate) bytes: Vec<u8>,
    pub(crate) files: Vec<Listed>,
    /// Run off the actors' threads. The checkpoint is published only if they all succeed.
    pub(crate) chores: Vec<Chore>,
    /// For a journaled source: the first entry that the checkpoint does not cover.
    pub(crate) journal: Option<u64>,
}

impl Snapshot {
    /// Adds a value. Keyed state is added as `(key, state)` pairs.
    pub fn put(&mut self, value: &impl Serialize) -> Result {
        data::encode(&mut self.bytes, value).map_err(|cause| cause.at("cannot save its state"))
    }

    /// Adds a file of this length. A snapshot that has files holds one value, which says what they mean.
    pub fn list(&mut self, file: &Lease, bytes: u64) {
        self.files.push(Listed { name: file.name().to_owned(), bytes });
    }
}

/// What all instances of an operator saved in the checkpoint that is being resumed.
#[derive(Default)]
pub struct Restored {
    /// One for each instance there was. Empty on a first start.
    parts: Vec<Bytes>,
    /// For each of those, whether it has files.
    filed: Vec<bool>,
    instance: usize,
    instances: usize,
    ended: bool,
    pub(crate) rewound: bool,
    pub(crate) committed: bool,
}

fn values<T: Data>(part: &Bytes) -> impl Iterator<Item = Result<T>> {
    let mut rest = &part[..];
    std::iter::from_fn(move || {
        let value = (!rest.is_empty()).then(|| data::decode(&mut rest))?;
        Some(value.map_err(|cause| {
            rest = &[];
            Error::permanent(format!(
                "its saved state does not fit its type ({cause}); undo the change to that type, or drop the state \
                 with `--drop-state`"
            ))
        }))
    })
}

/// For each of the `before` instances that saved keyed state, whether it had key groups that this one now owns.
pub(super) fn overlap(instance: usize, instances: usize, before: usize) -> Vec<bool> {
    let mut needed = vec![false; before];
    let mine = data::key_groups(instance, instances).filter(|_| before > 0);
    mine.for_each(|group| needed[usize::from(group) * before / KEY_GROUPS] = true);
    needed
}

impl Restored {
    pub(crate) fn of(checkpoint: Option<&Checkpoint>, id: &str, instance: usize, instances: usize) -> Self {
        let Some(checkpoint) = checkpoint else { return Self { instance, instances, ..Self::default() } };
        let saved = checkpoint.manifest.operators.get(id);
        Self {
            parts: saved.and(checkpoint.parts.get(id)).cloned().unwrap_or_default(),
            filed: saved.iter().flat_map(|saved| &saved.parts).map(|part| !part.files.is_empty()).collect(),
            instance,
            instances,
            ended: saved.is_some_and(|saved| saved.ended),
            rewound: checkpoint.manifest.rewound,
            committed: checkpoint.committed,
        }
    }

    /// Whether the operator had already seen the end of its input.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether sinks may hold output that this state knows nothing of: it is a first start, or a savepoint was gone back to.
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

    /// The first value of the instance that had this one's number, or of another if there were fewer.
    pub fn own<T: Data>(&self) -> Result<Option<T>> {
        self.parts.get(self.instance % self.parts.len().max(1)).and_then(|part| values(part).next()).transpose()
    }

    /// The values of the instances that had some of this one's key groups, and either had files or did not.
    fn overlapping<T: Data>(&self, filed: bool) -> impl Iterator<Item = Result<T>> {
        let needed = overlap(self.instance, self.instances, self.parts.len()).into_iter().zip(&self.filed);
        let parts = self.parts.iter().zip(needed).filter(move |(_, (needed, has))| *needed && **has == filed);
        parts.flat_map(|(part, _)| values(part))
    }

    /// What those of them that kept their keyed state on disk said of their files.
    pub fn filed<T: Data>(&self) -> impl Iterator<Item = Result<T>> {
        self.overlapping(true)
    }

    /// The `(key, state)` pairs that were kept in memory, and whose key group this instance now owns.
    pub fn keyed<K: Key, V: Data>(&self) -> impl Iterator<Item = Result<(K, V)>> {
        let (mut router, pairs) = (KeyRouter::default(), self.overlapping::<(K, V)>(false));
        pairs.filter(move |pair| match pair {
            Ok((key, _)) if self.is_rescaled() => router.owner(key, self.instances) == self.instance,
            _ => true,
        })
    }
}
