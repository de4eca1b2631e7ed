//! Sends records to a pipeline over TCP, on a schedule that does not wait for it.
//!
//! Each record is dated when it was due, however late it is sent. So a pipeline that falls behind
//! sees that in its latency.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use serde_json::Value;
use tejo_core::{Error, Result, Timestamp};

use super::trial::Load;

const USUAL_FIELDS: [&str; 5] = [
    "time",
    "date_start",
    "pub_millis",
    "detection_date_millis",
    "event_timestamp",
];
const SAMPLE_BYTES: u64 = 32 << 20;
const PIECE: usize = 64 << 10;

/// It stands where a time goes, and has as many digits as one.
const MARK: u64 = 9_182_736_450_917;
const DIGITS: usize = 13;

/// The first records of a file.
pub(super) struct Sample {
    text: Vec<u8>,
    /// Where each line ends, and where its time is.
    lines: Vec<(usize, Option<usize>)>,
}

impl Sample {
    pub(super) fn read(path: &Path, fields: &[String]) -> Result<Self> {
        let failed = |cause| Error::file("read", path, &cause);
        let mut reader = BufReader::new(File::open(path).map_err(failed)?);
        let mut line = Vec::new();
        let names = fields
            .iter()
            .map(String::as_str)
            .chain(USUAL_FIELDS.into_iter().filter(|_| fields.is_empty()));
        let pointers: Vec<_> = names
            .map(|field| format!("/{}", field.replace('.', "/")))
            .collect();
        let mut sample = Self {
            text: Vec::new(),
            lines: Vec::new(),
        };
        let mut number = 0;
        while (sample.text.len() as u64) < SAMPLE_BYTES
            && reader
                .by_ref()
                .take(SAMPLE_BYTES)
                .read_until(b'\n', &mut line)
                .map_err(failed)?
                > 0
        {
            number += 1;
            let json = line
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(&line)
                .trim_ascii();
            if !json.is_empty() {
                let refuse =
                    |why: &str| Error::usage(format!("{}:{number}: {why}", path.display()));
                let mut record: Value = serde_json::from_slice(json).map_err(|_| {
                    refuse("it is not JSON; give JSON Lines, which `feed` can make of any input")
                })?;
                let pointer = pointers
                    .iter()
                    .find(|pointer| record.pointer(pointer).is_some());
                match pointer.and_then(|pointer| record.pointer_mut(pointer)) {
                    Some(time) => *time = MARK.into(),
                    None if !fields.is_empty() => {
                        return Err(refuse(
                            "it has none of the fields of --restamp; correct them",
                        ));
                    }
                    None => {}
                }
                let text = record.to_string() + "\n";
                let time = pointer
                    .and(text.find(&MARK.to_string()))
                    .map(|at| sample.text.len() + at);
                sample.text.extend_from_slice(text.as_bytes());
                sample.lines.push((sample.text.len(), time));
            }
            line.clear();
        }
        if sample.lines.is_empty() {
            Err(Error::usage(format!(
                "{} has no records; give a file with some",
                path.display()
            )))
        } else {
            Ok(sample)
        }
    }

    /// Sends `share` of the load, until the trial is over.
    pub(super) fn send(
        &self,
        mut to: &TcpStream,
        load: &Load,
        share: f64,
        (began, epoch): (Instant, Timestamp),
        is_over: &AtomicBool,
    ) -> io::Result<()> {
        to.set_nonblocking(false)
            .and(to.set_nodelay(true))
            .and(to.set_write_timeout(Some(Duration::from_millis(100))))?;
        let mut piece = Vec::new();
        let mut count = 0_u64;
        let mut dated = (0, String::new());
        while !is_over.load(Relaxed) {
            let due = (load.records_by(began.elapsed()) * share) as u64;
            if count >= due {
                std::thread::sleep(Duration::from_micros(250));
                continue;
            }
            // The lines up to the sample's end lie together, and are copied at once.
            let first = (count % self.lines.len() as u64) as usize;
            let start = first
                .checked_sub(1)
                .map_or(0, |before| self.lines[before].0);
            let lines = &self.lines[first..];
            let lines = &lines[..lines
                .partition_point(|(end, _)| end - start <= PIECE)
                .clamp(1, (due - count) as usize)];
            piece.clear();
            piece.extend_from_slice(&self.text[start..lines.last().map_or(start, |(end, _)| *end)]);
            for (number, at) in (count..)
                .zip(lines)
                .filter_map(|(number, (_, at))| Some((number, (*at)? - start)))
            {
                if number >= dated.0 {
                    let millis = load.moment_of((number + 1) as f64 / share).as_millis() as u64;
                    let until = (load.records_by(Duration::from_millis(millis + 1)) * share) as u64;
                    dated = (until, format!("{:DIGITS$}", epoch.millis() + millis as i64));
                }
                piece[at..][..DIGITS].copy_from_slice(&dated.1.as_bytes()[..DIGITS]);
            }
            let mut rest = &piece[..];
            while !rest.is_empty() && !is_over.load(Relaxed) {
                match to.write(rest) {
                    Err(cause)
                        if matches!(
                            cause.kind(),
                            io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                        ) => {}
                    written => rest = &rest[written?..],
                }
            }
            count += lines.len() as u64;
        }
        Ok(())
    }
}
