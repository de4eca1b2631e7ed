//! Nexmark's queries, on the public API. Persons, auctions and bids are a file each, as they would
//! be a topic each.

use std::{cmp::Reverse, path::PathBuf};

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Data, Error, Result, cli::App, prelude::*};

const WINDOW: Duration = Duration::from_secs(10);

/// Runs one of Nexmark's queries.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Nexmark {
    /// 1, 2, 3, 5, 7 or 8.
    query: u8,
    /// The folder with persons.jsonl, auctions.jsonl and bids.jsonl.
    r#in: PathBuf,
    /// Where the results go.
    out: Endpoint,
}

#[derive(Clone, Serialize, Deserialize)]
struct Person {
    id: u64,
    name: CompactString,
    city: CompactString,
    state: CompactString,
    date_time: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Auction {
    id: u64,
    seller: u64,
    category: u64,
    date_time: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: i64,
}

/// Keeps each seller, and the auctions that came before the seller did.
struct Sellers;

impl CoProcess<u64, Person, Auction> for Sellers {
    type State = (Option<Person>, Vec<u64>);
    type Output = Offer;

    fn on_left(&self, person: Person, cx: &mut ProcessContext<'_, u64, Self::State, Self::Output>) {
        for auction in std::mem::take(&mut cx.state().1) {
            cx.emit(person.offers(auction));
        }
        cx.state().0 = Some(person);
    }

    fn on_right(
        &self,
        auction: Auction,
        cx: &mut ProcessContext<'_, u64, Self::State, Self::Output>,
    ) {
        match cx
            .state()
            .0
            .as_ref()
            .map(|person| person.offers(auction.id))
        {
            Some(offer) => cx.emit(offer),
            None => cx.state().1.push(auction.id),
        }
    }
}

type Offer = (CompactString, CompactString, CompactString, u64);

impl Person {
    fn offers(&self, auction: u64) -> Offer {
        (
            self.name.clone(),
            self.city.clone(),
            self.state.clone(),
            auction,
        )
    }
}

impl Nexmark {
    fn source<T: Data>(&self, pipeline: &Pipeline, name: &str) -> Result<Stream<T>> {
        Ok(pipeline.source(name, read(self.r#in.join(name).with_extension("jsonl"))?))
    }
}

impl App for Nexmark {
    const NAME: &str = "nexmark";

    fn build(self, pipeline: &Pipeline) -> Result {
        let out = &self.out;
        let delay = Duration::from_secs(1);
        let bids = || self.source::<Bid>(pipeline, "bids");
        let persons = || self.source::<Person>(pipeline, "persons");
        let auctions = || self.source::<Auction>(pipeline, "auctions");
        match self.query {
            // Currency conversion.
            1 => bids()?
                .map(|bid| {
                    (
                        bid.auction,
                        bid.bidder,
                        bid.price * 908 / 1000,
                        bid.date_time,
                    )
                })
                .sink("out", write(out)?),
            // Selection.
            2 => bids()?
                .filter_map(|bid| (bid.auction % 123 == 0).then_some((bid.auction, bid.price)))
                .sink("out", write(out)?),
            // Local item suggestion.
            3 => persons()?
                .filter(|person| ["or", "id", "ca"].contains(&&*person.state))
                .key_by(|person| person.id)
                .connect(
                    auctions()?
                        .filter(|auction| auction.category == 10)
                        .key_by(|auction| auction.seller),
                )
                .co_process("sellers", Sellers)
                .sink("out", write(out)?),
            // Hot items: the auction with most bids in each sliding window, and of equals the
            // first.
            5 => bids()?
                .event_time(|bid| bid.date_time, delay)
                .key_by(|bid| bid.auction)
                .window(Sliding::of(WINDOW, WINDOW / 5))
                .count("bids_by_auction")
                .map(|window| (window.start, window.value, window.key))
                .key_by(|(start, ..)| *start)
                .window(Tumbling::of(WINDOW / 5))
                .reduce("hottest", |best, next| {
                    std::cmp::max_by_key(best, next, |(_, count, auction)| {
                        (*count, Reverse(*auction))
                    })
                })
                .map(|window| window.value)
                .sink("out", write(out)?),
            // The highest bid in each window.
            7 => bids()?
                .event_time(|bid| bid.date_time, delay)
                .map(|bid| (bid.price, bid.auction, bid.bidder))
                .window(Tumbling::of(WINDOW))
                .reduce("highest", Ord::max)
                .map(
                    |Windowed {
                         start,
                         value: (price, auction, bidder),
                         ..
                     }| (start, price, auction, bidder),
                )
                .sink("out", write(out)?),
            // New users who opened an auction in the same window.
            8 => persons()?
                .event_time(|person| person.date_time, delay)
                .key_by(|person| person.id)
                .window(Tumbling::of(WINDOW))
                .cogroup(
                    "new_sellers",
                    auctions()?
                        .event_time(|auction| auction.date_time, delay)
                        .key_by(|auction| auction.seller),
                    |window| {
                        let (persons, auctions) = window.value;
                        persons
                            .into_iter()
                            .next()
                            .filter(|_| !auctions.is_empty())
                            .map(|person| (window.start, person.id, person.name))
                    },
                )
                .sink("out", write(out)?),
            other => {
                return Err(Error::usage(format!(
                    "there is no query {other}; give 1, 2, 3, 5, 7 or 8"
                )));
            }
        };
        Ok(())
    }
}
