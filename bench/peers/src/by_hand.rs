//! Jobs as one would write them for one thread.

use std::{collections::VecDeque, io::Write, path::Path};

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::{
    files::{Lines, Out},
    jobs::{MINUTE, Reading, Totals},
};

/// Windows of a minute, one each `step`. Only the panes of those that are open are kept.
pub fn solar(from: &Path, to: &Path, step: i64) {
    type Pane = HashMap<CompactString, Totals>;
    let mut lines = Lines::of(&from.join("readings.jsonl"));
    let mut out = Out::new(to, "out.jsonl");
    let per_window = (MINUTE / step) as usize;
    let mut panes = VecDeque::<Pane>::new();
    let mut start = None;
    let mut close = |panes: &mut VecDeque<Pane>, start: &mut i64| {
        let mut window = panes.pop_front().unwrap_or_default();
        for (sensor, totals) in panes.iter().take(per_window - 1).flatten() {
            window.entry(sensor.clone()).or_default().add(*totals);
        }
        window
            .into_iter()
            .for_each(|(sensor, totals)| totals.write(&sensor, *start, &mut out));
        *start += step;
    };
    while let Some(line) = lines.next() {
        let Reading {
            sensor,
            time,
            value,
        } = serde_json::from_str(line).unwrap();
        let start = start.get_or_insert_with(|| (time / step - 1) * step - MINUTE);
        let number = ((time - *start) / step) as usize;
        if number >= panes.len() {
            panes.resize_with(number + 1, Pane::default);
        }
        match panes[number].get_mut(sensor) {
            Some(totals) => totals.add(Totals::of(value)),
            None => drop(panes[number].insert(sensor.into(), Totals::of(value))),
        }
        if time > *start + MINUTE + 1000 {
            close(&mut panes, start);
        }
    }
    while !panes.is_empty() {
        close(&mut panes, start.as_mut().unwrap());
    }
}

pub fn parity(from: &Path, to: &Path) {
    #[derive(Deserialize)]
    struct In<'a> {
        #[serde(rename = "NUMBER")]
        digits: &'a str,
    }
    #[derive(Serialize)]
    struct Row {
        number: i64,
    }
    let mut lines = Lines::of(&from.join("numbers.jsonl"));
    let mut sides = [Out::new(to, "even.jsonl"), Out::new(to, "odd.jsonl")];
    while let Some(line) = lines.next() {
        let row = Row {
            number: serde_json::from_str::<In>(line)
                .unwrap()
                .digits
                .parse()
                .unwrap(),
        };
        sides[row.number as usize & 1].put(&row);
    }
}

/// Its keys are in memory, and it looks at no other field.
pub fn ingest(from: &Path, to: &Path) {
    #[derive(Deserialize)]
    struct In<'a> {
        event_id: &'a str,
    }
    let mut lines = Lines::of(&from.join("events.jsonl"));
    let mut out = Out::new(to, "out.jsonl").0;
    let mut keys = HashSet::<String>::default();
    while let Some(line) = lines.next() {
        let key = serde_json::from_str::<In>(line).unwrap().event_id;
        if !keys.contains(key) && keys.insert(key.to_owned()) {
            out.write_all(line.as_bytes())
                .and_then(|()| out.write_all(b"\n"))
                .unwrap();
        }
    }
}

pub fn bzip2(from: &Path, to: &Path) {
    let mut encoder =
        bzip2::write::BzEncoder::new(Out::new(to, "out.bz2").0, bzip2::Compression::best());
    std::io::copy(
        &mut std::fs::File::open(from.join("events.jsonl")).unwrap(),
        &mut encoder,
    )
    .unwrap();
    encoder.finish().unwrap();
}
