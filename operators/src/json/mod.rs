//! JSON as fast as records need it. Both directions give what `serde_json` gives, and leave to it all that is rare.

pub(crate) mod read;
mod write;

pub(crate) use write::{Verbatim, takes_verbatim, write_json, write_verbatim};

const ONES: u64 = u64::MAX / 255;

#[inline(always)]
fn is_special(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < b' ')
}

/// Where the first quote, backslash or control character is, or else the length.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    while let Some(word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
        let found = (below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1) | below(word, b' ')) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
        if at == 32 {
            at += plain_blocks(&bytes[at..]);
        }
    }
    at + bytes[at..].iter().take_while(|byte| !is_special(**byte)).count()
}

/// How many bytes are in whole blocks with nothing special. The compiler makes vector instructions of this.
#[inline(never)]
fn plain_blocks(bytes: &[u8]) -> usize {
    let is_plain = |block: &&[u8; 32]| block.iter().fold(0, |found, byte| found | u8::from(is_special(*byte))) == 0;
    32 * bytes.as_chunks().0.iter().take_while(is_plain).count()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;
    use serde::{Deserialize, Serialize, de::DeserializeOwned};
    use serde_json::{Value, json, value::RawValue};

    use super::*;
    use crate::Shared;

    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    enum Choice {
        Unit,
        Wrapped(u8),
        Pair(i8, char),
        Named { at: Option<bool> },
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Wrapper(u16);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Record {
        #[serde(rename = "a \"b\"")]
        text: String,
        small: f32,
        pair: (i64, Wrapper),
        choices: Vec<Choice>,
        by_number: Option<BTreeMap<i32, ()>>,
        wide: Option<u128>,
        any: Value,
    }

    fn text(rng: &mut Rng) -> String {
        let rare = rng.u8(1..100);
        (0..rng.usize(..100))
            .map(|_| if rng.u8(..rare) > 0 { 'x' } else { ['"', '\\', '\n', '\u{1f}', 'é', '😀', '/'][rng.usize(..7)] })
            .collect()
    }

    fn value(rng: &mut Rng, depth: u8) -> Value {
        match rng.u8(..if depth < 3 { 9 } else { 7 }) {
            0 => [Value::Null, true.into(), false.into()][rng.usize(..3)].clone(),
            1 => (rng.i64(..) >> rng.u8(..64)).into(),
            2 => (rng.u64(..) >> rng.u8(..64)).into(),
            3 => f64::from_bits(rng.u64(..)).into(),
            4 | 5 => ((rng.i64(..) >> rng.u8(..64)) as f64 / 10_f64.powi(rng.i32(0..24))).into(),
            6 => text(rng).into(),
            7 => (0..rng.u8(..4)).map(|_| value(rng, depth + 1)).collect(),
            _ => (0..rng.u8(..4)).map(|_| (text(rng), value(rng, depth + 1))).collect(),
        }
    }

    #[track_caller]
    fn written(value: &impl Serialize) -> String {
        let mut out = Vec::new();
        write_json(&mut out, value).unwrap();
        assert_eq!(str::from_utf8(&out).unwrap(), serde_json::to_string(value).unwrap());
        String::from_utf8(out).unwrap()
    }

    /// Says whether the quick way took it.
    #[track_caller]
    fn agrees<T: DeserializeOwned + std::fmt::Debug>(line: &str) -> bool {
        let Some((quick, end)) = read::line::<T>(line, 0) else { return false };
        assert_eq!(
            format!("{:?}", Some(quick)),
            format!("{:?}", serde_json::from_str::<T>(&line[..end]).ok()),
            "{line}"
        );
        true
    }

    #[test]
    fn both_directions_agree_with_serde_json_and_damage_is_never_taken() {
        let rng = &mut Rng::with_seed(1);
        for _ in 0..3000 {
            let choices = [Choice::Unit, Choice::Wrapped(1), Choice::Pair(-1, '"'), Choice::Named { at: None }];
            let record = Record {
                text: text(rng),
                small: rng.f32(),
                pair: (rng.i64(..) >> 8, Wrapper(7)),
                choices: choices[..rng.usize(..5)].to_vec(),
                by_number: (rng.u8(..5) == 0).then(|| [(-1, ())].into()),
                wide: (rng.u8(..5) == 0).then_some(u128::MAX),
                any: value(rng, 0),
            };
            let line = written(&record);
            let is_common = record.choices.len() < 2 && record.by_number.is_none() && record.wide.is_none();
            assert!(agrees::<Record>(&line) || !is_common, "{line}");
            assert!(agrees::<Value>(&line.replace("\":", "\" : ")) && agrees::<serde::de::IgnoredAny>(&line));
            for _ in 0..10 {
                let (mut damaged, at) = (line.clone().into_bytes(), rng.usize(..line.len()));
                damaged.splice(at..at + rng.usize(..2), rng.choice(*b"\"\\,:{}[]-+.e0 \n\tn").filter(|_| rng.bool()));
                let damaged = String::from_utf8_lossy(&damaged);
                let _ =
                    (agrees::<Record>(&damaged), agrees::<Value>(&damaged), agrees::<serde::de::IgnoredAny>(&damaged));
            }
        }
        for odd in
            ["-0", "-0.0", "01", "1.", "1e999", "1E+2", "-", "18446744073709551616", "-9223372036854775809", "0.1e-400"]
        {
            let _ =
                (agrees::<Value>(odd), agrees::<f32>(odd), agrees::<f64>(odd), agrees::<i64>(odd), agrees::<u128>(odd));
        }
        assert!(!agrees::<Value>(&"[".repeat(100_000)) && !agrees::<Box<RawValue>>("{}"));
    }

    #[test]
    fn shared_values_raw_values_and_odd_keys_are_written_as_serde_json_writes_them() {
        #[derive(Serialize)]
        struct Row {
            nested: Shared<Value>,
            #[serde(flatten)]
            flat: Shared<Value>,
            bytes: Shared<bytes::Bytes>,
            raw: Box<RawValue>,
            keys: (BTreeMap<bool, f64>, BTreeMap<Choice, ()>),
        }
        let (part, raw) = (Shared::new(json!({ "a": "\n" })), RawValue::from_string("[1, \"\\n\"]".into()).unwrap());
        let keys = ([(true, f64::NAN)].into(), [(Choice::Unit, ())].into());
        written(&Row { nested: part.clone(), flat: part, bytes: Shared::new(vec![1, 2].into()), raw, keys });
        assert!(write_json(&mut Vec::new(), &BTreeMap::from([((1, 2), 3)])).is_err());
    }
}
