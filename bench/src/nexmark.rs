//! Nexmark's queries, on the public API. Persons, auctions and bids are a file each, as they would
//! be a topic each.

use std::{cmp::Reverse, path::PathBuf};

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Data, Error, Result, cli::App, prelude::*};

const WINDOW: Duration = Duration::from_secs(10);
const MAX_DELAY: Duration = Duration::from_secs(1);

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

/// Query 3's join of sellers and their auctions, which may come in either order.
struct SellerJoin;

/// The seller, once known, and the auctions that came before the seller did.
type SellerState = (Option<Person>, Vec<u64>);

/// A seller's name, city and state, and an auction.
type Offer = (CompactString, CompactString, CompactString, u64);

impl CoProcess<u64, Person, Auction> for SellerJoin {
    type State = SellerState;
    type Output = Offer;

    fn on_left(&self, person: Person, cx: &mut ProcessContext<'_, u64, SellerState, Offer>) {
        let (_, early_auctions) = cx.clear();
        for auction in early_auctions {
            cx.emit(person.offer(auction));
        }
        *cx.state() = (Some(person), Vec::new());
    }

    fn on_right(&self, auction: Auction, cx: &mut ProcessContext<'_, u64, SellerState, Offer>) {
        let (seller, early_auctions) = cx.state();
        match seller {
            Some(seller) => {
                let offer = seller.offer(auction.id);
                cx.emit(offer);
            }
            None => early_auctions.push(auction.id),
        }
    }
}

impl Person {
    fn offer(&self, auction: u64) -> Offer {
        (
            self.name.clone(),
            self.city.clone(),
            self.state.clone(),
            auction,
        )
    }
}

impl App for Nexmark {
    const NAME: &str = "nexmark";

    fn build(self, pipeline: &Pipeline) -> Result {
        let bids = || self.source::<Bid>(pipeline, "bids");
        let persons = || self.source::<Person>(pipeline, "persons");
        let auctions = || self.source::<Auction>(pipeline, "auctions");
        match self.query {
            1 => self.sink(currency_conversion(bids()?)),
            2 => self.sink(selection(bids()?)),
            3 => self.sink(local_item_suggestion(persons()?, auctions()?)),
            5 => self.sink(hot_items(bids()?)),
            7 => self.sink(highest_bid(bids()?)),
            8 => self.sink(new_sellers(persons()?, auctions()?)),
            other => Err(Error::usage(format!(
                "there is no query {other}; give 1, 2, 3, 5, 7 or 8"
            ))),
        }
    }
}

impl Nexmark {
    fn source<T: Data>(&self, pipeline: &Pipeline, name: &str) -> Result<Stream<T>> {
        let path = self.r#in.join(name).with_extension("jsonl");
        Ok(pipeline.source(name, read(path)?))
    }

    /// Results are tuples, which are written as JSON arrays.
    fn sink<T: Data>(&self, results: Stream<T>) -> Result {
        results.sink("out", write(&self.out)?);
        Ok(())
    }
}

/// Query 1: each bid, with its price converted from dollars to euros.
fn currency_conversion(bids: Stream<Bid>) -> Stream<impl Data> {
    bids.map(|bid| {
        let euros = bid.price * 908 / 1000;
        (bid.auction, bid.bidder, euros, bid.date_time)
    })
}

/// Query 2: the bids on some of the auctions.
fn selection(bids: Stream<Bid>) -> Stream<impl Data> {
    bids.filter_map(|bid| (bid.auction % 123 == 0).then_some((bid.auction, bid.price)))
}

/// Query 3: the auctions of one category whose sellers live in three states.
fn local_item_suggestion(persons: Stream<Person>, auctions: Stream<Auction>) -> Stream<Offer> {
    let sellers = persons
        .filter(|person| ["or", "id", "ca"].contains(&person.state.as_str()))
        .key_by(|person| person.id);
    let auctions = auctions
        .filter(|auction| auction.category == 10)
        .key_by(|auction| auction.seller);
    sellers.connect(auctions).co_process("sellers", SellerJoin)
}

/// Query 5: the auction with the most bids in each sliding window, and the first of equals.
fn hot_items(bids: Stream<Bid>) -> Stream<impl Data> {
    let slide = WINDOW / 5;
    let counts = bids
        .event_time(|bid| bid.date_time, MAX_DELAY)
        .key_by(|bid| bid.auction)
        .window(Sliding::of(WINDOW, slide))
        .count("bids_by_auction")
        .map(|window| (window.start, window.value, window.key));

    let rank = |&(_start, count, auction): &(i64, u64, u64)| (count, Reverse(auction));
    counts
        .key_by(|(start, ..)| *start)
        .window(Tumbling::of(slide))
        .reduce("hottest", move |best, next| {
            std::cmp::max_by_key(best, next, rank)
        })
        .map(|window| window.value)
}

/// Query 7: the highest bid in each window.
fn highest_bid(bids: Stream<Bid>) -> Stream<impl Data> {
    bids.event_time(|bid| bid.date_time, MAX_DELAY)
        .map(|bid| (bid.price, bid.auction, bid.bidder))
        .window(Tumbling::of(WINDOW))
        .reduce("highest", Ord::max)
        .map(|window| {
            let (price, auction, bidder) = window.value;
            (window.start, price, auction, bidder)
        })
}

/// Query 8: the new users who opened an auction in the same window.
fn new_sellers(persons: Stream<Person>, auctions: Stream<Auction>) -> Stream<impl Data> {
    let persons = persons
        .event_time(|person| person.date_time, MAX_DELAY)
        .key_by(|person| person.id);
    let auctions = auctions
        .event_time(|auction| auction.date_time, MAX_DELAY)
        .key_by(|auction| auction.seller);

    let windows = persons.window(Tumbling::of(WINDOW));
    windows.cogroup("new_sellers", auctions, |window| {
        let (persons, auctions) = window.value;
        let person = persons.into_iter().next()?;
        (!auctions.is_empty()).then_some((window.start, person.id, person.name))
    })
}
