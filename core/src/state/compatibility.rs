//! Fits a checkpoint to a plan that may have changed since the checkpoint was taken.
//!
//! State that does not fit stops the job from starting, unless the user gives it up with the
//! setting `drop_state` or `reset_state`.
//!
//! # Invariants
//!
//! - State is dropped only if the user asked for that, or if nothing depends on it.
//! - `drop_state` drops only state that does not fit, so it may stay in a job's settings for good.
//!   `reset_state` drops any state, but only once.
//! - A `drop_state` that was set already when the checkpoint was taken covers changes to the
//!   program, and not changes to an input or an output. Nobody who left it there meant to have a
//!   file replaced or read twice.
//! - A journal's unprocessed entries were acknowledged, so they outlast the state of their source.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::manifest::{Lineage, Manifest, SavedOperator};
use crate::{
    base::{Error, Result},
    data::{KEY_GROUPS, Resend},
    plan::{POSITION_TYPE_SETTING, Plan},
};

/// What a deployment does besides going on from the latest checkpoint. The options hold until the
/// job has completed a checkpoint of its own.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct RecoveryOptions {
    /// Whether a source whose input had ended looks for more. It does at the start of a run, and
    /// not after a rollback.
    pub(super) reopens_sources: bool,
    /// The operators that found at their start that their state does not fit, and that `drop_state`
    /// allows to go on without it.
    pub(crate) dropped: BTreeSet<String>,
    /// The dead letters to send in again.
    pub(crate) resends: Vec<Resend>,
}

impl RecoveryOptions {
    pub(crate) fn at_start(plan: &Plan) -> Self {
        Self {
            reopens_sources: true,
            dropped: BTreeSet::new(),
            resends: plan.settings.resends.clone(),
        }
    }
}

/// What a supervisor needs to know of the checkpoint that is resumed.
#[derive(Default)]
pub(crate) struct RecoveryInfo {
    /// The checkpoint's number, or `None` on a first start.
    pub(crate) checkpoint: Option<u64>,
    pub(crate) lineage: Lineage,
    /// The ids that `drop_state` named already when the checkpoint was taken.
    pub(crate) standing_drops: BTreeSet<String>,
    /// For the log: the state that was given up, and the settings that had no effect.
    pub(crate) warnings: Vec<String>,
}

impl RecoveryInfo {
    pub(crate) fn first_start(plan: &Plan) -> Self {
        Self {
            warnings: warn_of_unknown_ids(plan, None),
            ..Self::default()
        }
    }
}

/// The operator's id in a value of `reset_state`, which is `ID` or `ID@TAG`.
fn id_of(reset: &str) -> &str {
    reset.split_once('@').map_or(reset, |(id, _tag)| id)
}

/// A warning for each id in `drop_state` or `reset_state` that names no state.
fn warn_of_unknown_ids(plan: &Plan, manifest: Option<&Manifest>) -> Vec<String> {
    let mut known: BTreeSet<&str> = plan
        .operators
        .iter()
        .filter(|operator| operator.def.spec.stateful)
        .map(|operator| operator.id.as_str())
        .collect();
    if let Some(manifest) = manifest {
        known.extend(manifest.operators.keys().map(String::as_str));
    }
    let listed = Vec::from_iter(known.iter().copied()).join(", ");

    let mut warnings = Vec::new();
    let mut check = |verb: &str, id: &str| {
        if !known.contains(id) {
            warnings.push(format!(
                "there is no state `{id}` to {verb}; these ids have state: {listed}"
            ));
        }
    };
    for id in &plan.settings.drop_state {
        check("drop", id);
    }
    for reset in &plan.settings.reset_state {
        check("reset", id_of(reset));
    }
    warnings
}

/// Says what the program has changed so that the saved state does not fit, and how to undo that.
/// Returns `None` if the state fits.
fn describe_mismatch(id: &str, saved: &SavedOperator, plan: &Plan) -> Option<String> {
    let operator = plan
        .operators
        .iter()
        .find(|operator| operator.id == id && operator.def.spec.stateful);
    let Some(operator) = operator else {
        return Some(format!(
            "has no stateful operator with the id `{id}` any more; give that id back"
        ));
    };
    let spec = &operator.def.spec;
    if spec.kind != saved.kind {
        return Some(format!(
            "has a `{now}` under the id `{id}`, which was a `{then}`; change it back",
            now = spec.kind,
            then = saved.kind
        ));
    }

    let required = spec
        .fingerprint
        .keys()
        .filter(|name| !spec.may_be_added.contains(*name));
    let mut settings = saved.fingerprint.keys().chain(required);
    let setting =
        settings.find(|name| saved.fingerprint.get(*name) != spec.fingerprint.get(*name))?;
    // Users choose a source's position type by giving an endpoint, so the type's name would tell
    // them nothing.
    if setting == POSITION_TYPE_SETTING {
        return Some(format!(
            "gives source `{id}` another kind of input, or of position, than it had; change it back"
        ));
    }
    let then = saved
        .fingerprint
        .get(setting)
        .map_or("not set", String::as_str);
    let now = spec
        .fingerprint
        .get(setting)
        .map_or("not set", String::as_str);
    Some(format!(
        "changed the {setting} of operator `{id}` from `{then}` to `{now}`; change it back"
    ))
}

/// Fits `manifest` to the plan, by removing the state that the user has given up and the state that
/// nothing depends on. It fails if any other state does not fit.
pub(super) fn reconcile(
    manifest: &mut Manifest,
    plan: &Plan,
    options: &RecoveryOptions,
) -> Result<RecoveryInfo> {
    if manifest.key_groups != KEY_GROUPS {
        return Err(Error::permanent(format!(
            "checkpoint {id} has {groups} key groups, and this program uses {KEY_GROUPS}",
            id = manifest.id,
            groups = manifest.key_groups
        )));
    }

    let mut removals = StateRemovals {
        given_up: options.dropped.clone(),
        unneeded: BTreeSet::new(),
        warnings: warn_of_unknown_ids(plan, Some(manifest)),
    };
    removals.add_resets(manifest, plan);
    removals.add_mismatches(manifest, plan)?;
    removals.add_format_changes(manifest, plan)?;
    removals.add_stale_caches(plan);

    for id in removals.given_up.iter().chain(&removals.unneeded) {
        remove_operator(manifest, id);
    }
    manifest.given_up = removals.given_up;

    Ok(RecoveryInfo {
        checkpoint: Some(manifest.id),
        lineage: manifest.lineage.clone(),
        standing_drops: manifest.drops.clone(),
        warnings: removals.warnings,
    })
}

/// Removes an operator's state, except for its position in its journal. The entries from there on
/// were acknowledged, so losing that position would lose records.
fn remove_operator(manifest: &mut Manifest, id: &str) {
    if let Some(saved) = manifest.operators.remove(id)
        && let Some(entry) = saved.journal
    {
        manifest.lineage.journals.insert(id.to_owned(), entry);
    }
}

/// The ids of the operators that will start without their saved state.
struct StateRemovals {
    /// The operators whose state the user has given up.
    given_up: BTreeSet<String>,
    /// The operators whose state can go without asking, because nothing depends on it.
    unneeded: BTreeSet<String>,
    warnings: Vec<String>,
}

impl StateRemovals {
    /// Adds the operators that `reset_state` names, unless that reset has happened already.
    fn add_resets(&mut self, manifest: &Manifest, plan: &Plan) {
        for reset in &plan.settings.reset_state {
            let id = id_of(reset);
            if !manifest.operators.contains_key(id) {
                continue;
            }
            if manifest.resets.contains(reset) {
                let again = plan.how_to_reset(id);
                self.warnings.push(format!(
                    "the state of `{id}` was reset before, and is kept; {again} resets it again"
                ));
            } else {
                self.warnings.push(format!("resetting the state of `{id}`"));
                self.given_up.insert(id.to_owned());
            }
        }
    }

    /// Adds the operators whose state does not fit, or fails at the first that must not lose it.
    fn add_mismatches(&mut self, manifest: &Manifest, plan: &Plan) -> Result {
        for (id, saved) in &manifest.operators {
            if self.given_up.contains(id) {
                continue;
            }
            let Some(mismatch) = describe_mismatch(id, saved, plan) else {
                continue;
            };

            if saved.discardable {
                self.unneeded.insert(id.clone());
            } else if plan.settings.drop_state.contains(id) {
                self.warnings.push(format!(
                    "dropping the state of `{id}`, which no longer fits"
                ));
                self.given_up.insert(id.clone());
            } else {
                let refusal = format!(
                    "cannot resume from checkpoint {checkpoint} of pipeline `{name}`: the program \
                     {mismatch}",
                    checkpoint = manifest.id,
                    name = manifest.pipeline
                );
                return Err(plan.with_drop_remedy(refusal, id));
            }
        }
        Ok(())
    }

    /// Adds the sinks whose output would hold two formats, or fails at the first that must not lose
    /// its state. A source only gets a warning, since its senders may have changed their format.
    fn add_format_changes(&mut self, manifest: &Manifest, plan: &Plan) -> Result {
        for operator in &plan.operators {
            let id = &operator.id;
            let spec = &operator.def.spec;
            let Some(saved) = manifest.operators.get(id) else {
                continue;
            };
            let (Some(then), Some(now)) = (&saved.format, &spec.format) else {
                continue;
            };
            if then == now || self.given_up.contains(id) {
                continue;
            }
            if spec.role.is_source() {
                self.warnings.push(format!(
                    "the format of source `{id}` was {then}, and is now {now}; what it has read \
                     already is not read again"
                ));
                continue;
            }
            let mut lengths = saved.outputs.iter().map(|file| file.fingerprint.length);
            if spec.writes_one_file && lengths.all(|length| length == 0) {
                continue;
            }

            let refusal = format!(
                "cannot resume from checkpoint {checkpoint} of pipeline `{name}`: sink `{id}` has \
                 written {then}, and would go on in {now}; give it the format that it had",
                checkpoint = manifest.id,
                name = manifest.pipeline
            );
            if !plan.settings.drop_state.contains(id) {
                return Err(plan.with_drop_remedy(refusal, id));
            }
            if manifest.drops.contains(id) {
                return Err(plan.with_reset_remedy(refusal, id));
            }
            self.warnings.push(format!(
                "dropping the state of `{id}`, whose format has changed"
            ));
            self.given_up.insert(id.clone());
        }
        Ok(())
    }

    /// Adds the operators whose state is only a cache of state that is given up.
    fn add_stale_caches(&mut self, plan: &Plan) {
        for operator in &plan.operators {
            if let Some(origin) = &operator.def.spec.rebuilt_from
                && self.given_up.contains(origin)
            {
                self.unneeded.insert(operator.id.clone());
            }
        }
    }
}
