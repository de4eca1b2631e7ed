//! Fits the stored position in an input to the formats that its source has now.
//!
//! # Invariants
//!
//! - An input that was read in a custom format keeps that format's name in its position, also after
//!   its end. So it is never taken for JSON because the program has lost the format.
//! - An input changes its format only where a record of the new format is sure to begin, and with a
//!   warning.

use std::{fmt::Display, sync::Arc};

use tejo_core::{Error, Result};

use super::{FormatChoice, Layout, Splitter};
use crate::registry::NamedFormat;

impl Splitter {
    /// Checks the restored layout against the rules, and forgets it if they name another format.
    /// `is_at_end` says that all which the input held has been read. `input` is for messages.
    pub fn fit_layout(&mut self, is_at_end: bool, input: impl Display) -> Result {
        let Some(layout) = self.progress.layout.clone() else {
            return Ok(());
        };
        let then = layout.format_name();
        let Some(now) = self.rules.format_name() else {
            if matches!(*layout, Layout::Custom { .. }) && self.rules.framer(then).is_err() {
                return Err(Error::state_mismatch(format!(
                    "{input} was read in the format `{then}`, which this source no longer has; \
                     add that again with `or_format` or `register_format`"
                )));
            }
            return Ok(());
        };
        if now == then {
            return Ok(());
        }

        let is_between_lines = layout.has_lines() && self.rules.choice.has_lines();
        if !is_at_end && !is_between_lines && self.progress.offset > 0 {
            return Err(Error::state_mismatch(format!(
                "{input} has been read in part as `{then}`, and a record of `{now}` may not begin \
                 where that stopped; go on with `format={then}`"
            )));
        }
        tracing::warn!("{input} was read as `{then}`, and the rest of it is read as `{now}`");
        self.progress.layout = None;
        Ok(())
    }

    /// Drops the header of an input that has ended, so that checkpoints do not hold one for every
    /// file that was ever read. A custom format leaves its name.
    pub fn forget_header(&mut self) {
        self.progress.layout = match self.progress.layout.as_deref() {
            Some(Layout::Custom { name, .. }) if self.progress.offset > 0 => {
                Some(Arc::new(Layout::custom(name, &[])))
            }
            _ => None,
        };
    }

    /// If the header may have been forgotten: a splitter that finds it again at the input's start.
    pub fn header_probe(&self) -> Result<Option<Self>> {
        Ok(match self.progress.layout.as_deref() {
            None if self.progress.is_past_start() => Some(self.at_start()),
            Some(Layout::Custom { name, head }) if head.is_empty() && self.progress.offset > 0 => {
                Some(Self::new(Arc::new(self.rules.for_custom(name)?)))
            }
            _ => None,
        })
    }
}

impl FormatChoice {
    /// Whether every record is known to end at a line end.
    fn has_lines(self) -> bool {
        match self {
            Self::Named(format) => !matches!(format, NamedFormat::Registered(_)),
            Self::Any | Self::Typed(_) | Self::Blocks(_) => false,
        }
    }
}
