//! The LOOP2 packets of a Vantage Pro2 or Vue console: 99 bytes, little-endian, with a CRC at the
//! end.
//!
//! A packet has no time, so a reading is dated when it was read.

use crc::{CRC_16_XMODEM, Crc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Timestamp, io::Format};

use super::reading::{Reading, field};

const LENGTH: usize = 99;
const START: &[u8] = b"LOO";

/// A longer run of bytes with no packet in it is given up in parts.
const MAX_NOISE: usize = 4096;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub(super) enum Click {
    #[default]
    #[serde(rename = "0.01in")]
    HundredthInch,
    #[serde(rename = "0.2mm")]
    FifthMillimetre,
    #[serde(rename = "0.1mm")]
    TenthMillimetre,
}

pub(super) struct Loop2 {
    pub(super) station: String,
    pub(super) click: Click,
}

fn is_packet(bytes: &[u8]) -> bool {
    const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
    bytes.starts_with(START)
        && bytes
            .get(..LENGTH)
            .is_some_and(|packet| CRC.checksum(packet) == 0)
}

fn starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes
        .windows(START.len())
        .enumerate()
        .filter(|(_, window)| *window == START)
        .map(|(at, _)| at)
}

impl Loop2 {
    fn reading(&self, packet: &[u8], time: Timestamp) -> Reading {
        // The console shows dashes for the largest value of a field, and for 255 in some that have
        // two bytes.
        let byte = |at: usize| Some(f64::from(packet[at])).filter(|value| *value != 255.0);
        let word = |at: usize| {
            Some(i16::from_le_bytes([packet[at], packet[at + 1]]))
                .filter(|value| value.unsigned_abs() < 32_767)
                .map(f64::from)
        };
        let count = |at: usize| {
            Some(u16::from_le_bytes([packet[at], packet[at + 1]]))
                .filter(|value| ![32_767, 65_535].contains(value))
                .map(f64::from)
        };
        let degrees = |at| word(at).filter(|value| *value != 255.0);
        let direction = |at| {
            word(at)
                .filter(|value| *value != 0.0)
                .map(|value| value % 360.0)
        };
        let rain = |at| count(at).map(|clicks| clicks * [0.254, 0.2, 0.1][self.click as usize]);
        let values = [
            (
                "pressure_inhg",
                count(7)
                    .filter(|value| *value != 0.0)
                    .map(|value| value / 1000.0),
            ),
            ("temp_in_f", word(9).map(|value| value / 10.0)),
            ("humidity_in", byte(11)),
            ("temp_out_f", word(12).map(|value| value / 10.0)),
            ("wind_speed_mph", byte(14)),
            ("wind_dir", direction(16)),
            ("wind_gust_mph", degrees(22)),
            ("wind_gust_dir", direction(24)),
            ("dew_point_f", degrees(30)),
            ("humidity", byte(33)),
            ("heat_index_f", degrees(35)),
            ("wind_chill_f", degrees(37)),
            ("thsw_index_f", degrees(39)),
            ("rain_rate_mm_h", rain(41)),
            ("uv", byte(43).map(|value| value / 10.0)),
            ("solar_radiation", word(44)),
            ("rain_day_mm", rain(50)),
        ];
        let values = values
            .into_iter()
            .filter_map(|(name, value)| field(name).zip(value))
            .collect();
        Reading {
            station: Some(self.station.clone()),
            time,
            values,
            other: serde_json::Map::new(),
        }
    }
}

impl Format<Reading> for Loop2 {
    const NAME: &str = "loop2";

    /// Before the first packet come the console's answers, or the end of one that was under way.
    fn head(&self, start: &[u8]) -> Option<usize> {
        starts(start)
            .any(|at| is_packet(&start[at..]))
            .then(|| starts(start).next().filter(|at| *at < LENGTH).unwrap_or(0))
    }

    /// A packet, or else all up to where the next may begin.
    fn record(&self, bytes: &[u8]) -> Option<usize> {
        match bytes {
            _ if is_packet(bytes) => Some(LENGTH),
            _ if bytes.starts_with(START) && bytes.len() < LENGTH => None,
            _ => starts(&bytes[..bytes.len().min(MAX_NOISE + 2)])
                .find(|at| *at > 0)
                .or((bytes.len() >= MAX_NOISE + 2).then_some(MAX_NOISE)),
        }
    }

    fn decoder(
        &self,
        _: &[u8],
        read_at: Timestamp,
    ) -> impl FnMut(&[u8]) -> Result<Option<Reading>, String> {
        move |bytes| match bytes.len() {
            LENGTH if is_packet(bytes) && bytes[4] == 1 => Ok(Some(self.reading(bytes, read_at))),
            LENGTH if is_packet(bytes) => {
                Err("it is a LOOP packet, not LOOP2; ask the console with `LPS 2 …`".into())
            }
            // The console acknowledges a command, and answers a line end with one.
            _ if bytes.iter().all(|byte| b"\x06\n\r".contains(byte)) => Ok(None),
            LENGTH if bytes.starts_with(START) => {
                Err("its CRC is wrong, so it was damaged on its way".into())
            }
            length => Err(format!(
                "these {length} bytes are no packet, which has {LENGTH} and begins with `LOO`"
            )),
        }
    }
}
