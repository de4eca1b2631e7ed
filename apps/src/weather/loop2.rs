//! The LOOP2 packets of a Vantage Pro2 or Vue console: 99 bytes, little-endian, with a CRC at the
//! end.
//!
//! A packet has no time, so a reading is dated when it was read.

use crc::{CRC_16_XMODEM, Crc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Timestamp, io::Format};

use super::{measures::field, reading::Reading};

const PACKET_BYTES: usize = 99;
const PACKET_START: &[u8] = b"LOO";

/// The offset of the byte that is 0 in a LOOP packet and 1 in a LOOP2 packet.
const PACKET_TYPE_OFFSET: usize = 4;

/// A longer run of bytes with no packet in it is given up in parts.
const MAX_NOISE_BYTES: usize = 4096;

// The rain that tips the collector once. A doc comment here would go into the app's schema.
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

impl Click {
    fn millimetres(self) -> f64 {
        match self {
            Self::HundredthInch => 0.254,
            Self::FifthMillimetre => 0.2,
            Self::TenthMillimetre => 0.1,
        }
    }
}

/// The format, with what a packet does not say itself.
pub(super) struct Loop2 {
    pub(super) station: String,
    pub(super) click: Click,
}

/// Whether the bytes begin with a whole packet whose CRC is right.
fn is_packet(bytes: &[u8]) -> bool {
    const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
    bytes.starts_with(PACKET_START)
        && bytes
            .get(..PACKET_BYTES)
            .is_some_and(|packet| CRC.checksum(packet) == 0)
}

/// The offsets at which a packet may begin.
fn possible_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes
        .windows(PACKET_START.len())
        .enumerate()
        .filter(|(_, window)| *window == PACKET_START)
        .map(|(offset, _)| offset)
}

/// Reads a packet's fields by their offsets.
///
/// A missing value, for which the console shows dashes, is sent as the largest value of its field,
/// or as 255 in some fields of two bytes. Each method returns `None` for it.
struct Packet<'a> {
    bytes: &'a [u8],
}

impl Packet<'_> {
    fn two_bytes(&self, offset: usize) -> [u8; 2] {
        [self.bytes[offset], self.bytes[offset + 1]]
    }

    fn byte(&self, offset: usize) -> Option<f64> {
        let value = self.bytes[offset];
        (value != 255).then_some(value.into())
    }

    fn signed(&self, offset: usize) -> Option<f64> {
        let value = i16::from_le_bytes(self.two_bytes(offset));
        (value.unsigned_abs() < 32_767).then_some(value.into())
    }

    fn unsigned(&self, offset: usize) -> Option<f64> {
        let value = u16::from_le_bytes(self.two_bytes(offset));
        (value != 32_767 && value != 65_535).then_some(value.into())
    }

    /// A signed field in which 255 also means missing.
    fn small_signed(&self, offset: usize) -> Option<f64> {
        self.signed(offset).filter(|value| *value != 255.0)
    }

    /// A direction in degrees. North is sent as 360, because 0 means missing.
    fn direction(&self, offset: usize) -> Option<f64> {
        let degrees = self.signed(offset)?;
        (degrees != 0.0).then_some(degrees % 360.0)
    }

    /// Air pressure in inches of mercury. It is sent in thousandths, and 0 means missing.
    fn pressure(&self, offset: usize) -> Option<f64> {
        let thousandths = self.unsigned(offset)?;
        (thousandths != 0.0).then_some(thousandths / 1000.0)
    }
}

impl Loop2 {
    fn reading(&self, bytes: &[u8], time: Timestamp) -> Reading {
        let packet = Packet { bytes };
        let from_tenths = |tenths| tenths / 10.0;
        let from_clicks = |clicks| clicks * self.click.millimetres();
        let fields = [
            ("pressure_inhg", packet.pressure(7)),
            ("temp_in_f", packet.signed(9).map(from_tenths)),
            ("humidity_in", packet.byte(11)),
            ("temp_out_f", packet.signed(12).map(from_tenths)),
            ("wind_speed_mph", packet.byte(14)),
            ("wind_dir", packet.direction(16)),
            ("wind_gust_mph", packet.small_signed(22)),
            ("wind_gust_dir", packet.direction(24)),
            ("dew_point_f", packet.small_signed(30)),
            ("humidity", packet.byte(33)),
            ("heat_index_f", packet.small_signed(35)),
            ("wind_chill_f", packet.small_signed(37)),
            ("thsw_index_f", packet.small_signed(39)),
            ("rain_rate_mm_h", packet.unsigned(41).map(from_clicks)),
            ("uv", packet.byte(43).map(from_tenths)),
            ("solar_radiation", packet.signed(44)),
            ("rain_day_mm", packet.unsigned(50).map(from_clicks)),
        ];

        let values = fields
            .into_iter()
            .filter_map(|(name, value)| Some((field(name)?, value?)))
            .collect();
        Reading {
            station: Some(self.station.clone()),
            time,
            values,
            other: serde_json::Map::new(),
        }
    }

    /// Decodes what [`Format::record`] has cut out: a packet, or bytes between packets.
    fn decode(&self, bytes: &[u8], read_at: Timestamp) -> Result<Option<Reading>, String> {
        let length = bytes.len();
        if length == PACKET_BYTES && is_packet(bytes) {
            if bytes[PACKET_TYPE_OFFSET] != 1 {
                return Err("the packet is LOOP, not LOOP2; ask the console with `LPS 2 …`".into());
            }
            return Ok(Some(self.reading(bytes, read_at)));
        }

        // The console acknowledges a command with 0x06, and answers a line end with a line end.
        let is_console_answer = bytes.iter().all(|byte| b"\x06\n\r".contains(byte));
        if is_console_answer {
            return Ok(None);
        }
        if length == PACKET_BYTES && bytes.starts_with(PACKET_START) {
            return Err("the packet's CRC is wrong, so it was damaged on its way".into());
        }
        Err(format!(
            "these {length} bytes are no packet, which has {PACKET_BYTES} and begins with `LOO`"
        ))
    }
}

impl Format<Reading> for Loop2 {
    const NAME: &str = "loop2";

    /// Before the first packet come the console's answers, or the end of a packet that was under
    /// way. Those are skipped if they are shorter than a packet.
    fn head(&self, start: &[u8]) -> Option<usize> {
        if !possible_starts(start).any(|offset| is_packet(&start[offset..])) {
            return None;
        }
        let first = possible_starts(start).next()?;
        Some(if first < PACKET_BYTES { first } else { 0 })
    }

    /// A record is a packet, or else all bytes up to where the next packet may begin.
    fn record(&self, bytes: &[u8]) -> Option<usize> {
        if is_packet(bytes) {
            return Some(PACKET_BYTES);
        }
        let is_incomplete_packet = bytes.starts_with(PACKET_START) && bytes.len() < PACKET_BYTES;
        if is_incomplete_packet {
            return None;
        }

        // The search goes a little past the limit, so that no cut falls inside a packet's start.
        let search_bytes = MAX_NOISE_BYTES + PACKET_START.len() - 1;
        let searched = &bytes[..bytes.len().min(search_bytes)];
        match possible_starts(searched).find(|offset| *offset > 0) {
            Some(next_start) => Some(next_start),
            None => (searched.len() == search_bytes).then_some(MAX_NOISE_BYTES),
        }
    }

    fn decoder(
        &self,
        _: &[u8],
        read_at: Timestamp,
    ) -> impl FnMut(&[u8]) -> Result<Option<Reading>, String> {
        move |bytes| self.decode(bytes, read_at)
    }
}
