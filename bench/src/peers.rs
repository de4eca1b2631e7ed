//! Baselines: the same work as Tejo does, with no framework.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    sync::{Mutex, PoisonError, mpsc},
    thread,
};

use bzip2::{Compression, write::BzEncoder};

/// The block size of the `bzip2` app.
const BLOCK_BYTES: usize = 900_000;

/// The most bytes that Tejo's journal takes between two syncs.
const JOURNAL_PIECE_BYTES: u64 = 512 << 10;

struct NumberedBlock {
    number: u64,
    bytes: Vec<u8>,
}

/// The input file, which the threads take turns to read.
struct BlockReader {
    file: File,
    next_number: u64,
}

/// Reads the next block and compresses it, unless the file has ended.
fn compress_next(reader: &Mutex<BlockReader>) -> io::Result<Option<NumberedBlock>> {
    let mut block = Vec::with_capacity(BLOCK_BYTES);
    let mut reader = reader.lock().unwrap_or_else(PoisonError::into_inner);
    (&reader.file)
        .take(BLOCK_BYTES as u64)
        .read_to_end(&mut block)?;
    let number = reader.next_number;
    reader.next_number += 1;
    drop(reader);

    if block.is_empty() {
        return Ok(None);
    }
    let mut encoder = BzEncoder::new(Vec::with_capacity(block.len() / 2), Compression::best());
    encoder.write_all(&block)?;
    let bytes = encoder.finish()?;
    Ok(Some(NumberedBlock { number, bytes }))
}

/// One thread for each core takes the next block and compresses it, and this thread writes the
/// blocks in order.
pub(crate) fn bzip2_pool(from: &str, to: &str) -> io::Result<()> {
    let reader = &Mutex::new(BlockReader {
        file: File::open(from)?,
        next_number: 0,
    });
    let mut output = File::create(to)?;

    thread::scope(|scope| {
        let (sender, compressed) = mpsc::channel();
        for sender in vec![sender; thread::available_parallelism()?.get()] {
            scope.spawn(move || {
                while let Some(block) = compress_next(reader).transpose() {
                    if sender.send(block).is_err() {
                        break;
                    }
                }
            });
        }

        let mut out_of_order = BTreeMap::new();
        let mut next_number = 0;
        for block in compressed {
            let NumberedBlock { number, bytes } = block?;
            out_of_order.insert(number, bytes);
            while let Some(bytes) = out_of_order.remove(&next_number) {
                output.write_all(&bytes)?;
                next_number += 1;
            }
        }
        Ok(())
    })
}

/// Appends standard input to a file, and syncs as seldom as the journal may.
pub(crate) fn synced_append(to: &str) -> io::Result<()> {
    let mut file = File::create(to)?;
    let mut piece = Vec::new();
    while io::stdin()
        .take(JOURNAL_PIECE_BYTES)
        .read_to_end(&mut piece)?
        > 0
    {
        file.write_all(&piece)?;
        file.sync_data()?;
        piece.clear();
    }
    Ok(())
}
