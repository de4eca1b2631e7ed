use std::{
    collections::VecDeque,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Wake, Waker},
};

use parking_lot::Mutex;

use super::{EdgeWriter, OutputRouter};
use crate::{
    base::{Clock, NO_TIME},
    channel::{
        Channel, ChannelMessage, ChannelSender, ChannelWriter, Credit, InFlightPermit, Output,
        Packet, Sequence, TaskContext,
        fixtures::{BARRIER, edge, packet, records_of},
    },
    data::{AnyBatch, Stamp, encode, key_group, key_groups_of},
    graph::Routing,
    plan::{Balance, Sequencing},
};

const CREDITS: u32 = 2;

/// A message in a form that can be compared.
#[derive(Debug, PartialEq)]
enum Received {
    Packet {
        records: Vec<u32>,
        sequence: Option<Sequence>,
        watermark: i64,
    },
    Barrier,
    End,
}

impl From<&Packet> for Received {
    fn from(packet: &Packet) -> Self {
        Self::Packet {
            records: records_of(packet.batch.as_ref()),
            sequence: packet.sequence,
            watermark: packet.watermark,
        }
    }
}

fn received(packet: Packet) -> Received {
    Received::from(&packet)
}

struct Delivery {
    message: Received,
    _credit: Option<Credit>,
}

/// An instance of the consumer. It holds each message's credit until the test takes the message.
#[derive(Clone, Default)]
struct Instance(Arc<Mutex<VecDeque<Delivery>>>);

impl ChannelSender for Instance {
    fn send(
        &self,
        channel: &Arc<Channel>,
        message: ChannelMessage,
        permit: Option<InFlightPermit>,
    ) {
        let credit = message
            .needs_credit()
            .then(|| Credit::Local(channel.clone(), permit));
        let message = match message {
            ChannelMessage::Packet(packet) => received(packet),
            ChannelMessage::Barrier(_) => Received::Barrier,
            ChannelMessage::End => Received::End,
            ChannelMessage::Loaded(_) => unreachable!("no edge here leads to a table"),
        };
        self.0.lock().push_back(Delivery {
            message,
            _credit: credit,
        });
    }

    fn is_local(&self) -> bool {
        true
    }
}

impl Instance {
    fn take(&self) -> Vec<Received> {
        let mut deliveries = self.0.lock();
        deliveries
            .drain(..)
            .map(|delivery| delivery.message)
            .collect()
    }

    fn take_records(&self) -> Vec<u32> {
        let mut all = Vec::new();
        for message in self.take() {
            if let Received::Packet { records, .. } = message {
                all.extend(records);
            }
        }
        all
    }
}

/// Adds a consumer with `N` instances to a router.
fn connect<const N: usize>(
    router: &mut OutputRouter,
    sequencing: Sequencing,
    routing: Routing<u32>,
) -> [Instance; N] {
    let instances: [Instance; N] = std::array::from_fn(|_| Instance::default());
    let writer_to = |instance: &Instance| {
        ChannelWriter::new(Arc::new(Channel::new(CREDITS)), Box::new(instance.clone()))
    };
    let writers = instances.iter().map(writer_to).collect();

    let mut edge = edge(sequencing);
    edge.route = routing.route;
    router.edges.push(EdgeWriter::new(&edge, writers, None));
    instances
}

fn router_to<const N: usize>(
    sequencing: Sequencing,
    routing: Routing<u32>,
) -> (OutputRouter, [Instance; N]) {
    let mut router = OutputRouter::default();
    let instances = connect(&mut router, sequencing, routing);
    (router, instances)
}

fn send(router: &mut OutputRouter, packet: Packet) {
    router.send(packet, &[], None);
}

/// Sends what has credit now. Returns whether that was everything.
fn retry(router: &mut OutputRouter) -> bool {
    let cx = Context::from_waker(Waker::noop());
    router.poll_clear(&cx).is_ready()
}

fn output(router: OutputRouter, batch_size: usize) -> Output<u32> {
    let task_context = TaskContext::new(Arc::default(), false, Clock::SYSTEM);
    Output::new(router, Rc::new(task_context), batch_size, true)
}

#[test]
fn a_sender_without_credit_waits_and_is_woken_when_one_returns() {
    #[derive(Default)]
    struct WakeFlag(AtomicBool);

    impl Wake for WakeFlag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    let (mut router, [only]) = router_to(Sequencing::Unsequenced, Routing::forward());
    for record in 1..=3 {
        send(&mut router, packet(&[record]));
    }
    let woken = Arc::new(WakeFlag::default());
    let waker = Waker::from(woken.clone());
    assert!(router.poll_clear(&Context::from_waker(&waker)).is_pending());
    assert!(!woken.0.load(Relaxed));

    assert_eq!(only.take_records(), [1, 2]);
    assert!(woken.0.load(Relaxed));
    assert!(retry(&mut router));
    assert_eq!(only.take_records(), [3]);
}

#[test]
fn watermarks_barriers_and_the_end_need_no_credit() {
    let (mut router, [only]) = router_to(Sequencing::Unsequenced, Routing::forward());
    for record in 0..CREDITS {
        send(&mut router, packet(&[record]));
    }
    send(&mut router, packet(&[]).with_watermark(5));
    router.send_barrier(BARRIER);
    router.send_end();

    assert!(router.is_clear());
    let watermark = received(packet(&[]).with_watermark(5));
    assert_eq!(
        only.take()[CREDITS as usize..],
        [watermark, Received::Barrier, Received::End]
    );
}

#[test]
fn a_barrier_does_not_overtake_a_batch_that_waits_for_credit() {
    let (mut router, [only]) = router_to(Sequencing::Unsequenced, Routing::forward());
    for record in 1..=3 {
        send(&mut router, packet(&[record]));
    }
    router.send_barrier(BARRIER);
    assert!(!only.take().contains(&Received::Barrier));

    assert!(retry(&mut router));
    assert_eq!(only.take(), [received(packet(&[3])), Received::Barrier]);
}

/// The model gives each record to the instance whose state holds the record's key group.
#[test]
fn records_go_in_order_to_the_owner_of_their_key_however_slowly_credits_return() {
    const INSTANCES: usize = 3;
    let key_of = |record: &u32| record % 17;
    let owner_of = |record: &u32| {
        let mut key = Vec::new();
        encode(&mut key, &key_of(record)).unwrap();
        let owns_key =
            |&instance: &usize| key_groups_of(instance, INSTANCES).contains(&key_group(&key));
        (0..INSTANCES).find(owns_key).unwrap()
    };

    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut router, instances) =
            router_to::<INSTANCES>(Sequencing::Unsequenced, Routing::by_key(key_of));
        let mut expected = vec![Vec::new(); INSTANCES];
        let mut arrived = vec![Vec::new(); INSTANCES];

        for _ in 0..40 {
            let records: Vec<_> = (0..rng.usize(1..8)).map(|_| rng.u32(..)).collect();
            for record in &records {
                expected[owner_of(record)].push(*record);
            }
            send(&mut router, packet(&records));

            while !retry(&mut router) {
                let index = rng.usize(..INSTANCES);
                assert!(instances[index].0.lock().len() <= CREDITS as usize);
                arrived[index].extend(instances[index].take_records());
            }
        }
        for (arrived, instance) in arrived.iter_mut().zip(&instances) {
            arrived.extend(instance.take_records());
        }
        assert_eq!(arrived, expected, "seed {seed}");
    }
}

#[test]
fn a_merge_tells_instances_without_records_that_the_sequence_has_ended() {
    let (mut router, [first, second]) = router_to(Sequencing::Merge, Routing::global());
    send(&mut router, packet(&[1]).in_sequence(0));
    assert_eq!(second.take(), []);

    send(&mut router, packet(&[2]).ending_sequence(0));
    assert_eq!(first.take_records(), [1, 2]);
    assert_eq!(second.take(), [received(packet(&[]).ending_sequence(0))]);
}

#[test]
fn a_sequence_is_dispatched_to_the_instance_with_the_most_credit() {
    let sequencing = Sequencing::Dispatch { renumber: false };
    let (mut router, [slow, fast]) = router_to(sequencing, Routing::forward());
    send(&mut router, packet(&[0]).ending_sequence(0));

    for record in 1..=3 {
        send(
            &mut router,
            packet(&[record]).ending_sequence(record.into()),
        );
        assert_eq!(fast.take_records(), [record]);
    }
    assert_eq!(slow.take_records(), [0]);
}

#[test]
fn a_dispatched_sequence_stays_on_its_instance_even_without_credit() {
    let sequencing = Sequencing::Dispatch { renumber: false };
    let (mut router, [first, second]) = router_to(sequencing, Routing::forward());
    send(&mut router, packet(&[1]).in_sequence(0));
    send(&mut router, packet(&[2]).in_sequence(0));
    send(&mut router, packet(&[3]).ending_sequence(0));
    assert_eq!(first.take_records(), [1, 2]);

    assert!(retry(&mut router));
    assert_eq!(first.take_records(), [3]);
    assert_eq!(second.take(), []);
}

#[test]
fn renumbering_makes_a_sequence_of_each_piece_and_of_a_bare_watermark() {
    let routing = Routing::balanced(Balance::Credit).batch_size(2);
    let (mut router, [first, second]) = router_to(Sequencing::Dispatch { renumber: true }, routing);
    send(&mut router, packet(&[1, 2, 3]).with_watermark(5));
    send(&mut router, packet(&[]).with_watermark(5));
    send(&mut router, packet(&[]).with_watermark(6));

    let at_first = [
        packet(&[1, 2]).ending_sequence(0).with_watermark(NO_TIME),
        packet(&[]).ending_sequence(2).with_watermark(6),
    ];
    assert_eq!(first.take(), at_first.map(received));
    assert_eq!(
        second.take(),
        [received(packet(&[3]).ending_sequence(1).with_watermark(5))]
    );
}

#[test]
fn round_robin_waits_for_a_slow_instance() {
    let (mut router, [slow, fast]) = router_to(Sequencing::Unsequenced, Routing::shuffle());
    let mut at_fast = Vec::new();
    for record in 0..6 {
        send(&mut router, packet(&[record]));
        at_fast.extend(fast.take_records());
    }

    assert!(!retry(&mut router));
    assert_eq!(at_fast, [1, 3]);
    assert_eq!(slow.take_records(), [0, 2]);
}

#[test]
fn a_rescale_sends_each_sequence_to_the_instance_that_expects_it() {
    let (mut router, instances) = router_to::<3>(Sequencing::Rescale, Routing::forward());
    for record in [1, 3, 4] {
        send(
            &mut router,
            packet(&[record]).ending_sequence(record.into()),
        );
    }
    let arrived = instances.map(|instance| instance.take_records());
    assert_eq!(arrived, [vec![3], vec![1, 4], vec![]]);
}

#[test]
fn every_consumer_and_every_instance_of_a_broadcast_gets_a_copy() {
    let (mut router, [only]) = router_to(Sequencing::Unsequenced, Routing::forward());
    let [first, second] = connect(&mut router, Sequencing::Unsequenced, Routing::broadcast());
    router.copier = Some(AnyBatch::copy_of::<u32>);

    send(&mut router, packet(&[1, 2]));
    for instance in [only, first, second] {
        assert_eq!(instance.take_records(), [1, 2]);
    }
}

#[test]
fn a_partial_batch_leaves_at_a_flush_and_before_a_barrier() {
    let (router, [only]) = router_to(Sequencing::Unsequenced, Routing::forward());
    let output = output(router, 3);
    let filled = [1, 2, 3, 4].map(|record| output.push(record, Stamp::NONE));
    assert_eq!(filled, [false, false, true, false]);
    assert_eq!(only.take(), [received(packet(&[1, 2, 3]))]);

    output.port().flush();
    assert_eq!(only.take(), [received(packet(&[4]))]);
    output.port().flush();
    assert_eq!(only.take(), []);

    output.push(5, Stamp::NONE);
    output.port().send_barrier(BARRIER);
    assert_eq!(only.take(), [received(packet(&[5])), Received::Barrier]);
}

#[test]
fn direct_routing_wraps_around_and_defaults_to_the_first_instance() {
    let (router, [first, second]) = router_to(Sequencing::Unsequenced, Routing::direct());
    let output = output(router, 10);
    output.push(1, Stamp::NONE);
    output.push_to(3, 2, Stamp::NONE);
    output.push(3, Stamp::NONE);
    output.port().flush();

    assert_eq!(first.take_records(), [1, 3]);
    assert_eq!(second.take_records(), [2]);
}
