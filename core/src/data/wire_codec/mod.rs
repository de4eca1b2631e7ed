//! The form in which records go from one node to another.
//!
//! It describes itself, as it must for `serde_json::Value`, untagged enums, `flatten` and skipped
//! fields. Unlike the MessagePack of checkpoints, it spells the name of a field or variant once in
//! a batch and then gives a one-byte number, has numbers at fixed widths, and tells `Some(None)`
//! from `None`.
//!
//! A value begins with a tag. Lengths and numbers are little-endian. Sequences and maps end with
//! [`END`].

mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

/// Each is the first of a range whose tags hold a small number: the value, the text's length, or
/// the name's.
const SMALL: u8 = 0x00;
const SHORT_TEXT: u8 = 0x40;
const EARLY_NAME: u8 = 0x80;

const UNIT: u8 = 0xe0;
const NONE: u8 = 0xe1;
const SOME: u8 = 0xe2;
const FALSE: u8 = 0xe3;
const TRUE: u8 = 0xe4;
const U16: u8 = 0xe5;
const U32: u8 = 0xe6;
const U64: u8 = 0xe7;
const U128: u8 = 0xe8;
const I32: u8 = 0xe9;
const I64: u8 = 0xea;
const I128: u8 = 0xeb;
const F32: u8 = 0xec;
const F64: u8 = 0xed;
/// A length of four bytes follows.
const TEXT: u8 = 0xee;
const BYTES: u8 = 0xef;
/// Text, which gets the next number.
const NEW_NAME: u8 = 0xf0;
const LATE_NAME: u8 = 0xf1;
const SEQUENCE: u8 = 0xf2;
const MAP: u8 = 0xf3;
/// A name and a value. A variant that holds nothing is its name alone.
const VARIANT: u8 = 0xf4;
const END: u8 = 0xf5;

/// It is small, so that results stay in registers.
#[derive(Debug)]
pub(crate) struct CodecError(Box<Box<str>>);

impl std::fmt::Display for CodecError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CodecError {}

impl serde::ser::Error for CodecError {
    #[cold]
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(Box::new(message.to_string().into()))
    }
}

impl serde::de::Error for CodecError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        serde::ser::Error::custom(message)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, net::IpAddr, time::Duration};

    use serde::{Deserialize, Serialize, de::IgnoredAny};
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

    #[track_caller]
    fn comes_back<T: Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug>(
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
        comes_back(plain.clone());
        comes_back([
            Tagged::Empty,
            Tagged::Full {
                inner: plain.clone(),
                maybe: Some(0),
            },
        ]);
        comes_back([Adjacent::Empty, Adjacent::Full(0.1)]);
        comes_back(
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
        comes_back([
            Flat {
                skipped: None,
                rest: rest.clone(),
            },
            Flat {
                skipped: Some(None),
                rest,
            },
        ]);
        comes_back((
            Marker,
            (),
            u128::MAX,
            i128::MIN,
            5_u128,
            [63_u64, 64, 65_536, 1 << 32],
            i64::from(i32::MIN) - 1,
            Some(Value::Null),
        ));
        comes_back((
            bytes::Bytes::from_static(b"\xff\0"),
            "::1".parse::<IpAddr>().unwrap(),
            BTreeMap::from([((1, 2), Plain::Unit)]),
        ));
    }

    #[test]
    fn a_name_is_spelt_once_however_many_there_are_and_nesting_is_limited() {
        #[derive(Debug, PartialEq, Deserialize)]
        struct Wide(BTreeMap<String, usize>);
        impl Serialize for Wide {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                static NAMES: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
                    (100..300).map(|number| format!("field{number}")).collect()
                });
                let mut fields = serializer.serialize_struct("Wide", 200)?;
                NAMES.iter().try_for_each(|name| {
                    serde::ser::SerializeStruct::serialize_field(&mut fields, name, &self.0[name])
                })?;
                serde::ser::SerializeStruct::end(fields)
            }
        }
        let size = comes_back(Wide(
            (100..300)
                .map(|number| (format!("field{number}"), number % 60))
                .collect(),
        ));
        assert_eq!(size, 6 + 200 * (1 + 9 + 1) + 96 * 2 + 104 * 6);
        assert!(
            read::<Value>(&[SEQUENCE; 100_000], 1)
                .unwrap_err()
                .to_string()
                .contains("nested")
        );
    }
}
