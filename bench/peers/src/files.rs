//! Lines in and out, and the digest of an output.

use std::{
    fs::File,
    hash::{DefaultHasher, Hasher},
    io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    path::Path,
};

use serde::Serialize;
use serde_json::Value;

const BUFFER: usize = 256 << 10;

/// Lends each line straight out of its buffer.
pub struct Lines {
    source: std::io::Take<File>,
    text: String,
    unfinished: Vec<u8>,
    at: usize,
}

impl Lines {
    pub fn of(path: &Path) -> Self {
        Self::part(path, 0, 1)
    }

    /// One of so many about equal parts of a file.
    pub fn part(path: &Path, part: u64, parts: u64) -> Self {
        let mut file = File::open(path).unwrap();
        let length = file.metadata().unwrap().len();
        let [start, end] = [part, part + 1].map(|part| {
            let guess = file.seek(SeekFrom::Start(length * part / parts)).unwrap();
            guess
                + if part == 0 {
                    0
                } else {
                    BufReader::new(&file).skip_until(b'\n').unwrap() as u64
                }
        });
        file.seek(SeekFrom::Start(start)).unwrap();
        Self {
            source: file.take(end - start),
            text: String::new(),
            unfinished: Vec::new(),
            at: 0,
        }
    }

    pub fn next(&mut self) -> Option<&str> {
        if self.at == self.text.len() {
            let mut bytes = std::mem::take(&mut self.text).into_bytes();
            bytes.clear();
            bytes.reserve(2 * BUFFER);
            bytes.append(&mut self.unfinished);
            self.source
                .by_ref()
                .take(BUFFER as u64)
                .read_to_end(&mut bytes)
                .unwrap();
            self.at = 0;
            self.unfinished
                .extend(bytes.drain(memchr::memrchr(b'\n', &bytes)? + 1..));
            self.text = String::from_utf8(bytes).unwrap();
        }
        let line =
            &self.text[self.at..][..memchr::memchr(b'\n', &self.text.as_bytes()[self.at..])?];
        self.at += line.len() + 1;
        Some(line)
    }
}

pub struct Out(pub BufWriter<File>);

impl Out {
    pub fn new(folder: &Path, name: &str) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        Self(BufWriter::with_capacity(
            BUFFER,
            File::create(folder.join(name)).unwrap(),
        ))
    }

    pub fn put(&mut self, row: &impl Serialize) {
        serde_json::to_writer(&mut self.0, row).unwrap();
        self.0.write_all(b"\n").unwrap();
    }
}

fn add_up(path: &Path, side: &str, sums: &mut (u64, u64)) {
    let name = path.file_name().unwrap().to_str().unwrap();
    let side = ["even", "odd"]
        .into_iter()
        .find(|side| name.starts_with(side))
        .unwrap_or(side);
    if path.is_dir() {
        return path
            .read_dir()
            .unwrap()
            .for_each(|entry| add_up(&entry.unwrap().path(), side, sums));
    }
    let mut note = |row: &[u8]| {
        let mut hasher = DefaultHasher::new();
        hasher.write(side.as_bytes());
        hasher.write(row);
        *sums = (sums.0 + 1, sums.1.wrapping_add(hasher.finish()));
    };
    if name.ends_with(".bz2") {
        let mut all = Vec::new();
        bzip2::read::MultiBzDecoder::new(File::open(path).unwrap())
            .read_to_end(&mut all)
            .unwrap();
        return note(&all);
    }
    let mut lines = Lines::of(path);
    while let Some(line) = lines.next() {
        if !line.starts_with(r#"{"sensor""#) {
            note(line.as_bytes());
            continue;
        }
        // A mean's last bits depend on the order of its sum. The odd offset keeps round numbers
        // away from the cut.
        let mut row: Value = serde_json::from_str(line).unwrap();
        row["mean"] = row["mean"]
            .as_f64()
            .map(|mean| (mean * 1e3 + std::f64::consts::FRAC_1_PI).floor())
            .into();
        note(row.to_string().as_bytes());
    }
}

/// How many rows are in the files below a folder, and the sum of their hashes.
pub fn digest(folder: &Path) -> String {
    let mut sums = (0, 0);
    add_up(folder, "", &mut sums);
    format!("{} {:016x}", sums.0, sums.1)
}
