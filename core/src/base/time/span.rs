//! Durations as people write them.

use std::{borrow::Cow, fmt, ops::Deref, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::error::{Error, Result};

/// The longest duration of event time: 10,000 years.
const MAX_SECONDS: u64 = 10_000 * 366 * 86_400;

/// A duration written as `5ms`, `1s`, `2m`, `1h30m` or `365d`, for an app's parameters.
///
/// It dereferences to its [`Duration`], so write `*span` wherever one of those goes.
///
/// ```
/// # use tejo::prelude::*;
/// let span: Span = "90s".parse()?;
/// let windows = Tumbling::of(*span);
/// assert_eq!(span.as_secs(), 90);
/// assert_eq!((Timestamp::from_millis(0) + *span).millis(), 90_000);
/// # Ok::<(), tejo::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub Duration);

impl Span {
    /// So many milliseconds.
    pub const fn millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    /// So many seconds.
    pub const fn secs(secs: u64) -> Self {
        Self(Duration::from_secs(secs))
    }
}

// Functions take a `Duration` and not an `impl Into<Duration>`, with which the compiler could not
// infer the type of an argument such as `span.into()`.
impl Deref for Span {
    type Target = Duration;

    fn deref(&self) -> &Duration {
        &self.0
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let duration = humantime::parse_duration(text.trim()).map_err(|cause| {
            let message = format!(
                "`{text}` is not a duration; write a number and a unit, as in 5ms, 1s, 2m, 3h \
                 or 365d"
            );
            Error::usage(message).with_source(cause)
        })?;
        Ok(Self(duration))
    }
}

/// Uses the largest unit that gives a whole number.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SECOND: u128 = 1_000_000_000;
        let nanos = self.0.as_nanos();
        if nanos == 0 {
            return f.write_str("0s");
        }

        let units = [
            (86_400 * SECOND, "d"),
            (3600 * SECOND, "h"),
            (60 * SECOND, "m"),
            (SECOND, "s"),
            (1_000_000, "ms"),
            (1000, "us"),
        ];
        let (size, unit) = units
            .into_iter()
            .find(|(size, _)| nanos.is_multiple_of(*size))
            .unwrap_or((1, "ns"));
        write!(f, "{count}{unit}", count = nanos / size)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "format": "span" })
    }
}

/// A duration in the unit of event time. `what` names it in the error.
///
/// The limit of 10,000 years, with the range of [`Timestamp`](crate::Timestamp), keeps every sum of
/// times and spans far from overflow.
pub fn whole_millis(what: &str, duration: Duration) -> Result<i64> {
    let span = Span(duration);
    if duration.as_secs() > MAX_SECONDS {
        Err(Error::usage(format!(
            "{what} is {span}, above the limit of 10,000 years; shorten it"
        )))
    } else if !duration.subsec_nanos().is_multiple_of(1_000_000) {
        Err(Error::usage(format!(
            "{what} is {span}, but time is counted in whole milliseconds; round it"
        )))
    } else {
        Ok(duration.as_millis() as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_print_as_they_are_written() {
        for text in ["0s", "5ms", "1s", "90s", "2m", "365d", "1500us"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
        let error = "5".parse::<Span>().unwrap_err();
        assert!(error.to_string().contains("a number and a unit"));
    }
}
