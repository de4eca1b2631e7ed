//! The timer that wakes an actor at its operator's deadline.

use std::{
    pin::Pin,
    task::{self, Poll},
};

use tokio::time::{Sleep, sleep_until};

use crate::base::{Clock, END_OF_TIME};

/// Waits for a time of the wall clock. That clock can jump, so it is read again after each sleep.
#[derive(Default)]
pub(super) struct Alarm {
    timer: Option<Timer>,
}

struct Timer {
    /// The deadline that the sleep was set for, in epoch milliseconds.
    deadline: i64,
    sleep: Pin<Box<Sleep>>,
}

impl Alarm {
    /// Ready with the time now, once `deadline` has come. The deadline may differ from call to
    /// call.
    pub(super) fn poll(
        &mut self,
        deadline: i64,
        clock: Clock,
        task: &mut task::Context<'_>,
    ) -> Poll<i64> {
        self.timer.take_if(|timer| timer.deadline != deadline);
        if deadline == END_OF_TIME {
            return Poll::Pending;
        }
        loop {
            let now = clock.millis();
            if now >= deadline {
                return Poll::Ready(now);
            }

            let timer = self.timer.get_or_insert_with(|| Timer {
                deadline,
                sleep: Box::pin(sleep_until(clock.next_check(deadline))),
            });
            task::ready!(timer.sleep.as_mut().poll(task));
            self.timer = None;
        }
    }
}
