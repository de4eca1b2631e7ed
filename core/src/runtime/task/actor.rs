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
use tokio::time::Instant;

use crate::{
    base::Result,
    channel::{ChannelMessage, Credit, InputGate, TaskContext},
    metrics::Activity,
    operator::Request,
    runtime::messages::{ControlMessage, Reporter, TaskEvent},
};

pub(crate) enum Mail {
    Channel {
        slot: usize,
        message: ChannelMessage,
        credit: Option<Credit>,
    },
    /// The same from another node. It is decoded on the receiver's thread.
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

/// Lives in the operator's future, and says when that is gone.
struct ExitGuard(Reporter, Rc<TaskContext>);

impl Drop for ExitGuard {
    fn drop(&mut self) {
        self.1.metrics.begin(Activity::Idle);
        self.0.report(TaskEvent::Exited);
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
        // A tuple drops its fields in order, so the operator is gone before the coordinator hears
        // so.
        let mut task = (Box::pin(work), ExitGuard(reporter, task_context));
        let task = std::future::poll_fn(move |cx| {
            // Naming the whole tuple makes the closure own it as one, and not field by field.
            let whole = &mut task;
            let (work, ExitGuard(_, task_context)) = whole;
            task_context.polled_at.set(Instant::now());
            work.as_mut().poll(cx)
        });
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
                // An actor that is stuck gets no more than this many. The others are dropped, and
                // so fail.
                let requests = &mut self.inbox.borrow_mut().requests;
                requests.extend((requests.len() < 1000).then_some(request));
            }
            Mail::Abort => context.stop(),
        }
    }
}
