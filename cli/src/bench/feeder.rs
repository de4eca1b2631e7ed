//! Sends records to a pipeline over TCP, on a schedule that does not wait for the pipeline.
//!
//! Each record is dated when it was due, however late it is sent. So a pipeline that falls behind
//! shows that in its latency.
//!
//! The feeder shares the machine with the pipeline, and must cost little. It encodes the records
//! once, and then only copies bytes and overwrites the digits of their times.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::TcpStream,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use serde_json::Value;
use tejo_core::{Error, Result, Timestamp};

use super::load::Load;

/// The fields in which the shipped apps have their event time.
const DEFAULT_TIME_FIELDS: [&str; 5] = [
    "time",
    "date_start",
    "pub_millis",
    "detection_date_millis",
    "event_timestamp",
];

/// About this much of an input file is read.
const MAX_SAMPLE_BYTES: u64 = 32 << 20;

/// No more than this is sent at once, unless a single record is longer.
const MAX_WRITE_BYTES: usize = 64 << 10;

/// The number that stands where a record's time goes. It has as many digits as a time has.
const TIME_PLACEHOLDER: u64 = 9_182_736_450_917;
const TIME_DIGITS: usize = 13;

/// A blocked write gives up after this long, so that the feeder notices the end of the trial.
const WRITE_TIMEOUT: Duration = Duration::from_millis(100);

/// The pause when no record is due.
const IDLE_SLEEP: Duration = Duration::from_micros(250);

/// The first records of an input file, as lines of JSON. There is at least one.
pub(super) struct InputSample {
    text: Vec<u8>,
    lines: Vec<SampleLine>,
}

/// One record of an [`InputSample`]. The offsets are into the sample's text.
struct SampleLine {
    end: usize,
    /// Where the digits of the record's time are, if it has one.
    time_offset: Option<usize>,
}

/// Where in a record to look for its time. The first of the fields that a record has is used.
struct TimeFields {
    /// The fields, as JSON pointers.
    pointers: Vec<String>,
    /// Whether the user named the fields, so that every record must have one.
    is_required: bool,
}

impl TimeFields {
    fn new(named: &[String]) -> Self {
        let pointer = |field: &str| format!("/{}", field.replace('.', "/"));
        let pointers = if named.is_empty() {
            DEFAULT_TIME_FIELDS.into_iter().map(pointer).collect()
        } else {
            named.iter().map(|field| pointer(field)).collect()
        };
        Self {
            pointers,
            is_required: !named.is_empty(),
        }
    }

    /// Puts [`TIME_PLACEHOLDER`] in place of the record's time, and returns whether it has one.
    fn insert_placeholder(&self, record: &mut Value) -> bool {
        for pointer in &self.pointers {
            if let Some(time) = record.pointer_mut(pointer) {
                *time = TIME_PLACEHOLDER.into();
                return true;
            }
        }
        false
    }
}

impl InputSample {
    /// Reads the beginning of a file. `time_fields` are those of `--restamp`.
    pub(super) fn read(path: &Path, time_fields: &[String]) -> Result<Self> {
        let unreadable = |cause| Error::file("read", path, &cause);
        let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
        let time_fields = TimeFields::new(time_fields);
        let mut sample = Self {
            text: Vec::new(),
            lines: Vec::new(),
        };

        let mut line = Vec::new();
        let mut line_number = 0;
        while (sample.text.len() as u64) < MAX_SAMPLE_BYTES {
            line.clear();
            let mut limited = reader.by_ref().take(MAX_SAMPLE_BYTES);
            if limited.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
                break;
            }
            line_number += 1;
            let added = sample.add_line(&line, &time_fields);
            added.map_err(|error| error.at(format_args!("{}:{line_number}", path.display())))?;
        }

        if sample.lines.is_empty() {
            return Err(Error::usage(format!(
                "{path} has no records; give a file with some",
                path = path.display()
            )));
        }
        Ok(sample)
    }

    fn add_line(&mut self, line: &[u8], time_fields: &TimeFields) -> Result {
        let byte_order_mark = "\u{feff}".as_bytes();
        let json = line.strip_prefix(byte_order_mark).unwrap_or(line);
        let json = json.trim_ascii();
        if json.is_empty() {
            return Ok(());
        }

        let mut record: Value = serde_json::from_slice(json).map_err(|cause| {
            let message =
                "the line is not JSON; give JSON Lines, which `feed` can make of any input";
            Error::usage(message).with_source(cause)
        })?;
        let has_time = time_fields.insert_placeholder(&mut record);
        if !has_time && time_fields.is_required {
            return Err(Error::usage(
                "the record has none of the fields of --restamp; correct them",
            ));
        }

        let encoded = record.to_string() + "\n";
        let mut time_offset = None;
        if has_time && let Some(offset) = encoded.find(&TIME_PLACEHOLDER.to_string()) {
            time_offset = Some(self.text.len() + offset);
        }
        self.text.extend_from_slice(encoded.as_bytes());
        self.lines.push(SampleLine {
            end: self.text.len(),
            time_offset,
        });
        Ok(())
    }

    /// Sends the sample over and over, until `is_over` is set.
    pub(super) fn send(
        &self,
        connection: &TcpStream,
        schedule: &Schedule<'_>,
        is_over: &AtomicBool,
    ) -> io::Result<()> {
        connection.set_nonblocking(false)?;
        connection.set_nodelay(true)?;
        connection.set_write_timeout(Some(WRITE_TIMEOUT))?;

        let mut buffer = Vec::new();
        let mut times = DueTimes::new(schedule);
        let mut sent = 0;
        while !is_over.load(Relaxed) {
            let due = schedule.records_due_by(schedule.started_at.elapsed());
            if sent >= due {
                std::thread::sleep(IDLE_SLEEP);
                continue;
            }
            sent += self.fill(&mut buffer, sent, due, &mut times);
            write_until_over(connection, &buffer, is_over)?;
        }
        Ok(())
    }

    /// Fills `buffer` with the next records from number `sent` on, but none from number `due` on,
    /// and returns how many those are.
    fn fill(&self, buffer: &mut Vec<u8>, sent: u64, due: u64, times: &mut DueTimes<'_>) -> u64 {
        // The lines up to the sample's end lie together, and are copied at once.
        let first = (sent % self.lines.len() as u64) as usize;
        let start = match first {
            0 => 0,
            _ => self.lines[first - 1].end,
        };
        let remaining = &self.lines[first..];
        let fitting = remaining.partition_point(|line| line.end - start <= MAX_WRITE_BYTES);
        let count = fitting.clamp(1, (due - sent) as usize);
        let lines = &remaining[..count];

        buffer.clear();
        buffer.extend_from_slice(&self.text[start..lines[count - 1].end]);
        for (number, line) in (sent..).zip(lines) {
            if let Some(offset) = line.time_offset {
                buffer[offset - start..][..TIME_DIGITS].copy_from_slice(times.digits_of(number));
            }
        }
        count as u64
    }
}

/// When the records of one input are due.
pub(super) struct Schedule<'a> {
    pub(super) load: &'a Load,
    /// The share of the load that goes to each input.
    pub(super) share: f64,
    pub(super) started_at: Instant,
    /// The same instant by the wall clock.
    pub(super) start_time: Timestamp,
}

impl Schedule<'_> {
    fn records_due_by(&self, time: Duration) -> u64 {
        (self.load.records_due_by(time) * self.share) as u64
    }
}

/// Formats the times of records, once for all that are due in the same millisecond.
struct DueTimes<'a> {
    schedule: &'a Schedule<'a>,
    digits: String,
    /// The number of the first record for which `digits` no longer holds.
    valid_until: u64,
}

impl<'a> DueTimes<'a> {
    fn new(schedule: &'a Schedule<'a>) -> Self {
        Self {
            schedule,
            digits: String::new(),
            valid_until: 0,
        }
    }

    /// The time of a record, in epoch milliseconds. Records must be asked for in their order.
    fn digits_of(&mut self, number: u64) -> &[u8] {
        if number >= self.valid_until {
            let schedule = self.schedule;
            let records_of_all_inputs = (number + 1) as f64 / schedule.share;
            let millis = schedule.load.due_time_of(records_of_all_inputs).as_millis() as u64;
            let time = schedule.start_time.millis() + millis as i64;
            self.digits = format!("{time:TIME_DIGITS$}");
            self.valid_until = schedule.records_due_by(Duration::from_millis(millis + 1));
        }
        &self.digits.as_bytes()[..TIME_DIGITS]
    }
}

fn write_until_over(
    mut connection: &TcpStream,
    mut bytes: &[u8],
    is_over: &AtomicBool,
) -> io::Result<()> {
    while !bytes.is_empty() && !is_over.load(Relaxed) {
        match connection.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(cause) => match cause.kind() {
                ErrorKind::WouldBlock | ErrorKind::Interrupted => {}
                _ => return Err(cause),
            },
        }
    }
    Ok(())
}
