//! Writes each event to standard error, and to the log of the pipeline that it belongs to.
//!
//! The formatters of `tracing-subscriber` write a message as it is. A message may quote a record or
//! come from a user's code, so this layer takes its credentials out and keeps it on one line.

use std::{
    fmt::{self, Write as _},
    io::{self, Write as _},
};

use serde_json::{Map, Value};
use tejo_core::{
    Timestamp,
    engine::log::{
        self, APPENDED_TARGET, LogLevel, LogLine, LogOrigin, on_one_line, without_credentials,
    },
};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{Layer, layer::Context};

const PIPELINE_FIELD: &str = "pipeline";

/// The value of a field is left out if the field's name ends with one of these.
const SECRET_FIELDS: [&str; 3] = ["password", "secret", "token"];

pub(super) struct LogLayer {
    pub(super) is_json: bool,
}

/// What an event says, without credentials.
#[derive(Default)]
struct Fields {
    message: String,
    others: Map<String, Value>,
}

impl Fields {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        let name = field.name();
        let is_secret = SECRET_FIELDS.iter().any(|ending| name.ends_with(ending));
        let value = if is_secret {
            "…".into()
        } else {
            value.into()
        };
        self.others.insert(name.to_owned(), value);
    }

    /// The message, followed by each field as `name=value`.
    fn to_text(&self) -> String {
        let mut text = self.message.clone();
        for (name, value) in &self.others {
            let _ = write!(text, " {name}={value}");
        }
        text
    }

    fn into_json(self, level: Level) -> Value {
        let mut object = Map::new();
        object.insert("timestamp".into(), Timestamp::now().to_string().into());
        object.insert("level".into(), level.as_str().into());
        object.insert("message".into(), self.message.into());
        for (name, value) in self.others {
            object.entry(name).or_insert(value);
        }
        object.into()
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        let text = without_credentials(value);
        if field.name() == "message" {
            self.message = text;
        } else {
            self.add(field, text);
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }
}

fn log_level(level: Level) -> LogLevel {
    match level {
        Level::ERROR => LogLevel::Error,
        Level::WARN => LogLevel::Warn,
        Level::INFO => LogLevel::Info,
        Level::DEBUG => LogLevel::Debug,
        _ => LogLevel::Trace,
    }
}

impl<S: Subscriber> Layer<S> for LogLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let mut fields = Fields::default();
        event.record(&mut fields);

        // The origin counts before a field, so that no pipeline writes to the log of another.
        let origin = LogOrigin::current();
        let named = fields.others.remove(PIPELINE_FIELD);
        let pipeline = match &origin {
            Some(origin) => Some(origin.pipeline.as_str().into()),
            None => named,
        };
        if let Some(Value::String(name)) = &pipeline
            && event.metadata().target() != APPENDED_TARGET
        {
            let mut line = LogLine::new(log_level(level), &fields.to_text());
            line.actor = origin.and_then(|origin| origin.actor.clone());
            log::append(name, line);
        }

        if let Some(pipeline) = pipeline {
            fields.others.insert(PIPELINE_FIELD.into(), pipeline);
        }
        let text = if self.is_json {
            format!("{}\n", fields.into_json(level))
        } else {
            format!("{:>5} {}\n", level.as_str(), on_one_line(&fields.to_text()))
        };
        // A failure to write to standard error has nowhere to be reported.
        let _ = io::stderr().write_all(text.as_bytes());
    }
}
