//! Session windows, which grow together when a record falls between them.

use serde::{Deserialize, Serialize};
use tejo_core::{
    Result,
    engine::{Context, END_OF_TIME, Stamp},
};

use super::emitter::{Close, Summary, Timing, refuse_untimed};
use crate::{
    Aggregate, TimeDomain,
    keyed::{Due, Logic},
};

pub(super) struct Sessions<C> {
    pub(super) gap: i64,
    pub(super) timing: Timing,
    pub(super) closer: C,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Session<S> {
    start: i64,
    end: i64,
    inputs: Stamp,
    summary: S,
    /// Whether it, or a session that it has absorbed, has given a result.
    given: bool,
    /// Whether it has records that are in no result yet.
    changed: bool,
}

impl<C: Close> Sessions<C> {
    async fn advance(&self, key: &C::Key, sessions: &mut Vec<Session<Summary<C>>>, time: i64) {
        let over = sessions
            .iter()
            .take_while(|session| session.end <= time)
            .count();
        for Session {
            start,
            end,
            inputs,
            summary,
            given,
            ..
        } in sessions.drain(..over).filter(|session| session.changed)
        {
            self.closer
                .close(
                    key,
                    (start, end),
                    summary,
                    given,
                    self.timing.result(inputs, end),
                )
                .await;
        }
        for session in sessions
            .iter_mut()
            .filter(|session| session.changed && session.end - self.timing.early <= time)
        {
            let stamp = self.timing.result(session.inputs, session.end);
            self.closer
                .close(
                    key,
                    (session.start, session.end),
                    session.summary.clone(),
                    session.given,
                    stamp,
                )
                .await;
            session.given = true;
            session.changed = false;
        }
    }
}

impl<C: Close> Logic for Sessions<C> {
    type Key = C::Key;
    type Input = C::Input;
    /// In order, and apart from each other.
    type State = Vec<Session<Summary<C>>>;
    const ENDS: bool = true;

    fn begin_batch(&mut self, cx: &Context) {
        self.timing.look_at_clock(cx);
    }

    async fn on_record(
        &mut self,
        _: &C::Key,
        sessions: &mut Self::State,
        record: C::Input,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<bool> {
        let Some(start) = self.timing.of(stamp) else {
            return Box::pin(refuse_untimed(&record, stamp, cx)).await;
        };
        let end = start + self.gap;
        let aggregate = self.closer.aggregate();
        let index = sessions.partition_point(|session| session.end <= start);
        if sessions
            .get(index)
            .is_none_or(|session| session.start >= end)
        {
            sessions.insert(
                index,
                Session {
                    start,
                    end,
                    inputs: stamp,
                    summary: aggregate.start(),
                    given: false,
                    changed: true,
                },
            );
        }
        // A session is at least a gap long, so a record reaches at most two.
        let absorbed = sessions
            .get(index + 1)
            .is_some_and(|next| next.start < end)
            .then(|| sessions.remove(index + 1));
        let session = &mut sessions[index];
        aggregate.add(&mut session.summary, record);
        session.start = session.start.min(start);
        session.end = session.end.max(end);
        session.inputs = session.inputs.merge(stamp);
        session.changed = true;
        if let Some(later) = absorbed {
            aggregate.merge(&mut session.summary, &later.summary);
            session.end = later.end;
            session.inputs = session.inputs.merge(later.inputs);
            session.given = session.given || later.given;
        }
        Ok(true)
    }

    async fn on_due(
        &mut self,
        key: &C::Key,
        sessions: &mut Self::State,
        _: TimeDomain,
        time: i64,
        _: &Context,
    ) -> Result {
        self.advance(key, sessions, time).await;
        Ok(())
    }

    async fn on_end(&mut self, key: &C::Key, mut sessions: Self::State, _: &Context) -> Result {
        self.advance(key, &mut sessions, END_OF_TIME).await;
        Ok(())
    }

    fn due(&self, sessions: &Self::State) -> Due {
        let result = sessions
            .iter()
            .find(|session| session.changed)
            .map(|session| session.end - self.timing.early);
        let times = result
            .into_iter()
            .chain(sessions.first().map(|session| session.end));
        Due::at(self.timing.domain, times.min().unwrap_or(END_OF_TIME))
    }

    fn is_empty(&self, sessions: &Self::State) -> bool {
        sessions.is_empty()
    }
}
