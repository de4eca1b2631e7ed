//! Turns stored values into those of the program's present types.

use std::collections::BTreeMap;

use crate::{
    base::{Error, Result, catch_panic},
    data::{
        Change, Shape, Step, StoredType, changes_between, decode_untyped, encode_untyped, parts_at,
    },
    plan::{Migration, migration_chain},
};

/// How one of the types that an operator declares differs from the one that was saved.
pub(super) struct TypeChange {
    pub(super) migrations: Vec<PlacedMigrations>,
    /// What differs besides the parts that are migrated.
    pub(super) changes: Vec<Change>,
}

/// The migrations for one part of a value, in order.
#[derive(Clone)]
pub(super) struct PlacedMigrations {
    path: Vec<Step>,
    chain: Vec<Migration>,
}

impl TypeChange {
    /// If `is_partial`, then `saved` may lack parts and variants that its type had.
    pub(super) fn between(
        saved: &Shape,
        current: &Shape,
        is_partial: bool,
        migrations: &[Migration],
    ) -> Self {
        let mut placer = MigrationPlacer {
            migrations,
            is_partial,
            path: Vec::new(),
            placed: Vec::new(),
        };
        placer.place(saved, current);

        let mut changes = changes_between(saved, current, is_partial);
        changes.retain(|change| {
            let mut migrated = placer.placed.iter();
            !migrated.any(|part| change.path.starts_with(&part.path))
        });
        Self {
            migrations: placer.placed,
            changes,
        }
    }
}

/// Finds the outermost parts that were saved as a migration's old type, and now have the type that
/// it leads to.
struct MigrationPlacer<'a> {
    migrations: &'a [Migration],
    is_partial: bool,
    path: Vec<Step>,
    placed: Vec<PlacedMigrations>,
}

impl MigrationPlacer<'_> {
    fn is_saved_as(&self, saved: &Shape, shape: &Shape) -> bool {
        saved == shape || (self.is_partial && saved.may_describe(shape))
    }

    fn place(&mut self, saved: &Shape, current: &Shape) {
        if self.is_saved_as(saved, current) {
            return;
        }

        // A migration from a plain number must not act on some field that is widened years later.
        let is_in_member = self.path.iter().any(|step| matches!(step, Step::Member(_)));
        let may_migrate = !is_in_member || matches!(saved, Shape::Struct(_) | Shape::Enum(_));
        let is_start = |from: &Shape| may_migrate && self.is_saved_as(saved, from);
        if let Some(chain) = migration_chain(self.migrations, is_start, current) {
            let path = self.path.clone();
            self.placed.push(PlacedMigrations { path, chain });
            return;
        }

        for (step, saved_child) in saved.children() {
            if let Some(current_child) = current.child(&step) {
                self.path.push(step);
                self.place(saved_child, current_child);
                self.path.pop();
            }
        }
        if let Shape::Option(inner) = current
            && !matches!(saved, Shape::Option(_))
        {
            self.place(saved, inner);
        }
    }
}

/// Converts the values of one stored type.
pub struct Conversion {
    stored: StoredType,
    migrations: Vec<PlacedMigrations>,
    /// The changes that serde may misread, with their paths in the stored type.
    risks: Vec<Change>,
}

impl Conversion {
    /// `types` are the changes of the user's types, by the names that they are declared under.
    pub(super) fn new(stored: StoredType, types: &BTreeMap<String, TypeChange>) -> Self {
        let mut migrations = Vec::new();
        let mut risks = Vec::new();
        for (name, changed) in types {
            for place in stored.layout.paths_to(name) {
                for mut placed in changed.migrations.iter().cloned() {
                    placed.path.splice(..0, place.iter().cloned());
                    migrations.push(placed);
                }
                for change in changed.changes.iter().filter(|it| it.may_be_misread()) {
                    let mut risk = change.clone();
                    risk.path.splice(..0, place.iter().cloned());
                    risks.push(risk);
                }
            }
        }
        Self {
            stored,
            migrations,
            risks,
        }
    }

    /// Takes one value off the front of `stored`, and appends it as the present type writes it. Any
    /// failure is a state mismatch, even a panic of the user's code.
    pub fn apply(&self, stored: &mut &[u8], out: &mut Vec<u8>) -> Result {
        catch_panic(|| self.convert(stored, out))
            .flatten()
            .map_err(Error::state_mismatch)
    }

    fn convert(&self, stored: &mut &[u8], out: &mut Vec<u8>) -> Result {
        if self.migrations.is_empty() && self.risks.is_empty() {
            return (self.stored.recode)(stored, out);
        }

        let mut value = decode_untyped(stored)?;
        for risk in &self.risks {
            let mut parts = parts_at(&mut value, &risk.path).into_iter();
            if let Some(misreading) = parts.find_map(|part| risk.misreading(part)) {
                return Err(Error::permanent(misreading));
            }
        }
        for PlacedMigrations { path, chain } in &self.migrations {
            for part in parts_at(&mut value, path) {
                let mut bytes = encode_untyped(part)?;
                for migration in chain {
                    bytes = (migration.convert)(&bytes).map_err(|it| it.at("its migration"))?;
                }
                *part = decode_untyped(&mut &bytes[..])?;
            }
        }
        (self.stored.recode)(&mut &encode_untyped(&value)?[..], out)
    }

    /// Converts all values of a part of a checkpoint. If `is_keyed`, they are pairs of key and
    /// state.
    pub(in crate::state) fn apply_to_part(&self, part: &[u8], is_keyed: bool) -> Result<Vec<u8>> {
        let mut unread = part;
        let mut converted = Vec::with_capacity(part.len());
        while !unread.is_empty() {
            if is_keyed {
                converted.push(PAIR_MARKER);
                converted.extend(take_key(&mut unread)?);
            }
            self.apply(&mut unread, &mut converted)?;
        }
        Ok(converted)
    }
}

/// MessagePack's first byte of an array of two.
pub(super) const PAIR_MARKER: u8 = 0x92;

/// Takes the start of a pair off the front of `pairs`, up to its state. Returns the stored key.
pub(super) fn take_key<'a>(pairs: &mut &'a [u8]) -> Result<&'a [u8]> {
    let Some((&PAIR_MARKER, rest)) = pairs.split_first() else {
        return Err(Error::state_mismatch("a value is no pair of key and state"));
    };
    *pairs = rest;
    take_value(pairs)
}

/// Takes the stored form of one value off the front of `bytes`.
pub(super) fn take_value<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let all = *bytes;
    crate::data::decode::<serde::de::IgnoredAny>(bytes)?;
    Ok(&all[..all.len() - bytes.len()])
}
