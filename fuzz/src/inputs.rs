//! What comes from users, producers and other nodes.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use tejo::{
    Size, Span, Timestamp,
    cli::App,
    geo::Geometry,
    io::{Document, Endpoint, parse_cell, read, write},
    testkit::TestKit,
};

use crate::{Target, frame::Frame, weather::Weather};

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

/// Nothing is opened: no pipeline is started.
pub(crate) const ENDPOINT: Target = Target {
    seeds: || {
        texts(&[
            "a.csv.gz?delimiter=tab&columns=a,b&dates=day-first&time_zone=Europe/Lisbon&max_record_size=1MiB",
            "amqps://me:p%40ss@[::1]:1/v?queue=q&prefetch=5",
            "kafka://127.0.0.1:1,127.0.0.1:2/t?kafka.a=b",
            "tcp://127.0.0.1:1?greeting=%0A&timeout=1s&listen",
            "s3://bucket/a?retain=7d",
        ])
    },
    run: |data| {
        if let Ok(endpoint) = String::from_utf8_lossy(data).parse::<Endpoint>() {
            let _ = (
                endpoint.to_string(),
                read::<Value>(&endpoint),
                write::<Value>(&endpoint),
            );
        }
    },
};

pub(crate) const VALUE: Target = Target {
    seeds: || {
        let point = [
            &[1, 5, 0, 0, 0, 1, 0, 0, 0, 1, 2, 0, 0, 0, 2, 0, 0, 0][..],
            &[1; 32],
        ]
        .concat();
        let written = [
            "1h30m",
            "64MiB",
            "2018-07-01 08:59:00.012+01:00",
            "3/1/19 12:05p",
            "−1 234,5",
            r#"{"a":[1.5e3,"\u00e9",null]}"#,
        ];
        [texts(&written), vec![point]].concat()
    },
    run: |data| {
        let text = String::from_utf8_lossy(data);
        let _ = (
            text.parse::<Span>().map(|span| span.to_string()),
            text.parse::<Size>().map(|size| size.to_string()),
        );
        let _ = (
            text.parse::<Timestamp>().map(|time| time.to_string()),
            serde_json::from_str::<Timestamp>(&text),
        );
        let _ = (
            parse_cell::<f64>(&text),
            parse_cell::<i64>(&text),
            parse_cell::<Timestamp>(&text),
        );
        let _ = text
            .parse::<Document>()
            .map(|document| serde_json::to_string(&document));
        if let Ok(shape) = Geometry::from_wkb(data).or_else(|_| Geometry::from_hex(&text)) {
            let _ = (
                shape.vertices(),
                shape.equals_within(&shape, 0.1),
                shape.first_point().map(|at| shape.is_near(at, 0.1)),
            );
        }
    },
};

fn weather(input: &[u8]) {
    std::fs::write("in.dat", input).expect("the folder can be written");
    let parameters =
        json!({ "in": "in.dat?dates=month-first&max_record_size=1MB", "out": "out.csv" });
    let test = TestKit::default();
    serde_json::from_value::<Weather>(parameters)
        .expect("they fit")
        .build(&test)
        .expect("it is sound");
    let _ = test.finish();
}

/// A whole file for `weather`: WeatherLink, JSON or CSV, in any encoding.
pub(crate) const INPUT: Target = Target {
    seeds: || {
        texts(&[
            "\t\tTemp\tOut\tWind\tWind\t\t\r\nDate\tTime\tOut\tHum\tSpeed\tDir\tBar\tRain\r\n3/1/19\t12:05a\t77.1\t---\t10.0\tNNW\t29.920\t0.10\r\n",
            "                  Temp   Out\n  Date    Time     Out   Hum     \
             Bar\n------------------------------------\n3/1/19  12:05a    77.1    40  29.920\n",
            "{\"station\":\"a\",\"time\":\"2019-03-01T12:00:05Z\",\"temp_out_f\":77.1}\n",
            "[{\"station\":\"a\",\n\"time\":{\"epochSecond\":5,\"nano\":1},\"humidity\":\"40\"}]",
            "\u{feff}sep=;\nstation;time;rain_in\n\"a\"\"\nb\";2019-03-01 12:00;0,1\n",
        ])
    },
    run: weather,
};

/// Packets get a right CRC, and what is left over follows as it is.
pub(crate) const LOOP2: Target = Target {
    seeds: || vec![vec![1; 200]],
    run: |data| {
        let (bodies, rest) = data.as_chunks::<94>();
        let packet = |body: &[u8; 94]| {
            let packet = [b"LOO", &body[..]].concat();
            [
                &packet[..],
                &crc::Crc::<u16>::new(&crc::CRC_16_XMODEM)
                    .checksum(&packet)
                    .to_be_bytes(),
            ]
            .concat()
        };
        weather(&Vec::from_iter(
            bodies.iter().flat_map(packet).chain(rest.iter().copied()),
        ));
    },
};

pub(crate) const FRAME: Target = Target {
    seeds: || {
        let batch = rmp_serde::to_vec(&("Ready", (1, None::<u64>, [(0, ("in", "a"))])))
            .expect("it can be encoded");
        vec![
            [&[1, 6, 0, 0, 0, 1][..], &[0; 9]].concat(),
            [&batch[1..], &[0; 20]].concat(),
        ]
    },
    run: |mut data| {
        let message = data.to_vec().into();
        let _ = tejo_core::cluster::read_message::<Value>(&message);
        let _ = tejo_core::cluster::read_message::<(
            Document,
            BTreeMap<String, Option<f64>>,
            Vec<()>,
            Geometry,
        )>(&message);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .expect("it needs no resources");
        while runtime
            .block_on(Frame::read(&mut data, 256 << 20, Duration::from_secs(60)))
            .is_ok()
        {}
    },
};
