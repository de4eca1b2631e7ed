//! The `weather` app on each of its formats.

use std::io::Write;

use serde_json::{Value, json};

use crate::{sockets::listener, support::*};

fn rows(scratch: &Scratch, flags: &str) -> Vec<Value> {
    scratch.run(
        &format!("run weather --out out.jsonl --dead-letters dead.jsonl {flags}"),
        0,
    );
    scratch.json("out.jsonl")
}

#[track_caller]
fn assert_has(row: &Value, want: Value) {
    for (name, value) in want.as_object().unwrap().iter() {
        assert_eq!(row.get(name), Some(value), "{name} of {row}");
    }
}

#[test]
fn json_readings_become_metric() {
    let scratch = Scratch::new();
    let lines = [
        json!({ "station": "MAS", "time": "2019-03-01T12:00:05Z", "temp_out_f": 77.1 }),
        json!({ "station": "MAS", "time": 5, "humidity": 40, "pressure_inhg": 29.92, "wind_speed_mph": 10, "rain_in": 0.1 }),
        json!({ "station": "MAS", "time": 6, "temp_out_f": 3276.7 }),
        json!({ "station": "MAS", "time": 7, "wind_speed": 3 }),
        json!({ "time": 8 }),
    ];
    scratch.write("in.jsonl", lines.map(|line| format!("{line}\n")).concat());
    let rows = rows(&scratch, "--in in.jsonl");
    let temperature = json!({ "f": 77.1, "c": 25.1, "k": 298.2, "r": 536.8 });
    assert_has(
        &rows[0],
        json!({ "station": "MAS", "time": 1_551_441_605_000_i64, "temperature": temperature, "humidity_pct": null }),
    );
    assert_has(
        &rows[1],
        json!({ "temperature": null, "humidity_pct": 40.0, "pressure_hpa": 1013.2, "wind_speed_ms": 4.5, "rain_mm": 2.5 }),
    );
    assert_eq!(rows.len(), 2);
    assert_says(
        scratch.text("dead.jsonl"),
        &["no air temperature", "--units us", "--station"],
    );
}

#[test]
fn an_export_with_tabs_takes_its_units_and_dates_from_flags() {
    let scratch = Scratch::new();
    let head = "\t\tTemp\tOut\tWind\tWind\t\t\tArc.\r\nDate\tTime\tOut\tHum\tSpeed\tDir\tBar  \
         \tRain\tInt.\r\n";
    let body = "3/1/19\t12:05a\t77.1\t---\t10.0\tNNW\t29.920\t0.10\t5\r\n3/1/19\t12:05p\t---\t40\t0.0\t---\t------\t0.00\t5\r\n";
    scratch.write(
        "in.txt",
        [head, body, head, "3/1/19\t1:00p\t70\r\n"].concat(),
    );
    assert_says(
        scratch.run("run weather --in in.txt --out -", 1),
        &["in.txt:3", "3/1/19", "--dates month-first"],
    );
    let rows = rows(
        &scratch,
        "--in in.txt --dates month-first --time-zone America/New_York --units us --wind-unit \
         knots --station MAS",
    );
    assert_has(
        &rows[0],
        json!({ "station": "MAS", "time": 1_551_416_700_000_i64, "wind_speed_ms": 5.1, "wind_dir_deg": 337.5, "rain_mm": 2.5 }),
    );
    assert_has(
        &rows[1],
        json!({ "time": 1_551_459_900_000_i64, "temperature": null, "pressure_hpa": null, "other": { "arc_int": 5.0 } }),
    );
    assert_eq!(
        (rows.len(), &rows[0]["temperature"]["c"]),
        (2, &json!(25.1))
    );
    assert_says(scratch.text("dead.jsonl"), &["\"line\":7", "cut short"]);

    let before = scratch.run("run weather --in in.txt --out - --dates day-first", 0);
    scratch.write(
        "in.txt",
        format!(
            "Export\n{}",
            scratch
                .text("in.txt")
                .replace('\t', ";")
                .replace("77.1", "\"77,1\"")
        ),
    );
    let after = scratch.run("run weather --in in.txt --out - --dates day-first", 0);
    assert!(after.lines().take(2).eq(before.lines().take(2)), "{after}");
}

fn packet(tenths_f: i16) -> Vec<u8> {
    let mut packet = [&b"LOO\0\x01"[..], &[0xff, 0x7f].repeat(45), b"\n\r"].concat();
    packet[12..14].copy_from_slice(&tenths_f.to_le_bytes());
    let bit = |crc: u16, _| (crc << 1) ^ if crc >> 15 == 1 { 0x1021 } else { 0 };
    let crc = packet.iter().fold(0, |crc: u16, byte| {
        (0..8).fold(crc ^ (u16::from(*byte) << 8), bit)
    });
    [&packet[..], &crc.to_be_bytes()].concat()
}

#[test]
fn packets_from_a_socket_are_found_again_after_damage() {
    let scratch = Scratch::new();
    let (console, url) = listener();
    let mut damaged = packet(3);
    damaged[40] ^= 1;
    let bytes = [
        &b"\n\r\x06"[..],
        &packet(-405),
        &damaged,
        &packet(4)[..50],
        &packet(613),
        b"\x06",
        &packet(32_767),
    ]
    .concat();
    let sender = std::thread::spawn(move || {
        let mut stream = console.accept().unwrap().0;
        stream.set_nodelay(true).unwrap();
        for piece in bytes.chunks(7) {
            stream.write_all(piece).unwrap();
        }
    });
    let degrees: Vec<_> = rows(&scratch, &format!("--in {url} --state-dir state"))
        .iter()
        .map(|row| row["temperature"]["f"].as_f64())
        .collect();
    sender.join().unwrap();
    assert_eq!(degrees, [Some(-40.5), Some(61.3), None]);
    assert_says(
        scratch.text("dead.jsonl"),
        &["CRC is wrong", "50 bytes are no packet"],
    );
    assert_eq!(scratch.json("dead.jsonl").len(), 2);
}

#[test]
fn the_davis_samples_give_their_facts() {
    let (Some(folder), scratch) = (outside_data("davis"), Scratch::new()) else {
        return;
    };
    let export = rows(
        &scratch,
        &format!(
            "--units metric --in {}",
            folder.join("weatherlink_export.txt").display()
        ),
    );
    assert!(
        export
            .iter()
            .map(|row| row["time"].as_i64().unwrap())
            .eq((0..21).map(|step| 1_478_649_900_000 + step * 300_000))
    );
    assert_has(
        &export[0],
        json!({ "pressure_hpa": 1008.2, "temp_inside_c": 21.5, "wind_gust_ms": 0.9, "wind_dir_deg": 135.0 }),
    );
    // Of 42 fields, two are the time. A record has a station, a time, `other`, and one measure that
    // exports lack.
    let fields = |row: &Value| {
        [row, &row["other"]]
            .map(|part| {
                part.as_object()
                    .unwrap()
                    .values()
                    .cloned()
                    .collect::<Vec<_>>()
            })
            .concat()
    };
    assert!(
        export
            .iter()
            .all(|row| fields(row).len() == 40 + 4 && row["temperature"].is_null())
    );
    assert_eq!(
        export
            .iter()
            .flat_map(fields)
            .filter(Value::is_null)
            .count(),
        345 + 21
    );

    let packets = rows(
        &scratch,
        &format!("--in {}", folder.join("sample-loop2-data.bin").display()),
    );
    assert_eq!(
        (packets.len(), scratch.text("dead.jsonl")),
        (15, String::new())
    );
    assert_eq!(
        (&packets[0]["temperature"]["f"], &packets[0]["pressure_hpa"]),
        (&json!(61.3), &json!(1014.6))
    );
}
