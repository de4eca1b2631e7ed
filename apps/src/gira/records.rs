//! What Gira reads and writes. Fields that it does not use are skipped.

use serde::{Deserialize, Serialize};
use tejo::{Shared, Timestamp, geo::Geometry};

use super::weather::HourlyWeather;

#[derive(Serialize, Deserialize)]
pub(super) struct Travel {
    id: i64,
    pub(super) date_start: Timestamp,
    distance: Option<f64>,
    num_vertices: Option<f64>,
    #[serde(default, deserialize_with = "tejo::geo::optional")]
    geom: Option<Geometry>,
}

impl Travel {
    /// The travel as an event, unless it has no geometry or the bicycle did not move.
    pub(super) fn into_event(self) -> Option<Shared<Event>> {
        let has_moved = self.distance > Some(0.0) && self.num_vertices > Some(1.0);
        if !has_moved {
            return None;
        }
        Event::new(self.id, self.date_start, self.geom)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Jam {
    pub(super) id: i64,
    pub(super) pub_millis: Timestamp,
    #[serde(default, deserialize_with = "tejo::geo::optional")]
    pub(super) geom: Option<Geometry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Irregularity {
    pub(super) id: i64,
    pub(super) detection_date_millis: Timestamp,
    #[serde(default, deserialize_with = "tejo::geo::optional")]
    pub(super) geom: Option<Geometry>,
}

/// A travel, jam or irregularity that has a place. Each appears in many rows, so it is shared.
#[derive(Serialize, Deserialize)]
pub(super) struct Event {
    id: i64,
    pub(super) time: Timestamp,
    pub(super) geom: Geometry,
}

impl Event {
    /// There is no event without a geometry.
    pub(super) fn new(id: i64, time: Timestamp, geom: Option<Geometry>) -> Option<Shared<Self>> {
        geom.map(|geom| Shared::new(Self { id, time, geom }))
    }
}

/// A record of the output: a travel, a jam and an irregularity of the same window.
#[derive(Serialize, Deserialize)]
pub(super) struct JoinedRow {
    pub(super) travel: Shared<Event>,
    pub(super) jam: Shared<Event>,
    pub(super) irregularity: Shared<Event>,
    pub(super) weather: Option<Shared<HourlyWeather>>,
    pub(super) travel_near_jam: bool,
    pub(super) travel_near_irregularity: bool,
    pub(super) jam_matches_irregularity: bool,
}
