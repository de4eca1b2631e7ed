//! The options that follow an endpoint's `?`. Each value is checked when it is set.

use std::{collections::BTreeMap, time::Duration};

use tejo_core::{
    Error, Result, Size, Span,
    engine::{DateOrder, TimeParseOptions},
};

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Switch,
    Size,
    Span,
    Count,
    Zone,
    Choice(&'static [&'static str]),
}

/// Stands for all that begin so, which go to librdkafka.
const KAFKA: &str = "kafka.*";

const OPTIONS: &[(&str, Kind)] = &[
    ("buffer", Kind::Size),
    ("ca", Kind::Text),
    ("cert", Kind::Text),
    ("cert_key", Kind::Text),
    ("claim_after", Kind::Span),
    ("columns", Kind::Text),
    ("consumer", Kind::Text),
    (
        "dates",
        Kind::Choice(&["day-first", "month-first", "year-first"]),
    ),
    ("decimal", Kind::Choice(&["point", "comma"])),
    (
        "delimiter",
        Kind::Choice(&["comma", "semicolon", "tab", "bar"]),
    ),
    ("delivery", Kind::Choice(&["exactly-once", "at-least-once"])),
    ("discover", Kind::Span),
    ("endpoint", Kind::Text),
    ("epoch", Kind::Choice(&["s", "ms", "us", "ns"])),
    ("exchange", Kind::Text),
    ("field", Kind::Text),
    ("file_size", Kind::Size),
    ("follow", Kind::Switch),
    ("format", Kind::Text),
    ("formulas", Kind::Choice(&["escape", "keep"])),
    ("greeting", Kind::Text),
    ("group", Kind::Text),
    (KAFKA, Kind::Text),
    ("key", Kind::Text),
    ("list", Kind::Text),
    ("listen", Kind::Switch),
    ("lost", Kind::Choice(&["fail", "skip"])),
    ("max_len", Kind::Count),
    ("max_record_size", Kind::Size),
    ("prefetch", Kind::Count),
    ("prefix", Kind::Text),
    ("queue", Kind::Text),
    ("region", Kind::Text),
    ("retain", Kind::Span),
    ("roll_age", Kind::Span),
    ("roll_size", Kind::Size),
    ("routing_key", Kind::Text),
    (
        "sasl",
        Kind::Choice(&["plain", "scram-sha-256", "scram-sha-512"]),
    ),
    ("settle", Kind::Span),
    ("side", Kind::Choice(&["left", "right"])),
    ("start", Kind::Choice(&["earliest", "latest", "committed"])),
    ("stream", Kind::Text),
    ("time_zone", Kind::Zone),
    ("timeout", Kind::Span),
    ("until", Kind::Choice(&["empty"])),
];

#[derive(Clone, Default)]
pub(in crate::io) struct Options(BTreeMap<String, String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::io) enum Delivery {
    ExactlyOnce,
    AtLeastOnce,
}

fn family(name: &str) -> &str {
    if name.starts_with("kafka.") {
        KAFKA
    } else {
        name
    }
}

fn kind(name: &str) -> Option<Kind> {
    OPTIONS
        .iter()
        .find(|(known, _)| *known == family(name))
        .map(|(_, kind)| *kind)
}

impl Options {
    pub(super) fn is_switch(name: &str) -> bool {
        matches!(kind(name), Some(Kind::Switch))
    }

    pub(super) fn set(&mut self, name: &str, value: &str) -> Result {
        let unknown = || {
            let likeness = |known: &&str| (strsim::jaro_winkler(known, name) * 100.0) as u8;
            let nearest = OPTIONS
                .iter()
                .map(|(known, _)| *known)
                .max_by_key(likeness)
                .filter(|near| likeness(near) > 80);
            let remedy = nearest.map_or("remove it".to_owned(), |nearest| {
                format!("did you mean `{nearest}`?")
            });
            Error::usage(format!("there is no such option; {remedy}"))
        };
        let wanted = match kind(name).ok_or_else(unknown)? {
            Kind::Text if value.is_empty() && name != "routing_key" => "a value".to_owned(),
            Kind::Switch if !["true", "false"].contains(&value) => "`true` or `false`".to_owned(),
            Kind::Size => value.parse::<Size>().map(|_| String::new())?,
            Kind::Count if !value.parse().is_ok_and(|count: u64| count > 0) => {
                "a whole number above 0".to_owned()
            }
            Kind::Zone if jiff::tz::TimeZone::get(value).is_err() => {
                "a time zone, such as Europe/Lisbon".to_owned()
            }
            Kind::Choice(choices) if !choices.contains(&value) => {
                format!("one of: {}", choices.join(", "))
            }
            Kind::Span => value.parse::<Span>().map(|_| String::new())?,
            _ => String::new(),
        };
        if !wanted.is_empty() {
            return Err(Error::usage(format!("`{value}` is not {wanted}")));
        }
        self.0.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|name| family(name))
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(in crate::io) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(in crate::io) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(in crate::io) fn is(&self, name: &str, value: &str) -> bool {
        self.text(name) == Some(value)
    }

    pub(in crate::io) fn is_on(&self, name: &str) -> bool {
        self.is(name, "true")
    }

    /// A size in bytes, or a count.
    pub(in crate::io) fn number(&self, name: &str) -> Option<u64> {
        Some(self.text(name)?.parse::<Size>().ok()?.0)
    }

    /// At most a century, so that it can be added to any instant.
    pub(in crate::io) fn span(&self, name: &str) -> Option<Duration> {
        Some(
            Duration::from(self.text(name)?.parse::<Span>().ok()?)
                .min(Duration::from_secs(100 * 365 * 86_400)),
        )
    }

    pub(in crate::io) fn chosen<V, const N: usize>(
        &self,
        name: &str,
        choices: [(&str, V); N],
    ) -> Option<V> {
        choices
            .into_iter()
            .find(|(choice, _)| self.is(name, choice))
            .map(|(_, value)| value)
    }

    /// What `dates`, `time_zone` and `epoch` say.
    pub(in crate::io) fn conventions(&self) -> TimeParseOptions {
        let orders = [
            ("day-first", DateOrder::Day),
            ("month-first", DateOrder::Month),
            ("year-first", DateOrder::Year),
        ];
        TimeParseOptions {
            dates: self.chosen("dates", orders),
            zone: self
                .text("time_zone")
                .and_then(|name| jiff::tz::TimeZone::get(name).ok()),
            epoch_power: self.chosen("epoch", [("s", 3), ("ms", 0), ("us", -3), ("ns", -6)]),
        }
    }

    /// How long a server may take to answer.
    pub(in crate::io) fn timeout(&self) -> Duration {
        self.span("timeout").unwrap_or(Duration::from_secs(10))
    }

    pub(in crate::io) fn delivery(&self) -> Delivery {
        if self.is("delivery", "at-least-once") {
            Delivery::AtLeastOnce
        } else {
            Delivery::ExactlyOnce
        }
    }

    /// Settings for librdkafka.
    #[cfg(feature = "kafka")]
    pub(in crate::io) fn for_kafka(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("kafka.")?, value.as_str())))
    }
}
