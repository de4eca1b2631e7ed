use std::collections::VecDeque;

use super::{InputEvent, InputGate};
use crate::{
    base::{END_OF_TIME, NO_TIME},
    channel::{
        Barrier, ChannelMessage, Packet, Sequence,
        fixtures::{BARRIER, edge, packet, records_of},
    },
    plan::Sequencing,
};

/// What an operator sees of its input.
#[derive(Debug, PartialEq)]
enum Seen {
    Record(u32),
    SequenceEnd(u64),
    Barrier(u64),
    End,
}

/// The gate of an only instance, with one edge.
fn gate(sequencing: Sequencing, channels: usize) -> InputGate {
    let mut gate = InputGate::default();
    gate.add(&edge(sequencing), channels, 0, 1);
    gate
}

fn push(gate: &mut InputGate, slot: usize, packet: Packet) {
    gate.push(slot, ChannelMessage::Packet(packet), None);
}

fn push_watermark(gate: &mut InputGate, slot: usize, watermark: i64) {
    push(gate, slot, packet(&[]).with_watermark(watermark));
}

/// Takes everything that the gate lets through.
fn drain(gate: &mut InputGate) -> Vec<Seen> {
    let mut seen = Vec::new();
    while let Some(event) = gate.next() {
        match event {
            InputEvent::Records {
                batch, sequence, ..
            } => {
                seen.extend(records_of(batch.as_ref()).into_iter().map(Seen::Record));
                if let Some(Sequence { number, last: true }) = sequence {
                    seen.push(Seen::SequenceEnd(number));
                }
            }
            InputEvent::Progress => {}
            InputEvent::Barrier(barrier) => seen.push(Seen::Barrier(barrier.id)),
            InputEvent::End => seen.push(Seen::End),
        }
    }
    seen
}

fn watermark_after_draining(gate: &mut InputGate) -> i64 {
    drain(gate);
    gate.watermark()
}

#[test]
fn a_merge_waits_for_the_end_of_the_earlier_sequence() {
    let mut gate = gate(Sequencing::Merge, 2);
    push(&mut gate, 0, packet(&[3]).ending_sequence(1));
    assert_eq!(drain(&mut gate), []);

    push(&mut gate, 1, packet(&[1, 2]).in_sequence(0));
    assert_eq!(drain(&mut gate), [1, 2].map(Seen::Record));

    push(&mut gate, 1, packet(&[]).ending_sequence(0));
    assert_eq!(drain(&mut gate), [Seen::Record(3)]);
}

#[test]
fn a_rescaled_instance_takes_its_own_sequences_in_order_and_keeps_their_numbers() {
    let mut gate = InputGate::default();
    gate.add(&edge(Sequencing::Rescale), 2, 1, 3);
    push(&mut gate, 0, packet(&[40]).ending_sequence(4));
    assert_eq!(drain(&mut gate), []);

    push(&mut gate, 1, packet(&[]).ending_sequence(1));
    let expected = [Seen::SequenceEnd(1), Seen::Record(40), Seen::SequenceEnd(4)];
    assert_eq!(drain(&mut gate), expected);
}

#[test]
fn channels_are_read_by_priority_and_then_round_robin() {
    let mut gate = gate(Sequencing::Unsequenced, 2);
    let mut urgent_edge = edge(Sequencing::Unsequenced);
    urgent_edge.route.priority = 1;
    let urgent = gate.add(&urgent_edge, 1, 0, 1);

    for (slot, record) in [(0, 1), (0, 2), (1, 11), (1, 12), (urgent, 21), (urgent, 22)] {
        push(&mut gate, slot, packet(&[record]));
    }
    assert_eq!(drain(&mut gate), [21, 22, 1, 11, 2, 12].map(Seen::Record));
}

#[test]
fn a_channel_is_not_read_past_a_barrier_until_all_have_delivered_it() {
    let mut gate = gate(Sequencing::Unsequenced, 2);
    gate.push(0, ChannelMessage::Barrier(BARRIER), None);
    push(&mut gate, 0, packet(&[2]));
    push(&mut gate, 1, packet(&[1]));
    assert_eq!(drain(&mut gate), [Seen::Record(1)]);

    gate.push(1, ChannelMessage::Barrier(BARRIER), None);
    assert_eq!(drain(&mut gate), [Seen::Barrier(1), Seen::Record(2)]);
}

#[test]
fn the_watermark_is_the_minimum_of_the_channels_with_event_time() {
    let mut gate = gate(Sequencing::Unsequenced, 2);
    let mut untimed_edge = edge(Sequencing::Unsequenced);
    untimed_edge.has_event_time = false;
    gate.add(&untimed_edge, 1, 0, 1);

    push_watermark(&mut gate, 0, 10);
    assert_eq!(watermark_after_draining(&mut gate), NO_TIME);
    push_watermark(&mut gate, 1, 5);
    assert_eq!(watermark_after_draining(&mut gate), 5);
    push_watermark(&mut gate, 1, 20);
    assert_eq!(watermark_after_draining(&mut gate), 10);
}

#[test]
fn merged_channels_have_one_watermark() {
    let mut gate = gate(Sequencing::Merge, 2);
    push(
        &mut gate,
        0,
        packet(&[]).ending_sequence(1).with_watermark(20),
    );
    assert_eq!(watermark_after_draining(&mut gate), NO_TIME);

    push(
        &mut gate,
        1,
        packet(&[]).ending_sequence(0).with_watermark(10),
    );
    assert_eq!(watermark_after_draining(&mut gate), 20);

    gate.push(0, ChannelMessage::End, None);
    assert_eq!(watermark_after_draining(&mut gate), 20);
}

#[test]
fn bare_watermarks_do_not_pile_up_and_do_not_overtake_a_barrier() {
    let mut gate = gate(Sequencing::Unsequenced, 1);
    for watermark in 1..=100 {
        push_watermark(&mut gate, 0, watermark);
    }
    gate.push(0, ChannelMessage::Barrier(BARRIER), None);
    push_watermark(&mut gate, 0, 200);

    assert!(matches!(gate.next(), Some(InputEvent::Progress)));
    assert!(matches!(gate.next(), Some(InputEvent::Barrier(BARRIER))));
    assert_eq!(gate.watermark(), 100);
    assert_eq!(watermark_after_draining(&mut gate), 200);
}

#[test]
fn input_ends_with_the_last_channel_and_barriers_still_pass() {
    let mut gate = gate(Sequencing::Unsequenced, 2);
    gate.push(0, ChannelMessage::End, None);
    push(&mut gate, 1, packet(&[1]).with_watermark(7));
    assert_eq!(drain(&mut gate), [Seen::Record(1)]);
    assert_eq!(gate.watermark(), 7);

    gate.push(1, ChannelMessage::End, None);
    assert_eq!(drain(&mut gate), [Seen::End]);
    assert_eq!(gate.watermark(), END_OF_TIME);

    gate.push(0, ChannelMessage::Barrier(BARRIER), None);
    gate.push(1, ChannelMessage::Barrier(BARRIER), None);
    assert_eq!(drain(&mut gate), [Seen::Barrier(1)]);
}

#[test]
fn the_last_watermark_before_the_end_is_the_same_whichever_channel_ends_first() {
    for (first, second) in [(0, 1), (1, 0)] {
        let mut gate = gate(Sequencing::Unsequenced, 2);
        push_watermark(&mut gate, 0, 10);
        push_watermark(&mut gate, 1, 30);
        gate.push(first, ChannelMessage::End, None);
        drain(&mut gate);

        gate.push(second, ChannelMessage::End, None);
        let mut last_watermark = gate.watermark();
        while let Some(InputEvent::Progress) = gate.next() {
            last_watermark = gate.watermark();
        }
        assert_eq!(last_watermark, 30, "channel {first} ended first");
    }
}

/// The model is the stream as it was before it was dispatched.
#[test]
fn a_merge_restores_the_stream_however_its_channels_interleave() {
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let channel_count = rng.usize(1..=4);
        let mut channels: Vec<_> = (0..channel_count).map(|_| VecDeque::new()).collect();
        let mut expected = Vec::new();

        for number in 0..30 {
            let channel = &mut channels[rng.usize(..channel_count)];
            for _ in 0..rng.usize(..3) {
                let record = expected.len() as u32;
                channel.push_back(ChannelMessage::Packet(
                    packet(&[record]).in_sequence(number),
                ));
                expected.push(Seen::Record(record));
            }
            channel.push_back(ChannelMessage::Packet(packet(&[]).ending_sequence(number)));

            if rng.u8(..5) == 0 {
                let barrier = Barrier {
                    id: number,
                    last: false,
                };
                for channel in &mut channels {
                    channel.push_back(ChannelMessage::Barrier(barrier));
                }
                expected.push(Seen::Barrier(number));
            }
        }
        for channel in &mut channels {
            channel.push_back(ChannelMessage::End);
        }
        expected.push(Seen::End);

        let mut gate = gate(Sequencing::Merge, channel_count);
        let mut seen = Vec::new();
        while channels.iter().any(|channel| !channel.is_empty()) {
            let slot = rng.usize(..channel_count);
            if let Some(message) = channels[slot].pop_front() {
                gate.push(slot, message, None);
            }
            if rng.bool() {
                seen.extend(drain(&mut gate));
            }
        }
        seen.extend(drain(&mut gate));
        assert_eq!(seen, expected, "seed {seed}");
    }
}

/// The model is the highest watermark of each channel.
#[test]
fn the_watermark_follows_the_slowest_channel_of_several_edges() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut gate = gate(Sequencing::Unsequenced, 2);
        gate.add(&edge(Sequencing::Unsequenced), 3, 0, 1);
        let mut highest = [NO_TIME; 5];

        for step in 0..100 {
            let slot = rng.usize(..highest.len());
            let watermark = step + rng.i64(-20..20);
            push_watermark(&mut gate, slot, watermark);
            highest[slot] = highest[slot].max(watermark);

            let expected = highest.into_iter().min().unwrap();
            assert_eq!(watermark_after_draining(&mut gate), expected, "seed {seed}");
        }
    }
}
