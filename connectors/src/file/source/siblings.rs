//! Finds the files beside a followed one, without listing a large folder once for each of its
//! files. All of this blocks.
//!
//! # Invariants
//!
//! - A folder's listing is used again only if the folder is certain not to have changed.

use std::{
    collections::{BTreeSet, HashMap},
    fs::Metadata,
    ops::Bound,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tejo_core::{Result, engine::disk};

use super::copies::{live_name, modified};

/// The longest tick of a file system's clock that has fractions of a second.
const FINE_CLOCK_TICK: Duration = Duration::from_millis(50);

/// The longest tick of a file system's clock that has only whole seconds.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// The listings of the folders in which files are followed.
#[derive(Default)]
pub(super) struct SiblingCache {
    listings: Mutex<HashMap<PathBuf, Arc<FolderListing>>>,
}

/// A file in the same folder as a followed file.
pub(super) struct Sibling {
    pub(super) path: PathBuf,
    pub(super) metadata: Metadata,
    /// Whether its name is that of a rotated copy of the followed file.
    pub(super) is_copy: bool,
}

impl SiblingCache {
    /// Drops the listings, so that those of removed folders do not pile up.
    pub(super) fn clear(&self) {
        self.listings.lock().clear();
    }

    /// The rotated copies of `live_path`, and the other files in its folder that have this inode,
    /// the oldest first.
    pub(super) fn siblings_of(&self, live_path: &Path, inode: u64) -> Result<Vec<Sibling>> {
        let folder = live_path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let live = &*live_path.file_name().unwrap_or_default().to_string_lossy();
        let listing = self.listing(folder)?;

        let copies = listing
            .names_extending(live)
            .filter(|name| is_copy_of(name, live));
        let renamed = listing
            .names_with_inode(inode)
            .iter()
            .filter(|name| *name != live && !is_copy_of(name, live));

        let mut siblings = Vec::new();
        for name in copies.chain(renamed) {
            let path = folder.join(name);
            if let Ok(metadata) = path.symlink_metadata()
                && metadata.is_file()
            {
                siblings.push(Sibling {
                    path,
                    metadata,
                    is_copy: is_copy_of(name, live),
                });
            }
        }
        siblings.sort_by_key(|sibling| modified(&sibling.metadata));
        Ok(siblings)
    }

    fn listing(&self, folder: &Path) -> Result<Arc<FolderListing>> {
        let cached = self.listings.lock().get(folder).cloned();
        if let Some(cached) = cached
            && cached.is_current(folder)
        {
            return Ok(cached);
        }

        let listing = Arc::new(FolderListing::read(folder)?);
        self.listings
            .lock()
            .insert(folder.to_owned(), listing.clone());
        Ok(listing)
    }
}

/// Whether `name` is `live` with a suffix of rotation.
fn is_copy_of(name: &str, live: &str) -> bool {
    // `live_name` knows only names with an extension, and `live` need not have one.
    const STAND_IN: &str = "a.a";
    name.strip_prefix(live)
        .is_some_and(|suffix| live_name(&format!("{STAND_IN}{suffix}")) == STAND_IN)
}

struct FolderListing {
    /// When the folder had last changed, or `None` if a later change might show the same time.
    changed: Option<SystemTime>,
    names: BTreeSet<String>,
    names_by_inode: HashMap<u64, Vec<String>>,
}

impl FolderListing {
    fn read(folder: &Path) -> Result<Self> {
        let mut listing = Self {
            changed: last_change(folder).filter(is_over_a_tick_ago),
            names: BTreeSet::new(),
            names_by_inode: HashMap::new(),
        };
        for (name, path) in disk::list(folder)? {
            if let Ok(metadata) = path.symlink_metadata() {
                let links = listing.names_by_inode.entry(metadata.ino()).or_default();
                links.push(name.clone());
                listing.names.insert(name);
            }
        }
        Ok(listing)
    }

    fn is_current(&self, folder: &Path) -> bool {
        self.changed.is_some() && self.changed == last_change(folder)
    }

    /// The names that begin with `prefix` and are longer.
    fn names_extending(&self, prefix: &str) -> impl Iterator<Item = &String> {
        self.names
            .range::<str, _>((Bound::Excluded(prefix), Bound::Unbounded))
            .take_while(move |name| name.starts_with(prefix))
    }

    fn names_with_inode(&self, inode: u64) -> &[String] {
        self.names_by_inode.get(&inode).map_or(&[], Vec::as_slice)
    }
}

/// The folder's `ctime`.
fn last_change(folder: &Path) -> Option<SystemTime> {
    let metadata = folder.metadata().ok()?;
    let seconds = metadata.ctime().try_into().ok()?;
    let nanos = metadata.ctime_nsec().try_into().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanos))
}

/// Two changes within one tick of a file system's clock get the same time, so a time stands for one
/// state of a folder only once its tick is over.
fn is_over_a_tick_ago(time: &SystemTime) -> bool {
    let is_whole_second = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .is_ok_and(|since_epoch| since_epoch.subsec_nanos() == 0);
    let tick = if is_whole_second {
        COARSE_CLOCK_TICK
    } else {
        FINE_CLOCK_TICK
    };
    time.elapsed().is_ok_and(|elapsed| elapsed > tick)
}
