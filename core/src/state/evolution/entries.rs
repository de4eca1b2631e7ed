//! The entries of maps and lists in an export. Each has a line of its own, so a map of any size can
//! be written, and read with ordinary tools.
//!
//! The line is `{"key": KEY, "entry_of": NAME, "value": VALUE}`, with `entry_key` for a map and
//! `expires_at` for an entry that expires. A list's lines are in the list's order.

use std::collections::{BTreeMap, HashMap};

use rmpv::Value;
use serde_json::{Map, Value as Json};

use super::{
    conversion::{PAIR_MARKER, take_key, take_value},
    export::VALUE,
    load::{LoadedType, no_such_field, take},
};
use crate::{
    base::{Error, Result, catch_panic},
    data::{Layout, Step, decode_untyped, encode_untyped, from_readable, parts_at, to_readable},
    plan::{ENTRIES, EntryTypes, StoredEntry},
};

pub(super) const ENTRY_OF: &str = "entry_of";
const ENTRY_KEY: &str = "entry_key";
const EXPIRES_AT: &str = "expires_at";

/// Takes the maps and lists out of a key's state, if it has any.
pub(super) fn take_collections(state: &mut Value, layout: Layout) -> Option<Value> {
    let path = layout.paths_to(ENTRIES).pop()?;
    let (Step::Member(name), to_parent) = path.split_last()? else {
        return None;
    };
    let Value::Map(members) = parts_at(state, to_parent).pop()? else {
        return None;
    };
    let mut names = members.iter().map(|(member, _)| member.as_str());
    let position = names.position(|member| member == Some(name.as_str()))?;
    let (_, collections) = members.remove(position);
    Some(collections)
}

/// The members of an entry's line, besides the key.
pub(super) fn show_entry(entry: StoredEntry) -> Result<Map<String, Json>> {
    let show = |mut stored: &[u8]| -> Result<Json> {
        Ok(to_readable(&decode_untyped(&mut stored)?, Layout::Own))
    };
    let mut members = Map::new();
    members.insert(ENTRY_OF.into(), entry.collection.into());
    if let Some(key) = &entry.key {
        members.insert(ENTRY_KEY.into(), show(key)?);
    }
    members.insert(VALUE.into(), show(&entry.value)?);
    if let Some(time) = entry.expires_at {
        members.insert(EXPIRES_AT.into(), time.into());
    }
    Ok(members)
}

/// Gathers the entries in a file, whose lines may come before or after those of their keys' states.
pub(super) struct EntryLoader<'a> {
    types: Option<&'a EntryTypes>,
    /// The types of the values, by the name of the map or list.
    values: BTreeMap<&'a str, LoadedType>,
    /// The entries, by the stored form of the key that has them.
    entries: HashMap<Vec<u8>, Vec<StoredEntry>>,
}

impl<'a> EntryLoader<'a> {
    pub(super) fn new(types: Option<&'a EntryTypes>) -> Self {
        let declared = types.into_iter().flat_map(|types| &types.values);
        let values = declared.map(|(name, stored)| (name.as_str(), LoadedType::new(*stored)));
        Self {
            types,
            values: values.collect(),
            entries: HashMap::new(),
        }
    }

    /// Reads an entry's line, of which the key has been taken.
    pub(super) fn read(&mut self, key: Vec<u8>, mut line: Map<String, Json>) -> Result {
        let name = take(&mut line, ENTRY_OF)?;
        let declared = name
            .as_str()
            .and_then(|name| self.values.get_key_value(name));
        let (Some(types), Some((collection, value_type))) = (self.types, declared) else {
            return Err(Error::permanent(format!(
                "the step has no map or list {name}"
            )));
        };

        let read_key = |json| encode_untyped(&from_readable(json, Layout::Own)?);
        let read_time = |json: Json| {
            let wrong = || Error::permanent(format!("`{EXPIRES_AT}` is no whole number"));
            json.as_i64().ok_or_else(wrong)
        };
        let entry = StoredEntry {
            collection: (*collection).to_owned(),
            key: line.remove(ENTRY_KEY).map(read_key).transpose()?,
            value: value_type.read(take(&mut line, VALUE)?, Layout::Own)?,
            expires_at: line.remove(EXPIRES_AT).map(read_time).transpose()?,
        };
        if let Some(unknown) = line.keys().next() {
            return Err(no_such_field(unknown));
        }

        // The entry is tried alone here, so that an error can name its line.
        catch_panic(|| types.codec.attach(None, std::slice::from_ref(&entry))).flatten()?;
        self.entries.entry(key).or_default().push(entry);
        Ok(())
    }

    /// Adds the entries to stored pairs of key and state.
    pub(super) fn attach_to(mut self, pairs: Vec<u8>) -> Result<Vec<u8>> {
        let Some(types) = self.types else {
            return Ok(pairs);
        };
        let mut whole = Vec::with_capacity(pairs.len());
        let mut write = |key: &[u8], state: Option<&[u8]>, entries: &[StoredEntry]| -> Result {
            let state = types.codec.attach(state, entries);
            let state = state.map_err(|cause| at_key(cause, key))?;
            whole.push(PAIR_MARKER);
            whole.extend_from_slice(key);
            whole.extend(state);
            Ok(())
        };

        let mut unread = &pairs[..];
        while !unread.is_empty() {
            let key = take_key(&mut unread)?;
            let state = take_value(&mut unread)?;
            write(
                key,
                Some(state),
                &self.entries.remove(key).unwrap_or_default(),
            )?;
        }
        for (key, entries) in &self.entries {
            write(key, None, entries)?;
        }
        Ok(whole)
    }
}

/// Puts the key with this stored form in front of an error.
pub(super) fn at_key(cause: Error, mut stored_key: &[u8]) -> Error {
    match decode_untyped(&mut stored_key) {
        Ok(key) => {
            let key = to_readable(&key, Layout::Own).to_string();
            cause.at(format_args!("key {key:.80}"))
        }
        Err(_) => cause,
    }
}
