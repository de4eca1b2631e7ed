//! A pipeline inside a tokio service, between two channels.

use tejo::prelude::*;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::support::*;

fn counting(pipeline: Pipeline) -> (Sender<u32>, Receiver<u64>, tejo::Handle) {
    let (sender, numbers) = channel(16);
    let (counts, receiver) = channel(16);
    let counted = pipeline.source("in", numbers).key_by(|_| ()).count("count");
    counted.map(|((), count)| count).sink("out", counts);
    (sender, receiver, pipeline.start().unwrap())
}

/// Sends until the pipeline takes no more, stops it or ends its input at the 500th, and gives how
/// many it took.
async fn serve(pipeline: Pipeline, is_last: bool, counts: &mut Vec<u64>) -> u64 {
    let (sender, mut receiver, handle) = counting(pipeline);
    let send = async {
        let sender = sender;
        let mut sent = 0;
        while !(is_last && sent == 500) && sender.send(0).await.is_ok() {
            sent += 1;
            if sent == 500 && !is_last {
                handle.stop();
            }
        }
        sent
    };
    let receive = async {
        while let Some(count) = receiver.recv().await {
            counts.push(count);
        }
    };
    let (sent, ()) = tokio::join!(send, receive);
    handle.await.map(|_| sent).unwrap()
}

#[tokio::test]
async fn a_stop_loses_nothing_that_was_sent_and_the_next_run_goes_on() {
    let scratch = Scratch::new();
    let mut counts = Vec::new();
    let sent = serve(Pipeline::new("service"), false, &mut counts).await;
    assert_same(
        &std::mem::take(&mut counts),
        &Vec::from_iter(1..=sent),
        "without state",
    );
    let mut sent = 0;
    for is_last in [false, false, true] {
        sent += serve(
            Pipeline::new("service").state_dir(scratch.path("state")),
            is_last,
            &mut counts,
        )
        .await;
    }
    assert_same(&counts, &Vec::from_iter(1..=sent), "with state");
}

#[tokio::test]
async fn a_pipeline_stops_when_its_receiver_is_dropped() {
    let (sender, receiver, handle) = counting(Pipeline::new("service"));
    drop(receiver);
    while sender.send(0).await.is_ok() {}
    assert!(handle.await.unwrap().output_closed);
}
