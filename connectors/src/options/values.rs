//! Checks the text of options, and fills their struct from it.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Number, Value};
use tejo_core::{Error, Result, Size, Span};
use tejo_formats::TimeZoneName;

use super::{OptionKind, OptionSet, OptionSpec, OptionValues, next_separator};

/// A longer duration is taken as this one, so that a connector can add any to an `Instant`.
const MAX_SPAN: Duration = Duration::from_secs(100 * 365 * 86_400);

impl OptionSpec {
    /// What stands for the value in advice to add this option.
    fn placeholder(&self) -> String {
        let word = match self.kind {
            OptionKind::Choice => return self.choices.join("|"),
            OptionKind::Text => "NAME",
            OptionKind::Switch => "true|false",
            OptionKind::Integer => "N",
            OptionKind::Number => "NUMBER",
            OptionKind::Size => "SIZE",
            OptionKind::Span => "DURATION",
            OptionKind::TimeZone => "ZONE",
            OptionKind::Path => "PATH",
        };
        word.to_owned()
    }

    /// The value as serde takes it, if the text is valid for this option.
    pub(crate) fn parse(&self, text: &str) -> Result<Value> {
        let is_not = |wanted: &str| Error::usage(format!("`{text}` is not {wanted}"));
        match self.kind {
            OptionKind::Text | OptionKind::Path if text.is_empty() && !self.may_be_empty => {
                Err(Error::usage("it is empty; write a value after its `=`"))
            }
            OptionKind::Text | OptionKind::Path => Ok(text.into()),
            OptionKind::Switch => {
                let is_on = text.parse::<bool>();
                is_on
                    .map(Value::from)
                    .map_err(|_| is_not("`true` or `false`"))
            }
            OptionKind::Integer => {
                let minimum = self.minimum.map_or(i128::MIN, i128::from);
                let number = text.parse::<i128>().ok();
                if let Some(maximum) = self.maximum
                    && number.is_some_and(|number| number > maximum)
                {
                    return Err(Error::usage(format!(
                        "`{text}` is too large; give {maximum} or less"
                    )));
                }
                let number = number.filter(|number| *number >= minimum);
                let number = number.and_then(Number::from_i128);
                number.map(Value::from).ok_or_else(|| match self.minimum {
                    Some(1) => is_not("a whole number above 0"),
                    Some(minimum) => is_not(&format!("a whole number from {minimum} up")),
                    None => is_not("a whole number"),
                })
            }
            OptionKind::Number => {
                let number = text.parse().ok().and_then(Number::from_f64);
                number.map(Value::from).ok_or_else(|| is_not("a number"))
            }
            OptionKind::Choice if self.choices.iter().any(|choice| choice == text) => {
                Ok(text.into())
            }
            OptionKind::Choice => Err(is_not(&format!("one of: {}", self.choices.join(", ")))),
            OptionKind::Size => text.parse::<Size>().map(|_| text.into()),
            OptionKind::Span if text.parse::<Span>()?.0 > MAX_SPAN => {
                Ok(format!("{}s", MAX_SPAN.as_secs()).into())
            }
            OptionKind::Span => Ok(text.into()),
            OptionKind::TimeZone => text.parse::<TimeZoneName>().map(|_| text.into()),
        }
    }
}

impl OptionSet {
    /// Fills the struct that this set was made from. Options of other sets are passed over.
    /// `endpoint` is how errors name the endpoint.
    pub(crate) fn deserialize<O: DeserializeOwned>(
        &self,
        values: &OptionValues,
        endpoint: &str,
    ) -> Result<O> {
        let place = |name: &str| format!("option `{name}` of {endpoint}");
        let mut fields = Map::new();
        for option in &self.options {
            let name = &option.name;
            if let Some(prefix) = option.prefix() {
                fields.insert(name.clone(), family(values, prefix));
            } else if let Some(text) = values.get(name) {
                let value = option.parse(text).map_err(|error| error.at(place(name)))?;
                fields.insert(name.clone(), value);
            } else if option.is_required {
                return Err(Error::usage(format!(
                    "{endpoint} names no {name}; add `{separator}{name}={value}`",
                    separator = next_separator(values),
                    value = option.placeholder()
                )));
            }
        }
        serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| Error::usage(error.inner()).at(place(&error.path().to_string())))
    }
}

/// The options whose names begin with `prefix`, as an object with the rest of each name as its key.
fn family(values: &OptionValues, prefix: &str) -> Value {
    let members = values
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())));
    members.collect()
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, num::NonZeroU64};

    use schemars::JsonSchema;
    use serde::Deserialize;

    use super::*;
    use crate::options::Delivery;

    #[derive(Debug, Deserialize, JsonSchema)]
    struct Example {
        /// The queue
        /// to read.
        queue: String,
        /// How to write.
        #[serde(default)]
        delivery: Delivery,
        /// How many to take [default: all]
        count: Option<NonZeroU64>,
        port: Option<u16>,
        shift: Option<i32>,
        wait: Option<Span>,
        #[serde(default)]
        follow: bool,
        #[serde(rename = "client.*", default)]
        settings: BTreeMap<String, String>,
    }

    fn parse(query: &str) -> Result<Example> {
        let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap());
        let values = pairs.map(|(name, value)| (name.to_owned(), value.to_owned()));
        OptionSet::of::<Example>("").deserialize(&values.collect(), "x://")
    }

    #[test]
    fn help_and_defaults_come_from_the_struct() {
        let options = OptionSet::of::<Example>("").options;
        assert_eq!(options[0].help, "The queue to read.");
        assert!(options[0].is_required);
        assert_eq!(options[1].choices, ["exactly-once", "at-least-once"]);
        assert_eq!(options[1].default.as_deref(), Some("exactly-once"));
        assert_eq!(options[2].help, "How many to take");
        assert_eq!(options[2].default.as_deref(), Some("all"));
    }

    #[test]
    fn text_becomes_the_fields_types() {
        let example = parse("queue=7&count=7&follow=true&wait=9000y&client.a.b=c&other=1").unwrap();
        assert_eq!(example.queue, "7");
        assert_eq!(example.count, NonZeroU64::new(7));
        assert_eq!(example.delivery, Delivery::ExactlyOnce);
        assert_eq!(example.wait, Some(Span(MAX_SPAN)));
        assert_eq!(example.port, None);
        assert_eq!(example.shift, None);
        assert!(example.follow);
        assert_eq!(example.settings["a.b"], "c");
    }

    #[test]
    fn the_advice_for_a_missing_option_shows_its_kind() {
        #[derive(Debug, Deserialize, JsonSchema)]
        struct Keys {
            #[serde(rename = "key")]
            _key: crate::FilePath,
        }
        let keys = OptionSet::of::<Keys>("").deserialize::<Keys>(&BTreeMap::new(), "x://");
        assert_eq!(
            keys.unwrap_err().to_string(),
            "x:// names no key; add `?key=PATH`"
        );
    }

    #[test]
    fn an_error_names_the_option_and_what_it_takes() {
        for (query, expected) in [
            ("count=1", "x:// names no queue; add `&queue=NAME`"),
            (
                "queue=",
                "option `queue` of x://: it is empty; write a value",
            ),
            ("queue=q&count=0", "`0` is not a whole number above 0"),
            (
                "queue=q&port=70000",
                "`70000` is too large; give 65535 or less",
            ),
            ("queue=q&shift=2147483648", "give 2147483647 or less"),
            ("queue=q&shift=-2147483649", "from -2147483648 up"),
            ("queue=q&follow=yes", "`yes` is not `true` or `false`"),
            ("queue=q&delivery=x", "one of: exactly-once, at-least-once"),
        ] {
            let message = parse(query).unwrap_err().to_string();
            assert!(message.contains(expected), "{query}: {message}");
        }
    }
}
