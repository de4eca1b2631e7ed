//! The same work with no framework.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    sync::{Mutex, PoisonError, mpsc},
    thread,
};

use bzip2::{Compression, write::BzEncoder};

/// One thread for each core takes the next block and compresses it, and this thread writes the
/// blocks in order.
pub(crate) fn bzip2_pool(from: &str, to: &str) -> io::Result<()> {
    let input = Mutex::new((File::open(from)?, 0_u64));
    let mut output = File::create(to)?;
    let next = || -> io::Result<Option<(u64, Vec<u8>)>> {
        let mut block = Vec::with_capacity(900_000);
        let number = {
            let (file, taken) = &mut *input.lock().unwrap_or_else(PoisonError::into_inner);
            file.take(900_000).read_to_end(&mut block)?;
            *taken += 1;
            *taken - 1
        };
        let mut encoder = BzEncoder::new(Vec::with_capacity(block.len() / 2), Compression::best());
        encoder.write_all(&block)?;
        (!block.is_empty())
            .then(|| Ok((number, encoder.finish()?)))
            .transpose()
    };
    thread::scope(|scope| {
        let (sender, compressed) = mpsc::channel();
        for sender in vec![sender; thread::available_parallelism()?.get()] {
            scope.spawn(move || {
                std::iter::from_fn(|| next().transpose()).try_for_each(|block| sender.send(block))
            });
        }
        let mut early = BTreeMap::new();
        let mut written = 0;
        for block in compressed {
            early.extend([block?]);
            while let Some(block) = early.remove(&written) {
                output.write_all(&block)?;
                written += 1;
            }
        }
        Ok(())
    })
}

/// Appends standard input to a file, syncing after each piece of the size that the journal takes at
/// most.
pub(crate) fn synced_append(to: &str) -> io::Result<()> {
    let mut file = File::create(to)?;
    let mut piece = Vec::new();
    while io::stdin().take(512 << 10).read_to_end(&mut piece)? > 0 {
        file.write_all(&piece)?;
        file.sync_data()?;
        piece.clear();
    }
    Ok(())
}
