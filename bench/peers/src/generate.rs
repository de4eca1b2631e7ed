//! Synthetic input. Events come 1,200 a second with up to 40 ms of disorder, or as Nexmark's
//! generator makes them.

use std::{io::Write, path::Path};

use fastrand::Rng;
use nexmark::{
    EventGenerator,
    config::NexmarkConfig,
    event::{Event, EventType},
};
use serde_json::json;

use crate::files::Out;

/// 2018-07-01, 09:00 UTC.
const START: i64 = 1_530_435_600_000;
const WORDS: [&str; 12] = [
    "red", "bicycle", "nearly", "new", "sofa", "with", "câmara", "two", "spare", "tyres", "cash",
    "only",
];

fn clock(rng: &mut Rng, per_second: f64) -> impl FnMut() -> i64 + use<> {
    let mut rng = rng.fork();
    let mut now = START as f64;
    move || {
        now -= (1.0 - rng.f64()).ln() * 1000.0 / per_second;
        now as i64 - rng.i64(0..=40)
    }
}

fn iso(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap())
}

fn words(rng: &mut Rng, most: usize) -> String {
    (0..rng.usize(2..most))
        .map(|_| WORDS[rng.usize(..WORDS.len())])
        .collect::<Vec<_>>()
        .join(" ")
}

/// A multi-line of one line as hex EWKB, which begins at one of a few places.
fn route(rng: &mut Rng, most: u32) -> (u32, String) {
    let count = rng.u32(2..=most);
    let place = f64::from(rng.u8(..6));
    let mut bytes = [
        &[
            1, 5, 0, 0, 0x20, 0xe6, 0x10, 0, 0, 1, 0, 0, 0, 1, 2, 0, 0, 0,
        ][..],
        &count.to_le_bytes(),
    ]
    .concat();
    for step in (0..count).map(f64::from) {
        let point = [
            -9.15 + 0.01 * place + 0.0005 * step,
            38.72 + 0.0002 * step * place,
        ];
        bytes.extend(
            point
                .map(|ordinate| (ordinate + 0.0006 * rng.f64()).to_le_bytes())
                .as_flattened(),
        );
    }
    (count, const_hex::encode_upper(bytes))
}

fn gira(count: u64, folder: &Path, rng: &mut Rng) {
    for name in ["travels", "jams", "irregularities"] {
        let mut out = Out::new(folder, &format!("{name}.jsonl"));
        let mut clock = clock(rng, 400.0);
        for id in 0..count / 3 {
            let time = clock();
            let (vertices, geom) = route(rng, if name == "travels" { 40 } else { 12 });
            let street = words(rng, 4);
            let geom = (rng.u8(..100) > 0).then_some(geom);
            let speed = f64::from(rng.u16(..5000)) / 100.0;
            out.put(&match name {
                "travels" => json!({
                    "id": id, "date_start": iso(time), "date_end": iso(time + rng.i64(0..1_500_000)), "distance": speed * 60.0,
                    "station_start": rng.u16(..500), "station_end": rng.u16(..500), "bike_rfid": format!("{:08X}", rng.u32(..)),
                    "geom": geom, "num_vertices": vertices, "bicycle_type": "E",
                }),
                "jams" => json!({
                    "id": id, "city": "Lisboa", "level": rng.u8(..6), "length": rng.u16(..3000), "type": "NONE", "uuid": rng.u32(..).to_string(),
                    "end_node": street, "speed": speed, "road_type": rng.u8(..8), "delay": rng.u16(..600), "street": street,
                    "pub_millis": time, "geom": geom, "creation_date": iso(time), "last_mod_date": iso(time),
                }),
                _ => json!({
                    "id": id, "n_thumbs_up": rng.u8(..4), "update_date": iso(time), "trend": 1, "city": "Lisboa", "detection_date_millis": time,
                    "type": "Large", "end_node": street, "speed": speed, "seconds": rng.u16(..900), "start_node": street, "street": street,
                    "jam_level": rng.u8(..6), "waze_id": rng.u32(..), "is_highway": rng.bool(), "delay_seconds": rng.u16(..900),
                    "severity": rng.u8(..6), "length": rng.u16(..3000), "update_date_millis": time, "detection_date": iso(time), "geom": geom,
                }),
            });
        }
    }
    for sensor in [
        "humidade_media_ar",
        "precipitacao_total",
        "radiacao_solar",
        "temperatura_media_ar",
        "vento_intensidade_media",
        "vento_rumo_media",
    ] {
        let mut out = Out::new(&folder.join("weather"), &format!("ipma_{sensor}_2018.csv")).0;
        writeln!(out, "ANO,MS,DI,HR,1200535,1200579,1210762").unwrap();
        for hour in 0..365 * 24 {
            let at = jiff::civil::date(2018, 1, 1).at(0, 0, 0, 0)
                + jiff::SignedDuration::from_hours(hour);
            let [a, b, c] = [(); 3].map(|()| {
                if rng.u8(..30) > 0 {
                    f64::from(rng.u16(..900)) / 10.0
                } else {
                    -990.0
                }
            });
            writeln!(
                out,
                "2018,{},{},{},{a:.1},{b:.1},{c:.1}",
                at.month(),
                at.day(),
                at.hour()
            )
            .unwrap();
        }
    }
}

pub fn generate(input: &str, count: u64, folder: &Path) {
    let rng = &mut Rng::with_seed(1);
    match input {
        "gira" => gira(count, folder, rng),
        "solar" | "skewed" => {
            let mut out = Out::new(folder, "readings.jsonl").0;
            let mut clock = clock(rng, 1200.0);
            for _ in 0..count {
                let sensor = if input == "skewed" && rng.bool() {
                    500
                } else {
                    rng.u16(..1000)
                };
                let value = if rng.u8(..30) > 0 {
                    f64::from(rng.u32(..120_000)) / 100.0
                } else {
                    -1.0
                };
                writeln!(
                    out,
                    r#"{{"sensor":"panel-{sensor}","time":{},"value":{value:?}}}"#,
                    clock()
                )
                .unwrap();
            }
        }
        "parity" => {
            let mut out = Out::new(folder, "numbers.jsonl").0;
            (0..count).for_each(|number| writeln!(out, r#"{{"NUMBER":"{number}"}}"#).unwrap());
        }
        // Six in ten are copies, most of them of a recent event.
        "ingest" | "bzip2" => {
            let mut out = Out::new(folder, "events.jsonl");
            let mut firsts = 0_u64;
            for _ in 0..count {
                let back = [0, rng.u64(1..=1000), rng.u64(1..=firsts.max(1))]
                    [[0, 0, 0, 0, 1, 1, 1, 1, 1, 2][rng.usize(..10)]];
                let number = firsts.saturating_sub(back);
                let own = &mut Rng::with_seed(firsts.saturating_sub(back));
                firsts = firsts.max(number + 1);
                out.put(&json!({
                    "event_id": format!("{:032x}", own.u128(..)), "ad_id": own.u32(..), "event_timestamp": iso(START + number as i64 * 1500),
                    "subject": words(own, 8), "body": words(own, 80), "price": f64::from(own.u32(..1_000_000)) / 100.0,
                }));
            }
        }
        "nexmark" | "sellers" => {
            let [mut persons, mut auctions, mut bids] = ["persons", "auctions", "bids"]
                .map(|name| Out::new(folder, &format!("{name}.jsonl")));
            let all = EventGenerator::new(NexmarkConfig {
                base_time: START as u64,
                ..NexmarkConfig::default()
            });
            // 92 % of the events are bids, which the queries about sellers do not read.
            let kinds = if input == "sellers" {
                &[EventType::Person, EventType::Auction][..]
            } else {
                &[EventType::Bid]
            };
            let of_kind = |kind: &EventType| {
                let share = match kind {
                    EventType::Person => 1,
                    EventType::Auction => 3,
                    EventType::Bid => 46,
                };
                all.clone()
                    .with_type_filter(*kind)
                    .take((count * share / 50) as usize)
            };
            for event in kinds.iter().flat_map(of_kind) {
                match event {
                    Event::Person(person) => persons.put(&person),
                    Event::Auction(auction) => auctions.put(&auction),
                    Event::Bid(bid) => bids.put(&bid),
                }
            }
        }
        _ => panic!("there is no input {input}"),
    }
}
