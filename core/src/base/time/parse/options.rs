//! The settings with which times are parsed, and what the parser reports back.
//!
//! serde has no way to hand settings to a type's `Deserialize`, so they are set for the thread.
//!
//! # Invariants
//!
//! - The settings hold only inside [`TimeParseOptions::apply`], which never spans an `await`.
//!   Operators share threads, so one must not see another's settings.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    sync::Arc,
};

use jiff::tz::TimeZone;

use super::pattern;

/// As milliseconds these are five weeks of 1970, and as seconds they are the years 2001 to 2096.
const LIKELY_SECONDS: Range<i64> = 1_000_000_000..4_000_000_000;

/// Which part comes first in a date that has only numbers and does not begin with a whole year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// 01/07/18 is in July.
    Day,
    /// 07/01/18 is in July.
    Month,
    /// 18/07/01 is in July.
    Year,
}

/// How an input's times are written, and what they leave unsaid.
#[derive(Clone, Default)]
pub struct TimeParseOptions {
    /// The order of a date's parts. Without it, a date that can be read in two ways is refused.
    pub dates: Option<DateOrder>,
    /// The zone of times with no offset, in place of UTC.
    pub zone: Option<TimeZone>,
    /// A number counts milliseconds × 10 to this power. By default it counts milliseconds.
    pub epoch_power: Option<i8>,
    /// The strftime pattern that every time which is text must match. It should have passed
    /// [`check_pattern`](Self::check_pattern).
    pub pattern: Option<Arc<str>>,
    /// Whether a time must be an epoch number, RFC 3339 or as `pattern` says.
    pub is_strict: bool,
}

/// The lowest and the highest of the times that were read as numbers.
#[derive(Clone, Copy)]
struct NumberRange {
    lowest: i64,
    highest: i64,
}

impl NumberRange {
    const EMPTY: Self = Self {
        lowest: i64::MAX,
        highest: i64::MIN,
    };
}

thread_local! {
    static CURRENT: RefCell<TimeParseOptions> = RefCell::default();

    // These three are read for every time, and a constant `Cell` is quicker to read than `CURRENT`.
    static EPOCH_POWER: Cell<i8> = const { Cell::new(0) };
    static HAS_PATTERN: Cell<bool> = const { Cell::new(false) };
    static IS_STRICT: Cell<bool> = const { Cell::new(false) };

    static NUMBERS: Cell<NumberRange> = const { Cell::new(NumberRange::EMPTY) };
    static WAS_AMBIGUOUS: Cell<bool> = const { Cell::new(false) };
}

impl TimeParseOptions {
    /// Runs `work` with these options in force for the times that it reads.
    pub fn apply<R>(&self, work: impl FnOnce() -> R) -> R {
        struct ResetOptions;

        impl Drop for ResetOptions {
            fn drop(&mut self) {
                TimeParseOptions::default().install();
            }
        }

        let _reset = ResetOptions;
        self.clone().install();
        NUMBERS.set(NumberRange::EMPTY);
        WAS_AMBIGUOUS.set(false);
        work()
    }

    fn install(self) {
        EPOCH_POWER.set(self.epoch_power.unwrap_or(0));
        HAS_PATTERN.set(self.pattern.is_some());
        IS_STRICT.set(self.is_strict);
        CURRENT.set(self);
    }

    /// Runs `work` as if the options in force were not strict, to see what it would give. The
    /// numbers and ambiguities that it meets are forgotten.
    pub fn try_leniently<R>(work: impl FnOnce() -> R) -> R {
        struct SavedState {
            is_strict: bool,
            numbers: NumberRange,
            was_ambiguous: bool,
        }

        impl Drop for SavedState {
            fn drop(&mut self) {
                IS_STRICT.set(self.is_strict);
                NUMBERS.set(self.numbers);
                WAS_AMBIGUOUS.set(self.was_ambiguous);
            }
        }

        let _saved = SavedState {
            is_strict: IS_STRICT.replace(false),
            numbers: NUMBERS.get(),
            was_ambiguous: WAS_AMBIGUOUS.get(),
        };
        work()
    }

    /// Checks that times can be parsed with a strftime pattern. The error says why not, and what to
    /// write.
    pub fn check_pattern(pattern: &str) -> Result<(), String> {
        pattern::check(pattern)
    }

    /// Whether the options in force are strict.
    #[inline]
    pub fn is_strict_now() -> bool {
        IS_STRICT.get()
    }

    /// Whether the options in force have a pattern. Text is then never an epoch number.
    #[inline]
    pub fn has_pattern_now() -> bool {
        HAS_PATTERN.get()
    }

    /// Notes that a value was refused only because it can be read in two ways.
    pub fn note_ambiguity() {
        WAS_AMBIGUOUS.set(true);
    }

    /// Whether an ambiguity has been noted since the last call.
    pub fn take_ambiguity() -> bool {
        WAS_AMBIGUOUS.take()
    }

    /// One of the times that were read in the last [`apply`](Self::apply), if all of them look like
    /// epoch seconds and no unit was given.
    pub fn suspected_seconds(&self) -> Option<i64> {
        let NumberRange { lowest, highest } = NUMBERS.get();
        let look_like_seconds =
            LIKELY_SECONDS.contains(&lowest) && LIKELY_SECONDS.contains(&highest);
        (self.epoch_power.is_none() && look_like_seconds).then_some(lowest)
    }

    /// Lends out the options in force.
    pub(super) fn with_current<R>(read: impl FnOnce(&Self) -> R) -> R {
        CURRENT.with_borrow(read)
    }

    /// The epoch milliseconds of an integer in the unit in force.
    #[inline]
    pub(crate) fn whole_number(number: i64) -> i64 {
        let power = EPOCH_POWER.get();
        if power == 0 {
            note_number(number);
            return number;
        }
        let factor = 10_i64.pow(power.unsigned_abs().into());
        if power > 0 {
            number.saturating_mul(factor)
        } else {
            number.div_euclid(factor)
        }
    }

    /// The epoch milliseconds of a float in the unit in force, if it is finite.
    pub(crate) fn number(number: f64) -> Option<i64> {
        if !number.is_finite() {
            return None;
        }
        let scaled = number * 10_f64.powi(EPOCH_POWER.get().into());
        // Seconds with three decimals are seldom exact in binary, and must not fall into the
        // millisecond before.
        let millis = (scaled + 0.001).floor() as i64;
        note_number(millis);
        Some(millis)
    }
}

#[inline]
fn note_number(number: i64) {
    let NumberRange { lowest, highest } = NUMBERS.get();
    NUMBERS.set(NumberRange {
        lowest: lowest.min(number),
        highest: highest.max(number),
    });
}
