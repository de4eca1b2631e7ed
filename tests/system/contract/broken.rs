//! Sources and sinks that claim more than they keep. The suite must fail each, and say how.

use std::{
    fs::{self, File},
    io::Write,
    marker::PhantomData,
    path::Path,
};

use tejo::{
    Outbox, Pipeline, Result, Sink, Source, SourceStatus, Stream, Terminal,
    connector::contract::{Claim, Fixture, Guarantee, Record, run},
};

use super::{files::OneFile, split_lines};
use crate::support::ms;

/// What is wrong with a [`FlawedSource`] or a [`FlawedSink`].
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    /// The source begins at its start in every run.
    ForgetsItsPosition,
    /// The source passes over what it cannot decode.
    HidesBadRecords,
    /// The sink writes at once, and takes nothing back.
    WritesBeforeCommitting,
    /// The sink leaves out one record.
    DropsARecord,
    /// The sink writes each batch backwards.
    Reverses,
}

/// Names a flaw in a type, since the pipeline's process has no fixture to ask.
trait HasFlaw {
    const FLAW: Flaw;
}

/// A file that is read or written with the flaw of `F`.
struct Flawed<F> {
    file: OneFile,
    flaw: PhantomData<F>,
}

impl<F: HasFlaw> Fixture for Flawed<F> {
    fn source(&mut self, folder: &Path) -> Option<Claim> {
        let is_of_source = matches!(F::FLAW, Flaw::ForgetsItsPosition | Flaw::HidesBadRecords);
        is_of_source.then(|| Claim::new(self.file.create_in(folder), Guarantee::ExactlyOnce))
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        self.file.send(messages);
    }

    fn sink(&mut self, folder: &Path) -> Option<Claim> {
        Some(Claim::new(
            self.file.create_in(folder),
            Guarantee::ExactlyOnce,
        ))
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        self.file.received()
    }

    fn attach_source(pipeline: &Pipeline, id: &str, path: &str) -> Result<Stream<Record>> {
        let source = FlawedSource {
            path: path.to_owned(),
            flaw: F::FLAW,
            lines_read: 0,
        };
        Ok(pipeline.source(id, source))
    }

    fn attach_sink(records: Stream<Record>, id: &str, path: &str) -> Result<Terminal> {
        let sink = FlawedSink {
            file: File::options().append(true).open(path)?,
            flaw: F::FLAW,
        };
        Ok(records.sink(id, sink))
    }
}

struct FlawedSource {
    path: String,
    flaw: Flaw,
    lines_read: usize,
}

impl Source for FlawedSource {
    type Record = Record;
    type Position = usize;

    async fn open(&mut self, resume: Option<usize>) -> Result {
        if self.flaw != Flaw::ForgetsItsPosition {
            self.lines_read = resume.unwrap_or(0);
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Record>) -> Result<SourceStatus> {
        for line in &split_lines(&fs::read(&self.path)?)[self.lines_read..] {
            self.lines_read += 1;
            if let Ok(record) = serde_json::from_slice(line) {
                out.push(record);
            }
        }
        tejo::unblock(|| std::thread::sleep(ms(10))).await;
        Ok(SourceStatus::More)
    }

    fn position(&self) -> usize {
        self.lines_read
    }
}

struct FlawedSink {
    file: File,
    flaw: Flaw,
}

impl Sink for FlawedSink {
    type Record = Record;
    type State = ();

    async fn write(&mut self, records: &mut Vec<Record>) -> Result {
        match self.flaw {
            Flaw::DropsARecord => records.retain(|record| record.number != 77),
            Flaw::Reverses => records.reverse(),
            _ => {}
        }
        for record in records.drain(..) {
            let line = serde_json::to_string(&record).unwrap() + "\n";
            self.file.write_all(line.as_bytes())?;
        }
        Ok(())
    }
}

/// A test that the suite fails a connector with this flaw, and with this message.
macro_rules! fails {
    ($test:ident, $flaw:ident, $message:literal) => {
        #[test]
        #[should_panic(expected = $message)]
        fn $test() {
            struct Marker;

            impl HasFlaw for Marker {
                const FLAW: Flaw = Flaw::$flaw;
            }

            run(|| Flawed::<Marker> {
                file: OneFile::default(),
                flaw: PhantomData,
            });
        }
    };
}

fails!(
    a_source_that_forgets_its_position_fails,
    ForgetsItsPosition,
    "source, kills: repeated: 0-"
);
fails!(
    a_source_that_hides_bad_records_fails,
    HidesBadRecords,
    "source, bad records: the bad message with `plain-words` became 0 dead letters"
);
fails!(
    a_sink_that_repeats_fails,
    WritesBeforeCommitting,
    "sink, kills: repeated: 0-"
);
fails!(
    a_sink_that_drops_a_record_fails,
    DropsARecord,
    "sink, plain: missing: 77 ("
);
fails!(
    a_sink_that_reorders_fails,
    Reverses,
    "sink, plain: out of order: "
);
