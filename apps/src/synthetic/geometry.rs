//! Random lines on a map, and their encoding as PostGIS writes it.

use std::f64::consts::TAU;

use fastrand::Rng;

/// Longitude and latitude, in degrees.
pub(super) type Point = [f64; 2];

pub(super) type Line = Vec<Point>;

/// Moves a point at random, by up to `degrees` along each axis.
pub(super) fn jitter(point: Point, degrees: f64, rng: &mut Rng) -> Point {
    point.map(|ordinate| ordinate + degrees * (2.0 * rng.f64() - 1.0))
}

/// A line of equal steps, which turns a little at each vertex.
pub(super) fn random_walk(start: Point, vertices: usize, rng: &mut Rng) -> Line {
    const STEP_DEGREES: f64 = 0.0006;

    let mut heading = TAU * rng.f64();
    let step = |&[x, y]: &Point| {
        heading += rng.f64() - 0.5;
        Some([
            x + STEP_DEGREES * heading.cos(),
            y + STEP_DEGREES * heading.sin(),
        ])
    };
    std::iter::successors(Some(start), step)
        .take(vertices)
        .collect()
}

/// The line as a MultiLineString with SRID 4326, in little-endian EWKB, as hexadecimal text.
pub(super) fn ewkb_hex(line: &[Point]) -> String {
    const LITTLE_ENDIAN: u8 = 1;
    const MULTI_LINE_STRING_WITH_SRID: u32 = 0x2000_0005;
    const LINE_STRING: u32 = 2;
    const SRID: u32 = 4326;
    const LINES: u32 = 1;

    let mut bytes = vec![LITTLE_ENDIAN];
    bytes.extend(MULTI_LINE_STRING_WITH_SRID.to_le_bytes());
    bytes.extend(SRID.to_le_bytes());
    bytes.extend(LINES.to_le_bytes());

    bytes.push(LITTLE_ENDIAN);
    bytes.extend(LINE_STRING.to_le_bytes());
    bytes.extend((line.len() as u32).to_le_bytes());
    for ordinate in line.as_flattened() {
        bytes.extend(ordinate.to_le_bytes());
    }
    const_hex::encode_upper(bytes)
}
