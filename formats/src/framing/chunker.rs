//! The framing of a byte stream, for connectors outside this repository.

use tejo_core::{Error, Outbox, Result};

use super::{Chunk, PIECE_BYTES, Preprocessor, Splitter};

/// Finds the records in a stream of bytes, and gives them in [`Chunk`]s.
///
/// It reads a stream as a file is read: gzip is unpacked, and the first lines tell the format. The
/// bytes after the last whole record are kept until more arrive.
pub struct Chunker {
    preprocessor: Preprocessor,
    splitter: Splitter,
}

/// A chunker at the start of a stream.
pub fn chunker(splitter: Splitter) -> Chunker {
    Chunker {
        preprocessor: Preprocessor::new(&splitter.rules),
        splitter,
    }
}

impl Chunker {
    /// Takes the next bytes of the stream, and puts the records that they complete into `out`.
    pub fn push(&mut self, bytes: &[u8], out: &mut Outbox<Chunk>) -> Result {
        for piece in bytes.chunks(PIECE_BYTES) {
            self.cut(piece, false, out)?;
        }
        Ok(())
    }

    /// The stream has ended, so what is left is its last record. The next
    /// [`push`](Self::push) begins another stream, with its own header.
    pub fn finish(&mut self, out: &mut Outbox<Chunk>) -> Result {
        let result = self.cut(&[], true, out);
        *self = chunker(self.splitter.at_start());
        result
    }

    fn cut(&mut self, piece: &[u8], at_end: bool, out: &mut Outbox<Chunk>) -> Result {
        let (mut buffer, _) = self.splitter.buffer();
        let unpacked = self.preprocessor.push(piece, at_end, &mut buffer);
        self.splitter.refill(buffer);
        unpacked.map_err(Error::permanent)?;
        self.splitter.emit(out, None, at_end)?;
        Ok(())
    }
}
