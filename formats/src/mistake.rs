//! Mistakes in an endpoint that the first release let pass.

use std::path::Path;

use tejo_core::{Error, Result};

use crate::registry::file_ending;

/// Endings of formats and compressions that Tejo does not write to a file.
const FOREIGN_ENDINGS: &str = "\
    7z arrow arrows avro br bson bz2 cbor db deflate delta duckdb feather geojson gpkg gzip h5 \
    hdf5 htm html ipc lz lz4 lzma lzo msgpack npy ods orc parquet pb pdf pickle pkl pq proto \
    protobuf rar shp snappy sql sqlite sqlite3 sz tar tbz2 tgz toml txz xls xlsx xml xz yaml \
    yml z zip zst zstd zz";

/// A mistake in an endpoint that must not stop a pipeline which is already in use.
///
/// A pipeline that has saved state goes on in spite of it, with a warning: it may be stored on a
/// server, where its endpoints cannot be changed. Any other pipeline is refused before it reads a
/// record.
#[derive(Clone)]
pub struct ToleratedMistake {
    pub(crate) problem: String,
    pub(crate) remedy: &'static str,
}

impl ToleratedMistake {
    /// The mistake, if the ending of `path` promises a format that records are not written in.
    /// `endpoint` is how the message names it.
    pub(crate) fn of_ending(path: &Path, endpoint: &str) -> Option<Self> {
        let ending = foreign_ending(path)?;
        Some(Self {
            problem: format!(
                "{endpoint} would hold plain JSON, because Tejo does not write records as .{ending}"
            ),
            remedy: "end its name in .jsonl, .csv, .tsv or .txt, with .gz after that to compress a \
                 file, or add the option `format=jsonl` to keep the name",
        })
    }

    /// Fails for a pipeline that has no saved state, and warns for one that has.
    pub fn check(&self, has_state: bool) -> Result {
        let Self { problem, remedy } = self;
        if !has_state {
            return Err(Error::usage(format!("{problem}; {remedy}")));
        }
        tracing::warn!("{problem}");
        Ok(())
    }
}

fn foreign_ending(path: &Path) -> Option<String> {
    let ending = file_ending(path)?.to_ascii_lowercase();
    FOREIGN_ENDINGS
        .split_whitespace()
        .any(|foreign| foreign == ending)
        .then_some(ending)
}
