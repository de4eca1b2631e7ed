//! Turns line ends into LF, in text whose first line ends in CR alone.

use std::io;

use super::{Detection, Filter};
use crate::text::is_binary;

pub(super) fn detect(start: &[u8]) -> Detection {
    let is_control = |byte: &u8| b"\r\n".contains(byte) || is_binary(&[*byte]);
    let Some(first_control) = start.iter().position(is_control) else {
        return Detection::Undecided;
    };
    if start[first_control] != b'\r' {
        return Detection::NotNeeded;
    }

    match start[first_control..].iter().find(|byte| **byte != b'\r') {
        None => Detection::Undecided,
        Some(b'\n') => Detection::NotNeeded,
        Some(_) if is_binary(start) => Detection::NotNeeded,
        Some(_) => Detection::Needed(Box::new(CarriageReturns::default())),
    }
}

/// Writes LF for each CR and for each CRLF.
#[derive(Default)]
struct CarriageReturns {
    is_after_return: bool,
}

impl Filter for CarriageReturns {
    fn push(&mut self, bytes: &[u8], _: bool, out: &mut Vec<u8>) -> io::Result<()> {
        for &byte in bytes {
            match byte {
                b'\n' if self.is_after_return => {}
                b'\r' => out.push(b'\n'),
                _ => out.push(byte),
            }
            self.is_after_return = byte == b'\r';
        }
        Ok(())
    }
}
