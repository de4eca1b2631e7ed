//! Seeded, synthetic input for the apps. It resembles real data in shape and size, and in nothing
//! else.
//!
//! The same seed must always give the same files, so the order in which random numbers are drawn
//! must not change.

mod geometry;

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    ops::RangeInclusive,
    path::Path,
    sync::Arc,
};

use fastrand::Rng;
use serde_json::{Value, json};
use tejo::{Error, Result, Timestamp};

use self::geometry::{ewkb_hex, jitter, random_walk};

/// A summer morning in 2018, half a minute before the hour, so that a run soon needs another hour's
/// weather.
const START: i64 = 1_531_295_970_000;

/// Each weather sensor's name, and the range of its readings.
const SENSORS: [(&str, RangeInclusive<f64>); 6] = [
    ("humidade_media_ar", 40.0..=95.0),
    ("precipitacao_total", 0.0..=0.4),
    ("radiacao_solar", 0.0..=3400.0),
    ("temperatura_media_ar", 15.0..=31.0),
    ("vento_intensidade_media", 0.0..=9.0),
    ("vento_rumo_media", 0.0..=360.0),
];

/// How much to make, and how disordered.
#[derive(Clone, Copy, Debug)]
pub struct Synthetic {
    /// The same seed gives the same files.
    pub seed: u64,
    /// Records over all files.
    pub events: u64,
    /// Records in a second of event time.
    pub rate: f64,
    /// Each record's time is up to this many milliseconds behind its place in the file.
    pub disorder: i64,
}

/// The records of one input. They come at random, as in a Poisson process.
#[derive(Clone)]
pub struct Events {
    rng: Rng,
    /// The numbers of the records that are still to come.
    numbers: std::ops::Range<u64>,
    /// The time of the latest record before any disorder, in epoch milliseconds.
    clock: f64,
    /// The mean time between records, in milliseconds.
    mean_gap: f64,
    disorder: i64,
    make_record: Arc<MakeRecord>,
}

/// Makes a record from its number and its time.
type MakeRecord = dyn Fn(&mut Rng, u64, i64) -> Value + Send + Sync;

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let number = self.numbers.next()?;
        let exponential_gap = -self.mean_gap * (1.0 - self.rng.f64()).ln();
        self.clock += exponential_gap;
        let time = self.clock as i64 - self.rng.i64(0..=self.disorder);
        Some((self.make_record)(&mut self.rng, number, time))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.numbers.size_hint()
    }
}

impl Synthetic {
    /// So many events, at 1,200 a second with 40 ms of disorder.
    pub fn new(events: u64) -> Self {
        Self {
            seed: 1,
            events,
            rate: 1200.0,
            disorder: 40,
        }
    }

    /// Input number `index` of `count` inputs, which share the events and the rate equally.
    fn input(
        &self,
        index: u64,
        count: u64,
        make_record: impl Fn(&mut Rng, u64, i64) -> Value + Send + Sync + 'static,
    ) -> Events {
        let seed = self.seed.wrapping_mul(count).wrapping_add(index);
        let takes_remainder = index < self.events % count;
        let events = self.events / count + u64::from(takes_remainder);
        Events {
            rng: Rng::with_seed(seed).fork(),
            numbers: 0..events,
            clock: START as f64,
            mean_gap: 1000.0 * count as f64 / self.rate,
            disorder: self.disorder,
            make_record: Arc::new(make_record),
        }
    }

    /// Travels, jams and irregularities.
    pub fn gira_events(&self) -> [Events; 3] {
        let city = Arc::new(City::new(&mut Rng::with_seed(self.seed)));
        let makers = [City::travel, City::jam, City::irregularity];
        std::array::from_fn(|index| {
            let city = city.clone();
            let make_record = makers[index];
            self.input(index as u64, 3, move |rng, id, time| {
                make_record(&city, rng, id, time)
            })
        })
    }

    /// Writes `travels.jsonl`, `jams.jsonl`, `irregularities.jsonl` and the folder `weather`.
    pub fn gira(&self, folder: &Path) -> Result {
        for (name, events) in crate::gira::INPUTS.into_iter().zip(self.gira_events()) {
            write_lines(&folder.join(format!("{name}.jsonl")), events)?;
        }
        let july = 7..=7;
        write_weather(
            &folder.join("weather"),
            july,
            &mut Rng::with_seed(self.seed),
        )
    }

    /// Writes `readings.jsonl` from so many sensors. About one value in thirty is a fault.
    pub fn solar(&self, folder: &Path, sensors: u32) -> Result {
        let readings = self.input(0, 1, move |rng, _, time| {
            let is_fault = rng.u8(..30) == 0;
            let value = if is_fault {
                -1.0
            } else {
                f64::from(rng.u32(..120_000)) / 100.0
            };
            let sensor = format!("roof-{}", rng.u32(..sensors));
            json!({ "sensor": sensor, "time": time, "value": value })
        });
        write_lines(&folder.join("readings.jsonl"), readings)
    }

    /// Writes `numbers.jsonl`, counting from zero.
    pub fn parity(&self, folder: &Path) -> Result {
        let lines = (0..self.events).map(|number| format!(r#"{{"NUMBER":"{number}"}}"#));
        write_lines(&folder.join("numbers.jsonl"), lines)
    }
}

/// The places of Gira's events. Trips and roads start near the same few squares, so that some trips
/// begin beside a jam.
struct City {
    squares: Vec<geometry::Point>,
    roads: Vec<geometry::Line>,
}

impl City {
    fn new(rng: &mut Rng) -> Self {
        let square_in_lisbon = |_| [-9.16 + 0.06 * rng.f64(), 38.71 + 0.06 * rng.f64()];
        let mut city = Self {
            squares: (0..6).map(square_in_lisbon).collect(),
            roads: Vec::new(),
        };
        city.roads = (0..10).map(|_| city.route(12, rng)).collect();
        city
    }

    fn route(&self, max_vertices: usize, rng: &mut Rng) -> geometry::Line {
        let square = self.squares[rng.usize(..self.squares.len())];
        let start = jitter(square, 0.0008, rng);
        let vertices = rng.usize(2..=max_vertices);
        random_walk(start, vertices, rng)
    }

    /// The geometry of slow traffic along one of the roads. One report in a hundred has none.
    fn traffic(&self, rng: &mut Rng) -> Option<String> {
        let road = &self.roads[rng.usize(..self.roads.len())];
        let line: Vec<_> = road
            .iter()
            .map(|&point| jitter(point, 0.0002, rng))
            .collect();
        (rng.u8(..100) > 0).then(|| ewkb_hex(&line))
    }

    /// A bicycle trip. One in a hundred has no distance.
    fn travel(&self, rng: &mut Rng, id: u64, time: i64) -> Value {
        let as_text = |time: i64| Timestamp::from(time).to_string();
        let route = self.route(40, rng);
        json!({
            "id": id,
            "date_start": as_text(time),
            "date_end": as_text(time + rng.i64(120_000..1_500_000)),
            "station_start": rng.u16(100..500),
            "station_end": rng.u16(100..500),
            "distance": if rng.u8(..100) > 0 { 58 * route.len() } else { 0 },
            "num_vertices": route.len(),
            "geom": ewkb_hex(&route),
        })
    }

    fn jam(&self, rng: &mut Rng, id: u64, time: i64) -> Value {
        json!({
            "id": id,
            "city": "Lisboa",
            "level": rng.u8(1..=5),
            "delay": rng.u16(..600),
            "pub_millis": time,
            "geom": self.traffic(rng),
        })
    }

    fn irregularity(&self, rng: &mut Rng, id: u64, time: i64) -> Value {
        json!({
            "id": id,
            "city": "Lisboa",
            "severity": rng.u8(..=5),
            "detection_date_millis": time,
            "geom": self.traffic(rng),
        })
    }
}

/// Writes IPMA's files for some months of 2018, at three stations.
pub(crate) fn write_weather(folder: &Path, months: RangeInclusive<i8>, rng: &mut Rng) -> Result {
    for (sensor, range) in SENSORS {
        let mut lines = vec!["ANO,MS,DI,HR,1200535,1200579,1210762".to_owned()];
        for month in months.clone() {
            for day in 1..=jiff::civil::date(2018, month, 1).days_in_month() {
                for hour in 0..24 {
                    let [a, b, c] = std::array::from_fn(|_| weather_reading(&range, rng));
                    lines.push(format!("2018,{month},{day},{hour},{a:.1},{b:.1},{c:.1}"));
                }
            }
        }
        write_lines(&folder.join(format!("ipma_{sensor}_2018.csv")), lines)?;
    }
    Ok(())
}

/// A value in the range. One in twenty-five is IPMA's mark for a missing reading.
fn weather_reading(range: &RangeInclusive<f64>, rng: &mut Rng) -> f64 {
    if rng.u8(..25) == 0 {
        return -990.0;
    }
    range.start() + (range.end() - range.start()) * rng.f64()
}

/// Writes a file of lines, and makes its folder if there is none.
fn write_lines(path: &Path, lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Result {
    let write = || -> io::Result<()> {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)?;
        }
        let mut file = BufWriter::new(File::create(path)?);
        for line in lines {
            writeln!(file, "{line}")?;
        }
        file.flush()
    };
    write().map_err(|cause| Error::file("write", path, &cause))
}
