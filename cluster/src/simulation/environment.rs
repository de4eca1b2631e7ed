//! The world as one node reaches it: with latency, and through the faults that are active.

use std::{fmt::Display, time::Duration};

use tejo_core::{Error, Result};
use tokio::time::sleep;

use super::{
    faults::{Action, Fault},
    ms,
    world::{SharedWorld, World},
};

/// How long a node waits for an answer that does not come.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub(super) struct Environment {
    pub(super) world: SharedWorld,
    /// The node's index.
    pub(super) node: usize,
}

/// What becomes of a request to etcd or the store.
enum Delivery {
    Answered,
    RequestLost,
    AnswerLost,
    /// The request takes effect after the node has given it up.
    Delayed,
}

impl Environment {
    /// Adds a line about this node to the trace.
    pub(super) fn log(&self, event: impl Display) {
        let node = self.node;
        self.world.lock().log(format_args!("n{node} {event}"));
    }

    /// Waits as long as a message takes one way.
    pub(super) async fn network_delay(&self) {
        let delay = ms(self.world.lock().rng.u64(1..8));
        sleep(delay).await;
    }

    /// Waits until an action reaches its target, and freezes the node first if there is a
    /// breakpoint on it. A node that is frozen here has made its last check, and acts on that when
    /// it wakes.
    pub(super) async fn before_action(&self, action: Action) {
        let has_breakpoint = self.world.lock().take_fault(Fault::Breakpoint(action));
        if has_breakpoint {
            self.log("hits a breakpoint");
            let mut world = self.world.lock();
            let duration = ms(world.rng.u64(5000..14_000));
            world.inject(Fault::Frozen(self.node), duration);
        }
        self.network_delay().await;
    }

    /// Makes one request to etcd or the store. If it arrives, `effect` is applied to the world.
    pub(super) async fn request<T: Send>(
        &self,
        action: Action,
        effect: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Result<T> {
        self.before_action(action).await;
        match self.deliver(action, effect) {
            Some(answer) => {
                self.network_delay().await;
                Ok(answer)
            }
            None => {
                sleep(REQUEST_TIMEOUT).await;
                Err(Error::interrupted("there was no answer"))
            }
        }
    }

    /// Returns the answer, if the node gets one.
    fn deliver<T>(
        &self,
        action: Action,
        effect: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Option<T> {
        let mut world = self.world.lock();
        match self.choose_delivery(&mut world, action) {
            Delivery::Answered => return Some(effect(&mut world)),
            Delivery::RequestLost => {}
            Delivery::AnswerLost => drop(effect(&mut world)),
            Delivery::Delayed => {
                let delay = ms(world.rng.u64(1500..9000));
                world.delay_request(delay, |world| drop(effect(world)));
            }
        }
        None
    }

    fn choose_delivery(&self, world: &mut World, action: Action) -> Delivery {
        let is_flaky = world.has_fault(Fault::Flaky);
        let roll = is_flaky.then(|| world.rng.u8(..8));

        let is_service_down = if action.goes_to_etcd() {
            world.has_fault(Fault::EtcdDown) || world.has_fault(Fault::EtcdUnreachable(self.node))
        } else {
            world.has_fault(Fault::StoreDown)
        };
        if is_service_down || world.has_fault(Fault::Isolated(self.node)) {
            return Delivery::RequestLost;
        }

        match roll {
            Some(0) => Delivery::AnswerLost,
            Some(1) => Delivery::Delayed,
            _ => Delivery::Answered,
        }
    }
}
