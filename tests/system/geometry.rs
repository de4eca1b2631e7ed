//! WKB decodes to its stated coordinates, and malformed WKB is refused.

use serde_json::Value;
use tejo::geo::{Geometry, Point};

use crate::support::*;

fn numbers_in(value: &Value) -> Vec<f64> {
    value.as_array().map_or_else(
        || value.as_f64().into_iter().collect(),
        |items| items.iter().flat_map(numbers_in).collect(),
    )
}

fn flat(geometry: &Geometry) -> Vec<f64> {
    use geo::CoordsIter;
    geometry
        .shape()
        .coords_iter()
        .flat_map(|at| [at.x, at.y])
        .collect()
}

#[test]
fn the_published_vectors_decode() {
    let Some(folder) = outside_data("wkb") else {
        return;
    };
    let mut checked = 0;
    for file in ["testdata", "testdataZ", "testdataM", "testdataZM"] {
        let cases: Value =
            serde_json::from_slice(&std::fs::read(folder.join(format!("{file}.json"))).unwrap())
                .unwrap();
        for (name, case) in cases.as_object().unwrap() {
            let vertices = case["wkt"].as_str().unwrap().split([',', '(', ')']);
            let vertices = vertices.map(|vertex| {
                vertex
                    .split(' ')
                    .filter_map(|word| word.parse().ok())
                    .collect::<Vec<f64>>()
            });
            let stated: Vec<_> = vertices.filter(|vertex| !vertex.is_empty()).collect();
            for encoding in [
                "wkb",
                "wkbXdr",
                "ewkb",
                "ewkbXdr",
                "ewkbNoSrid",
                "ewkbXdrNoSrid",
            ] {
                let geometry = Geometry::from_hex(case[encoding].as_str().unwrap())
                    .unwrap_or_else(|error| panic!("{file} {name} {encoding}: {error}"));
                assert_eq!(geometry.vertices(), stated, "{file} {name} {encoding}");
                assert_eq!(
                    flat(&geometry),
                    stated
                        .iter()
                        .flat_map(|vertex| [vertex[0], vertex[1]])
                        .collect::<Vec<_>>(),
                    "{file} {name}"
                );
                assert_eq!(
                    geometry.srid(),
                    ["ewkb", "ewkbXdr"].contains(&encoding).then_some(4326)
                );
                assert_eq!(
                    geometry.distance_to(Point::new(0.0, 0.0)).is_finite(),
                    !stated.is_empty(),
                    "{file} {name}"
                );
                checked += 1;
            }
        }
    }
    assert_eq!(checked, 504);
}

#[test]
fn the_cycle_lanes_of_lisbon_decode() {
    let Some(folder) = outside_data("lisbon") else {
        return;
    };
    let lanes: Value =
        serde_json::from_slice(&std::fs::read(folder.join("ciclovias_2018.geojson")).unwrap())
            .unwrap();
    let table = std::fs::read_to_string(folder.join("ciclovias_2018_wkb.csv")).unwrap();
    let mut vertices = 0;
    for lane in lanes["features"].as_array().unwrap() {
        let row = table
            .lines()
            .find(|row| row.starts_with(&format!("{},", lane["properties"]["fid"])))
            .unwrap();
        let geometry = Geometry::from_hex(row.rsplit(',').next().unwrap()).unwrap();
        assert_eq!(
            flat(&geometry),
            numbers_in(&lane["geometry"]["coordinates"])
        );
        vertices += geometry.vertices().len();
    }
    assert_eq!(
        (lanes["features"].as_array().unwrap().len(), vertices),
        (136, 11_981)
    );
}

fn line(points: &[[f64; 2]], big_endian: bool) -> Vec<u8> {
    let mut bytes = vec![u8::from(!big_endian)];
    bytes.extend([2, points.len() as u32].iter().flat_map(|number| {
        if big_endian {
            number.to_be_bytes()
        } else {
            number.to_le_bytes()
        }
    }));
    bytes.extend(points.as_flattened().iter().flat_map(|value| {
        if big_endian {
            value.to_be_bytes()
        } else {
            value.to_le_bytes()
        }
    }));
    bytes
}

#[test]
fn nearness_agrees_with_distance_and_equality_with_its_tolerance() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let points: Vec<_> = (0..rng.usize(..5))
            .map(|_| [f64::from(rng.u8(..6)), f64::from(rng.u8(..6))])
            .collect();
        let geometry = Geometry::from_wkb(&line(&points, rng.bool())).unwrap();
        let point = Point::new(6.0 * rng.f64(), 6.0 * rng.f64());
        let tolerance = rng.f64();
        assert_eq!(
            geometry.is_near(point, tolerance),
            geometry.distance_to(point) <= tolerance,
            "{points:?} {point:?}"
        );

        let moved: Vec<_> = points.iter().map(|[x, y]| [x + 0.3, y + 0.4]).collect();
        let moved = Geometry::from_wkb(&line(&moved, rng.bool())).unwrap();
        assert_eq!(
            geometry.equals_within(&moved, tolerance),
            tolerance >= 0.5 || points.is_empty()
        );
    }
}

#[test]
fn malformed_wkb_is_refused_with_its_cause() {
    let good = line(&[[0.0, 0.0], [1.0, 1.0]], false);
    let wrapped = |kind: u8, times, inner: &[u8]| {
        [&[1, kind, 0, 0, 0, 1, 0, 0, 0].repeat(times)[..], inner].concat()
    };
    for (bytes, says) in [
        (
            vec![1, 2, 0, 0, 0, 255, 255, 255, 127],
            "claims 2147483647 points",
        ),
        (
            vec![1, 5, 0, 0, 0, 255, 255, 255, 255],
            "claims 4294967295 parts",
        ),
        ([&good[..], &[0]].concat(), "follow its end"),
        ([&[1, 10][..], &good[2..]].concat(), "type code"),
        (line(&[[f64::NAN, 0.0]], false), "finite"),
        (wrapped(7, 100_000, &good), "limit of 32"),
        (wrapped(5, 1, &line(&[], true)), "byte order"),
    ] {
        assert_says(Geometry::from_wkb(&bytes).unwrap_err(), &[says]);
    }
    let whole = wrapped(7, 2, &wrapped(5, 1, &good));
    let mut rng = fastrand::Rng::with_seed(2);
    assert!((0..whole.len()).all(|length| Geometry::from_wkb(&whole[..length]).is_err()));
    for _ in 0..5000 {
        let mut damaged = whole.clone();
        damaged[rng.usize(..36)] = rng.u8(..);
        assert!(
            Geometry::from_wkb(&damaged).map_or(true, |geometry| geometry.vertices().len() <= 2)
        );
    }
}
