//! A job with sessions, a join and a `process`, in five versions. Each changes one thing.
//!
//! | Version | Change |
//! |---|---|
//! | 2 | A new field, in the state of the `process` and in the records that the join holds |
//! | 3 | Another type of state, with a migration |
//! | 4 | The id `sessions` becomes `visits` |
//! | 5 | A second source |

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Data, Result, cli::App, prelude::*};

/// Follows the users of a shop.
#[derive(Deserialize, JsonSchema)]
pub struct Shop {
    version: u8,
    visits: Endpoint,
    pairs: Endpoint,
    totals: Endpoint,
}

#[derive(Clone, Serialize, Deserialize)]
struct FirstClick {
    number: u32,
    user: u8,
    time: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Click {
    number: u32,
    user: u8,
    time: i64,
    #[serde(default)]
    page: Option<String>,
}

impl From<Click> for FirstClick {
    fn from(click: Click) -> Self {
        let Click {
            number, user, time, ..
        } = click;
        Self { number, user, time }
    }
}

/// The state of the `process`. A click costs as many euros as its number says.
trait Tally: Data + Default {
    /// Returns the cents that were spent, and the clicks that were counted.
    fn add(&mut self, euros: u32) -> (u64, u32);
}

#[derive(Default, Serialize, Deserialize)]
struct Euros {
    euros: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct CountedEuros {
    euros: u32,
    #[serde(default)]
    clicks: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Cents {
    cents: u64,
    counted: u32,
}

impl Tally for Euros {
    fn add(&mut self, euros: u32) -> (u64, u32) {
        self.euros += euros;
        (u64::from(self.euros) * 100, 0)
    }
}

impl Tally for CountedEuros {
    fn add(&mut self, euros: u32) -> (u64, u32) {
        self.euros += euros;
        self.clicks += 1;
        (u64::from(self.euros) * 100, self.clicks)
    }
}

impl Tally for Cents {
    fn add(&mut self, euros: u32) -> (u64, u32) {
        self.cents += u64::from(euros) * 100;
        self.counted += 1;
        (self.cents, self.counted)
    }
}

/// Gives a click's number, the version that handled it, and its user's tally.
struct Totals<S> {
    version: u8,
    state: PhantomData<fn() -> S>,
}

impl<S: Tally> Process<u8, Click> for Totals<S> {
    type State = S;
    type Output = (u32, u8, u64, u32);

    fn on_record(&self, click: Click, cx: &mut ProcessContext<'_, u8, S, Self::Output>) {
        let (cents, clicks) = cx.state().add(click.number);
        cx.emit((click.number, self.version, cents, clicks));
    }
}

fn totals<S: Tally>(clicks: Stream<Click>, version: u8) -> Stream<(u32, u8, u64, u32)> {
    let state = PhantomData::<fn() -> S>;
    clicks
        .key_by(|click| click.user)
        .process("spent", Totals { version, state })
}

/// Joins each user's even clicks with the odd ones. The join holds them as `Held`.
fn pairs<Held: Data + Clone + From<Click>>(
    clicks: Stream<Click>,
    user: fn(&Held) -> u8,
    number: fn(&Held) -> u32,
) -> Stream<(u32, u32)> {
    let side = |clicks: Stream<Click>, remainder: u32| {
        clicks
            .filter(move |click| click.number % 2 == remainder)
            .map(Held::from)
            .key_by(user)
    };
    side(clicks.clone(), 0)
        .window(Tumbling::of(Duration::from_millis(200)))
        .join("join", side(clicks, 1), move |even, odd| {
            (number(even), number(odd))
        })
}

impl App for Shop {
    const NAME: &str = "shop";

    fn build(self, pipeline: &Pipeline) -> Result {
        let version = self.version;
        let mut clicks = pipeline.source("clicks", read::<Click>("api://")?);
        let timed = clicks
            .clone()
            .event_time(|click| click.time, Duration::ZERO);

        timed
            .clone()
            .key_by(|click| click.user)
            .window(Session::with_gap(Duration::from_millis(32)))
            .count(if version < 4 { "sessions" } else { "visits" })
            .map(|visit| (visit.key, visit.start, visit.value))
            .sink("visits_out", write(self.visits)?);

        let joined = match version {
            1 => pairs::<FirstClick>(timed, |click| click.user, |click| click.number),
            _ => pairs::<Click>(timed, |click| click.user, |click| click.number),
        };
        joined.sink("pairs_out", write(self.pairs)?);

        if version >= 5 {
            clicks = clicks.union(pipeline.source("orders", read::<Click>("api://")?));
        }
        let tallied = match version {
            1 => totals::<Euros>(clicks, version),
            2 => totals::<CountedEuros>(clicks, version),
            _ => totals::<Cents>(clicks, version).migrate_from(|old: CountedEuros| Cents {
                cents: u64::from(old.euros) * 100,
                counted: old.clicks,
            }),
        };
        tallied.sink("totals_out", write(self.totals)?);
        Ok(())
    }
}
