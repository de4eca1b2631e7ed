//! One generation of a pipeline's actors: made, wired and started together, and dropped together.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{
    Context, Control, Event, Failure, Mail, Mailbox, Presence, Report, Setup,
    cell::{Inbox, Reporter, Unstarted},
    driver::Driver,
    panic::catch_async,
    run::Run,
    setup::Shelf,
};
use crate::{
    channel::{Fork, Gate, Link, Outlet},
    graph::{Factory, Flow, PlannedNode},
    state::{Checkpoint, Restored, Store},
    time::timeline::{Ledger, Timeline},
};

pub(super) struct Deployment {
    run: Arc<Run>,
    /// By node, then instance.
    mailboxes: Vec<Vec<Mailbox>>,
    reports: UnboundedReceiver<Report>,
    alive: usize,
}

/// What one actor needs, gathered before it moves to its thread.
struct Kit {
    unstarted: Unstarted,
    gate: Gate,
    outlets: HashMap<usize, Outlet>,
}

/// What the actors of one operator have in common.
struct Shared {
    run: Arc<Run>,
    factories: Arc<[Factory]>,
    shelf: Shelf,
    ledger: Option<Ledger>,
    store: Option<Arc<Store>>,
}

impl Deployment {
    pub(super) fn spawn(
        run: &Arc<Run>,
        factories: &Arc<[Factory]>,
        checkpoint: Option<&Checkpoint>,
        store: Option<&Arc<Store>>,
    ) -> Self {
        let pair = |_| {
            let (mailbox, unstarted) = Mailbox::new();
            (mailbox, Kit { unstarted, gate: Gate::default(), outlets: HashMap::new() })
        };
        let (mailboxes, mut kits): (Vec<Vec<_>>, Vec<Vec<_>>) =
            run.plan.nodes.iter().map(|node| (0..node.instances).map(pair).unzip()).unzip();
        wire(run, &mailboxes, &mut kits);

        *run.mailboxes.lock() = mailboxes.clone();
        let (sender, reports) = unbounded_channel();
        for (node, (kits, ledger)) in kits.into_iter().zip(ledgers(&run.plan.nodes)).enumerate() {
            run.watches[node].rewind();
            let (shelf, planned) = (Shelf::default(), &run.plan.nodes[node]);
            for (instance, kit) in kits.into_iter().enumerate() {
                let restored = Restored::of(checkpoint, &planned.id, instance, planned.instances);
                let reporter = Reporter { node, instance, reports: sender.clone() };
                let shared = Shared {
                    run: run.clone(),
                    factories: factories.clone(),
                    shelf: shelf.clone(),
                    ledger: ledger.clone(),
                    store: store.cloned(),
                };
                run.executor.on_thread(Some(instance), move || start(kit, reporter, restored, shared));
            }
        }
        Self { run: run.clone(), alive: mailboxes.iter().map(Vec::len).sum(), mailboxes, reports }
    }

    /// Sends `control` to every instance of the chosen operators, and says how many that is.
    pub(super) fn tell(&self, control: Control, whom: impl Fn(&PlannedNode) -> bool) -> usize {
        let chosen = self.run.plan.nodes.iter().zip(&self.mailboxes).filter(|(node, _)| whom(node));
        chosen.flat_map(|(_, mailboxes)| mailboxes).map(|mailbox| mailbox.post(Mail::Control(control))).count()
    }

    /// `None` once all actors are gone.
    pub(super) async fn next_report(&mut self) -> Option<Report> {
        if self.alive == 0 {
            return None;
        }
        let report = self.reports.recv().await?;
        self.alive -= usize::from(matches!(report.event, Event::Exited));
        Some(report)
    }

    /// Stops the actors that are left, and waits until they are gone.
    pub(super) async fn abort(mut self) {
        self.run.mailboxes.lock().clear();
        self.mailboxes.iter().flatten().for_each(|mailbox| mailbox.post(Mail::Abort));
        while self.next_report().await.is_some() {}
    }
}

fn wire(run: &Run, mailboxes: &[Vec<Mailbox>], kits: &mut [Vec<Kit>]) {
    for (edge, wires) in run.plan.edges.iter().zip(&run.wires) {
        let mut incoming = vec![0; kits[edge.to].len()];
        wires.iter().for_each(|wire| incoming[wire.receiver] += 1);
        let (receivers, instances) = (kits[edge.to].iter_mut().enumerate(), incoming.len());
        let mut slots: Vec<_> =
            receivers.map(|(instance, kit)| kit.gate.add(edge, incoming[instance], (instance, instances))).collect();
        for wires in wires.chunk_by(|a, b| a.sender == b.sender) {
            let links = wires.iter().map(|wire| {
                slots[wire.receiver] += 1;
                let mailbox = mailboxes[edge.to][wire.receiver].clone();
                Link { channel: wire.channel.clone(), mailbox, slot: slots[wire.receiver] - 1 }
            });
            let sender = wires[0].sender;
            let twin = run.plan.is_twinned(edge).then_some(if edge.flow == Flow::Merge { sender } else { 0 });
            let outlet = kits[edge.from][sender].outlets.entry(edge.port).or_default();
            outlet.copier = run.plan.nodes[edge.from].def.ports.get(edge.port).and_then(|port| port.copier);
            outlet.forks.push(Fork::new(edge, links.collect(), twin));
        }
    }
}

/// For each node, the ledger that it shares with its source or its `event_time`.
fn ledgers(nodes: &[PlannedNode]) -> Vec<Option<Ledger>> {
    let mut groups: HashMap<usize, Arc<Timeline>> = HashMap::new();
    let mut sources: HashMap<usize, Ledger> = HashMap::new();
    let ledger = |node: &PlannedNode| {
        let time = node.time?;
        let add = || groups.entry(time.group).or_default().add_source(time.timing.delay);
        Some(sources.entry(time.source).or_insert_with(add).clone())
    };
    nodes.iter().map(ledger).collect()
}

/// Runs on the actor's own thread.
fn start(kit: Kit, reporter: Reporter, restored: Restored, shared: Shared) {
    let Shared { run, factories, shelf, ledger, store } = shared;
    let Reporter { node, instance, .. } = reporter;
    let presence = Rc::new(Presence::new(run.actors[node][instance].clone(), run.plan.nodes[node].takes_turns));
    let inbox = Rc::new(RefCell::new(Inbox { gate: kit.gate, ..Inbox::default() }));
    let (outlets, ports) = (kit.outlets.into(), RefCell::default());
    let setup =
        Setup { run: run.clone(), node, instance, presence: presence.clone(), outlets, ports, shelf, ledger, store };
    let life = {
        let (inbox, reporter) = (inbox.clone(), reporter.clone());
        async move {
            let operator = factories[node](&setup)?;
            Driver::new(operator, Context::new(setup), run, inbox, reporter).run(restored).await
        }
    };
    let witness = reporter.clone();
    kit.unstarted.start(inbox, reporter, presence, async move {
        if let Err(failure) = catch_async(life).await.unwrap_or_else(|panic| Err(Failure::from(panic))) {
            witness.report(Event::Failed(failure));
        }
    });
}
