//! An actor of your own, wired by hand: a shop with two typed inputs, two typed outputs and saved
//! state.
//!
//! `cargo run --example custom_actor`

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tejo::{
    Result,
    actor::{Actor, ActorContext, Handler, Port, Ports},
    prelude::*,
};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: u32,
    items: u32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Delivery {
    items: u32,
}

/// The shop's state, which checkpoints save.
#[derive(Default, Serialize, Deserialize)]
struct Inventory {
    stock: u32,
    waiting: VecDeque<Order>,
}

struct Shop;

impl Shop {
    const SHIPPED: Port<Self, Order> = Port::new("shipped");
    const REPORT: Port<Self, String> = Port::new("report");

    /// Ships the waiting orders in order of arrival, for as long as the stock lasts.
    async fn ship(cx: &mut ActorContext<Self>) -> Result {
        loop {
            let Inventory { stock, waiting } = cx.state();
            let order = match waiting.front() {
                Some(order) if order.items <= *stock => order.clone(),
                _ => return Ok(()),
            };

            waiting.pop_front();
            *stock -= order.items;
            cx.emit(Self::SHIPPED, order).await?;
        }
    }
}

impl Actor for Shop {
    type State = Inventory;

    fn outputs(ports: &mut Ports<Self>) {
        ports.add(Self::SHIPPED).add(Self::REPORT);
    }

    async fn ended(&mut self, cx: &mut ActorContext<Self>) -> Result {
        let Inventory { stock, waiting } = cx.state();
        let report = format!("in stock: {stock}, orders waiting: {}", waiting.len());
        cx.emit(Self::REPORT, report).await
    }
}

impl Handler<Order> for Shop {
    async fn handle(&mut self, order: Order, cx: &mut ActorContext<Self>) -> Result {
        if order.items == 0 {
            return cx.reject(&order, "the order has no items").await;
        }
        cx.state().waiting.push_back(order);
        Self::ship(cx).await
    }
}

impl Handler<Delivery> for Shop {
    async fn handle(&mut self, delivery: Delivery, cx: &mut ActorContext<Self>) -> Result {
        cx.state().stock += delivery.items;
        Self::ship(cx).await
    }
}

fn main() -> Result {
    let orders = [(1, 3), (2, 0), (3, 4), (4, 9)].map(|(id, items)| Order { id, items });
    let deliveries = [5, 5].map(|items| Delivery { items });

    let pipeline = Pipeline::new("shop");
    let orders = pipeline.source("orders", items(orders));
    let deliveries = pipeline.source("deliveries", items(deliveries));

    let shop = pipeline.actor("shop", || Shop);
    pipeline.connect(orders, shop.input(), Routing::global());
    pipeline.connect(deliveries, shop.input(), Routing::global().priority(1));
    shop.output(Shop::SHIPPED).sink("shipped", write("-")?);
    let report = shop.output(Shop::REPORT).collect("report");

    let summary = pipeline.run()?;
    for line in report.take() {
        println!("{line}");
    }
    for letter in &summary.dead_letters {
        println!("dead letter: {letter}");
    }
    Ok(())
}
