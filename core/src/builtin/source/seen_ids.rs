//! The ids of a source's latest messages, by which a second delivery is known.

use std::collections::VecDeque;

/// Far more than a broker holds unacknowledged, or forgets the acknowledgement of when it crashes.
const CAPACITY: usize = 100_000;

/// Ids are kept as 64-bit hashes. A new one is mistaken for a known one about once in 10¹⁴
/// messages.
#[derive(Default)]
pub(super) struct SeenIds {
    /// The hashes, oldest first.
    order: VecDeque<u64>,
    known: foldhash::HashSet<u64>,
    /// How many of the latest hashes have not been stored.
    unsaved: usize,
}

impl SeenIds {
    /// Remembers a hash, and returns whether it was new.
    pub(super) fn insert(&mut self, hash: u64) -> bool {
        if !self.known.insert(hash) {
            return false;
        }
        self.order.push_back(hash);
        if self.order.len() > CAPACITY
            && let Some(oldest) = self.order.pop_front()
        {
            self.known.remove(&oldest);
        }
        self.unsaved = (self.unsaved + 1).min(CAPACITY);
        true
    }

    /// The stored form of the hashes that came since the last call, or of all hashes.
    pub(super) fn save(&mut self, all: bool) -> Vec<u8> {
        let unsaved = std::mem::take(&mut self.unsaved);
        let first = if all { 0 } else { self.order.len() - unsaved };
        self.order
            .range(first..)
            .flat_map(|hash| hash.to_be_bytes())
            .collect()
    }

    pub(super) fn restore(&mut self, saved: &[u8]) {
        let (hashes, _remainder) = saved.as_chunks();
        for hash in hashes {
            self.insert(u64::from_be_bytes(*hash));
        }
        self.unsaved = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_copy_and_the_later_parts_restore_the_latest_ids() {
        let mut seen = SeenIds::default();
        let mut restored = SeenIds::default();
        let last = CAPACITY as u64 + 20;
        assert!((0..last - 10).all(|hash| seen.insert(hash)));
        restored.restore(&seen.save(true));

        assert!((last - 10..last).all(|hash| seen.insert(hash)));
        assert!(!seen.insert(last - 1));
        let part = seen.save(false);
        assert_eq!(part.len(), 80);
        restored.restore(&part);

        assert!((20..last).all(|hash| !restored.insert(hash)));
        assert!(restored.insert(19));
    }
}
