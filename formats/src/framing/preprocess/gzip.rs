//! Unpacks gzip, which may have several members.

use std::io::{self, Write};

use flate2::write::MultiGzDecoder;

use super::{Detection, Filter};
use crate::text::GZIP_MAGIC;

pub(super) fn detect(start: &[u8]) -> Detection {
    if start.starts_with(GZIP_MAGIC) {
        Detection::Needed(Box::new(MultiGzDecoder::new(Vec::new())))
    } else if GZIP_MAGIC.starts_with(start) {
        Detection::Undecided
    } else {
        Detection::NotNeeded
    }
}

impl Filter for MultiGzDecoder<Vec<u8>> {
    fn push(&mut self, bytes: &[u8], at_end: bool, out: &mut Vec<u8>) -> io::Result<()> {
        self.write_all(bytes)?;
        if at_end {
            self.try_finish()?;
        } else {
            self.flush()?;
        }
        out.append(self.get_mut());
        Ok(())
    }
}
