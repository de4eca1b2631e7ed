//! The actix actor around each operator instance.
//!
//! Its handler only sorts mail into queues, so the mailbox is emptied even while the operator
//! waits. What bounds those queues is credit: actix's own capacity does not, because `do_send`
//! ignores it. The operator runs as the actor's one future, which actix polls after each look into
//! the mailbox.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Handler, WrapFuture,
    dev::channel::{self, AddressReceiver},
};
use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{Control, Event, Presence, Report, Request, remote::Sealed};
use crate::{
    channel::{Credit, Gate, Message},
    metrics::Activity,
};

pub(crate) enum Mail {
    Channel {
        slot: usize,
        message: Message,
        credit: Option<Credit>,
    },
    /// The same from another node. It is decoded on the receiver's thread.
    Sealed(Box<Sealed>),
    Control(Control),
    Request(Request),
    /// Drop the operator, whatever it is waiting for.
    Abort,
}

impl actix::Message for Mail {
    type Result = ();
}

/// An actor's address.
#[derive(Clone)]
pub(crate) struct Mailbox(Addr<Cell>);

/// The other end of a [`Mailbox`], until its actor starts.
pub(super) struct Unstarted(AddressReceiver<Cell>);

impl Mailbox {
    pub(super) fn new() -> (Self, Unstarted) {
        let (sender, receiver) = channel::channel(0);
        (Self(Addr::new(sender)), Unstarted(receiver))
    }

    /// Mail to an actor that has stopped is dropped. That happens only when its whole deployment is
    /// ending.
    pub(crate) fn post(&self, mail: Mail) {
        self.0.do_send(mail);
    }
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) gate: Gate,
    pub(super) control: VecDeque<Control>,
    pub(super) requests: VecDeque<Request>,
}

/// An actor's line to its coordinator.
#[derive(Clone)]
pub(super) struct Reporter {
    pub(super) node: usize,
    pub(super) instance: usize,
    pub(super) reports: UnboundedSender<Report>,
}

impl Reporter {
    pub(super) fn report(&self, event: Event) {
        let _ = self.reports.send(Report {
            node: self.node,
            instance: self.instance,
            event,
        });
    }
}

pub(super) struct Cell {
    inbox: Rc<RefCell<Inbox>>,
    reporter: Reporter,
}

/// Lives in the operator's future, and says when that is gone.
struct Farewell(Reporter, Rc<Presence>);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.1.metrics.begin(Activity::Idle);
        self.0.report(Event::Exited);
    }
}

impl Unstarted {
    /// Starts the actor on this thread. It stops when `work` is done.
    pub(super) fn start(
        self,
        inbox: Rc<RefCell<Inbox>>,
        reporter: Reporter,
        presence: Rc<Presence>,
        work: impl Future<Output = ()> + 'static,
    ) {
        let cell = Cell {
            inbox,
            reporter: reporter.clone(),
        };
        // A tuple drops its fields in order, so the operator is gone before the coordinator hears
        // so.
        let mut life = (Box::pin(work), Farewell(reporter, presence));
        let life = std::future::poll_fn(move |cx| {
            // Naming the whole tuple makes the closure own it as one, and not field by field.
            let whole = &mut life;
            let (work, Farewell(_, presence)) = whole;
            presence.polled_at.set(Instant::now());
            work.as_mut().poll(cx)
        });
        let mut context = actix::Context::with_receiver(self.0);
        context.spawn(life.into_actor(&cell).map(|(), _, context| context.stop()));
        context.run(cell);
    }
}

impl Actor for Cell {
    type Context = actix::Context<Self>;
}

impl Handler<Mail> for Cell {
    type Result = ();

    fn handle(&mut self, mail: Mail, context: &mut Self::Context) {
        match mail {
            Mail::Channel {
                slot,
                message,
                credit,
            } => self.inbox.borrow_mut().gate.push(slot, message, credit),
            Mail::Sealed(sealed) => match sealed.open() {
                Ok(mail) => self.handle(mail, context),
                Err(error) => {
                    self.reporter.report(Event::Failed(error.into()));
                    context.stop();
                }
            },
            Mail::Control(control) => self.inbox.borrow_mut().control.push_back(control),
            Mail::Request(request) => {
                // An actor that is stuck gets no more than this many. The others are dropped, and
                // so fail.
                let requests = &mut self.inbox.borrow_mut().requests;
                requests.extend((requests.len() < 1000).then_some(request));
            }
            Mail::Abort => context.stop(),
        }
    }
}
