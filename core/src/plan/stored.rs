//! What an operator stores, with its types erased, so that saved state can be checked and converted
//! without running the operator.

use std::{path::Path, sync::Arc};

use super::Plan;
use crate::{
    base::{Error, Result},
    data::{Data, Layout, Shape, StoredType, decode, encode, full_shape_of},
};

/// Takes the stored forms of a key and of its state.
pub type VisitState<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result;

/// Visits each key that one instance has on disk, given the instance's part of the checkpoint and
/// the folder of its files. It blocks.
pub type ScanFiles = fn(&[u8], &Path, VisitState<'_>) -> Result;

/// The layout of a key's state, under the name by which checkpoints refer to it.
#[derive(Clone, Copy)]
pub struct KeyedLayout {
    /// The name, which must never change.
    pub name: &'static str,
    /// The layout.
    pub layout: Layout,
}

/// The types of the values in an operator's parts of a checkpoint.
#[derive(Clone, Copy)]
pub(crate) enum StoredForm {
    /// The operator has not said, so its types must stay as they are.
    Undeclared,
    /// Each instance stores one value of the user's.
    Whole(StoredType),
    /// Each instance stores pairs of key and state, or lists the files that hold them.
    Keyed {
        key: StoredType,
        state: StoredType,
        layout_name: Option<&'static str>,
        scan: ScanFiles,
    },
    /// A sink stores its state, and then the batches that it has not written.
    Sink {
        state: StoredType,
        unwritten: StoredType,
    },
    /// A source's records are in the entries of its journal.
    Journal { entry: StoredType },
}

impl StoredForm {
    pub(crate) fn layout_name(self) -> Option<&'static str> {
        match self {
            Self::Keyed { layout_name, .. } => layout_name,
            _ => None,
        }
    }

    /// The type that holds the user's state, for an operator whose state can be migrated or loaded.
    pub(crate) fn user_state(self) -> Option<StoredType> {
        match self {
            Self::Whole(state) | Self::Keyed { state, .. } => Some(state),
            _ => None,
        }
    }
}

/// Turns the stored form of one type into that of another.
type Convert = dyn Fn(&[u8]) -> Result<Vec<u8>> + Send + Sync;

/// The user's function from a type that was stored to the one that has replaced it.
#[derive(Clone)]
pub(crate) struct Migration {
    pub(crate) from: Shape,
    pub(crate) to: Shape,
    pub(crate) convert: Arc<Convert>,
    /// The name of the old Rust type, for messages.
    from_name: &'static str,
}

impl Migration {
    pub(crate) fn new<Old: Data, New: Data>(
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        let convert = move |mut stored: &[u8]| {
            let mut converted = Vec::new();
            encode(&mut converted, &convert(decode(&mut stored)?))?;
            Ok(converted)
        };
        Self {
            from: Shape::parse(&full_shape_of::<Old>()),
            to: Shape::parse(&full_shape_of::<New>()),
            convert: Arc::new(convert),
            from_name: std::any::type_name::<Old>(),
        }
    }
}

/// The migrations that lead from a shape that `is_start` accepts to `goal`, in order.
pub(crate) fn migration_chain(
    migrations: &[Migration],
    is_start: impl Fn(&Shape) -> bool,
    goal: &Shape,
) -> Option<Vec<Migration>> {
    let mut chain = vec![
        migrations
            .iter()
            .find(|first| is_start(&first.from))?
            .clone(),
    ];
    // A chain with more links than there are migrations goes in a circle.
    while chain.len() <= migrations.len() {
        let reached = &chain.last()?.to;
        if reached == goal {
            return Some(chain);
        }
        let next = migrations.iter().find(|next| next.from == *reached)?;
        chain.push(next.clone());
    }
    None
}

impl Plan {
    /// Refuses the migrations that could never act, and the files of state that no operator can
    /// load.
    pub(crate) fn check_evolution(&self) -> Result {
        for operator in &self.operators {
            let spec = &operator.def.spec;
            let layout = spec.stored.user_state().map(|state| state.layout);
            let migratable: Vec<_> = spec
                .types
                .iter()
                .filter(|(name, _)| layout.is_some_and(|layout| !layout.paths_to(name).is_empty()))
                .map(|(_, shape)| Shape::parse(shape))
                .collect();
            for migration in &spec.migrations {
                check_migration(migration, &spec.migrations, &migratable).map_err(|mistake| {
                    Error::usage(format!(
                        "operator `{id}` migrates from `{old}`, but {mistake}",
                        id = operator.id,
                        old = migration.from_name
                    ))
                })?;
            }
        }

        let can_load: Vec<_> = self
            .operators
            .iter()
            .filter(|operator| operator.def.spec.stored.user_state().is_some())
            .map(|operator| operator.id.as_str())
            .collect();
        let mut loaded = self.settings.load_state.keys();
        match loaded.find(|id| !can_load.contains(&id.as_str())) {
            Some(id) => Err(Error::usage(format!(
                "there is no step `{id}` that can load state; give one of: {known}",
                known = can_load.join(", ")
            ))),
            None => Ok(()),
        }
    }
}

/// `types` are the shapes of the user's values that the operator stores.
fn check_migration(
    migration: &Migration,
    all: &[Migration],
    types: &[Shape],
) -> Result<(), &'static str> {
    if types.is_empty() {
        return Err(
            "it has no state that can be migrated; call `migrate_from` right after the \
                    stateful step",
        );
    }
    if migration.from == migration.to {
        return Err(
            "that is stored like the new type, so nothing tells whether a value was \
                    migrated; give a field of the new type another name",
        );
    }
    let same_origin = all.iter().filter(|other| other.from == migration.from);
    if same_origin.count() > 1 {
        return Err("another of its migrations is from a type that is stored alike; keep one");
    }

    let mut reached = &migration.to;
    for _ in all {
        if types.iter().any(|shape| shape.contains(reached)) {
            return Ok(());
        }
        match all.iter().find(|next| next.from == *reached) {
            Some(next) => reached = &next.to,
            None => break,
        }
    }
    Err(
        "it does not store the type that this gives; return the type of its state or records, \
         or the old type of another migration",
    )
}
