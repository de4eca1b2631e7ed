//! Distances in the plane from a point. Anything empty is infinitely far away.

use geo::{
    Coord, Distance, Euclidean, Geometry as Shape, HasDimensions, Line, LineString, Point, Polygon,
};

/// Widens the tolerance of the quick test, so that rounding cannot rule out a segment that the
/// exact test accepts.
const ROUNDING_MARGIN: f64 = 1.001;

pub(crate) fn to_shape(point: Point, shape: &Shape) -> f64 {
    match shape {
        Shape::LineString(line) => to_line(point, line),
        Shape::Polygon(polygon) => to_polygon(point, polygon),
        Shape::MultiPoint(points) => {
            shortest(points.iter().map(|other| Euclidean.distance(point, *other)))
        }
        Shape::MultiLineString(lines) => shortest(lines.iter().map(|line| to_line(point, line))),
        Shape::MultiPolygon(polygons) => {
            shortest(polygons.iter().map(|polygon| to_polygon(point, polygon)))
        }
        Shape::GeometryCollection(parts) => {
            shortest(parts.iter().map(|part| to_shape(point, part)))
        }
        _ => Euclidean.distance(&point, shape),
    }
}

fn to_line(point: Point, line: &LineString) -> f64 {
    match line.0[..] {
        [] => f64::INFINITY,
        [only] => Euclidean.distance(point, Point(only)),
        _ => Euclidean.distance(&point, line),
    }
}

fn to_polygon(point: Point, polygon: &Polygon) -> f64 {
    if polygon.is_empty() {
        f64::INFINITY
    } else {
        Euclidean.distance(&point, polygon)
    }
}

fn shortest(distances: impl Iterator<Item = f64>) -> f64 {
    distances.fold(f64::INFINITY, f64::min)
}

/// Whether `point` is at most `tolerance` from the line. Only the segments whose bounding boxes are
/// near enough are measured.
#[inline]
pub(crate) fn is_near_line(point: Point, line: &LineString, tolerance: f64) -> bool {
    if let [only] = line.0[..] {
        return are_close(only, point.into(), tolerance);
    }
    let margin = tolerance * ROUNDING_MARGIN;
    line.lines().any(|segment| {
        !is_outside_box(point, segment, margin) && Euclidean.distance(&point, &segment) <= tolerance
    })
}

/// Whether `point` is more than `margin` outside the segment's bounding box.
#[inline]
fn is_outside_box(point: Point, segment: Line, margin: f64) -> bool {
    let is_outside = |value: f64, start: f64, end: f64| {
        let is_below = || start - value > margin && end - value > margin;
        let is_above = || value - start > margin && value - end > margin;
        is_below() || is_above()
    };
    is_outside(point.x(), segment.start.x, segment.end.x)
        || is_outside(point.y(), segment.start.y, segment.end.y)
}

#[inline]
pub(crate) fn are_close(a: Coord, b: Coord, tolerance: f64) -> bool {
    (a.x - b.x).powi(2) + (a.y - b.y).powi(2) <= tolerance * tolerance
}
