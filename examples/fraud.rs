//! Raises an alert when a tiny payment, which tests a stolen card, is followed by a large one
//! within a minute.
//!
//! `cargo run --example fraud`

use serde::{Deserialize, Serialize};
use tejo::prelude::*;

/// How long after a tiny payment a large one raises an alert.
const ALERT_PERIOD: Duration = Duration::from_secs(60);

const TINY_CENTS: u64 = 100;
const LARGE_CENTS: u64 = 50_000;

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    card: u32,
    time: Timestamp,
    cents: u64,
}

#[derive(Serialize, Deserialize)]
struct Alert {
    probe: Payment,
    theft: Payment,
}

struct Detector;

type Context<'a> = ProcessContext<'a, u32, Option<Payment>, Alert>;

impl Process<u32, Payment> for Detector {
    /// The card's latest payment, if that was tiny.
    type State = Option<Payment>;
    type Output = Alert;

    fn on_record(&self, payment: Payment, cx: &mut Context<'_>) {
        if let Some(probe) = cx.clear() {
            cx.cancel_timer(TimeDomain::Event, probe.time + ALERT_PERIOD);
            if payment.cents >= LARGE_CENTS {
                cx.emit(Alert {
                    probe,
                    theft: payment.clone(),
                });
            }
        }

        if payment.cents < TINY_CENTS {
            cx.set_timer(TimeDomain::Event, payment.time + ALERT_PERIOD);
            *cx.state() = Some(payment);
        }
    }

    /// The minute has passed. In event-time order this comes before any later payment, however fast
    /// the input is.
    fn on_timer(&self, _: TimeDomain, _: Timestamp, cx: &mut Context<'_>) {
        cx.clear();
    }
}

fn main() -> tejo::Result {
    // Synthetic payments as card, second and cents. Only card 1 fits the pattern, and its payments
    // come out of order.
    let payments = [
        (1, 4, 75_000),
        (1, 0, 50),
        (2, 5, 20),
        (3, 10, 90_000),
        (2, 90, 60_000),
    ];
    let pipeline = Pipeline::new("fraud");
    pipeline
        .source("payments", items(payments))
        .map(|(card, second, cents)| Payment {
            card,
            time: Timestamp::from_millis(second * 1000),
            cents,
        })
        .event_time(|payment| payment.time, Duration::from_secs(5))
        .key_by(|payment| payment.card)
        .process_in_time_order("detector", Detector)
        .sink("alerts", write("-")?);
    pipeline.run()?;
    Ok(())
}
