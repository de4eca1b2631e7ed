//! One generation of a pipeline's actors in this process: made, wired and started together, and
//! dropped together.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{
    Context, Control, Event, Failure, Mail, Mailbox, Presence, Report, Setup, Troupe, Whom,
    cell::{Inbox, Reporter},
    commons::OperatorCoordinatorState,
    driver::Driver,
    panic::catch_async,
    remote::Dock,
    run::Run,
    wires::{Kit, ledgers, wire},
};
use crate::{
    Result,
    channel::Gate,
    graph::Factory,
    state::{Checkpoint, Restored, Store},
    time::timeline::Ledger,
};

pub(super) struct Deployment {
    run: Arc<Run>,
    reports: UnboundedReceiver<Report>,
    pub(super) alive: usize,
    /// By node.
    pub(super) ledgers: Vec<Option<Ledger>>,
    pub(super) minutes: Vec<Arc<OperatorCoordinatorState>>,
    pub(super) docks: HashMap<(usize, usize), Dock>,
}

/// What the actors of one operator have in common.
struct Shared {
    run: Arc<Run>,
    factories: Arc<[Factory]>,
    minutes: Arc<OperatorCoordinatorState>,
    ledger: Option<Ledger>,
    store: Option<Store>,
}

impl Deployment {
    pub(super) fn spawn(
        run: &Arc<Run>,
        factories: &Arc<[Factory]>,
        checkpoint: Option<&Checkpoint>,
        store: Option<&Store>,
    ) -> Self {
        let mesh = run.mesh.lock().clone();
        let (sender, reports) = unbounded_channel();
        let kit = |node, instance| {
            let (mailbox, unstarted) = Mailbox::new();
            let reporter = Reporter {
                node,
                instance,
                reports: sender.clone(),
            };
            let kit = Kit {
                mailbox,
                unstarted,
                reporter,
                gate: Gate::default(),
                outlets: HashMap::new(),
            };
            mesh.as_ref()
                .is_none_or(|mesh| mesh.elsewhere(node, instance).is_none())
                .then_some(kit)
        };
        let nodes = run.plan.nodes.iter().enumerate();
        let mut kits: Vec<Vec<_>> = nodes
            .map(|(node, planned)| {
                (0..planned.instances)
                    .map(|instance| kit(node, instance))
                    .collect()
            })
            .collect();
        let docks = wire(run, mesh.as_ref(), &mut kits);
        let ledgers = ledgers(&run.plan.nodes, mesh.as_ref());
        let minutes: Vec<Arc<OperatorCoordinatorState>> =
            kits.iter().map(|_| Arc::default()).collect();

        let alive = kits.iter().flatten().flatten().count();
        *run.mailboxes.lock() = kits
            .iter()
            .map(|kits| {
                kits.iter()
                    .flatten()
                    .map(|kit| kit.mailbox.clone())
                    .collect()
            })
            .collect();
        let resumption = run.resumption.lock().clone();
        for (node, kits) in kits.into_iter().enumerate() {
            run.watches[node].rewind();
            for (rank, kit) in kits.into_iter().flatten().enumerate() {
                let restored = Restored::of(
                    checkpoint,
                    &run.plan,
                    node,
                    kit.reporter.instance,
                    &resumption,
                );
                let shared = Shared {
                    run: run.clone(),
                    factories: factories.clone(),
                    minutes: minutes[node].clone(),
                    ledger: ledgers[node].clone(),
                    store: store.cloned(),
                };
                run.executor
                    .on_thread(Some(rank), move || start(kit, restored, shared));
            }
        }
        Self {
            run: run.clone(),
            reports,
            alive,
            ledgers,
            minutes,
            docks,
        }
    }

    fn post_abort(&self) {
        let mailboxes = std::mem::take(&mut *self.run.mailboxes.lock());
        for mailbox in mailboxes.iter().flatten() {
            mailbox.post(Mail::Abort);
        }
    }

    /// `None` once all actors are gone.
    pub(super) async fn recv(&mut self) -> Option<Report> {
        if self.alive == 0 {
            return None;
        }
        let report = self.reports.recv().await?;
        self.alive -= usize::from(matches!(report.event, Event::Exited));
        Some(report)
    }
}

#[async_trait(?Send)]
impl Troupe for Deployment {
    fn tell(&mut self, control: Control, whom: Whom) {
        let mailboxes = self.run.mailboxes.lock();
        let chosen = self
            .run
            .plan
            .nodes
            .iter()
            .zip(&*mailboxes)
            .filter(|(node, _)| whom.includes(node));
        for mailbox in chosen.flat_map(|(_, mailboxes)| mailboxes) {
            mailbox.post(Mail::Control(control));
        }
    }

    async fn next_report(&mut self) -> Result<Option<Report>> {
        Ok(self.recv().await)
    }

    /// Returns when they are gone.
    async fn abort(&mut self) {
        self.post_abort();
        while self.recv().await.is_some() {}
    }
}

/// A deployment that is given up does not wait for its actors.
impl Drop for Deployment {
    fn drop(&mut self) {
        self.post_abort();
    }
}

/// Runs on the actor's own thread.
fn start(kit: Kit, restored: Restored, shared: Shared) {
    let Shared {
        run,
        factories,
        minutes,
        ledger,
        store,
    } = shared;
    let reporter @ Reporter { node, instance, .. } = kit.reporter;
    let presence = Rc::new(Presence::new(
        run.actors[node][instance].clone(),
        run.plan.nodes[node].takes_turns,
        run.clock,
    ));
    let inbox = Rc::new(RefCell::new(Inbox {
        gate: kit.gate,
        ..Inbox::default()
    }));
    let outlets = kit.outlets.into();
    let ports = RefCell::default();
    let setup = Setup {
        run: run.clone(),
        node,
        instance,
        presence: presence.clone(),
        outlets,
        ports,
        minutes,
        ledger,
        store,
    };
    let name = setup.actor_name();
    let life = {
        let inbox = inbox.clone();
        let reporter = reporter.clone();
        async move {
            let operator = factories[node](&setup)?;
            Driver::new(operator, Context::new(setup), run, inbox, reporter)
                .run(restored)
                .await
        }
    };
    let witness = reporter.clone();
    kit.unstarted.start(inbox, reporter, presence, async move {
        if let Err(failure) = name
            .watched(catch_async(life))
            .await
            .unwrap_or_else(|panic| Err(Failure::from(panic)))
        {
            witness.report(Event::Failed(failure));
        }
    });
}
