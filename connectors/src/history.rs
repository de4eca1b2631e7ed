//! The option `history`, with which any source first reads files.
//!
//! The files have a format of their own, and share the source's other options, such as its time
//! zone. That works because a chunk of a file carries its layout to the decoder.

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::{Error, Result};
use tejo_formats::DecodeOptions;

use crate::{
    connector::{AnySource, Request, is_special},
    file::read_to_end,
    options::FilePath,
};

// The fields' doc comments are published as help.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct HistoryOptions {
    /// A file or folder that is read to its end first. Windows stay open across the switch.
    history: Option<FilePath>,
    /// As `format`, for the history. [default: told from the first lines, or else from the file's
    /// name]
    history_format: Option<String>,
    /// As `columns`, for a history of CSV with no header.
    history_columns: Option<String>,
}

/// The files that a source reads before its own input.
pub(crate) struct History {
    pub(crate) source: AnySource,
    pub(crate) decode_options: DecodeOptions,
}

impl History {
    /// The history that the request's endpoint names, if it names one. `live` has that endpoint's
    /// own options.
    pub(crate) fn of(request: &mut Request, live: &DecodeOptions) -> Result<Option<Self>> {
        let options: HistoryOptions = request.options()?;
        let endpoint = request.endpoint();
        let Some(FilePath(path)) = options.history else {
            if options.history_format.is_some() || options.history_columns.is_some() {
                return Err(Error::usage(format!(
                    "{endpoint} has options for a history, but no history; add `&history=PATH`"
                )));
            }
            return Ok(None);
        };
        if path.as_os_str() == "-" || is_special(&path) {
            return Err(Error::usage(format!(
                "the history of {endpoint} is a pipe, which cannot be read again after a failure; \
                 save it in a file, and give that"
            )));
        }

        Ok(Some(Self {
            source: read_to_end(path, endpoint.sandbox()),
            decode_options: live.with_format(options.history_format, options.history_columns),
        }))
    }
}
