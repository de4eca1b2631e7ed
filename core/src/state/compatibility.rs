//! Whether a checkpoint can be resumed by a graph that may have changed, and which of its state the
//! user has given up.
//!
//! # Invariants
//!
//! - State is dropped only if the user asked for that, or if nothing depends on it.
//! - `drop_state` takes only state that does not fit, so it may stand in a job for good.
//!   `reset_state` takes any, once.
//! - A `drop_state` that stood in the job already covers changes to the program, and not those to
//!   an input or an output. Nobody who left it there meant to have a file replaced or read twice.
//! - A journal's unprocessed entries were acknowledged, so they outlast the state of their source.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::manifest::{Lineage, Manifest, SavedOperator};
use crate::{
    base::{Error, Result},
    data::{KEY_GROUPS, Resend},
    plan::{POSITION_TYPE_SETTING, Plan},
};

/// What deployments do besides going on from the latest checkpoint. It holds until they have
/// completed one of their own.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct RecoveryOptions {
    /// Whether a source whose input had ended looks for more. It does at the start of a run, and
    /// not after a rollback.
    pub(super) reopens_sources: bool,
    /// The operators that have found their state not to fit, where `drop_state` gives it up.
    pub(crate) dropped: BTreeSet<String>,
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
    /// `None` on a first start.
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
            warnings: unknown_ids(plan, None),
            ..Self::default()
        }
    }
}

/// The id in `ID` or `ID@TAG`.
fn id_of(reset: &str) -> &str {
    reset.split_once('@').map_or(reset, |(id, _tag)| id)
}

fn unknown_ids(plan: &Plan, manifest: Option<&Manifest>) -> Vec<String> {
    let stateful = plan
        .operators
        .iter()
        .filter(|operator| operator.def.spec.stateful)
        .map(|operator| operator.id.as_str());
    let saved = manifest
        .into_iter()
        .flat_map(|manifest| manifest.operators.keys().map(String::as_str));
    let known: BTreeSet<_> = stateful.chain(saved).collect();
    let listed = Vec::from_iter(known.iter().copied()).join(", ");
    let dropped = plan
        .settings
        .drop_state
        .iter()
        .map(|id| ("drop", id.as_str()));
    let reset = plan
        .settings
        .reset_state
        .iter()
        .map(|reset| ("reset", id_of(reset)));
    let unknown = dropped.chain(reset).filter(|(_, id)| !known.contains(id));
    unknown
        .map(|(verb, id)| {
            format!("there is no state `{id}` to {verb}; these ids have state: {listed}")
        })
        .collect()
}

/// What the program has changed so that the saved state does not fit, and how to undo that.
fn mismatch(id: &str, saved: &SavedOperator, plan: &Plan) -> Option<String> {
    let operator = plan
        .operators
        .iter()
        .find(|operator| operator.id == id && operator.def.spec.stateful);
    let Some(spec) = operator.map(|operator| &operator.def.spec) else {
        return Some(format!(
            "has no stateful operator with the id `{id}` any more; give that id back"
        ));
    };
    if spec.kind != saved.kind {
        return Some(format!(
            "has a `{now}` under the id `{id}`, which was a `{then}`; change it back",
            now = spec.kind,
            then = saved.kind
        ));
    }
    let mut names = saved.fingerprint.keys().chain(spec.fingerprint.keys());
    let name = names.find(|name| saved.fingerprint.get(*name) != spec.fingerprint.get(*name))?;
    // Users choose a source's position type by giving an endpoint, so its name would tell them
    // nothing.
    if name == POSITION_TYPE_SETTING {
        return Some(format!(
            "gives source `{id}` another kind of input, or of position, than it had; change it back"
        ));
    }
    let [then, now] = [&saved.fingerprint, &spec.fingerprint]
        .map(|fingerprint| fingerprint.get(name).map_or("not set", String::as_str));
    Some(format!(
        "changed the {name} of operator `{id}` from `{then}` to `{now}`; change it back"
    ))
}

/// Refuses a mismatch, or takes the state out of `manifest` where the user allowed that or nothing
/// depends on it.
pub(super) fn reconcile(
    manifest: &mut Manifest,
    plan: &Plan,
    recovery_options: &RecoveryOptions,
) -> Result<RecoveryInfo> {
    let checkpoint = manifest.id;
    if manifest.key_groups != KEY_GROUPS {
        return Err(Error::permanent(format!(
            "checkpoint {checkpoint} has {groups} key groups, and this program uses {KEY_GROUPS}",
            groups = manifest.key_groups
        )));
    }
    let mut warnings = unknown_ids(plan, Some(manifest));
    let mut given_up = recovery_options.dropped.clone();
    for reset in plan
        .settings
        .reset_state
        .iter()
        .filter(|reset| manifest.operators.contains_key(id_of(reset)))
    {
        let id = id_of(reset);
        if manifest.resets.contains(reset) {
            let again = plan.how_to_reset(id);
            warnings.push(format!(
                "the state of `{id}` was reset before, and is kept; {again} resets it again"
            ));
        } else {
            warnings.push(format!("resetting the state of `{id}`"));
            given_up.insert(id.to_owned());
        }
    }

    let mut unneeded = BTreeSet::new();
    for (id, saved) in &manifest.operators {
        let Some(mismatch) = mismatch(id, saved, plan).filter(|_| !given_up.contains(id)) else {
            continue;
        };
        if saved.discardable {
            unneeded.insert(id.clone());
        } else if plan.settings.drop_state.contains(id) {
            warnings.push(format!(
                "dropping the state of `{id}`, which no longer fits"
            ));
            given_up.insert(id.clone());
        } else {
            let name = &manifest.pipeline;
            let refusal = format!(
                "cannot resume from checkpoint {checkpoint} of pipeline `{name}`: the program \
                 {mismatch}"
            );
            return Err(plan.with_drop_remedy(refusal, id));
        }
    }
    let is_stale_cache = |origin: &Option<String>| {
        origin
            .as_ref()
            .is_some_and(|origin| given_up.contains(origin))
    };
    let caches = plan
        .operators
        .iter()
        .filter(|operator| is_stale_cache(&operator.def.spec.rebuilt_from));
    unneeded.extend(caches.map(|operator| operator.id.clone()));

    for id in given_up.iter().chain(&unneeded) {
        if let Some(entry) = manifest
            .operators
            .remove(id)
            .and_then(|saved| saved.journal)
        {
            manifest.lineage.journals.insert(id.clone(), entry);
        }
    }
    manifest.given_up = given_up;
    let standing_drops = manifest.drops.clone();
    Ok(RecoveryInfo {
        checkpoint: Some(checkpoint),
        lineage: manifest.lineage.clone(),
        standing_drops,
        warnings,
    })
}
