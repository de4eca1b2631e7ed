//! What a savepoint needs besides its checkpoint, and whether the pipeline could go on from it.
//!
//! # Invariants
//!
//! - A savepoint holds its own copy of the dead letters, because going back to an earlier one cuts
//!   them back.
//! - A restore that cannot work is refused before anything is changed.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use super::{
    files,
    files::KEYED,
    fingerprint::OutputFingerprint,
    manifest::{Checkpoint, Manifest},
};
use crate::{
    base::{Error, Result, disk, disk::failed},
    data::DeadLetter,
};

/// Writes a checkpoint of the state folder `root` as the savepoint `folder`.
pub(crate) fn write(checkpoint: Checkpoint, root: &Path, folder: &Path) -> Result {
    let (manifest, state) = checkpoint.flatten();
    manifest.write(folder, &state, |scratch| {
        files::link_or_copy(manifest.files(), &root.join(KEYED), &scratch.join(KEYED))?;
        let letters = root.join(DeadLetter::FILE);
        match dead_letters_in(&manifest, &letters)? {
            Some(output) => copy(
                &letters,
                &scratch.join(DeadLetter::FILE),
                output.fingerprint.length,
            ),
            None => Ok(()),
        }
    })
}

/// The output that is this file of dead letters, if the checkpoint has it as it is. The state
/// folder may have been moved.
fn dead_letters_in<'a>(
    manifest: &'a Manifest,
    letters: &Path,
) -> Result<Option<&'a OutputFingerprint>> {
    let Ok(file) = File::open(letters) else {
        return Ok(None);
    };
    for output in manifest.operators.values().flat_map(|saved| &saved.outputs) {
        if output.path.ends_with(DeadLetter::FILE) && output.fingerprint.matches(&file, letters)? {
            return Ok(Some(output));
        }
    }
    Ok(None)
}

fn copy(from: &Path, to: &Path, length: u64) -> Result {
    let original = File::open(from).map_err(failed("open", from))?;
    let mut copy = File::create(to).map_err(failed("create", to))?;
    io::copy(&mut original.take(length), &mut copy)
        .and_then(|_| copy.sync_all())
        .map_err(failed("write", to))
}

/// Puts a savepoint's dead letters in place of those of the state folder `root`.
pub(super) fn restore_dead_letters(folder: &Path, root: &Path) -> Result {
    let saved = folder.join(DeadLetter::FILE);
    if !saved.exists() {
        return Ok(());
    }
    let letters = root.join(DeadLetter::FILE);
    let scratch = disk::scratch_name(&letters);
    copy(&saved, &scratch, u64::MAX)?;
    disk::rename(&scratch, &letters)
}

/// Fails if an output file no longer begins with what the savepoint has committed to it. It blocks.
///
/// `latest` knows where the files are now. One that is not there may have been moved since, and is
/// left for its sink to check. `letters` is the savepoint's own copy of the dead letters.
pub(super) fn check_outputs(
    name: &str,
    savepoint: &Manifest,
    latest: Option<&Manifest>,
    letters: Option<&Path>,
) -> Result {
    let brought_back = letters
        .map(|letters| dead_letters_in(savepoint, letters))
        .transpose()?
        .flatten();
    for (id, saved) in &savepoint.operators {
        let current = latest
            .and_then(|latest| latest.operators.get(id))
            .map_or(&[][..], |saved| &saved.outputs);
        for (index, output) in saved
            .outputs
            .iter()
            .enumerate()
            .filter(|(_, output)| Some(*output) != brought_back)
        {
            let path = &current.get(index).unwrap_or(output).path;
            let Ok(file) = File::open(path) else { continue };
            if !output.fingerprint.matches(&file, path)? {
                return Err(Error::usage(format!(
                    "cannot go back to savepoint `{name}`: {path} no longer begins with the \
                     {length} bytes that sink `{id}` had committed by then, as after going back \
                     to an earlier savepoint. Nothing was changed. Put a copy of the file from \
                     then in its place, or move the file away, go back, and give up the state of \
                     `{id}` at the next start",
                    path = path.display(),
                    length = output.fingerprint.length
                )));
            }
        }
    }
    Ok(())
}

pub(super) fn savepoint_exists(name: &str) -> Error {
    Error::usage(format!(
        "there is a savepoint `{name}` already; delete it, or choose another name"
    ))
}
