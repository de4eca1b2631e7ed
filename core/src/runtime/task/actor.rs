//! The actix actor around each operator instance.
//!
//! Its handler only sorts mail into queues, so the mailbox is emptied even while the operator
//! waits. What bounds those queues is credit: actix's own capacity does not, because `do_send`
//! ignores it. The operator runs as the actor's one future, which actix polls after each look into
//! the mailbox.

use std::{
    cell::RefCell,
    collections::VecDeque,
    pin::Pin,
    rc::Rc,
    task::{self, Poll},
};

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Handler, WrapFuture,
    dev::channel::{self, AddressReceiver},
};
use tokio::time::Instant;

use crate::{
    base::Result,
    channel::{ChannelMessage, Credit, InputGate, TaskContext},
    metrics::Activity,
    operator::Request,
    runtime::messages::{ControlMessage, Reporter, TaskEvent},
};

/// An actor that is stuck queues no more requests than this. Further ones are dropped, and so fail.
const MAX_QUEUED_REQUESTS: usize = 1000;

/// Everything that can be posted to an actor.
pub(crate) enum Mail {
    /// A message on the channel with the number `slot` at the actor's input gate.
    Channel {
        slot: usize,
        message: ChannelMessage,
        credit: Option<Credit>,
    },
    /// A channel's message from another node. It is decoded on the receiver's thread.
    Encoded(Box<dyn EncodedMail>),
    Control(ControlMessage),
    Request(Request),
    /// Drop the operator, whatever it is waiting for.
    Abort,
}

/// Mail whose decoding is left to its receiver, so that the work is spread over the cores.
pub(crate) trait EncodedMail: Send {
    fn decode(self: Box<Self>) -> Result<Mail>;
}

impl actix::Message for Mail {
    type Result = ();
}

/// An actor's address.
#[derive(Clone)]
pub(crate) struct Mailbox(Addr<TaskActor>);

/// The other end of a [`Mailbox`], until its actor starts.
pub(super) struct UnstartedActor(AddressReceiver<TaskActor>);

impl Mailbox {
    pub(super) fn new() -> (Self, UnstartedActor) {
        let (sender, receiver) = channel::channel(0);
        (Self(Addr::new(sender)), UnstartedActor(receiver))
    }

    /// Mail to an actor that has stopped is dropped. That happens only when its whole deployment is
    /// ending.
    pub(crate) fn post(&self, mail: Mail) {
        self.0.do_send(mail);
    }
}

/// The queues that the actor fills and its driver empties.
#[derive(Default)]
pub(super) struct Inbox {
    pub(super) gate: InputGate,
    pub(super) control: VecDeque<ControlMessage>,
    pub(super) requests: VecDeque<Request>,
}

pub(super) struct TaskActor {
    inbox: Rc<RefCell<Inbox>>,
    reporter: Reporter,
}

/// The future that runs an actor's operator.
///
/// Fields are dropped in order, so the operator is gone before the guard reports the exit.
struct TaskFuture<F> {
    work: Pin<Box<F>>,
    exit_guard: ExitGuard,
}

impl<F: Future<Output = ()>> Future for TaskFuture<F> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<()> {
        self.exit_guard.task_context.polled_at.set(Instant::now());
        self.work.as_mut().poll(task)
    }
}

/// Reports the actor's exit when it is dropped, whether the operator ended or was aborted.
struct ExitGuard {
    reporter: Reporter,
    task_context: Rc<TaskContext>,
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        self.task_context.metrics.begin(Activity::Idle);
        self.reporter.report(TaskEvent::Exited);
    }
}

impl UnstartedActor {
    /// Starts the actor on this thread. It stops when `work` is done.
    pub(super) fn start(
        self,
        inbox: Rc<RefCell<Inbox>>,
        reporter: Reporter,
        task_context: Rc<TaskContext>,
        work: impl Future<Output = ()> + 'static,
    ) {
        let actor = TaskActor {
            inbox,
            reporter: reporter.clone(),
        };
        let task = TaskFuture {
            work: Box::pin(work),
            exit_guard: ExitGuard {
                reporter,
                task_context,
            },
        };

        let mut context = actix::Context::with_receiver(self.0);
        context.spawn(task.into_actor(&actor).map(|(), _, context| context.stop()));
        context.run(actor);
    }
}

impl Actor for TaskActor {
    type Context = actix::Context<Self>;
}

impl Handler<Mail> for TaskActor {
    type Result = ();

    fn handle(&mut self, mail: Mail, context: &mut Self::Context) {
        match mail {
            Mail::Channel {
                slot,
                message,
                credit,
            } => self.inbox.borrow_mut().gate.push(slot, message, credit),
            Mail::Encoded(encoded) => match encoded.decode() {
                Ok(mail) => self.handle(mail, context),
                Err(error) => {
                    self.reporter.report(TaskEvent::Failed(error.into()));
                    context.stop();
                }
            },
            Mail::Control(control) => self.inbox.borrow_mut().control.push_back(control),
            Mail::Request(request) => {
                let requests = &mut self.inbox.borrow_mut().requests;
                if requests.len() < MAX_QUEUED_REQUESTS {
                    requests.push_back(request);
                }
            }
            Mail::Abort => context.stop(),
        }
    }
}
