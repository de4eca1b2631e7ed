//! The right answers for the apps, worked out the plain way and without Tejo's operators.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use tejo::Timestamp;

use crate::support::{Scratch, assert_same, sorted};

pub const GIRA: &str = "run gira --travels travels.jsonl --jams jams.jsonl --irregularities irregularities.jsonl \
     --weather weather --out out.jsonl";

fn on_time(records: Vec<Value>, field: &str, max_delay: i64) -> Vec<(i64, Value)> {
    let mut newest = i64::MIN;
    let timed = records.into_iter().map(|record| {
        let text = || {
            record[field]
                .as_str()
                .unwrap()
                .parse::<Timestamp>()
                .unwrap()
                .millis()
        };
        (record[field].as_i64().unwrap_or_else(text), record)
    });
    timed
        .filter(|(time, _)| {
            newest = newest.max(*time);
            newest - time <= max_delay
        })
        .collect()
}

/// The synthetic geometries have one line, whose points begin at byte 22.
fn points(event: &Value) -> Vec<[f64; 2]> {
    let bytes = const_hex::decode(event["geom"].as_str().unwrap()).unwrap();
    let ordinates: Vec<_> = bytes[22..]
        .as_chunks()
        .0
        .iter()
        .map(|bytes| f64::from_le_bytes(*bytes))
        .collect();
    ordinates.as_chunks().0.to_vec()
}

fn close(a: [f64; 2], b: [f64; 2]) -> bool {
    (a[0] - b[0]).hypot(a[1] - b[1]) <= 0.0005
}

fn near(point: [f64; 2], line: &[[f64; 2]]) -> bool {
    line.windows(2).any(|ends| {
        let from = ends[0];
        let step = [0, 1].map(|axis| ends[1][axis] - ends[0][axis]);
        let share = ((point[0] - from[0]) * step[0] + (point[1] - from[1]) * step[1])
            / step[0].hypot(step[1]).powi(2);
        close(
            point,
            [0, 1].map(|axis| from[axis] + share.clamp(0.0, 1.0) * step[axis]),
        )
    })
}

/// By the text of a time up to its hour.
fn weather(scratch: &Scratch) -> HashMap<String, Value> {
    let mut hours = HashMap::<String, Value>::new();
    for name in scratch.names("weather") {
        let text = scratch.text(&format!("weather/{name}"));
        let rows: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
        for row in &rows[1..] {
            let hour = hours
                .entry(format!(
                    "{}-{:0>2}-{:0>2}T{:0>2}",
                    row[0], row[1], row[2], row[3]
                ))
                .or_default();
            for column in 4..7 {
                let reading = row[column]
                    .parse::<f64>()
                    .ok()
                    .filter(|reading| *reading != -990.0);
                hour[&name["ipma_".len()..name.len() - "_2018.csv".len()]][rows[0][column]] =
                    json!(reading);
            }
        }
    }
    hours
}

/// Rows as text with their fields in a fixed order, sorted.
fn canonical(rows: Vec<Value>) -> Vec<String> {
    sorted(rows.into_iter().map(|mut row| {
        row.sort_all_objects();
        row.to_string()
    }))
}

#[track_caller]
pub fn check_gira(scratch: &Scratch, window: i64, max_delay: i64) {
    let mut windows = BTreeMap::<i64, [Vec<Value>; 3]>::new();
    let inputs = [
        ("travels", "date_start"),
        ("jams", "pub_millis"),
        ("irregularities", "detection_date_millis"),
    ];
    for (side, (name, field)) in inputs.into_iter().enumerate() {
        for (time, record) in on_time(scratch.json(&format!("{name}.jsonl")), field, max_delay) {
            if record["geom"].is_string() && record["distance"] != 0 {
                windows.entry(time / window).or_default()[side]
                    .push(json!({ "id": record["id"], "time": time, "geom": record["geom"] }));
            }
        }
    }
    let weather = weather(scratch);
    let mut rows = Vec::new();
    for [travels, jams, irregularities] in windows.values() {
        for (travel, jam) in travels
            .iter()
            .flat_map(|travel| jams.iter().map(move |jam| (travel, jam)))
        {
            for irregularity in irregularities {
                let start = points(travel)[0];
                let queue = points(jam);
                let other = points(irregularity);
                rows.push(json!({
                    "travel": travel, "jam": jam, "irregularity": irregularity,
                    "weather": weather.get(&Timestamp::from(travel["time"].as_i64().unwrap()).to_string()[..13]),
                    "travel_near_jam": near(start, &queue),
                    "travel_near_irregularity": near(start, &other),
                    "jam_matches_irregularity": queue.len() == other.len() && queue.iter().zip(&other).all(|(a, b)| close(*a, *b)),
                }));
            }
        }
    }
    for field in [
        "travel_near_jam",
        "travel_near_irregularity",
        "jam_matches_irregularity",
    ] {
        assert!(
            rows.iter().any(|row| row[field] == true),
            "the input never makes {field} true"
        );
    }
    assert_same(
        &canonical(scratch.json("out.jsonl")),
        &canonical(rows),
        "gira",
    );
}

#[track_caller]
pub fn check_solar(scratch: &Scratch, size: i64, slide: i64) {
    let mut windows = BTreeMap::<(String, i64), Vec<f64>>::new();
    for (time, reading) in on_time(scratch.json("readings.jsonl"), "time", 1000) {
        for start in (0..)
            .map(|back| time / slide * slide - back * slide)
            .take_while(|start| start + size > time)
        {
            windows
                .entry((reading["sensor"].as_str().unwrap().to_owned(), start))
                .or_default()
                .push(reading["value"].as_f64().unwrap());
        }
    }
    let mut rows = scratch.json("out.jsonl");
    rows.sort_by_key(|row| {
        (
            row["sensor"].as_str().unwrap().to_owned(),
            row["start"].as_i64(),
        )
    });
    assert_eq!(rows.len(), windows.len());
    for (mut row, ((sensor, start), values)) in rows.into_iter().zip(windows) {
        let good: Vec<_> = values
            .iter()
            .copied()
            .filter(|value| (0.0..=1500.0).contains(value))
            .collect();
        let mean = (!good.is_empty()).then(|| good.iter().sum::<f64>() / good.len() as f64);
        assert!(
            row["mean"].as_f64().zip(mean).map_or(
                row["mean"].is_null() && mean.is_none(),
                |(got, want)| (got - want).abs() < 1e-9
            ),
            "{row}"
        );
        row["mean"] = Value::Null;
        let count = values.len();
        let faults = values.len() - good.len();
        let max = good.into_iter().reduce(f64::max);
        assert_eq!(
            row,
            json!({ "sensor": sensor, "start": start, "end": start + size, "count": count, "faults": faults, "mean": null, "max": max })
        );
    }
}

/// Text that compresses, in several blocks.
pub fn prose(bytes: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(7);
    std::iter::repeat_with(|| format!("word{} ", rng.u16(..3000)))
        .flat_map(String::into_bytes)
        .take(bytes)
        .collect()
}

#[track_caller]
pub fn check_bzip2(scratch: &Scratch) {
    let compressed = std::fs::read(scratch.path("out.bz2")).unwrap();
    assert!(compressed.starts_with(b"BZh9"));
    let mut restored = Vec::new();
    std::io::copy(
        &mut bzip2::read::MultiBzDecoder::new(&compressed[..]),
        &mut restored,
    )
    .unwrap();
    assert!(restored == std::fs::read(scratch.path("in.bin")).unwrap());
}
