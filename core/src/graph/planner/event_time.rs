//! Plans event time: ties each `event_time` operator to its source, groups the sources that must
//! keep pace with each other, and holds watermarks back for windows that allow lateness.
//!
//! An *assigner* is an operator at which watermarks begin: `event_time`, or a test's timed source.

use crate::{
    base::{Error, Result},
    plan::{
        EventTimeSettings, OperatorRole, Plan, PlannedOperator, RouteKind, Sequencing, SourceTime,
    },
};

impl Plan {
    /// Sets [`PlannedOperator::watermark_lag`] and [`PlannedOperator::time`], once all operators are added.
    pub(super) fn resolve_event_time(&mut self) -> Result {
        let assigners_of = self.assigners_by_operator();
        let group_of = self.group_assigners(&assigners_of);
        self.set_watermark_lags(&assigners_of);

        for (operator, &group) in group_of.iter().enumerate() {
            if let OperatorRole::EventTime(settings) = self.operators[operator].def.spec.role {
                self.tie_to_source(operator, settings, group)?;
            }
        }
        Ok(())
    }

    /// For each operator, the assigners whose watermarks reach it, in ascending order.
    fn assigners_by_operator(&self) -> Vec<Vec<usize>> {
        let mut assigners_of: Vec<Vec<usize>> = Vec::new();
        for (number, operator) in self.operators.iter().enumerate() {
            if operator.is_assigner() {
                assigners_of.push(vec![number]);
                continue;
            }

            let mut assigners = Vec::new();
            for edge in self.inputs(number).filter(|edge| edge.has_event_time) {
                assigners.extend(&assigners_of[edge.from]);
            }
            assigners.sort_unstable();
            assigners.dedup();
            assigners_of.push(assigners);
        }
        assigners_of
    }

    /// For each operator, the number of its group. Assigners are in one group if they meet at an
    /// operator that holds state until the watermark passes, directly or through other assigners.
    fn group_assigners(&self, assigners_of: &[Vec<usize>]) -> Vec<usize> {
        let mut group_of: Vec<usize> = (0..self.operators.len()).collect();
        for (operator, assigners) in self.operators.iter().zip(assigners_of) {
            if !operator.def.spec.follows_event_time {
                continue;
            }
            for &assigner in assigners {
                let old_group = group_of[assigner];
                let new_group = group_of[assigners[0]];
                for group in group_of.iter_mut().filter(|group| **group == old_group) {
                    *group = new_group;
                }
            }
        }
        group_of
    }

    /// An assigner's watermark lags by the most lateness that any operator downstream allows. Any
    /// other operator can count on the least lag among its assigners.
    fn set_watermark_lags(&mut self, assigners_of: &[Vec<usize>]) {
        let mut lag_of = vec![0; self.operators.len()];
        for (operator, assigners) in self.operators.iter().zip(assigners_of) {
            for &assigner in assigners {
                lag_of[assigner] = operator.def.spec.allowed_lateness.max(lag_of[assigner]);
            }
        }

        for (operator, assigners) in self.operators.iter_mut().zip(assigners_of) {
            let lags = assigners.iter().map(|&assigner| lag_of[assigner]);
            operator.watermark_lag = lags.min().unwrap_or(0);
        }
    }

    /// Gives an `event_time` operator and its source the same [`SourceTime`].
    fn tie_to_source(
        &mut self,
        assigner: usize,
        settings: EventTimeSettings,
        group: usize,
    ) -> Result {
        let source = self.source_of(assigner)?;
        if self.operators[source].time.is_some() {
            return Err(Error::usage(format!(
                "source `{id}` gets event time twice; call `event_time` once, before the stream \
                 divides",
                id = self.operators[source].id
            )));
        }

        let timing = EventTimeSettings {
            delay: settings.delay + self.operators[assigner].watermark_lag,
            idle_timeout: settings.idle_timeout.or(self.settings.idle_timeout),
        };
        let time = SourceTime {
            source,
            group,
            settings: timing,
        };
        self.operators[assigner].time = Some(time);
        self.operators[source].time = Some(time);
        Ok(())
    }

    /// The source whose sequence numbers reach this assigner unchanged. Whether a record is late
    /// depends on the records before it in its partition, and only those numbers tell which they
    /// are.
    fn source_of(&self, assigner: usize) -> Result<usize> {
        let mut operator = assigner;
        let mut keeps_sequence_numbers = true;
        while self.operators[operator].def.spec.in_order
            && let Some(edge) = self.inputs(operator).next()
        {
            keeps_sequence_numbers &= matches!(
                edge.sequencing,
                Sequencing::PassThrough
                    | Sequencing::Rescale
                    | Sequencing::Dispatch { renumber: false }
            );
            if self.inputs(operator).count() > 1 || !matches!(edge.route.kind, RouteKind::Forward) {
                break;
            }
            operator = edge.from;
        }

        let reached = &self.operators[operator];
        if keeps_sequence_numbers && matches!(reached.def.spec.role, OperatorRole::Source { .. }) {
            return Ok(operator);
        }
        Err(Error::usage(format!(
            "`event_time` needs each partition in its source's order, which is lost at `{id}`; \
             call it right after the source, or after stateless steps with no routing of their \
             own",
            id = reached.id
        )))
    }
}

impl PlannedOperator {
    fn is_assigner(&self) -> bool {
        matches!(
            self.def.spec.role,
            OperatorRole::EventTime(_) | OperatorRole::TimedSource
        )
    }

    /// Whether the operator's results have event time.
    pub(super) fn emits_event_time(&self) -> bool {
        let keeps_event_time = !self.timed_inputs.is_empty() && !self.def.spec.drops_event_time;
        self.is_assigner() || keeps_event_time
    }
}
