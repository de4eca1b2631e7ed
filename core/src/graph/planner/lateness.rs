//! Decides which operators get the records that a window's allowed lateness lets in.
//! [`LatenessGrade`] and [`LatenessFilter`] are the result.
//!
//! # Invariants
//!
//! - No operator gets a record that is later than a window after it allows, unless the operator is
//!   stateless. State would carry that record's effect into the window.
//! - Grades are read only from stamps that an assigner wrote and only stateless steps passed on.
//! - No operator gets a record behind its own watermark.

use crate::{
    base::{Error, Result},
    data::MAX_LATENESS_GRADE,
    plan::{LatenessFilter, LatenessGrade, Plan, PlannedEdge},
};

/// The allowed lateness that the steps from one operator on ask for, in milliseconds.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// What all of those steps allow.
    strictest: i64,
    /// What the operator is given.
    widest: i64,
}

impl Demand {
    fn exactly(lateness: i64) -> Self {
        Self {
            strictest: lateness,
            widest: lateness,
        }
    }

    /// The demand of an edge. A receiver that ignores event time allows no lateness.
    fn of_edge(edge: &PlannedEdge, demands: &[Self]) -> Self {
        if edge.has_event_time {
            demands[edge.to]
        } else {
            Self::default()
        }
    }
}

impl Plan {
    /// Sets each operator's watermark lag, each assigner's grades, and each edge's filter.
    pub(super) fn resolve_lateness(&mut self) -> Result {
        let is_graded = self.graded_operators();
        let demands = self.demands(&is_graded);
        let grades = self.grades()?;

        for (number, demand) in demands.iter().enumerate() {
            let lag_of = |edge: &PlannedEdge| {
                if is_graded[edge.from] {
                    demand.widest
                } else {
                    self.operators[edge.from].watermark_lag
                }
            };
            let timed_inputs = self.inputs(number).filter(|edge| edge.has_event_time);
            let lag_of_inputs = timed_inputs.map(lag_of).min().unwrap_or(0);

            let operator = &mut self.operators[number];
            if operator.is_assigner() {
                let range = demand.strictest..=demand.widest;
                let given = grades.iter().filter(|grade| range.contains(&grade.allowed));
                operator.grades = given.copied().collect();
                operator.watermark_lag = demand.widest;
            } else {
                operator.watermark_lag = lag_of_inputs;
            }
        }

        for index in 0..self.edges.len() {
            let edge = &self.edges[index];
            let carried = demands[edge.from].widest;
            let taken = Demand::of_edge(edge, &demands).widest;
            if is_graded[edge.from] && self.carries_results(edge) && taken < carried {
                self.edges[index].lateness_filter = Some(LatenessFilter {
                    max_grade: grades.partition_point(|grade| grade.allowed < taken) as u8,
                    watermark_lead: carried - taken,
                });
            }
        }
        Ok(())
    }

    /// For each operator, whether its results have the stamps that assigners wrote.
    fn graded_operators(&self) -> Vec<bool> {
        let mut is_graded: Vec<bool> = Vec::new();
        for (number, operator) in self.operators.iter().enumerate() {
            let spec = &operator.def.spec;
            let is_stateless = !spec.stateful && !spec.follows_event_time;
            let has_graded_inputs = !operator.timed_inputs.is_empty()
                && self
                    .inputs(number)
                    .all(|edge| edge.has_event_time && is_graded[edge.from]);
            is_graded.push(operator.is_assigner() || (is_stateless && has_graded_inputs));
        }
        is_graded
    }

    /// The demand of each operator, worked out from the sinks backwards.
    fn demands(&self, is_graded: &[bool]) -> Vec<Demand> {
        let mut demands = vec![Demand::default(); self.operators.len()];
        for (number, operator) in self.operators.iter().enumerate().rev() {
            let outputs: Vec<_> = self
                .result_edges(number)
                .map(|edge| Demand::of_edge(edge, &demands))
                .collect();
            let strictest = outputs.iter().map(|demand| demand.strictest).min();
            let widest = outputs.iter().map(|demand| demand.widest).max();

            demands[number] = match operator.def.spec.allowed_lateness {
                Some(own) => Demand::exactly(own),
                None if is_graded[number] => Demand {
                    strictest: strictest.unwrap_or(0),
                    widest: widest.unwrap_or(0),
                },
                None => Demand::exactly(strictest.unwrap_or(0)),
            };
        }
        demands
    }

    /// The pipeline's different allowed latenesses, in ascending order.
    fn grades(&self) -> Result<Vec<LatenessGrade>> {
        let specs = self.operators.iter().map(|operator| &operator.def.spec);
        let mut allowed: Vec<_> = specs.filter_map(|spec| spec.allowed_lateness).collect();
        allowed.push(0);
        allowed.sort_unstable();
        allowed.dedup();

        let count = allowed.len() - 1;
        if count > usize::from(MAX_LATENESS_GRADE) {
            return Err(Error::usage(format!(
                "the windows have {count} different allowed latenesses, and a pipeline may have \
                 {MAX_LATENESS_GRADE}; give some of them the same"
            )));
        }
        let grade = |(number, allowed)| LatenessGrade { number, allowed };
        Ok((0..).zip(allowed).map(grade).collect())
    }
}
