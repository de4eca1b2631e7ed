//! Compares what came out of a pipeline with what its connector claims.

use std::{
    collections::{BTreeSet, HashMap},
    ops::{Range, RangeInclusive},
};

use tejo_core::{Error, Result};

use super::{Claim, Record, Side, scenario::Output};

/// A failure lists at most this many ranges of records of each kind.
const MAX_LISTED: usize = 10;

/// What the output of a scenario must be.
pub(super) struct Expectation<'a> {
    pub(super) claim: &'a Claim,
    pub(super) side: Side,
    /// Whether records were counted by key. They then keep their order only within a key.
    pub(super) is_keyed: bool,
    /// The records from 0 up to this number were sent.
    pub(super) sent: u64,
    /// The records that were under way at each fault.
    pub(super) at_risk: &'a [Range<u64>],
}

impl Expectation<'_> {
    /// Whether there is nothing more to wait for.
    ///
    /// Where order is promised, the last record of each key settles that, so a loss is found
    /// without waiting for a timeout.
    pub(super) fn is_complete(&self, records: &[Record]) -> bool {
        let missing = self.missing(records);
        match missing.last() {
            Some(last) => self.claim.is_ordered && last + Record::KEYS < self.sent,
            None => true,
        }
    }

    /// Fails with all the ways in which the output breaks the claim.
    pub(super) fn check(&self, output: &Output) -> Result {
        let records = &output.records;
        let guarantee = self.claim.guarantee;
        let mut findings = Vec::new();
        let mut note = |finding: &str, numbers: BTreeSet<u64>| {
            if !numbers.is_empty() {
                findings.push(format!("{finding}: {}", list(&numbers)));
            }
        };

        note("missing", self.missing(records));
        if !guarantee.may_repeat() {
            note("repeated", repeated(records));
        }
        if self.claim.is_ordered {
            note("out of order", self.out_of_order(records));
        }
        note("never sent", self.never_sent(records));
        note("with a wrong count", self.miscounted(records));

        // Where a fault may lose records, it may also cut one in two.
        let may_be_cut = if guarantee.may_lose() {
            self.at_risk.len()
        } else {
            0
        };
        if let Some(message) = output.garbled.get(may_be_cut) {
            let count = output.garbled.len();
            findings.push(format!("{count} garbled, such as `{message}`"));
        }

        if findings.is_empty() {
            return Ok(());
        }
        Err(Error::permanent(format!(
            "{findings} (of {sent} records, claimed to be {guarantee:?})",
            findings = findings.join("; "),
            sent = self.sent,
        )))
    }

    /// The records that must have arrived and have not.
    fn missing(&self, records: &[Record]) -> BTreeSet<u64> {
        let mut missing: BTreeSet<_> = (0..self.sent).collect();
        for record in records {
            missing.remove(&record.number);
        }
        if self.claim.guarantee.may_lose() {
            missing.retain(|number| !self.at_risk.iter().any(|range| range.contains(number)));
        }
        missing
    }

    /// The records whose first copy came after a later record.
    fn out_of_order(&self, records: &[Record]) -> BTreeSet<u64> {
        let mut seen = BTreeSet::new();
        let mut highest_by_key = HashMap::new();
        let mut overtaken = BTreeSet::new();
        for record in records {
            let key = self.is_keyed.then(|| record.key());
            let highest = highest_by_key.entry(key).or_insert(record.number);
            if seen.insert(record.number) && record.number < *highest {
                overtaken.insert(record.number);
            }
            *highest = record.number.max(*highest);
        }
        overtaken
    }

    fn never_sent(&self, records: &[Record]) -> BTreeSet<u64> {
        let numbers = records.iter().map(|record| record.number);
        numbers.filter(|number| *number >= self.sent).collect()
    }

    /// The records whose count is not that of keyed state which has seen each of its inputs once.
    fn miscounted(&self, records: &[Record]) -> BTreeSet<u64> {
        let mut counts = HashMap::new();
        let mut miscounted = BTreeSet::new();
        for record in records {
            let count = counts.entry(record.key()).or_insert(0);
            *count += 1;
            // A source's output is exactly what was counted. A sink's may have gaps and copies, but
            // its input had none.
            let expected = match self.side {
                _ if !self.is_keyed => 0,
                Side::Source => *count,
                Side::Sink => record.number / Record::KEYS + 1,
            };
            if record.count != expected {
                miscounted.insert(record.number);
            }
        }
        miscounted
    }
}

fn repeated(records: &[Record]) -> BTreeSet<u64> {
    let mut seen = BTreeSet::new();
    let numbers = records.iter().map(|record| record.number);
    numbers.filter(|number| !seen.insert(*number)).collect()
}

/// The numbers as ranges, such as `3, 7-12`.
fn list(numbers: &BTreeSet<u64>) -> String {
    let mut ranges: Vec<RangeInclusive<u64>> = Vec::new();
    for &number in numbers {
        match ranges.last_mut() {
            Some(last) if last.end() + 1 == number => *last = *last.start()..=number,
            _ => ranges.push(number..=number),
        }
    }

    let mut parts = Vec::new();
    for range in ranges.iter().take(MAX_LISTED) {
        parts.push(if range.start() == range.end() {
            range.start().to_string()
        } else {
            format!("{}-{}", range.start(), range.end())
        });
    }
    if ranges.len() > MAX_LISTED {
        parts.push(format!("and so on, {} in all", numbers.len()));
    }
    parts.join(", ")
}
