use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use serde::{Deserialize, Serialize, de::IgnoredAny, ser::SerializeStruct};
use serde_json::{Value, json};

use super::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Plain {
    Unit,
    Wrapped(Option<()>),
    Pair(i8, char),
    Named { at: Duration },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Empty,
    Full {
        inner: Vec<Plain>,
        maybe: Option<u8>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t", content = "c")]
enum Adjacent {
    Empty,
    Full(f32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(i64),
    Other(Plain),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flat {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skipped: Option<Option<u8>>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

/// Checks that two copies of `value` are read back, that every truncation is an error, and that
/// damage causes no panic. Returns the encoded size.
#[track_caller]
fn assert_round_trip<T: Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug>(
    value: T,
) -> usize {
    let mut bytes = Vec::new();
    write(&mut bytes, &[&value, &value]).unwrap();
    assert_eq!(
        read::<T>(&bytes, 2).unwrap().iter().collect::<Vec<_>>(),
        [&value; 2]
    );
    read::<IgnoredAny>(&bytes, 2).unwrap();
    assert!((0..bytes.len()).all(|end| read::<T>(&bytes[..end], 2).is_err()));

    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut damaged = bytes.clone();
        damaged[rng.usize(..bytes.len())] = rng.u8(..);
        let _ = read::<T>(&damaged, 2);
    }
    bytes.len()
}

#[test]
fn all_that_serde_can_say_comes_back_and_damage_does_not_panic() {
    let plain = vec![
        Plain::Unit,
        Plain::Wrapped(Some(())),
        Plain::Wrapped(None),
        Plain::Pair(-1, 'ç'),
        Plain::Named { at: Duration::MAX },
    ];
    assert_round_trip(plain.clone());
    assert_round_trip([
        Tagged::Empty,
        Tagged::Full {
            inner: plain.clone(),
            maybe: Some(0),
        },
    ]);
    assert_round_trip([Adjacent::Empty, Adjacent::Full(0.1)]);
    assert_round_trip(
        plain
            .iter()
            .cloned()
            .map(Untagged::Other)
            .chain([Untagged::Number(-7), Untagged::Text("x".repeat(70))])
            .collect::<Vec<_>>(),
    );
    let rest = BTreeMap::from([(
        "a".to_owned(),
        json!({ "b": [null, 1, -1, 0.5, u64::MAX, i64::MIN, "", true] }),
    )]);
    assert_round_trip([
        Flat {
            skipped: None,
            rest: rest.clone(),
        },
        Flat {
            skipped: Some(None),
            rest,
        },
    ]);
    assert_round_trip((
        Marker,
        (),
        u128::MAX,
        i128::MIN,
        5_u128,
        [63_u64, 64, 65_536, 1 << 32],
        i64::from(i32::MIN) - 1,
        Some(Value::Null),
    ));
    assert_round_trip((
        bytes::Bytes::from_static(b"\xff\0"),
        "::1".parse::<IpAddr>().unwrap(),
        BTreeMap::from([((1, 2), Plain::Unit)]),
    ));
}

#[test]
fn a_name_is_spelt_once_however_many_there_are() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Wide(BTreeMap<String, usize>);
    impl Serialize for Wide {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            static NAMES: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
                (100..300).map(|number| format!("field{number}")).collect()
            });
            let mut fields = serializer.serialize_struct("Wide", 200)?;
            for name in NAMES.iter() {
                fields.serialize_field(name, &self.0[name])?;
            }
            fields.end()
        }
    }
    let size = assert_round_trip(Wide(
        (100..300)
            .map(|number| (format!("field{number}"), number % 60))
            .collect(),
    ));
    assert_eq!(size, 6 + 200 * (1 + 9 + 1) + 96 * 2 + 104 * 6);
}

#[test]
fn nesting_is_limited() {
    let error = read::<Value>(&[SEQUENCE; 100_000], 1).unwrap_err();
    assert!(error.to_string().contains("nested"));
}
