//! Searches for the highest rate that an app sustains.
//!
//! The rate is multiplied or divided by [`STEP`] until one rate holds and another does not. The gap
//! between those two is then halved, on a logarithmic scale, until it is small enough.

use tejo_core::{Error, Result};

const FIRST_RATE: f64 = 4000.0;
const STEP: f64 = 8.0;

/// The search ends when a rate that holds is within this factor of one that does not.
const PRECISION: f64 = 1.07;

/// Returns the highest rate for which `holds` is true.
pub(super) fn search(mut holds: impl FnMut(f64) -> Result<bool>) -> Result<f64> {
    let mut highest_held: Option<f64> = None;
    let mut lowest_failed: Option<f64> = None;
    loop {
        let rate = match (highest_held, lowest_failed) {
            (None, None) => FIRST_RATE,
            (Some(low), None) => low * STEP,
            (None, Some(high)) if high < 1.0 => {
                return Err(Error::permanent(
                    "the app does not keep up with one record a second; give a longer --trial",
                ));
            }
            (None, Some(high)) => high / STEP,
            (Some(low), Some(high)) if high / low <= PRECISION => return Ok(low),
            (Some(low), Some(high)) => (low * high).sqrt(),
        };

        // A rate that fails is tried once more, because one stall of the machine can fail it.
        if holds(rate)? || holds(rate)? {
            highest_held = Some(rate);
        } else {
            lowest_failed = Some(rate);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_ends_just_below_the_limit_despite_a_stall() {
        for limit in [3.0, 5000.0, 7e6] {
            let mut stalls = [false, true].into_iter();
            let found =
                search(|rate| Ok(!stalls.next().unwrap_or(false) && rate <= limit)).unwrap();
            assert!(found <= limit && found * PRECISION > limit, "{found}");
        }
        assert!(search(|_| Ok(false)).is_err());
    }
}
