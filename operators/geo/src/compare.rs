//! Equality within a tolerance: the same structure, with the vertices close to each other in order.

use geo::{Geometry as Shape, LineString, Point, Polygon};

use crate::{decode::Decoded, distance::are_close};

#[inline]
pub(crate) fn equal_within(a: &Decoded, b: &Decoded, tolerance: f64) -> bool {
    match (a, b) {
        (
            Decoded::Line {
                line: a_line,
                is_multi: a_is_multi,
            },
            Decoded::Line {
                line: b_line,
                is_multi: b_is_multi,
            },
        ) => a_is_multi == b_is_multi && lines_equal(a_line, b_line, tolerance),
        (Decoded::Other(a), Decoded::Other(b)) => shapes_equal(a, b, tolerance),
        _ => false,
    }
}

fn shapes_equal(a: &Shape, b: &Shape, tolerance: f64) -> bool {
    match (a, b) {
        (Shape::Point(a), Shape::Point(b)) => points_equal(a, b, tolerance),
        (Shape::LineString(a), Shape::LineString(b)) => lines_equal(a, b, tolerance),
        (Shape::Polygon(a), Shape::Polygon(b)) => polygons_equal(a, b, tolerance),
        (Shape::MultiPoint(a), Shape::MultiPoint(b)) => {
            all_pairs(&a.0, &b.0, |a, b| points_equal(a, b, tolerance))
        }
        (Shape::MultiLineString(a), Shape::MultiLineString(b)) => {
            all_pairs(&a.0, &b.0, |a, b| lines_equal(a, b, tolerance))
        }
        (Shape::MultiPolygon(a), Shape::MultiPolygon(b)) => {
            all_pairs(&a.0, &b.0, |a, b| polygons_equal(a, b, tolerance))
        }
        (Shape::GeometryCollection(a), Shape::GeometryCollection(b)) => {
            all_pairs(&a.0, &b.0, |a, b| shapes_equal(a, b, tolerance))
        }
        _ => false,
    }
}

fn points_equal(a: &Point, b: &Point, tolerance: f64) -> bool {
    are_close(a.0, b.0, tolerance)
}

fn lines_equal(a: &LineString, b: &LineString, tolerance: f64) -> bool {
    all_pairs(&a.0, &b.0, |a, b| are_close(*a, *b, tolerance))
}

fn polygons_equal(a: &Polygon, b: &Polygon, tolerance: f64) -> bool {
    let rings_equal = |a: &LineString, b: &LineString| lines_equal(a, b, tolerance);
    rings_equal(a.exterior(), b.exterior()) && all_pairs(a.interiors(), b.interiors(), rings_equal)
}

/// Whether the slices have the same length, and the items at each index pass the test.
fn all_pairs<T>(a: &[T], b: &[T], test: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| test(a, b))
}
