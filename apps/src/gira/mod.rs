//! The Gira Travels Pattern: three streams joined in time, and the weather looked up for each row.

#[cfg(feature = "redis")]
pub(crate) mod in_redis;
mod records;
pub(crate) mod weather;

use records::{Event, Irregularity, Jam, JoinedRow, Travel};
use schemars::JsonSchema;
use serde::Deserialize;
use tejo::{cli::App, prelude::*};
use weather::{EpochHour, HourlyWeather, IpmaFiles};

/// The names of Gira's inputs.
pub(crate) const INPUTS: [&str; 3] = ["travels", "jams", "irregularities"];

/// How near counts as near, in degrees: about 50 m in Lisbon.
const TOLERANCE: f64 = 0.0005;

/// Which bicycle trips in Lisbon began beside a traffic jam, and in what weather?
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Gira {
    /// Trips of the Gira bicycle service.
    pub(crate) travels: Endpoint,
    /// Traffic jams, as Waze reports them.
    pub(crate) jams: Endpoint,
    /// Traffic irregularities, as Waze reports them.
    pub(crate) irregularities: Endpoint,
    /// A folder of hourly readings in files named `ipma_<sensor>_<year>.csv`, or the Redis that `load-weather` has filled.
    pub(crate) weather: Endpoint,
    /// Where the rows go: one for each travel, jam and irregularity in the same window.
    pub(crate) out: Endpoint,
    /// The size of the windows. Rows grow with its square.
    #[serde(default = "default_window")]
    pub(crate) window: Span,
    /// A record more than this behind an earlier one of its input is late.
    #[serde(default = "crate::default_max_delay")]
    pub(crate) max_delay: Span,
}

pub(crate) fn default_window() -> Span {
    Span::millis(5)
}

impl App for Gira {
    const NAME: &str = "gira";

    fn build(self, pipeline: &Pipeline) -> tejo::Result {
        let window = Tumbling::of(self.window.into());
        let max_delay = self.max_delay.into();

        let travels = pipeline
            .source("travels", read::<Travel>(self.travels)?)
            .event_time(|travel| travel.date_start, max_delay)
            .named("travels.time")
            .filter_map(Travel::into_event)
            .named("travels.usable");
        let jams = pipeline
            .source("jams", read::<Jam>(self.jams)?)
            .event_time(|jam| jam.pub_millis, max_delay)
            .named("jams.time")
            .filter_map(|jam| Event::new(jam.id, jam.pub_millis, jam.geom))
            .named("jams.usable");
        let irregularities = pipeline
            .source("irregularities", read::<Irregularity>(self.irregularities)?)
            .event_time(|report| report.detection_date_millis, max_delay)
            .named("irregularities.time")
            .filter_map(|report| Event::new(report.id, report.detection_date_millis, report.geom))
            .named("irregularities.usable");

        // The second join keeps these tuples as state, so checkpoints hold their shape.
        let travels_and_jams =
            travels
                .window(window.clone())
                .join("first_join", jams, |travel, jam| {
                    (travel.clone(), jam.clone(), began_near(travel, jam))
                });
        let rows = travels_and_jams
            .window(window)
            .join("second_join", irregularities, joined_row);

        let rows = match self.weather.path() {
            Some(folder) => with_weather(rows, Cached::new(IpmaFiles::new(folder))),
            #[cfg(feature = "redis")]
            None => with_weather(rows, in_redis::lookup(self.weather)?),
            #[cfg(not(feature = "redis"))]
            None => {
                return Err(tejo::Error::usage(
                    "--weather must be a folder of IPMA files",
                ));
            }
        };
        rows.sink("out", write(self.out)?);
        Ok(())
    }
}

/// The row of a travel and a jam from the first join, and an irregularity. It has no weather yet.
fn joined_row(
    (travel, jam, travel_near_jam): &(Shared<Event>, Shared<Event>, bool),
    irregularity: &Shared<Event>,
) -> JoinedRow {
    JoinedRow {
        travel: travel.clone(),
        jam: jam.clone(),
        irregularity: irregularity.clone(),
        weather: None,
        travel_near_jam: *travel_near_jam,
        travel_near_irregularity: began_near(travel, irregularity),
        jam_matches_irregularity: jam.geom.equals_within(&irregularity.geom, TOLERANCE),
    }
}

/// Adds to each row the weather of the hour in which its travel began.
fn with_weather(
    rows: Stream<JoinedRow>,
    table: Cached<impl Lookup<Key = EpochHour, Value = Shared<HourlyWeather>>>,
) -> Stream<JoinedRow> {
    let hour_of = |row: &JoinedRow| EpochHour::of(row.travel.time);
    rows.lookup("weather", table, hour_of, |row, weather| JoinedRow {
        weather: weather.cloned(),
        ..row
    })
}

fn began_near(travel: &Event, traffic: &Event) -> bool {
    travel
        .geom
        .first_point()
        .is_some_and(|start| traffic.geom.is_near(start, TOLERANCE))
}
