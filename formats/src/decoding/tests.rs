//! What `strict` and `time_format` do to single records of each format.

use serde::{Deserialize, de::DeserializeOwned};
use tejo_core::{Timestamp, engine::TimeParseOptions};

use super::{csv::CsvDecoder, json, mode::ReadMode, parse_cell, text};
use crate::{framing::csv::header::CsvHeader, shape::RecordShape, text::number::DecimalStyle};

const BECAUSE_OF_STRICT: &str = "refused because of `strict`";

#[derive(Debug, PartialEq, Deserialize)]
struct Row {
    count: i64,
    level: Option<f64>,
    on: Option<bool>,
    time: Option<Timestamp>,
    tags: Option<Vec<u8>>,
}

fn in_mode<R>(is_strict: bool, work: impl FnOnce(ReadMode) -> R) -> R {
    let options = TimeParseOptions {
        is_strict,
        ..TimeParseOptions::default()
    };
    let decimal = DecimalStyle::Unknown;
    options.apply(|| work(ReadMode { is_strict, decimal }))
}

fn from_json(line: &[u8], mode: ReadMode) -> Result<Option<Row>, String> {
    mode.run(|mode| json::decode(line, mode))
}

fn from_csv<T: DeserializeOwned + 'static>(
    columns: &str,
    row: &str,
    mode: ReadMode,
) -> Result<Option<T>, String> {
    let columns: Vec<_> = columns.split(';').map(String::from).collect();
    let header = CsvHeader::given(&columns, &[], b";");
    CsvDecoder::new(&header, RecordShape::of::<T>(), mode).decode(row.as_bytes())
}

#[track_caller]
fn assert_only_lenient<R>(named: &str, decode: impl Fn(ReadMode) -> Result<R, String>) {
    assert_eq!(in_mode(false, &decode).err(), None);
    let reason = in_mode(true, &decode).err().expect(named);
    assert!(reason.contains(named), "{reason}");
    assert!(reason.contains(BECAUSE_OF_STRICT), "{reason}");
}

#[test]
fn strict_json_is_what_serde_json_takes() {
    for (line, named) in [
        (r#"{"count": "(7)"}"#, "field `count`"),
        (r#"{"count": 7.0}"#, "field `count`"),
        (r#"{"Count": 7}"#, "missing field `count`"),
        (r#"{"count": 7, "tags": ["1"]}"#, "field `tags[0]`"),
        (r#"{"count": 7, "time": "Jul 1, 2018"}"#, "field `time`"),
        (
            r#"{"count": 7, "time": {"epochSecond": 1}}"#,
            "field `time`",
        ),
        (r#"{"count": 7,}"#, "trailing comma"),
        (r#"{"count": 7},"#, "trailing characters"),
        ("// a comment", "expected value"),
    ] {
        assert_only_lenient(named, |mode| from_json(line.as_bytes(), mode));
    }
    let latin1 = b"{\"count\": 7, \"note\": \"\xe9\"}";
    assert_only_lenient("not UTF-8", |mode| from_json(latin1, mode));
    assert_eq!(in_mode(true, |mode| from_json(b" \r\n", mode)), Ok(None));
}

#[test]
fn strict_cells_are_what_rust_parses() {
    for (columns, row, named) in [
        ("count", "(7)", "field `count`"),
        ("count", " 7", "field `count`"),
        ("count", "12.0", "field `count`"),
        ("Count", "7", "missing field `count`"),
        ("count;level", "7;1,5", "field `level`"),
        ("count;level", "7;NULL", "field `level`"),
        ("count;level", "7;NaN", "field `level`"),
        ("count;on", "7;yes", "field `on`"),
        ("count;time", "7;2018-07-01 08:59", "field `time`"),
        ("count;tags", r#"7;["1"]"#, "field `tags`"),
    ] {
        assert_only_lenient(named, |mode| from_csv::<Row>(columns, row, mode));
    }
    assert_only_lenient("`7-`", |mode| {
        mode.run(|mode| text::decode::<i64>(b"7-\n", mode))
    });
    assert_only_lenient("`n/a`", |_| parse_cell::<Option<f64>>("n/a"));
}

#[test]
fn clean_input_is_read_alike_in_both_modes() {
    let expected = Ok(Some(Row {
        count: -7,
        level: None,
        on: Some(true),
        time: Some(Timestamp::from_millis(1_530_435_540_000)),
        tags: Some(vec![1, 2]),
    }));
    let line = br#"{"count": -7, "on": true, "time": 1530435540000, "tags": [1, 2]}"#;
    let columns = "count;level;time;tags;on";
    let row = "-7;;2018-07-01T09:59:00+01:00;[1,2];true\r\n";
    for is_strict in [false, true] {
        assert_eq!(in_mode(is_strict, |mode| from_json(line, mode)), expected);
        assert_eq!(
            in_mode(is_strict, |mode| from_csv(columns, row, mode)),
            expected
        );
    }
}

#[test]
fn strict_is_not_blamed_for_what_no_mode_takes() {
    for row in ["many;", "7;01/02/2024"] {
        let (reason, is_ambiguous) = in_mode(true, |mode| {
            let reason = from_csv::<Row>("count;time", row, mode).unwrap_err();
            (reason, TimeParseOptions::take_ambiguity())
        });
        assert!(!reason.contains(BECAUSE_OF_STRICT), "{reason}");
        assert!(!is_ambiguous, "{row}");
    }
}

#[test]
fn digits_under_a_time_format_never_become_an_epoch_number() {
    let options = TimeParseOptions {
        pattern: Some("%Y%m%d".into()),
        ..TimeParseOptions::default()
    };
    let mode = ReadMode {
        is_strict: false,
        decimal: DecimalStyle::Unknown,
    };
    let decode = |row| options.apply(|| from_csv::<Row>("count;level;time", row, mode));

    // `n/a` makes the record need its second attempt.
    let time = decode("7;n/a;20240102").unwrap().unwrap().time.unwrap();
    assert_eq!(time.to_string(), "2024-01-02T00:00:00.000Z");
    let reason = decode("7;1;20241399").unwrap_err();
    assert!(reason.contains("field `time`"), "{reason}");
}
