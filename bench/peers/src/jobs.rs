//! The jobs that all three Rust peers run. Each turns a line into a row at once, or into a summary
//! that is merged by key.

use std::cmp::Reverse;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::files::Out;

pub const MINUTE: i64 = 60_000;
pub const SLIDE: i64 = 10_000;
const WINDOW: i64 = 10_000;

pub trait Data: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}
impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Data for T {}

pub trait Job: 'static {
    const FILES: &[&str];
    type Key: Data + Eq + std::hash::Hash;
    type Summary: Data;

    /// Reads a line of the file with this number.
    fn read(file: usize, line: &str, out: &mut Out) -> Option<(Self::Key, Self::Summary)>;

    fn merge(_into: &mut Self::Summary, _other: Self::Summary) {}

    /// Keys whose rows depend on each other have the same group.
    fn group(_key: &Self::Key) -> u64 {
        0
    }

    fn finish(_summaries: impl Iterator<Item = (Self::Key, Self::Summary)>, _out: &mut Out) {}
}

fn parse<'a, T: Deserialize<'a>>(line: &'a str) -> T {
    serde_json::from_str(line).unwrap()
}

fn floor(time: i64, step: i64) -> i64 {
    time - time % step
}

/// The starts of the windows that hold a pane.
fn starts(pane: i64, size: i64, slide: i64) -> impl Iterator<Item = i64> {
    (0..size / slide).map(move |back| pane - back * slide)
}

#[derive(Deserialize)]
pub struct Reading<'a> {
    pub sensor: &'a str,
    pub time: i64,
    pub value: f64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    good: u64,
    faults: u64,
    sum: f64,
    max: f64,
}

impl Totals {
    pub fn of(value: f64) -> Self {
        if (0.0..=1500.0).contains(&value) {
            Self {
                good: 1,
                faults: 0,
                sum: value,
                max: value,
            }
        } else {
            Self {
                faults: 1,
                ..Self::default()
            }
        }
    }

    pub fn add(&mut self, other: Self) {
        *self = Self {
            good: self.good + other.good,
            faults: self.faults + other.faults,
            sum: self.sum + other.sum,
            max: self.max.max(other.max),
        };
    }

    pub fn write(self, sensor: &str, start: i64, out: &mut Out) {
        #[derive(Serialize)]
        struct Row<'a> {
            sensor: &'a str,
            start: i64,
            end: i64,
            count: u64,
            faults: u64,
            mean: Option<f64>,
            max: Option<f64>,
        }
        let (mean, max) = (self.good > 0)
            .then(|| (self.sum / self.good as f64, self.max))
            .unzip();
        out.put(&Row {
            sensor,
            start,
            end: start + MINUTE,
            count: self.good + self.faults,
            faults: self.faults,
            mean,
            max,
        });
    }
}

pub struct Solar<const STEP: i64>;

impl<const STEP: i64> Job for Solar<STEP> {
    const FILES: &[&str] = &["readings.jsonl"];
    type Key = (CompactString, i64);
    type Summary = Totals;

    fn read(_: usize, line: &str, _: &mut Out) -> Option<(Self::Key, Totals)> {
        let Reading {
            sensor,
            time,
            value,
        } = parse(line);
        Some(((sensor.into(), floor(time, STEP)), Totals::of(value)))
    }

    fn merge(into: &mut Totals, other: Totals) {
        into.add(other);
    }

    fn group((sensor, _): &Self::Key) -> u64 {
        sensor.bytes().map(u64::from).sum()
    }

    fn finish(panes: impl Iterator<Item = (Self::Key, Totals)>, out: &mut Out) {
        let mut windows = HashMap::<_, Totals>::default();
        for ((sensor, pane), totals) in panes {
            match STEP {
                MINUTE => totals.write(&sensor, pane, out),
                _ => starts(pane, MINUTE, STEP).for_each(|start| {
                    windows
                        .entry((sensor.clone(), start))
                        .or_default()
                        .add(totals)
                }),
            }
        }
        windows
            .into_iter()
            .for_each(|((sensor, start), totals)| totals.write(&sensor, start, out));
    }
}

#[derive(Deserialize)]
struct Person<'a> {
    id: u64,
    name: &'a str,
    city: &'a str,
    state: &'a str,
    date_time: i64,
}

#[derive(Deserialize)]
struct Auction {
    id: u64,
    seller: u64,
    category: u64,
    date_time: i64,
}

#[derive(Deserialize)]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: i64,
}

/// One of Nexmark's.
pub struct Query<const N: u8>;

impl Job for Query<1> {
    const FILES: &[&str] = &["bids.jsonl"];
    type Key = u8;
    type Summary = ();

    fn read(_: usize, line: &str, out: &mut Out) -> Option<(u8, ())> {
        let bid: Bid = parse(line);
        out.put(&(
            bid.auction,
            bid.bidder,
            bid.price * 908 / 1000,
            bid.date_time,
        ));
        None
    }
}

impl Job for Query<2> {
    const FILES: &[&str] = &["bids.jsonl"];
    type Key = u8;
    type Summary = ();

    fn read(_: usize, line: &str, out: &mut Out) -> Option<(u8, ())> {
        let bid: Bid = parse(line);
        if bid.auction.is_multiple_of(123) {
            out.put(&(bid.auction, bid.price));
        }
        None
    }
}

impl Job for Query<3> {
    const FILES: &[&str] = &["persons.jsonl", "auctions.jsonl"];
    type Key = u64;
    type Summary = (Option<[CompactString; 3]>, Vec<u64>);

    fn read(file: usize, line: &str, _: &mut Out) -> Option<(u64, Self::Summary)> {
        if file == 0 {
            let Person {
                id,
                name,
                city,
                state,
                ..
            } = parse(line);
            return ["or", "id", "ca"]
                .contains(&state)
                .then(|| (id, (Some([name, city, state].map(Into::into)), Vec::new())));
        }
        let auction: Auction = parse(line);
        (auction.category == 10).then(|| (auction.seller, (None, vec![auction.id])))
    }

    fn merge(into: &mut Self::Summary, (person, auctions): Self::Summary) {
        into.0 = into.0.take().or(person);
        into.1.extend(auctions);
    }

    fn group(seller: &u64) -> u64 {
        *seller
    }

    fn finish(sellers: impl Iterator<Item = (u64, Self::Summary)>, out: &mut Out) {
        for ([name, city, state], auctions) in
            sellers.filter_map(|(_, (person, auctions))| Some((person?, auctions)))
        {
            auctions
                .into_iter()
                .for_each(|auction| out.put(&(&name, &city, &state, auction)));
        }
    }
}

impl Job for Query<5> {
    const FILES: &[&str] = &["bids.jsonl"];
    type Key = (i64, u64);
    type Summary = u64;

    fn read(_: usize, line: &str, _: &mut Out) -> Option<(Self::Key, u64)> {
        let bid: Bid = parse(line);
        Some(((floor(bid.date_time, WINDOW / 5), bid.auction), 1))
    }

    fn merge(into: &mut u64, other: u64) {
        *into += other;
    }

    fn finish(counts: impl Iterator<Item = (Self::Key, u64)>, out: &mut Out) {
        let mut panes = HashMap::<_, Vec<_>>::default();
        counts.for_each(|((pane, auction), count)| {
            panes.entry(pane).or_default().push((auction, count))
        });
        let windows: foldhash::HashSet<_> = panes
            .keys()
            .flat_map(|pane| starts(*pane, WINDOW, WINDOW / 5))
            .collect();
        let mut sums = HashMap::<u64, u64>::default();
        for start in windows {
            let own = (0..5)
                .filter_map(|step| panes.get(&(start + step * WINDOW / 5)))
                .flatten();
            own.for_each(|(auction, count)| *sums.entry(*auction).or_default() += count);
            let (count, Reverse(auction)) = sums
                .drain()
                .map(|(auction, count)| (count, Reverse(auction)))
                .max()
                .unwrap();
            out.put(&(start, count, auction));
        }
    }
}

impl Job for Query<7> {
    const FILES: &[&str] = &["bids.jsonl"];
    type Key = i64;
    type Summary = (u64, u64, u64);

    fn read(_: usize, line: &str, _: &mut Out) -> Option<(i64, Self::Summary)> {
        let bid: Bid = parse(line);
        Some((
            floor(bid.date_time, WINDOW),
            (bid.price, bid.auction, bid.bidder),
        ))
    }

    fn merge(into: &mut Self::Summary, other: Self::Summary) {
        *into = other.max(*into);
    }

    fn finish(highest: impl Iterator<Item = (i64, Self::Summary)>, out: &mut Out) {
        highest.for_each(|(start, (price, auction, bidder))| {
            out.put(&(start, price, auction, bidder))
        });
    }
}

impl Job for Query<8> {
    const FILES: &[&str] = &["persons.jsonl", "auctions.jsonl"];
    type Key = (i64, u64);
    type Summary = (Option<CompactString>, bool);

    fn read(file: usize, line: &str, _: &mut Out) -> Option<(Self::Key, Self::Summary)> {
        if file == 0 {
            let person: Person = parse(line);
            return Some((
                (floor(person.date_time, WINDOW), person.id),
                (Some(person.name.into()), false),
            ));
        }
        let auction: Auction = parse(line);
        Some((
            (floor(auction.date_time, WINDOW), auction.seller),
            (None, true),
        ))
    }

    fn merge(into: &mut Self::Summary, (name, sells): Self::Summary) {
        *into = (into.0.take().or(name), into.1 | sells);
    }

    fn group((_, person): &Self::Key) -> u64 {
        *person
    }

    fn finish(persons: impl Iterator<Item = (Self::Key, Self::Summary)>, out: &mut Out) {
        for ((start, id), (name, sells)) in persons {
            name.filter(|_| sells)
                .into_iter()
                .for_each(|name| out.put(&(start, id, name)));
        }
    }
}
