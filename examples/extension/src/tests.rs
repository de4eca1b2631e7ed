//! Runs Tejo's contract suite on the spool, in JSON and in logfmt.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Once,
};

use serde_json::json;
use tejo::{
    connector::contract::{self, Claim, Fixture, Guarantee, Record},
    io::{Decoder, Encoder},
};

use crate::{logfmt::Logfmt, spool::Spool};

#[test]
fn the_spool_keeps_the_contract_in_json() {
    register();
    contract::run(|| SpoolFixture::new("json"));
}

#[test]
fn the_spool_keeps_the_contract_in_logfmt() {
    register();
    contract::run(|| SpoolFixture::new("logfmt"));
}

#[test]
fn logfmt_reads_what_it_writes() {
    let record = json!({ "level": "warn", "message": "a = \"b\"", "took": 12 });
    let mut line = Vec::new();
    Logfmt.encode(&record, &mut line).unwrap();
    assert_eq!(Logfmt.decode(&[], &line), Ok(Some(record)));

    let unquoted = Logfmt.decode(&[], b"level=warn took=12\n");
    assert_eq!(unquoted, Ok(Some(json!({ "level": "warn", "took": 12 }))));
}

/// The tests share a process, which can register a name only once.
fn register() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        tejo::connector::register(Spool).unwrap();
        tejo::io::register_format(Logfmt).unwrap();
    });
}

struct SpoolFixture {
    format: &'static str,
    folder: PathBuf,
    batches_sent: u64,
}

impl SpoolFixture {
    fn new(format: &'static str) -> Self {
        Self {
            format,
            folder: PathBuf::new(),
            batches_sent: 0,
        }
    }

    fn endpoint_in(&mut self, folder: &Path) -> String {
        self.folder = folder.to_owned();
        self.batches_sent = 0;
        format!("spool://{}?format={}", folder.display(), self.format)
    }
}

impl Fixture for SpoolFixture {
    fn source(&mut self, folder: &Path) -> Option<Claim> {
        let endpoint = self.endpoint_in(folder) + "&poll=10ms";
        Some(Claim::new(endpoint, Guarantee::ExactlyOnce))
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        let draft = self.folder.join("draft");
        fs::write(&draft, messages.join(&b'\n')).unwrap();
        fs::rename(draft, self.folder.join(self.batches_sent.to_string())).unwrap();
        self.batches_sent += 1;
    }

    fn sink(&mut self, folder: &Path) -> Option<Claim> {
        Some(Claim::new(self.endpoint_in(folder), Guarantee::ExactlyOnce))
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        let paths = (0_u64..).map(|number| self.folder.join(number.to_string()));
        let batches = paths.map_while(|path| fs::read_to_string(path).ok());
        batches.collect::<String>().lines().map(Vec::from).collect()
    }

    fn encode(&self, record: &Record) -> Vec<u8> {
        match self.format {
            "logfmt" => format!("number={} count={}", record.number, record.count).into(),
            _ => serde_json::to_vec(record).unwrap(),
        }
    }

    fn decode(&self, message: &[u8]) -> Option<Record> {
        match self.format {
            "logfmt" => serde_json::from_value(Logfmt.decode(&[], message).ok()??).ok(),
            _ => serde_json::from_slice(message).ok(),
        }
    }
}
