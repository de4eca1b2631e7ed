//! Writes an operator's saved state as JSON Lines, which `load` reads. The first line is the
//! `header`, and the others are these:
//!
//! | Operator | A line |
//! |---|---|
//! | Keyed, and its layout has fields | `{"key": KEY, FIELD: …, …}` |
//! | Keyed, with any other layout | `{"key": KEY, "value": STATE}` |
//! | Keyed, and the checkpoint names no layout | `{"key": KEY, "stored": STATE}` |
//! | An entry of a map or list | See `entries` |
//! | Any other | `{"instance": NUMBER, "value": STATE}` |

use std::{io::Write, path::Path};

use serde_json::{Map, Value as Json};

use super::{
    conversion::{take_key, take_value},
    entries::{show_entry, take_collections},
    header::{Header, STEP},
};
use crate::{
    base::{Error, Result},
    data::{Layout, decode_untyped, encode_untyped, to_readable},
    plan::{KEY_TYPE_SETTING, KeyedLayout, ScanEntries, ScanFiles, StoredEntry},
    state::{local::read_without_lock, manifest::Manifest},
};

pub(super) const KEY: &str = "key";
pub(super) const INSTANCE: &str = "instance";
pub(super) const VALUE: &str = "value";
pub(super) const STORED: &str = "stored";

/// What an export needs to know of keyed steps, which are in another crate.
pub struct KeyedFormats {
    /// The layouts that checkpoints may name.
    pub layouts: &'static [KeyedLayout],
    /// Reads state on disk.
    pub scan: ScanFiles,
    /// Reads the entries of maps and lists on disk.
    pub scan_entries: ScanEntries,
    /// Reads the entries in a key's stored maps and lists, for state in memory.
    pub entries_in: fn(&[u8]) -> Result<Vec<StoredEntry>>,
}

/// Writes the state that an operator has in the latest checkpoint of a state folder, or in a
/// savepoint. The folder's pipeline may be running. It blocks.
pub fn export_state(
    root: &Path,
    savepoint: Option<&str>,
    id: &str,
    formats: &KeyedFormats,
    out: &mut dyn Write,
) -> Result {
    let files_of_operator = |manifest: &Manifest| {
        let parts = manifest
            .operators
            .get(id)
            .into_iter()
            .flat_map(|it| &it.parts);
        Ok(parts.flat_map(|part| part.files.clone()).collect())
    };
    let Some(copy) = read_without_lock(root, savepoint, files_of_operator)? else {
        let root = root.display();
        return Err(Error::usage(format!("{root} holds no checkpoint yet")));
    };
    let operators = &copy.checkpoint.manifest.operators;
    let Some(saved) = operators.get(id) else {
        let kept = operators.iter().filter(|(_, saved)| !saved.discardable);
        let ids: Vec<_> = kept.map(|(id, _)| id.as_str()).collect();
        return Err(Error::usage(format!(
            "there is no state `{id}` to export; these ids have state: {}",
            ids.join(", ")
        )));
    };

    let header = Header::new(&saved.kind, &saved.fingerprint);
    let header = serde_json::to_value(header).map_err(Error::permanent)?;
    write_line(out, STEP, &header, Map::new())?;

    let is_keyed = saved.fingerprint.contains_key(KEY_TYPE_SETTING);
    let mut layouts = formats.layouts.iter();
    let layout = layouts.find(|known| Some(known.name) == saved.layout.as_deref());
    let layout = layout.map(|known| known.layout);

    for (instance, part) in copy.checkpoint.parts[id].iter().enumerate() {
        let unread = &mut &part[..];
        if !saved.parts[instance].files.is_empty() {
            (formats.scan)(part, &copy.files.folder, &mut |key, state| {
                write_pair(out, key, state, layout, formats)
            })?;
            (formats.scan_entries)(part, &copy.files.folder, &mut |mut key, entry| {
                let key = to_readable(&decode_untyped(&mut key)?, Layout::Own);
                write_line(out, KEY, &key, show_entry(entry)?)
            })?;
            continue;
        }
        while !unread.is_empty() {
            if is_keyed {
                let key = take_key(unread)?;
                write_pair(out, key, take_value(unread)?, layout, formats)?;
            } else {
                let value = to_readable(&decode_untyped(unread)?, Layout::Own);
                write_line(out, INSTANCE, &instance.into(), member(VALUE, value))?;
            }
        }
    }
    out.flush().map_err(cannot_write)
}

/// Whether the fields of a state with this layout are members of its line.
pub(super) fn has_fields(layout: Layout) -> bool {
    matches!(layout, Layout::Struct(_) | Layout::Tuple(_))
}

fn member(name: &str, value: Json) -> Map<String, Json> {
    Map::from_iter([(name.to_owned(), value)])
}

fn write_pair(
    out: &mut dyn Write,
    mut key: &[u8],
    mut state: &[u8],
    layout: Option<Layout>,
    formats: &KeyedFormats,
) -> Result {
    let key = to_readable(&decode_untyped(&mut key)?, Layout::Own);
    let mut state = decode_untyped(&mut state)?;
    let collections = layout.and_then(|layout| take_collections(&mut state, layout));
    let state = to_readable(&state, layout.unwrap_or(Layout::Own));
    let members = match (state, layout) {
        (Json::Object(fields), Some(layout)) if has_fields(layout) => fields,
        (state, Some(_)) => member(VALUE, state),
        (state, None) => member(STORED, state),
    };
    write_line(out, KEY, &key, members)?;

    if let Some(collections) = collections {
        for entry in (formats.entries_in)(&encode_untyped(&collections)?)? {
            write_line(out, KEY, &key, show_entry(entry)?)?;
        }
    }
    Ok(())
}

/// Writes an object that begins with its owner, where a `Map` would sort that among the rest.
fn write_line(out: &mut dyn Write, name: &str, owner: &Json, rest: Map<String, Json>) -> Result {
    let mut line = format!("{{\"{name}\":{owner}");
    for (name, value) in rest {
        line += &format!(",{}:{value}", Json::String(name));
    }
    line += "}\n";
    out.write_all(line.as_bytes()).map_err(cannot_write)
}

fn cannot_write(cause: std::io::Error) -> Error {
    Error::file("write", Path::new("the export"), &cause)
}
