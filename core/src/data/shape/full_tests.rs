use std::{collections::HashMap, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::*;
use crate::data::{Layout, decode_untyped, encode, encode_untyped, from_readable, to_readable};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Mode {
    Off,
    Level(u8),
    Range { low: u8, high: u8 },
}

#[derive(Serialize, Deserialize)]
struct Tree {
    rest: serde_json::Value,
    #[serde(alias = "title")]
    name: String,
    modes: Vec<Option<Mode>>,
    children: HashMap<u32, Tree>,
}

/// Checkpoints hold this text. Were it to change, all state on disk would be rewritten once.
#[test]
fn a_full_shape_has_all_variants_and_what_follows_an_unknown_part() {
    assert_eq!(
        full_shape_of::<(Vec<Tree>, bool)>(),
        "([{rest: ?, name: str, title: str, modes: [option <Off(()) | Level(u8) | \
         Range({low: u8, high: u8})>], children: [u32: ?]}], bool)"
    );
}

#[test]
fn both_notations_of_a_type_are_read_as_one_shape() {
    fn assert_agree<T: Data>() {
        let full = Shape::parse(&full_shape_of::<T>());
        assert_ne!(full, Shape::Unknown);
        assert_eq!(Shape::parse(&shape_of::<T>()), full);
    }
    assert_agree::<Mode>();
    assert_agree::<(u64, u64)>();
    assert_agree::<HashMap<String, Vec<Option<(char, ())>>>>();

    let partial = Shape::parse(&shape_of::<Vec<Mode>>());
    let full = Shape::parse(&full_shape_of::<Vec<Mode>>());
    assert!(partial != full && partial.may_describe(&full));
}

#[test]
fn changes_are_told_in_words() {
    let old = Shape::parse("{a: str, b: [{c: u32}], d: bool, e: <X | Y>}");
    let new = Shape::parse("{a: u8, b: [{c: u64}], e: option <X | Z>, f: str}");
    let changes = changes_between(&old, &new, false);
    assert_eq!(
        Vec::from_iter(changes.iter().map(|change| change.describe("state"))),
        [
            "field `a` of the state was text and is a number",
            "field `b.c` of the state was `u32` and is `u64`",
            "field `e` of the state is now optional",
            "variant `e.Y` of the state is gone",
            "variant `e.Z` of the state is new",
            "field `d` of the state is gone",
            "field `f` of the state is new",
        ]
    );
}

#[test]
fn what_json_has_no_form_for_comes_back_from_an_export() {
    let value = (
        HashMap::from([((1, 'a'), Mode::Off)]),
        HashMap::from([("$map", u64::MAX)]),
        [f64::NEG_INFINITY, f64::NAN, 0.1, 2.0],
        u128::MAX,
        IpAddr::from([10, 0, 0, 1]),
    );
    let mut stored = Vec::new();
    encode(&mut stored, &value).unwrap();

    let json = to_readable(&decode_untyped(&mut &stored[..]).unwrap(), Layout::Own);
    let parsed = serde_json::from_str(&json.to_string()).unwrap();
    let read = from_readable(parsed, Layout::Own).unwrap();
    assert_eq!(encode_untyped(&read).unwrap(), stored);
}
