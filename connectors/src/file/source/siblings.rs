//! Finds the files beside a followed one, without listing a large folder once for each of its
//! files.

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

use super::rotation::{live_name, modified};

/// The listings of folders. Each is used for as long as its folder has not changed.
#[derive(Default)]
pub(super) struct Neighbours(Mutex<HashMap<PathBuf, Arc<Listing>>>);

pub(super) struct Neighbour {
    pub(super) path: PathBuf,
    pub(super) about: Metadata,
    /// Whether it is named as a rotated copy is.
    pub(super) is_copy: bool,
}

struct Listing {
    /// When the folder had last changed, if every later change is sure to show another time.
    changed: Option<SystemTime>,
    names: BTreeSet<String>,
    by_inode: HashMap<u64, Vec<String>>,
}

fn last_change(folder: &Path) -> Option<SystemTime> {
    let about = folder.metadata().ok()?;
    let since_epoch = Duration::new(
        about.ctime().try_into().ok()?,
        about.ctime_nsec().try_into().ok()?,
    );
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

/// Two changes within one tick of a file system's clock get the same time. Some clocks tick only
/// every two seconds.
fn is_a_tick_ago(time: &SystemTime) -> bool {
    let is_coarse = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .is_ok_and(|since| since.subsec_nanos() == 0);
    time.elapsed()
        .is_ok_and(|ago| ago > Duration::from_millis(if is_coarse { 2000 } else { 50 }))
}

impl Listing {
    fn of(folder: &Path) -> Result<Self> {
        let changed = last_change(folder).filter(is_a_tick_ago);
        let mut listing = Self {
            changed,
            names: BTreeSet::new(),
            by_inode: HashMap::new(),
        };
        for (name, path) in disk::list(folder)? {
            if let Ok(about) = path.symlink_metadata() {
                listing
                    .by_inode
                    .entry(about.ino())
                    .or_default()
                    .push(name.clone());
                listing.names.insert(name);
            }
        }
        Ok(listing)
    }
}

impl Neighbours {
    /// Drops the listings, so that none outlasts its folder.
    pub(super) fn forget(&self) {
        self.0.lock().clear();
    }

    fn listing(&self, folder: &Path) -> Result<Arc<Listing>> {
        let known = self.0.lock().get(folder).cloned();
        if let Some(known) =
            known.filter(|known| known.changed.is_some() && known.changed == last_change(folder))
        {
            return Ok(known);
        }
        let listing = Arc::new(Listing::of(folder)?);
        self.0.lock().insert(folder.to_owned(), listing.clone());
        Ok(listing)
    }

    /// The rotated copies of `home` and the other files in its folder that have this inode, the
    /// oldest first.
    pub(super) fn of(&self, home: &Path, inode: u64) -> Result<Vec<Neighbour>> {
        let folder = home
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let own = &*home.file_name().unwrap_or_default().to_string_lossy();
        let is_copy = |name: &str| {
            name.strip_prefix(own)
                .is_some_and(|rest| live_name(&format!("a.a{rest}")) == "a.a")
        };
        let listing = self.listing(folder)?;
        let longer = listing
            .names
            .range::<str, _>((Bound::Excluded(own), Bound::Unbounded));
        let copies = longer
            .take_while(|name| name.starts_with(own))
            .filter(|name| is_copy(name));
        let moved = listing
            .by_inode
            .get(&inode)
            .into_iter()
            .flatten()
            .filter(|name| *name != own && !is_copy(name));
        let found = copies.chain(moved).filter_map(|name| {
            let path = folder.join(name);
            let about = path.symlink_metadata().ok().filter(Metadata::is_file)?;
            Some(Neighbour {
                path,
                about,
                is_copy: is_copy(name),
            })
        });
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|other| modified(&other.about));
        Ok(found)
    }
}
