//! Gira on one thread. Each event is decoded and encoded once, and rows are pieced together from
//! those.

use std::{
    collections::{BTreeMap, VecDeque},
    io::Write,
    path::Path,
};

use serde::Deserialize;

use crate::files::{Lines, Out};

const WINDOW: i64 = 5;
const DELAY: i64 = 1000;
const REACH: f64 = 0.0005;

/// The fields that matter in any of the three inputs.
#[derive(Deserialize)]
struct Fields<'a> {
    id: i64,
    date_start: Option<&'a str>,
    #[serde(alias = "detection_date_millis")]
    pub_millis: Option<i64>,
    #[serde(default = "some")]
    distance: f64,
    #[serde(default = "some")]
    num_vertices: f64,
    geom: Option<&'a str>,
}

fn some() -> f64 {
    2.0
}

struct Event {
    time: i64,
    text: String,
    points: Vec<(f64, f64)>,
}

/// Each geometry is one line, whose points follow 22 bytes of headers.
fn points(hex: &str) -> Vec<(f64, f64)> {
    let bytes = const_hex::decode(&hex[44..]).unwrap();
    bytes
        .as_chunks()
        .0
        .as_chunks()
        .0
        .iter()
        .map(|[x, y]| (f64::from_le_bytes(*x), f64::from_le_bytes(*y)))
        .collect()
}

fn within(dx: f64, dy: f64) -> bool {
    dx * dx + dy * dy <= REACH * REACH
}

fn is_near((x, y): (f64, f64), line: &[(f64, f64)]) -> bool {
    line.iter().zip(&line[1..]).any(|(&(ax, ay), &(bx, by))| {
        let run = bx - ax;
        let rise = by - ay;
        let share =
            (((x - ax) * run + (y - ay) * rise) / (run * run + rise * rise)).clamp(0.0, 1.0);
        within(ax + share * run - x, ay + share * rise - y)
    })
}

/// The JSON of each month, day and hour.
fn weather(folder: &Path) -> foldhash::HashMap<(i8, i8, i8), String> {
    let files: BTreeMap<_, _> = folder
        .read_dir()
        .unwrap()
        .flatten()
        .map(|file| (file.file_name(), file.path()))
        .collect();
    let mut hours = foldhash::HashMap::<_, String>::default();
    for (name, path) in files {
        let sensor = name.to_str().unwrap()["ipma_".len()..].trim_end_matches("_2018.csv");
        let mut lines = Lines::of(&path);
        let stations: Vec<_> = lines
            .next()
            .unwrap()
            .split(',')
            .skip(4)
            .map(String::from)
            .collect();
        while let Some(line) = lines.next() {
            let mut cells = line.split(',').skip(1);
            let hour = [(); 3].map(|()| cells.next().unwrap().parse().unwrap());
            let text = hours.entry(hour.into()).or_default();
            text.extend([if text.is_empty() { "{\"" } else { "},\"" }, sensor, "\":"]);
            for (at, (station, reading)) in stations.iter().zip(cells).enumerate() {
                text.extend([
                    if at == 0 { "{\"" } else { ",\"" },
                    station,
                    "\":",
                    if reading == "-990.0" { "null" } else { reading },
                ]);
            }
        }
    }
    hours.values_mut().for_each(|text| text.push_str("}}"));
    hours
}

pub fn run(from: &Path, to: &Path) {
    let hours = weather(&from.join("weather"));
    let mut out = Out::new(to, "out.jsonl").0;
    let mut close = |[travels, jams, reports]: [Vec<Event>; 3]| {
        for travel in &travels {
            let at = jiff::tz::Offset::UTC
                .to_datetime(jiff::Timestamp::from_millisecond(travel.time).unwrap());
            let weather = &hours[&(at.month(), at.day(), at.hour())];
            let start = travel.points[0];
            for (jam, near_jam) in jams.iter().map(|jam| (jam, is_near(start, &jam.points))) {
                for report in &reports {
                    let mut twins = jam.points.iter().zip(&report.points);
                    let matches = jam.points.len() == report.points.len()
                        && twins.all(|(a, b)| within(a.0 - b.0, a.1 - b.1));
                    let [near_jam, near_report, matches] =
                        [near_jam, is_near(start, &report.points), matches]
                            .map(|is| if is { "true" } else { "false" });
                    let names = [
                        "{\"travel\":",
                        ",\"jam\":",
                        ",\"irregularity\":",
                        ",\"weather\":",
                        ",\"travel_near_jam\":",
                        ",\"travel_near_irregularity\":",
                        ",\"jam_matches_irregularity\":",
                        "}\n",
                    ];
                    let values = [
                        &*travel.text,
                        &jam.text,
                        &report.text,
                        weather,
                        near_jam,
                        near_report,
                        matches,
                        "",
                    ];
                    names
                        .iter()
                        .zip(values)
                        .flat_map(|(name, value)| [*name, value])
                        .for_each(|piece| out.write_all(piece.as_bytes()).unwrap());
                }
            }
        }
    };
    let mut inputs = ["travels", "jams", "irregularities"]
        .map(|name| (Lines::of(&from.join(name).with_extension("jsonl")), 0));
    let mut open = VecDeque::<[Vec<Event>; 3]>::new();
    let mut first = None;
    while let Some((side, (lines, reached))) = inputs
        .iter_mut()
        .enumerate()
        .filter(|(_, input)| input.1 < i64::MAX)
        .min_by_key(|(_, input)| input.1)
    {
        while let Some(first) = first
            .as_mut()
            .filter(|first: &&mut i64| (**first + 1) * WINDOW + DELAY <= *reached)
        {
            *first += 1;
            close(open.pop_front().unwrap_or_default());
        }
        let Some(fields) = lines
            .next()
            .map(|line| serde_json::from_str::<Fields>(line).unwrap())
        else {
            *reached = i64::MAX;
            continue;
        };
        let time = fields.pub_millis.unwrap_or_else(|| {
            fields
                .date_start
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
                .as_millisecond()
        });
        let number = (time / WINDOW - *first.get_or_insert((time - DELAY) / WINDOW)) as usize;
        *reached = time.max(*reached);
        if let Some(hex) = fields
            .geom
            .filter(|_| fields.distance > 0.0 && fields.num_vertices > 1.0)
        {
            open.resize_with(open.len().max(number + 1), Default::default);
            let text = format!(r#"{{"id":{},"time":{time},"geom":"{hex}"}}"#, fields.id);
            open[number][side].push(Event {
                time,
                text,
                points: points(hex),
            });
        }
    }
    open.into_iter().for_each(close);
}
