//! Seeded, synthetic input for the apps. It resembles real data in shape and size, and in nothing
//! else.

use std::{
    f64::consts::TAU,
    fs::File,
    io::{self, BufWriter, Write},
    ops::RangeInclusive,
    path::Path,
    sync::Arc,
};

use fastrand::Rng;
use serde_json::{Value, json};
use tejo::{Error, Result, Timestamp};

/// A summer morning in 2018, half a minute before the hour, so that a run soon needs another hour's
/// weather.
const START: i64 = 1_531_295_970_000;

const SENSORS: [(&str, f64, f64); 6] = [
    ("humidade_media_ar", 40.0, 95.0),
    ("precipitacao_total", 0.0, 0.4),
    ("radiacao_solar", 0.0, 3400.0),
    ("temperatura_media_ar", 15.0, 31.0),
    ("vento_intensidade_media", 0.0, 9.0),
    ("vento_rumo_media", 0.0, 360.0),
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
    numbers: std::ops::Range<u64>,
    clock: f64,
    /// The mean, in milliseconds.
    gap: f64,
    disorder: i64,
    record: Arc<Record>,
}

type Record = dyn Fn(&mut Rng, u64, i64) -> Value + Send + Sync;

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let number = self.numbers.next()?;
        self.clock -= self.gap * (1.0 - self.rng.f64()).ln();
        let time = self.clock as i64 - self.rng.i64(0..=self.disorder);
        Some((self.record)(&mut self.rng, number, time))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.numbers.size_hint()
    }
}

type Line = Vec<[f64; 2]>;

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

    /// Number `stream` of `streams`, whose records `record` makes from a number and a time.
    fn stream(
        &self,
        (stream, streams): (u64, u64),
        record: impl Fn(&mut Rng, u64, i64) -> Value + Send + Sync + 'static,
    ) -> Events {
        Events {
            rng: Rng::with_seed(self.seed.wrapping_mul(streams).wrapping_add(stream)).fork(),
            numbers: 0..self.events / streams + u64::from(stream < self.events % streams),
            clock: START as f64,
            gap: 1000.0 * streams as f64 / self.rate,
            disorder: self.disorder,
            record: Arc::new(record),
        }
    }

    /// Travels, jams and irregularities.
    pub fn gira_events(&self) -> [Events; 3] {
        let rng = &mut Rng::with_seed(self.seed);
        let squares: Vec<_> = (0..6)
            .map(|_| [-9.16 + 0.06 * rng.f64(), 38.71 + 0.06 * rng.f64()])
            .collect();
        let route = move |rng: &mut Rng, longest| {
            let start = jitter(squares[rng.usize(..squares.len())], 0.0008, rng);
            wander(start, rng.usize(2..=longest), rng)
        };
        let roads: Vec<_> = (0..10).map(|_| route(rng, 12)).collect();
        let queue = move |rng: &mut Rng| {
            let road: Line = roads[rng.usize(..roads.len())]
                .iter()
                .map(|&point| jitter(point, 0.0002, rng))
                .collect();
            (rng.u8(..100) > 0).then(|| ewkb(&road))
        };
        let text = |time: i64| Timestamp::from(time).to_string();

        let travels = self.stream((0, 3), move |rng, id, time| {
            let route = route(rng, 40);
            json!({
                "id": id, "date_start": text(time), "date_end": text(time + rng.i64(120_000..1_500_000)),
                "station_start": rng.u16(100..500), "station_end": rng.u16(100..500),
                "distance": if rng.u8(..100) > 0 { 58 * route.len() } else { 0 },
                "num_vertices": route.len(), "geom": ewkb(&route),
            })
        });
        let jammed = queue.clone();
        let jams = self.stream((1, 3), move |rng, id, time| {
            json!({ "id": id, "city": "Lisboa", "level": rng.u8(1..=5), "delay": rng.u16(..600), "pub_millis": time, "geom": jammed(rng) })
        });
        let irregularities = self.stream((2, 3), move |rng, id, time| {
            json!({ "id": id, "city": "Lisboa", "severity": rng.u8(..=5), "detection_date_millis": time, "geom": queue(rng) })
        });
        [travels, jams, irregularities]
    }

    /// Writes `travels.jsonl`, `jams.jsonl`, `irregularities.jsonl` and the folder `weather`.
    pub fn gira(&self, folder: &Path) -> Result {
        for (name, events) in crate::gira::INPUTS.into_iter().zip(self.gira_events()) {
            write_lines(&folder.join(format!("{name}.jsonl")), events)?;
        }
        weather(
            &folder.join("weather"),
            7..=7,
            &mut Rng::with_seed(self.seed),
        )
    }

    /// Writes `readings.jsonl` from so many sensors. About one value in thirty is a fault.
    pub fn solar(&self, folder: &Path, sensors: u32) -> Result {
        let readings = self.stream((0, 1), move |rng, _, time| {
            let value = if rng.u8(..30) > 0 { f64::from(rng.u32(..120_000)) / 100.0 } else { -1.0 };
            json!({ "sensor": format!("roof-{}", rng.u32(..sensors)), "time": time, "value": value })
        });
        write_lines(&folder.join("readings.jsonl"), readings)
    }

    /// Writes `numbers.jsonl`, counting from zero.
    pub fn parity(&self, folder: &Path) -> Result {
        write_lines(
            &folder.join("numbers.jsonl"),
            (0..self.events).map(|number| format!(r#"{{"NUMBER":"{number}"}}"#)),
        )
    }
}

fn write_lines(path: &Path, mut lines: impl Iterator<Item = impl std::fmt::Display>) -> Result {
    let mut write = || -> io::Result<()> {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut file = BufWriter::new(File::create(path)?);
        lines.try_for_each(|line| writeln!(file, "{line}"))?;
        file.flush()
    };
    write().map_err(|cause| Error::file("write", path, &cause))
}

/// Some months of 2018 at three stations.
pub(crate) fn weather(folder: &Path, months: RangeInclusive<i8>, rng: &mut Rng) -> Result {
    let days = months.flat_map(|month| {
        (1..=jiff::civil::date(2018, month, 1).days_in_month()).map(move |day| (month, day))
    });
    SENSORS.into_iter().try_for_each(|(sensor, low, high)| {
        let rows = days
            .clone()
            .flat_map(|day| (0..24).map(move |hour| (day, hour)))
            .map(|((month, day), hour)| {
                let [a, b, c] = [(); 3].map(|()| {
                    if rng.u8(..25) > 0 {
                        low + (high - low) * rng.f64()
                    } else {
                        -990.0
                    }
                });
                format!("2018,{month},{day},{hour},{a:.1},{b:.1},{c:.1}")
            });
        let header = "ANO,MS,DI,HR,1200535,1200579,1210762".to_owned();
        write_lines(
            &folder.join(format!("ipma_{sensor}_2018.csv")),
            std::iter::once(header).chain(rows),
        )
    })
}

fn jitter(point: [f64; 2], by: f64, rng: &mut Rng) -> [f64; 2] {
    point.map(|ordinate| ordinate + by * (2.0 * rng.f64() - 1.0))
}

fn wander(start: [f64; 2], vertices: usize, rng: &mut Rng) -> Line {
    let mut heading = TAU * rng.f64();
    let step = |&[x, y]: &[f64; 2]| {
        heading += rng.f64() - 0.5;
        Some([x + 0.0006 * heading.cos(), y + 0.0006 * heading.sin()])
    };
    std::iter::successors(Some(start), step)
        .take(vertices)
        .collect()
}

/// A MultiLineString of one line with SRID 4326, little-endian.
fn ewkb(line: &Line) -> String {
    let mut bytes = vec![1];
    bytes.extend(
        [0x2000_0005_u32, 4326, 1]
            .map(u32::to_le_bytes)
            .as_flattened(),
    );
    bytes.push(1);
    bytes.extend([2, line.len() as u32].map(u32::to_le_bytes).as_flattened());
    bytes.extend(
        line.as_flattened()
            .iter()
            .flat_map(|ordinate| ordinate.to_le_bytes()),
    );
    const_hex::encode_upper(bytes)
}
