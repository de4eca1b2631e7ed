//! Geometry from WKB and EWKB, as PostGIS exports it.

mod validate;

use std::{borrow::Cow, fmt};

#[doc(no_inline)]
pub use ::geo::Point;
use ::geo::{
    Coord, CoordsIter, Distance, Euclidean, Geometry as Shape, HasDimensions, LineString,
    MultiLineString, MultiPoint, Polygon,
};
use geo_traits::{
    CoordTrait, GeometryCollectionTrait, GeometryTrait, GeometryType, LineStringTrait,
    MultiLineStringTrait, MultiPointTrait, MultiPolygonTrait, PointTrait, PolygonTrait,
    to_geo::ToGeoGeometry,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::SmallVec;
use tejo_core::{Error, Result};
use wkb::reader::{Wkb, read_wkb};

use tejo_formats::{Verbatim, takes_verbatim, write_verbatim};

/// A geometry, decoded once, that remembers the hex it came from.
///
/// It is read from hex WKB or EWKB in either byte order, and written as that same text. Distances
/// are in the plane, in the unit of the coordinates.
///
/// ```
/// use tejo::geo::{Geometry, Point};
///
/// // The line from (0, 0) to (4, 0).
/// let line = Geometry::from_hex("0102000000020000000000000000000000000000000000000000000000000010400000000000000000")?;
/// assert_eq!(line.distance_to(Point::new(2.0, 3.0)), 3.0);
/// assert!(line.is_near(Point::new(5.0, 0.0), 1.0));
/// assert!(line.equals_within(&line, 0.0));
/// # Ok::<(), tejo::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Geometry {
    hex: Box<str>,
    form: Form,
    srid: Option<u32>,
}

/// Most geometries in a stream are one line, and each allocation fewer is a cache miss fewer in
/// every row.
#[derive(Clone, PartialEq)]
enum Form {
    /// With whether it is the only part of a MultiLineString.
    Line(LineString, bool),
    Other(Box<Shape>),
}

impl Form {
    /// One line of little-endian points in two dimensions, alone or as a multi-line. It has been
    /// validated.
    fn usual(bytes: &[u8], has_srid: bool) -> Option<Self> {
        let (points, is_multi) = match (
            bytes.first_chunk()?,
            bytes.get(if has_srid { 9 } else { 5 }..)?,
        ) {
            ([1, 2, 0, 0, 0 | 0x20], [_, _, _, _, points @ ..]) => (points, false),
            ([1, 5, 0, 0, 0 | 0x20], [1, 0, 0, 0, 1, 2, 0, 0, 0, _, _, _, _, points @ ..]) => {
                (points, true)
            }
            _ => return None,
        };
        let points = points.as_chunks().0.as_chunks().0.iter();
        Some(Self::Line(
            LineString(
                points
                    .map(|[x, y]| Coord {
                        x: f64::from_le_bytes(*x),
                        y: f64::from_le_bytes(*y),
                    })
                    .collect(),
            ),
            is_multi,
        ))
    }

    fn of(geometry: &Wkb<'_>) -> Self {
        match geometry.as_type() {
            GeometryType::LineString(only) => Self::Line(line(only), false),
            GeometryType::MultiLineString(lines) if lines.num_line_strings() == 1 => Self::Line(
                lines.line_string(0).map_or_else(LineString::empty, line),
                true,
            ),
            _ => Self::Other(Box::new(flat(geometry))),
        }
    }
}

/// Reading the coordinates' bytes in one pass is several times faster than asking for each.
fn line(line: &wkb::reader::LineString<'_>) -> LineString {
    let values = line.coords_slice().as_chunks().0;
    let little = line.byte_order() == wkb::Endianness::LittleEndian;
    let value = |bytes: [u8; 8]| {
        if little {
            f64::from_le_bytes(bytes)
        } else {
            f64::from_be_bytes(bytes)
        }
    };
    LineString(
        values
            .chunks_exact(line.dim().size())
            .map(|at| Coord {
                x: value(at[0]),
                y: value(at[1]),
            })
            .collect(),
    )
}

impl Geometry {
    /// Decodes hex digits of either case, with or without the `\x` that PostgreSQL puts before
    /// bytes.
    pub fn from_hex(hex: &str) -> Result<Self> {
        with_bytes(hex, |bytes| {
            let srid = validate::validate(bytes).map_err(malformed)?;
            let read = || {
                read_wkb(bytes)
                    .map(|geometry| Form::of(&geometry))
                    .map_err(malformed)
            };
            Ok(Self {
                hex: hex.into(),
                form: Form::usual(bytes, srid.is_some()).map_or_else(read, Ok)?,
                srid,
            })
        })
    }

    /// Decodes WKB or EWKB bytes.
    pub fn from_wkb(bytes: &[u8]) -> Result<Self> {
        Self::from_hex(&const_hex::encode_upper(bytes))
    }

    /// The text that it was decoded from.
    pub fn hex(&self) -> &str {
        &self.hex
    }

    /// Its spatial reference system, if it is EWKB with one.
    pub fn srid(&self) -> Option<u32> {
        self.srid
    }

    /// Its shape in the plane, for the algorithms of the `geo` crate. An empty point is an empty
    /// multipoint there.
    pub fn shape(&self) -> Cow<'_, Shape> {
        match &self.form {
            Form::Line(line, false) => Cow::Owned(line.clone().into()),
            Form::Line(line, true) => Cow::Owned(MultiLineString(vec![line.clone()]).into()),
            Form::Other(shape) => Cow::Borrowed(shape),
        }
    }

    /// Every vertex with all its ordinates: x and y, then z and m where the geometry has them.
    pub fn vertices(&self) -> Vec<Vec<f64>> {
        let mut vertices = Vec::new();
        // This was decoded once before, so it cannot fail.
        let _ = with_bytes(&self.hex, |bytes| {
            read_wkb(bytes)
                .map(|all| collect_vertices(&all, &mut vertices))
                .map_err(malformed)
        });
        vertices
    }

    /// Its first vertex, unless it is empty.
    #[inline]
    pub fn first_point(&self) -> Option<Point> {
        match self.lines() {
            Some(lines) => lines
                .iter()
                .find_map(|line| line.0.first().copied())
                .map(Point),
            None => self.first_of_shape(),
        }
    }

    #[cold]
    fn first_of_shape(&self) -> Option<Point> {
        self.shape().coords_iter().next().map(Point)
    }

    #[inline]
    fn lines(&self) -> Option<&[LineString]> {
        match &self.form {
            Form::Line(line, _) => Some(std::slice::from_ref(line)),
            Form::Other(shape) => {
                if let Shape::MultiLineString(lines) = &**shape {
                    Some(&lines.0)
                } else {
                    None
                }
            }
        }
    }

    /// The shortest distance to `point`. It is infinite for an empty geometry.
    pub fn distance_to(&self, point: Point) -> f64 {
        fn distance(shape: &Shape, point: Point) -> f64 {
            let line = |line: &LineString| match line.0[..] {
                [] => f64::INFINITY,
                [only] => Euclidean.distance(point, Point(only)),
                _ => Euclidean.distance(&point, line),
            };
            let area = |area: &Polygon| {
                if area.is_empty() {
                    f64::INFINITY
                } else {
                    Euclidean.distance(&point, area)
                }
            };
            match shape {
                Shape::LineString(only) => line(only),
                Shape::Polygon(only) => area(only),
                Shape::MultiPoint(points) => points
                    .iter()
                    .map(|other| Euclidean.distance(point, *other))
                    .fold(f64::INFINITY, f64::min),
                Shape::MultiLineString(lines) => {
                    lines.iter().map(line).fold(f64::INFINITY, f64::min)
                }
                Shape::MultiPolygon(areas) => areas.iter().map(area).fold(f64::INFINITY, f64::min),
                Shape::GeometryCollection(parts) => parts
                    .iter()
                    .map(|part| distance(part, point))
                    .fold(f64::INFINITY, f64::min),
                _ => Euclidean.distance(&point, shape),
            }
        }
        distance(&self.shape(), point)
    }

    /// Whether `point` is at most `tolerance` away. For lines this is much faster than measuring
    /// the distance.
    pub fn is_near(&self, point: Point, tolerance: f64) -> bool {
        let Some(lines) = self.lines() else {
            return self.distance_to(point) <= tolerance;
        };
        // A little wider than the tolerance, so that rounding cannot rule out a segment that the
        // exact test accepts.
        let reach = tolerance * 1.001;
        let apart = |at: f64, a: f64, b: f64| {
            (a - at > reach && b - at > reach) || (at - a > reach && at - b > reach)
        };
        lines.iter().any(|line| match line.0[..] {
            [only] => close(only, point.0, tolerance),
            _ => line.lines().any(|segment| {
                let a = segment.start;
                let b = segment.end;
                !apart(point.x(), a.x, b.x)
                    && !apart(point.y(), a.y, b.y)
                    && Euclidean.distance(&point, &segment) <= tolerance
            }),
        })
    }

    /// Whether both have the same structure, with each vertex at most `tolerance` from its twin.
    pub fn equals_within(&self, other: &Self, tolerance: f64) -> bool {
        match (&self.form, &other.form) {
            (Form::Line(a, a_multi), Form::Line(b, b_multi)) => {
                a_multi == b_multi && same_line(a, b, tolerance)
            }
            (Form::Other(a), Form::Other(b)) => same(a, b, tolerance),
            _ => false,
        }
    }
}

fn malformed(why: impl fmt::Display) -> Error {
    Error::permanent(format!("malformed geometry: {why}"))
}

/// Decodes the digits, on the stack if they are few.
fn with_bytes<R>(hex: &str, read: impl FnOnce(&[u8]) -> Result<R>) -> Result<R> {
    let digits = hex.trim();
    let digits = digits.strip_prefix("\\x").unwrap_or(digits);
    let mut bytes = SmallVec::<[u8; 1024]>::from_elem(0, digits.len() / 2);
    const_hex::decode_to_slice(digits, &mut bytes).map_err(|cause| {
        malformed(format_args!(
            "{cause}; it must be WKB or EWKB in hex digits"
        ))
    })?;
    read(&bytes)
}

/// `geo` has no empty point, so those are left out.
fn flat(geometry: &impl GeometryTrait<T = f64>) -> Shape {
    fn point(point: &impl PointTrait<T = f64>) -> Option<Point> {
        point.coord().map(|at| Point::new(at.x(), at.y()))
    }
    match geometry.as_type() {
        GeometryType::MultiPoint(points) => {
            MultiPoint(points.points().filter_map(|each| point(&each)).collect()).into()
        }
        GeometryType::GeometryCollection(parts) => {
            Shape::GeometryCollection(parts.geometries().map(|part| flat(&part)).collect())
        }
        _ => geometry
            .try_to_geometry()
            .unwrap_or(MultiPoint(Vec::new()).into()),
    }
}

fn collect_vertices(geometry: &impl GeometryTrait<T = f64>, out: &mut Vec<Vec<f64>>) {
    fn ordinates(at: impl CoordTrait<T = f64>) -> Vec<f64> {
        (0..at.dim().size()).filter_map(|n| at.nth(n)).collect()
    }
    fn rings(area: &impl PolygonTrait<T = f64>, out: &mut Vec<Vec<f64>>) {
        for ring in area.exterior().into_iter().chain(area.interiors()) {
            out.extend(ring.coords().map(ordinates));
        }
    }
    match geometry.as_type() {
        GeometryType::Point(point) => out.extend(point.coord().map(ordinates)),
        GeometryType::LineString(line) => out.extend(line.coords().map(ordinates)),
        GeometryType::Polygon(area) => rings(area, out),
        GeometryType::MultiPoint(points) => {
            for point in points.points() {
                out.extend(point.coord().map(ordinates));
            }
        }
        GeometryType::MultiLineString(lines) => {
            for line in lines.line_strings() {
                out.extend(line.coords().map(ordinates));
            }
        }
        GeometryType::MultiPolygon(areas) => {
            for area in areas.polygons() {
                rings(&area, out);
            }
        }
        GeometryType::GeometryCollection(parts) => {
            for part in parts.geometries() {
                collect_vertices(&part, out);
            }
        }
        GeometryType::Rect(_) | GeometryType::Triangle(_) | GeometryType::Line(_) => {}
    }
}

fn close(a: Coord, b: Coord, tolerance: f64) -> bool {
    (a.x - b.x).powi(2) + (a.y - b.y).powi(2) <= tolerance * tolerance
}

fn all<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
}

fn same_line(a: &LineString, b: &LineString, tolerance: f64) -> bool {
    all(&a.0, &b.0, |a, b| close(*a, *b, tolerance))
}

fn same(a: &Shape, b: &Shape, tolerance: f64) -> bool {
    let point = |a: &Point, b: &Point| close(a.0, b.0, tolerance);
    let line = |a: &LineString, b: &LineString| same_line(a, b, tolerance);
    let area = |a: &Polygon, b: &Polygon| {
        line(a.exterior(), b.exterior()) && all(a.interiors(), b.interiors(), line)
    };
    match (a, b) {
        (Shape::Point(a), Shape::Point(b)) => point(a, b),
        (Shape::LineString(a), Shape::LineString(b)) => line(a, b),
        (Shape::Polygon(a), Shape::Polygon(b)) => area(a, b),
        (Shape::MultiPoint(a), Shape::MultiPoint(b)) => all(&a.0, &b.0, point),
        (Shape::MultiLineString(a), Shape::MultiLineString(b)) => all(&a.0, &b.0, line),
        (Shape::MultiPolygon(a), Shape::MultiPolygon(b)) => all(&a.0, &b.0, area),
        (Shape::GeometryCollection(a), Shape::GeometryCollection(b)) => {
            all(&a.0, &b.0, |a, b| same(a, b, tolerance))
        }
        _ => false,
    }
}

impl fmt::Debug for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape().fmt(f)
    }
}

impl Serialize for Geometry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Hex digits need no escaping, and only the ends can be anything else.
        let text = self.hex.as_bytes();
        let digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_hexdigit);
        if takes_verbatim::<S>() && digit(text.first()) && digit(text.last()) {
            return write_verbatim(serializer, Verbatim::Text, text);
        }
        serializer.serialize_str(&self.hex)
    }
}

impl<'de> Deserialize<'de> for Geometry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_str(Hex)?
            .ok_or_else(|| de::Error::custom("the geometry is empty text"))
    }
}

/// For `#[serde(default, deserialize_with = "tejo::geo::optional")]`: null, empty text and `NUL`
/// are no geometry.
pub fn optional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Geometry>, D::Error> {
    deserializer.deserialize_option(Hex)
}

struct Hex;

impl<'de> de::Visitor<'de> for Hex {
    type Value = Option<Geometry>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a geometry as hex WKB or EWKB")
    }

    fn visit_str<E: de::Error>(self, hex: &str) -> Result<Self::Value, E> {
        if matches!(hex.trim(), "" | "NUL") {
            Ok(None)
        } else {
            Geometry::from_hex(hex).map(Some).map_err(E::custom)
        }
    }

    fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}
