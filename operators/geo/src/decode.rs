//! From hex digits to bytes, and from validated WKB to a shape in the plane.
//!
//! Most geometries in a stream are one line, so that case has a fast path and a compact form.

use std::fmt;

use geo::{Coord, Geometry as Shape, LineString, MultiPoint, Point};
use geo_traits::{
    CoordTrait, GeometryCollectionTrait, GeometryTrait, GeometryType, MultiLineStringTrait,
    MultiPointTrait, PointTrait, to_geo::ToGeoGeometry,
};
use smallvec::SmallVec;
use tejo_core::{Error, Result};
use wkb::{
    Endianness,
    reader::{Wkb, read_wkb},
};

use crate::validate::read_ordinate;

/// WKB up to this size is decoded on the stack.
const STACK_BYTES: usize = 1024;

/// A geometry's x and y coordinates.
#[derive(Clone, PartialEq)]
pub(crate) enum Decoded {
    /// One line. It takes a single allocation, and each one fewer is a cache miss fewer in every
    /// row.
    Line {
        line: LineString,
        /// Whether the line is the only part of a MultiLineString.
        is_multi: bool,
    },
    Other(Box<Shape>),
}

impl Decoded {
    /// `bytes` must have passed [`validate`](crate::validate::validate).
    pub(crate) fn from_valid_wkb(bytes: &[u8], has_srid: bool) -> Result<Self> {
        if let Some(line) = Self::from_simple_line(bytes, has_srid) {
            return Ok(line);
        }
        let wkb = read_wkb(bytes).map_err(|cause| malformed(&cause).with_source(cause))?;
        Ok(Self::from_any(&wkb))
    }

    /// The fast path: one line of little-endian points in two dimensions, alone or as a multi-line.
    fn from_simple_line(bytes: &[u8], has_srid: bool) -> Option<Self> {
        // A header is the byte order (1 is little-endian) and a type code of four bytes (2 is a
        // line, 5 a multi-line, and 0x20 flags an SRID). The SRID, of four bytes, comes next.
        let header = bytes.first_chunk()?;
        let body = bytes.get(if has_srid { 9 } else { 5 }..)?;
        let (points, is_multi) = match (header, body) {
            // The body is the number of points, and the points.
            ([1, 2, 0, 0, 0 | 0x20], [_, _, _, _, points @ ..]) => (points, false),
            // The body is the number of parts, which is 1, and then a line with its own header.
            ([1, 5, 0, 0, 0 | 0x20], [1, 0, 0, 0, 1, 2, 0, 0, 0, _, _, _, _, points @ ..]) => {
                (points, true)
            }
            _ => return None,
        };

        let (ordinates, _) = points.as_chunks();
        let (pairs, _) = ordinates.as_chunks();
        let coords = pairs.iter().map(|[x, y]| Coord {
            x: f64::from_le_bytes(*x),
            y: f64::from_le_bytes(*y),
        });
        let line = LineString(coords.collect());
        Some(Self::Line { line, is_multi })
    }

    fn from_any(wkb: &Wkb<'_>) -> Self {
        match wkb.as_type() {
            GeometryType::LineString(line) => Self::Line {
                line: to_line(line),
                is_multi: false,
            },
            GeometryType::MultiLineString(lines) if lines.num_line_strings() == 1 => Self::Line {
                line: lines.line_string(0).map_or_else(LineString::empty, to_line),
                is_multi: true,
            },
            _ => Self::Other(Box::new(to_shape(wkb))),
        }
    }
}

/// Reading the coordinates' bytes in one pass is several times faster than asking for each.
fn to_line(line: &wkb::reader::LineString<'_>) -> LineString {
    let little_endian = line.byte_order() == Endianness::LittleEndian;
    let (ordinates, _) = line.coords_slice().as_chunks();
    let points = ordinates.chunks_exact(line.dim().size());
    let coords = points.map(|point| Coord {
        x: read_ordinate(point[0], little_endian),
        y: read_ordinate(point[1], little_endian),
    });
    LineString(coords.collect())
}

/// `geo` has no empty point. One that is a part of a multipoint is left out, and any other becomes
/// an empty multipoint.
fn to_shape(geometry: &impl GeometryTrait<T = f64>) -> Shape {
    match geometry.as_type() {
        GeometryType::MultiPoint(multi) => {
            let points = multi.points().filter_map(|point| to_point(&point));
            MultiPoint(points.collect()).into()
        }
        GeometryType::GeometryCollection(collection) => {
            let parts = collection.geometries().map(|part| to_shape(&part));
            Shape::GeometryCollection(parts.collect())
        }
        _ => geometry
            .try_to_geometry()
            .unwrap_or(MultiPoint(Vec::new()).into()),
    }
}

fn to_point(point: &impl PointTrait<T = f64>) -> Option<Point> {
    let coord = point.coord()?;
    Some(Point::new(coord.x(), coord.y()))
}

/// Calls `read` with the bytes that the hex digits stand for.
pub(crate) fn with_hex_bytes<R>(hex: &str, read: impl FnOnce(&[u8]) -> Result<R>) -> Result<R> {
    let trimmed = hex.trim();
    let digits = trimmed.strip_prefix("\\x").unwrap_or(trimmed);

    let mut bytes = SmallVec::<[u8; STACK_BYTES]>::from_elem(0, digits.len() / 2);
    if let Err(cause) = const_hex::decode_to_slice(digits, &mut bytes) {
        let reason = format!("{cause}; it must be WKB or EWKB in hex digits");
        return Err(malformed(reason).with_source(cause));
    }
    read(&bytes)
}

pub(crate) fn malformed(reason: impl fmt::Display) -> Error {
    Error::permanent(format!("malformed geometry: {reason}"))
}
