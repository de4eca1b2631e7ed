//! The log level of this process.
//!
//! The subscriber does the filtering, and installs a function through which its level is changed.
//! A cluster's leader passes a change on to its workers. Each change has a version, so that one
//! which is still on its way cannot undo a later one.

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Timestamp;

// The doc comment is published in the OpenAPI document.
/// How grave a line of a log is. The gravest comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[expect(
    missing_docs,
    reason = "the variants are those of `tracing`, and without docs the schema is a plain enum"
)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

impl LogLevel {
    /// Every level, from the gravest on.
    pub const ALL: [Self; 5] = [
        Self::Error,
        Self::Warn,
        Self::Info,
        Self::Debug,
        Self::Trace,
    ];

    /// The name of the level, as it is spelt in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warn => "warn",
            Self::Info => "info",
            Self::Debug => "debug",
            Self::Trace => "trace",
        }
    }
}

/// A level that was set while a process ran.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LevelChange {
    level: LogLevel,
    /// A later change has a higher version. It is the change's time in epoch milliseconds, unless
    /// an earlier change has a higher one than that.
    version: i64,
}

struct LevelControl {
    /// The level that the process started with.
    initial: LogLevel,
    latest_change: Option<LevelChange>,
    apply: Box<dyn Fn(LogLevel) + Send>,
}

impl LevelControl {
    fn version(&self) -> i64 {
        self.latest_change.map_or(0, |change| change.version)
    }

    fn change(&mut self, change: LevelChange) {
        self.latest_change = Some(change);
        (self.apply)(change.level);
    }
}

static CONTROL: Mutex<Option<LevelControl>> = Mutex::new(None);

/// For the subscriber: it filters at `initial` now, and `apply` has it filter at another level.
pub fn install_level_control(initial: LogLevel, apply: impl Fn(LogLevel) + Send + 'static) {
    *CONTROL.lock() = Some(LevelControl {
        initial,
        latest_change: None,
        apply: Box::new(apply),
    });
}

/// The level of this process, or `None` if the program's subscriber is not Tejo's.
pub fn level() -> Option<LogLevel> {
    let control = CONTROL.lock();
    let control = control.as_ref()?;
    let changed = control.latest_change.map(|change| change.level);
    Some(changed.unwrap_or(control.initial))
}

/// Changes the level of this process. It does nothing where [`level`] is `None`.
pub fn set_level(level: LogLevel) {
    if let Some(control) = &mut *CONTROL.lock() {
        let next_version = control.version().saturating_add(1);
        let version = Timestamp::now().millis().max(next_version);
        control.change(LevelChange { level, version });
    }
}

pub(crate) fn latest_level_change() -> Option<LevelChange> {
    CONTROL.lock().as_ref()?.latest_change
}

/// Takes over the leader's change, unless this process knows a later one.
pub(crate) fn adopt_level(change: LevelChange) {
    if let Some(control) = &mut *CONTROL.lock()
        && change.version > control.version()
    {
        control.change(change);
    }
}
