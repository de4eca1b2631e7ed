//! One operator instance at work: its actix actor, and the loop that calls the operator.

mod actor;
mod driver;

pub(crate) use actor::{Inbox, Mail, Mailbox, Reporter, UnstartedActor};
pub(crate) use driver::Driver;
