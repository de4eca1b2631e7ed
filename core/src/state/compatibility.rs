//! Whether a checkpoint can be resumed by a graph that may have changed.

use super::manifest::Manifest;
use crate::{Error, Result, data::KEY_GROUPS, graph::Plan};

/// Refuses a mismatch, or takes the state out of `manifest` where the user allowed that or nothing depends on it.
pub(super) fn reconcile(manifest: &mut Manifest, plan: &Plan) -> Result {
    let checkpoint = manifest.id;
    if manifest.key_groups != KEY_GROUPS {
        return Err(Error::permanent(format!(
            "checkpoint {checkpoint} has {groups} key groups, and this program uses {KEY_GROUPS}",
            groups = manifest.key_groups
        )));
    }
    let mut dropped = Vec::new();
    for (id, saved) in &manifest.operators {
        let spec =
            plan.nodes.iter().find(|node| &node.id == id).map(|node| &node.def.spec).filter(|spec| spec.stateful);
        let mismatch = match spec {
            None => format!("has no stateful operator with the id `{id}` any more; give that id back"),
            Some(spec) if spec.kind != saved.kind => {
                format!(
                    "has a `{now}` under the id `{id}`, which was a `{then}`; change it back",
                    now = spec.kind,
                    then = saved.kind
                )
            }
            Some(spec) => {
                let mut names = saved.meaning.keys().chain(spec.meaning.keys());
                let Some(name) = names.find(|name| saved.meaning.get(*name) != spec.meaning.get(*name)) else {
                    continue;
                };
                let [then, now] =
                    [&saved.meaning, &spec.meaning].map(|meaning| meaning.get(name).map_or("not set", String::as_str));
                format!("changed the {name} of operator `{id}` from `{then}` to `{now}`; change it back")
            }
        };
        if !saved.incidental && !plan.settings.drop_state.contains(id) {
            return Err(Error::permanent(format!(
                "cannot resume from checkpoint {checkpoint} of pipeline `{name}`: the program {mismatch}, use a new \
                 state folder, or give up that state with `--drop-state {id}`",
                name = manifest.pipeline
            )));
        }
        dropped.push(id.clone());
    }
    manifest.operators.retain(|id, _| !dropped.contains(id));
    Ok(())
}
