//! The public type, which keeps a geometry both as text and decoded.
//!
//! # Invariants
//!
//! - The text has been validated, and the decoded form was made from it.

use std::{borrow::Cow, fmt};

use geo::{CoordsIter, Geometry as Shape, LineString, MultiLineString, Point};
use tejo_core::Result;
use wkb::reader::read_wkb;

use crate::{
    compare,
    decode::{Decoded, malformed, with_hex_bytes},
    distance,
    validate::validate,
    vertices::collect_vertices,
};

/// A geometry, decoded once, that remembers the hex it came from.
///
/// It is read from hex WKB or EWKB in either byte order, and written as that same text. Distances
/// are in the plane, in the unit of the coordinates.
///
/// ```
/// use tejo::geo::{Geometry, Point};
///
/// // The line from (0, 0) to (4, 0).
/// let line = Geometry::from_hex(concat!(
///     "010200000002000000",
///     "00000000000000000000000000000000",
///     "00000000000010400000000000000000",
/// ))?;
/// assert_eq!(line.distance_to(Point::new(2.0, 3.0)), 3.0);
/// assert!(line.is_near(Point::new(5.0, 0.0), 1.0));
/// assert!(line.equals_within(&line, 0.0));
/// # Ok::<(), tejo::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Geometry {
    hex: Box<str>,
    decoded: Decoded,
    srid: Option<u32>,
}

impl Geometry {
    /// Decodes hex digits of either case, with or without the `\x` that PostgreSQL puts before
    /// bytes.
    pub fn from_hex(hex: &str) -> Result<Self> {
        with_hex_bytes(hex, |bytes| {
            let srid = validate(bytes).map_err(malformed)?;
            Ok(Self {
                hex: hex.into(),
                decoded: Decoded::from_valid_wkb(bytes, srid.is_some())?,
                srid,
            })
        })
    }

    /// Decodes WKB or EWKB bytes.
    pub fn from_wkb(bytes: &[u8]) -> Result<Self> {
        Self::from_hex(&const_hex::encode_upper(bytes))
    }

    /// The text that the geometry was decoded from.
    pub fn hex(&self) -> &str {
        &self.hex
    }

    /// The id of the geometry's spatial reference system, if it is EWKB with one.
    pub fn srid(&self) -> Option<u32> {
        self.srid
    }

    /// The geometry's shape in the plane, for the algorithms of the `geo` crate. An empty point is
    /// an empty multipoint there.
    pub fn shape(&self) -> Cow<'_, Shape> {
        match &self.decoded {
            Decoded::Line { line, is_multi } if *is_multi => {
                Cow::Owned(MultiLineString(vec![line.clone()]).into())
            }
            Decoded::Line { line, .. } => Cow::Owned(line.clone().into()),
            Decoded::Other(shape) => Cow::Borrowed(shape),
        }
    }

    /// Every vertex with all its ordinates: x and y, then z and m where the geometry has them.
    pub fn vertices(&self) -> Vec<Vec<f64>> {
        let mut vertices = Vec::new();
        // The decoded form has only x and y, so the text is decoded again. That has succeeded once,
        // and so cannot fail.
        let _ = with_hex_bytes(&self.hex, |bytes| {
            let wkb = read_wkb(bytes).map_err(malformed)?;
            collect_vertices(&wkb, &mut vertices);
            Ok(())
        });
        vertices
    }

    /// The geometry's first vertex, unless it is empty.
    #[inline]
    pub fn first_point(&self) -> Option<Point> {
        match self.lines() {
            Some(lines) => lines.iter().find_map(|line| line.points().next()),
            None => self.first_point_of_shape(),
        }
    }

    #[cold]
    fn first_point_of_shape(&self) -> Option<Point> {
        self.shape().coords_iter().next().map(Point)
    }

    /// The geometry's lines, if it is a line or a multi-line.
    #[inline]
    fn lines(&self) -> Option<&[LineString]> {
        match &self.decoded {
            Decoded::Line { line, .. } => Some(std::slice::from_ref(line)),
            Decoded::Other(shape) => match &**shape {
                Shape::MultiLineString(MultiLineString(lines)) => Some(lines),
                _ => None,
            },
        }
    }

    /// The shortest distance to `point`. It is infinite for an empty geometry.
    pub fn distance_to(&self, point: Point) -> f64 {
        distance::to_shape(point, &self.shape())
    }

    /// Whether `point` is at most `tolerance` away. For lines this is much faster than measuring
    /// the distance.
    pub fn is_near(&self, point: Point, tolerance: f64) -> bool {
        match self.lines() {
            Some(lines) => lines
                .iter()
                .any(|line| distance::is_near_line(point, line, tolerance)),
            None => self.distance_to(point) <= tolerance,
        }
    }

    /// Whether both geometries have the same structure, with each vertex at most `tolerance` from
    /// its counterpart.
    pub fn equals_within(&self, other: &Self, tolerance: f64) -> bool {
        compare::equal_within(&self.decoded, &other.decoded, tolerance)
    }
}

impl fmt::Debug for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape().fmt(f)
    }
}
