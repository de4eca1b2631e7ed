//! The stored form of keyed state.
//!
//! | Entry | Key | Value |
//! |---|---|---|
//! | A key's state | 0, group, key | Which of its two timers are armed, their times, the state |
//! | A timer | 1 or 2 by its clock, time, group, key | Nothing |
//!
//! Keys and states are MessagePack. Numbers are big-endian, and a timer's time has its sign bit
//! flipped, so that they sort.

use serde::Serialize;
use tejo_core::{
    Data, Error, Result,
    engine::{END_OF_TIME, decode, encode, key_group},
};

use crate::keyed::Due;

/// What a file can hold, less the longest prefix.
pub(super) const LONGEST_KEY: usize = 65_000;

/// All entries of state lie from the first up to the second.
pub(super) const STATES: [[u8; 1]; 2] = [[0], [1]];

/// Appends the key of a state's entry.
pub(super) fn put_key(out: &mut Vec<u8>, key: &impl Serialize) -> Result {
    let start = out.len();
    out.extend([0; 3]);
    encode(out, key)?;
    let group = key_group(&out[start + 3..]);
    out[start + 1..][..2].copy_from_slice(&group.to_be_bytes());
    Ok(())
}

pub(super) fn put_state(out: &mut Vec<u8>, armed: Due, state: &impl Serialize) -> Result {
    out.push(u8::from(armed.0[0] != END_OF_TIME) | u8::from(armed.0[1] != END_OF_TIME) << 1);
    for time in armed.0.iter().filter(|time| **time != END_OF_TIME) {
        out.extend(time.to_be_bytes());
    }
    encode(out, state)
}

/// What the keys of all timers of this clock and time begin with.
pub(super) fn timer_prefix(clock: usize, time: i64) -> [u8; 9] {
    let mut prefix = [1 + clock as u8; 9];
    prefix[1..].copy_from_slice(&(time ^ i64::MIN).to_be_bytes());
    prefix
}

/// The clock and the time, if it is a timer's key.
pub(super) fn timer(key: &[u8]) -> Option<(usize, i64)> {
    let (&clock @ (1 | 2), time) = key.split_first()? else {
        return None;
    };
    Some((
        usize::from(clock - 1),
        i64::from_be_bytes(*time.first_chunk()?) ^ i64::MIN,
    ))
}

/// The group and the encoded key.
fn parts(key: &[u8]) -> (u16, &[u8]) {
    let rest = key
        .get(if key.first() == Some(&0) { 1 } else { 9 }..)
        .and_then(<[u8]>::split_first_chunk);
    rest.map_or((0, &[]), |(group, key)| (u16::from_be_bytes(*group), key))
}

pub(super) fn group(key: &[u8]) -> u16 {
    parts(key).0
}

fn misfit(cause: impl std::fmt::Display) -> Error {
    Error::state_mismatch(format!(
        "its state on disk does not fit its type ({cause}); undo the change to that type"
    ))
}

pub(super) fn key<K: Data>(key: &[u8]) -> Result<K> {
    decode(&mut parts(key).1).map_err(misfit)
}

pub(super) fn state<S: Data>(value: &[u8]) -> Result<(Due, S)> {
    let (flags, mut rest) = value.split_first().ok_or_else(|| misfit("it is empty"))?;
    let mut armed = Due::NEVER;
    for clock in (0..2).filter(|clock| flags >> clock & 1 == 1) {
        let (time, after) = rest
            .split_first_chunk()
            .ok_or_else(|| misfit("it is cut short"))?;
        armed.0[clock] = i64::from_be_bytes(*time);
        rest = after;
    }
    Ok((armed, decode(&mut rest).map_err(misfit)?))
}
