//! Lists a geometry's vertices with all their ordinates, in the order of the WKB.

use geo_traits::{
    CoordTrait, GeometryCollectionTrait, GeometryTrait, GeometryType, LineStringTrait,
    MultiLineStringTrait, MultiPointTrait, MultiPolygonTrait, PointTrait, PolygonTrait,
};

pub(crate) fn collect_vertices(geometry: &impl GeometryTrait<T = f64>, out: &mut Vec<Vec<f64>>) {
    match geometry.as_type() {
        GeometryType::Point(point) => collect_point(point, out),
        GeometryType::LineString(line) => collect_line(line, out),
        GeometryType::Polygon(polygon) => collect_polygon(polygon, out),
        GeometryType::MultiPoint(points) => {
            for point in points.points() {
                collect_point(&point, out);
            }
        }
        GeometryType::MultiLineString(lines) => {
            for line in lines.line_strings() {
                collect_line(&line, out);
            }
        }
        GeometryType::MultiPolygon(polygons) => {
            for polygon in polygons.polygons() {
                collect_polygon(&polygon, out);
            }
        }
        GeometryType::GeometryCollection(parts) => {
            for part in parts.geometries() {
                collect_vertices(&part, out);
            }
        }
        // Validated WKB has none of these types.
        GeometryType::Rect(_) | GeometryType::Triangle(_) | GeometryType::Line(_) => {}
    }
}

fn collect_point(point: &impl PointTrait<T = f64>, out: &mut Vec<Vec<f64>>) {
    if let Some(coord) = point.coord() {
        out.push(ordinates(coord));
    }
}

fn collect_line(line: &impl LineStringTrait<T = f64>, out: &mut Vec<Vec<f64>>) {
    out.extend(line.coords().map(ordinates));
}

fn collect_polygon(polygon: &impl PolygonTrait<T = f64>, out: &mut Vec<Vec<f64>>) {
    if let Some(ring) = polygon.exterior() {
        collect_line(&ring, out);
    }
    for ring in polygon.interiors() {
        collect_line(&ring, out);
    }
}

fn ordinates(coord: impl CoordTrait<T = f64>) -> Vec<f64> {
    let count = coord.dim().size();
    (0..count).filter_map(|index| coord.nth(index)).collect()
}
