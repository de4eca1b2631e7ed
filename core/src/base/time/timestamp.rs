//! An instant of event time, read from the ways producers write one.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor},
};

use super::{parse, parse::TimeParseOptions};
use crate::base::error::{Error, Result};

/// An instant, in milliseconds since 1970-01-01 UTC.
///
/// It is written as that number. It is read from that number, from Java's
/// `{"epochSecond": …, "nano": …}`, or from text such as `2018-07-01T08:59:00Z`,
/// `2018/07/01 08:59:00.012` or `Jul 1, 2018 8:59 AM`. An endpoint's options say how to take text
/// with no offset (as UTC, by default), dates such as `01/07/2018`, and numbers in other units.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The earliest event time: the start of the year 1.
    pub const MIN: Self = Self(-62_135_596_800_000);
    /// The latest event time: the end of the year 9998.
    pub const MAX: Self = Self(253_370_764_799_999);

    /// The instant so many milliseconds after the epoch.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the epoch.
    pub const fn millis(self) -> i64 {
        self.0
    }

    /// The system's time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The time from `earlier` to this instant, or zero if `earlier` is the later of the two. Where
    /// records can be out of order, [`millis_since`](Self::millis_since) keeps the sign.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// let left: Timestamp = "2024-05-01T09:00:00Z".parse()?;
    /// let arrived: Timestamp = "2024-05-01T09:01:30Z".parse()?;
    /// assert_eq!(arrived.duration_since(left), Duration::from_secs(90));
    /// assert_eq!(left.duration_since(arrived), Duration::ZERO);
    /// assert_eq!(left.millis_since(arrived), -90_000);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    #[doc(alias = "sub")]
    pub const fn duration_since(self, earlier: Self) -> Duration {
        if self.0 < earlier.0 {
            return Duration::ZERO;
        }
        Duration::from_millis(self.0.abs_diff(earlier.0))
    }

    /// The milliseconds from `other` to this instant, which are negative if `other` is later.
    /// Saturates instead of overflowing.
    pub const fn millis_since(self, other: Self) -> i64 {
        self.0.saturating_sub(other.0)
    }
}

impl From<i64> for Timestamp {
    fn from(millis: i64) -> Self {
        Self(millis)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => Self(0) + after,
            Err(before) => Self(0) - before.duration(),
        }
    }
}

// `+` and `-` must each keep to one type on their right. With a second, the compiler could no
// longer infer that of `time - span.into()`.

/// Saturates instead of overflowing.
impl std::ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(saturating_millis(duration)))
    }
}

/// Saturates instead of overflowing. For the time between two instants, see
/// [`Timestamp::duration_since`].
impl std::ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_millis(duration)))
    }
}

#[inline]
fn saturating_millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// RFC 3339 in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) => write!(f, "{millis} ms after 1970", millis = self.0),
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse::parse(text.trim())
            .map(Self)
            .map_err(Error::permanent)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Binary formats hold only what Tejo has written, which is always the number.
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(TimestampVisitor)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

struct TimestampVisitor;

impl<'de> Visitor<'de> for TimestampVisitor {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time, such as 2018-07-01T08:59:00Z or epoch milliseconds")
    }

    #[inline]
    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Timestamp, E> {
        Ok(Timestamp(TimeParseOptions::whole_number(number)))
    }

    #[inline]
    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Timestamp, E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Timestamp, E> {
        TimeParseOptions::number(number)
            .map(Timestamp)
            .ok_or_else(|| E::invalid_value(de::Unexpected::Float(number), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Timestamp, A::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct JavaInstant {
            epoch_second: i64,
            #[serde(default)]
            nano: u32,
        }

        if TimeParseOptions::is_strict_now() {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        }

        let instant = JavaInstant::deserialize(de::value::MapAccessDeserializer::new(map))?;
        let whole_seconds = instant.epoch_second.saturating_mul(1000);
        let fraction = i64::from(instant.nano / 1_000_000);
        Ok(Timestamp(whole_seconds.saturating_add(fraction)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_instant() {
        for json in [
            "1530435540012",
            "1530435540012.0",
            r#""1530435540012""#,
            r#""2018-07-01T08:59:00.012Z""#,
            r#""2018-07-01 08:59:00.012000""#,
            r#""2018-07-01T09:59:00.012+01:00""#,
            r#""2018-07-01T09:59:00.012+0100""#,
            r#""2018-07-01 09:59:00,012 +01:00""#,
            r#""2018/7/1 8:59:00.012 UTC""#,
            r#""1.7.18 8:59:00.012""#,
            r#""Sun, 01 Jul 2018 03:59:00.012 GMT-5""#,
            r#""July 1st, 2018 8:59:00.012 AM""#,
            r#""01-Jul-18 8:59:00.012a""#,
            r#""1.530435540012e12""#,
            r#""1,530,435,540,012""#,
            r#"{"epochSecond": 1530435540, "nano": 12000000}"#,
        ] {
            assert_eq!(
                serde_json::from_str::<Timestamp>(json).unwrap().millis(),
                1_530_435_540_012,
                "{json}"
            );
        }
    }

    #[test]
    fn fractions_before_1970_round_down() {
        let time: Timestamp = "1969-12-31T23:59:59.9995Z".parse().unwrap();
        assert_eq!(time.millis(), -1);
    }

    #[test]
    fn the_range_is_as_stated() {
        assert_eq!(Timestamp::MIN.to_string(), "0001-01-01T00:00:00.000Z");
        assert_eq!(Timestamp::MAX.to_string(), "9998-12-31T23:59:59.999Z");
    }
}
