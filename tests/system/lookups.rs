//! Bad values in lookups, and Redis lookups with keys of any type.

use std::{collections::BTreeMap, error::Error as _};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tejo::{Error, Key, Result, io::RedisKeys, prelude::*};

use crate::{servers::*, support::*};

/// Has a bad value for each multiple of 3, none for 1, and breaks on 100.
struct Patchy;

impl Lookup for Patchy {
    type Key = u32;
    type Value = u32;

    async fn get(&self, key: &u32) -> Result<Option<u32>> {
        match key {
            1 => Ok(None),
            100 => Err(Error::permanent("the table is gone").with_source(std::fmt::Error)),
            _ if key.is_multiple_of(3) => Err(Error::bad_value(format!("{key} is bad"))),
            _ => Ok(Some(key * 10)),
        }
    }
}

fn look_up(keys: Stream<u32>) -> Stream<Option<u32>> {
    let table = Cached::new(Patchy);
    keys.lookup("table", table, |key| *key, |_, value| value.copied())
}

#[test]
fn a_bad_value_costs_only_the_records_that_ask_for_it() {
    for_seeds(15, |seed, rng, pipeline| {
        let keys: Vec<u32> = (0..300).map(|_| rng.u32(..20)).collect();
        let out = look_up(pipeline.source("in", items(keys.clone()))).collect("out");
        let summary = pipeline.run().unwrap();

        let (bad, good): (Vec<u32>, Vec<u32>) = keys.iter().partition(|key| *key % 3 == 0);
        let want: Vec<_> = good.iter().map(|&n| (n != 1).then_some(n * 10)).collect();
        assert_same(&out.take(), &want, seed);

        let letters = summary.dead_letters.iter();
        let got = letters.map(|letter| (letter.record.to_string(), letter.reason.clone()));
        let want = bad.iter().map(|n| (n.to_string(), format!("{n} is bad")));
        assert_same(&sorted(got), &sorted(want), seed);
    });
}

#[test]
fn any_other_permanent_error_fails_the_pipeline_and_keeps_its_source() {
    let pipeline = Pipeline::new("lookup");
    let _out = look_up(pipeline.source("in", items([2, 3, 100]))).collect("out");
    let error = pipeline.run().unwrap_err();
    assert_says(&error, &["the table is gone"]);
    assert!(error.source().unwrap().is::<std::fmt::Error>());
}

#[test]
fn a_bad_value_fails_a_pipeline_that_allows_no_dead_letter() {
    let pipeline = Pipeline::new("lookup").fail_on_dead_letter();
    let _out = look_up(pipeline.source("in", items([2, 3]))).collect("out");
    assert_says(pipeline.run().unwrap_err(), &["3 is bad"]);
}

/// Writes a row for each key with a sink, and finds each again.
fn assert_found<K: Key + Sync>(redis: &Redis, prefix: &str, keys: Vec<K>) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row<K> {
        id: K,
        number: usize,
    }

    let url = format!("{url}?prefix={prefix}:", url = redis.url);
    let rows = keys.iter().cloned().enumerate();
    let rows: Vec<_> = rows.map(|(number, id)| Row { id, number }).collect();
    let writer = Pipeline::new("write");
    let sink = write(format!("{url}&key=id")).unwrap();
    writer.source("in", items(rows)).sink("out", sink);
    writer.run().unwrap();

    let reader = Pipeline::new("read");
    let table = Cached::new(RedisKeys::<Row<K>>::new(url).unwrap().keyed_by());
    let out = reader
        .source("in", items(keys.clone()))
        .lookup("rows", table, K::clone, |_, row| row.map(|row| row.number))
        .collect("out");
    reader.run().unwrap();
    let want: Vec<_> = (0..keys.len()).map(Some).collect();
    assert_eq!(out.take(), want, "{prefix}");
}

#[test]
fn redis_finds_what_a_sink_wrote_under_keys_of_any_type() {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    enum Line {
        Red,
        Bus(u16),
    }

    let redis = Redis::start();
    assert_found(&redis, "number", vec![-1_i64, 0, i64::MAX]);
    let texts = ["null", "a \"b\"\n", "é"].map(String::from);
    assert_found(&redis, "text", texts.to_vec());
    assert_found(&redis, "pair", vec![("PT".to_owned(), 7_u8)]);
    assert_found(&redis, "time", vec![Timestamp::from_millis(1234)]);
    assert_found(&redis, "line", vec![Line::Red, Line::Bus(28)]);
    assert_found(&redis, "option", vec![Some(5_u8)]);
    assert_eq!(redis.ask::<u32>(r#"EXISTS pair:["PT",7] line:Red"#), 2);
}

#[tokio::test]
async fn a_null_key_has_no_value_in_redis() {
    let redis = Redis::start();
    redis.ask::<()>("MSET p: 1 p:null 2");
    let keys = RedisKeys::<u32>::new(format!("{url}?prefix=p:", url = redis.url)).unwrap();
    assert_eq!(keys.keyed_by::<Option<u8>>().get(&None).await, Ok(None));
}

#[tokio::test]
async fn a_key_that_json_cannot_spell_is_found_as_a_string() {
    let redis = Redis::start();
    redis.ask::<()>("SET 1-2 7");
    let keys = || RedisKeys::<u32>::new(&redis.url).unwrap();

    let route = BTreeMap::from([((1_u8, 2_u8), ())]);
    let typed = keys().keyed_by::<BTreeMap<(u8, u8), ()>>();
    let error = typed.get(&route).await.unwrap_err();
    assert!(error.is_bad_value());
    assert_says(error, &["look up a string"]);
    assert_eq!(keys().get(&"1-2".to_owned()).await, Ok(Some(7)));
}

#[test]
fn a_bad_value_in_redis_is_a_dead_letter_until_it_is_corrected() {
    let redis = Redis::start();
    redis.ask::<()>("MSET 1 10 2 seven");
    redis.ask::<()>("RPUSH 3 30");

    let (ask, asked) = tokio::sync::mpsc::channel::<u32>(10);
    let (tell, mut told) = tokio::sync::mpsc::channel(10);
    let pipeline = Pipeline::new("lookup");
    let table = Cached::new(RedisKeys::<u32>::new(&redis.url).unwrap().keyed_by());
    pipeline
        .source("in", asked)
        .lookup("values", table, |key| *key, |_, value| value.copied())
        .sink("out", tell);
    let handle = pipeline.start().unwrap();

    for key in [2, 3, 1] {
        ask.blocking_send(key).unwrap();
    }
    assert_eq!(told.blocking_recv(), Some(Some(10)));
    redis.ask::<()>("MSET 2 20 3 30");
    for key in [2, 3] {
        ask.blocking_send(key).unwrap();
        assert_eq!(told.blocking_recv(), Some(Some(key * 10)));
    }
    drop(ask);

    let mut letters = handle.wait().unwrap().dead_letters;
    letters.sort_by_key(|letter| letter.record.as_u64());
    let records: Vec<_> = letters.iter().map(|letter| letter.record.clone()).collect();
    assert_eq!(records, [json!(2), json!(3)]);
    assert_says(&letters[0], &["the key `2` holds the wrong JSON"]);
    assert_says(&letters[1], &["the key `3` holds no string"]);
    assert!(!format!("{letters:?}").contains("s3cret"));
}
