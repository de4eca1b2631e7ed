//! The options of the file connector. The fields' doc comments are published as help.

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::{Size, Span};

use crate::options::Delivery;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ReadOptions {
    /// Goes on reading what is appended, and the files that appear in a folder.
    pub(super) follow: bool,
    /// In a followed folder, how long a file is quiet before it stops holding back the watermark.
    pub(super) settle: Span,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            follow: false,
            settle: Span::secs(10),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteOptions {
    /// With `at-least-once`, nothing that was written is taken back after a crash.
    #[serde(default)]
    pub(super) delivery: Delivery,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RollOptions {
    /// A part file is closed once it has this size.
    pub(super) roll_size: Size,
    /// A part file is closed once it is this old.
    pub(super) roll_age: Span,
}

impl Default for RollOptions {
    fn default() -> Self {
        Self {
            roll_size: Size(128 << 20),
            roll_age: Span::secs(60),
        }
    }
}
