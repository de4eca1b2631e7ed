//! Turns a graph into a plan: checks and sorts it, and decides each operator's parallelism, each
//! edge's sequencing, and where event time comes from.

use std::sync::Arc;

use super::{EdgeDef, Graph, OperatorFactory, checks};
use crate::{
    base::{Error, Result},
    data::{AnyBatch, DeadLetter},
    plan::{
        DEAD_LETTER_PORT, EventTimeSettings, OperatorDef, OperatorRole, Plan, PlannedEdge,
        PlannedOperator, Route, RouteKind, Sequencing, SourceTime,
    },
};

/// A plan with the means to run it.
pub(crate) struct ExecutablePlan {
    pub(crate) plan: Plan,
    /// By operator. They are kept apart from the plan, so that users' closures and connectors are
    /// dropped when the run ends.
    pub(crate) factories: Arc<[OperatorFactory]>,
}

impl ExecutablePlan {
    pub(crate) fn of(mut graph: Graph) -> Result<Self> {
        if let Some(build_error) = graph.build_error.take() {
            return Err(build_error);
        }
        let ids = checks::assign_ids(&graph)?;
        checks::check_settings(&graph, &ids)?;
        checks::check_connections(&graph, &ids)?;

        let after_dead_letters = add_dead_letter_edges(&mut graph);
        let pairs: Vec<_> = graph
            .edges
            .iter()
            .map(|edge| (edge.from, edge.to))
            .collect();
        let order = checks::sort(graph.operators.len(), &pairs, &ids)?;

        // For each operator in the order in which they were added, its number in the plan.
        let mut numbers = vec![0; order.len()];
        for (number, &added) in order.iter().enumerate() {
            numbers[added] = number;
        }
        let mut operators: Vec<_> = graph
            .operators
            .into_iter()
            .zip(graph.factories)
            .enumerate()
            .collect();
        operators.sort_by_key(|(added, _)| numbers[*added]);

        let mut plan = Plan {
            name: graph.name,
            settings: graph.settings,
            metrics: graph.metrics,
            operators: Vec::new(),
            edges: Vec::new(),
        };
        let mut factories = Vec::new();
        for (added, (def, factory)) in operators {
            let inputs = graph
                .edges
                .extract_if(.., |edge| edge.to == added)
                .map(|edge| EdgeDef {
                    from: numbers[edge.from],
                    ..edge
                })
                .collect();
            plan.add(def, ids[added].clone(), inputs, after_dead_letters[added])?;
            factories.push(factory);
        }
        plan.place_event_time()?;

        Ok(Self {
            plan,
            factories: factories.into(),
        })
    }
}

impl Plan {
    fn add(
        &mut self,
        def: OperatorDef,
        id: String,
        inputs: Vec<EdgeDef>,
        after_dead_letters: bool,
    ) -> Result {
        let follows = match &inputs[..] {
            [only] if def.spec.in_order && matches!(only.route.kind, RouteKind::Forward) => {
                Some(&self.operators[only.from])
            }
            _ => None,
        };
        let all_global = !inputs.is_empty()
            && inputs
                .iter()
                .all(|edge| matches!(edge.route.kind, RouteKind::Global));
        let inherited = follows
            .map(|from| from.instances)
            .filter(|&instances| instances > 1);
        let default = if all_global || after_dead_letters {
            1
        } else {
            inherited.unwrap_or(self.settings.parallelism)
        };
        let instances = def.spec.parallelism.unwrap_or(default);
        let follows = follows.is_some();

        let mut is_sequenced = matches!(def.spec.role, OperatorRole::Source { .. });
        let mut timed_inputs = Vec::new();
        let mut untimed = None;
        let mut untimed_inputs = Vec::new();
        for EdgeDef {
            from,
            port,
            input,
            route,
            decoder,
            shape,
            ..
        } in inputs
        {
            let sender = &self.operators[from];
            let sequencing = match (sender.is_sequenced, sender.instances) {
                _ if port == DEAD_LETTER_PORT => Sequencing::Unsequenced,
                _ if route.keep_order => Sequencing::Dispatch { renumber: true },
                (true, senders) if follows && senders == instances => Sequencing::PassThrough,
                (has_sequences, 1) if follows && instances > 1 => Sequencing::Dispatch {
                    renumber: !has_sequences,
                },
                (true, 2..) if follows => Sequencing::Rescale,
                (true, 2..) => Sequencing::Merge,
                _ => Sequencing::Unsequenced,
            };
            is_sequenced |= !matches!(sequencing, Sequencing::Unsequenced | Sequencing::Merge);
            let timed = !route.untimed
                && sender.is_timed()
                && sender.def.ports.get(port).is_some_and(|port| !port.untimed);
            if timed {
                timed_inputs.push(input);
            } else {
                untimed = Some(&sender.id);
                untimed_inputs.push(input);
            }
            self.edges.push(PlannedEdge {
                from,
                port,
                to: self.operators.len(),
                input,
                route,
                sequencing,
                timed,
                decoder,
                shape,
            });
        }
        timed_inputs.retain(|input| !untimed_inputs.contains(input));
        if let Some(sender) = untimed.filter(|_| def.spec.needs_event_time) {
            return Err(Error::usage(format!(
                "operator `{id}` works by event time, but its input from `{sender}` has none; \
                 call `event_time` after the source"
            )));
        }
        self.operators.push(PlannedOperator {
            id,
            def,
            instances,
            is_sequenced,
            timed_inputs,
            grace: 0,
            time: None,
            after_dead_letters,
        });
        Ok(())
    }

    /// Ties each `event_time` to its source, and groups the sources that meet.
    fn place_event_time(&mut self) -> Result {
        // For each operator, the `event_time` operators whose watermarks reach it.
        let mut assigners: Vec<Vec<usize>> = Vec::new();
        let mut group: Vec<usize> = (0..self.operators.len()).collect();
        for operator in 0..self.operators.len() {
            let timed = self.inputs(operator).filter(|edge| edge.timed);
            let mut reaching: Vec<_> = timed
                .flat_map(|edge| assigners[edge.from].clone())
                .collect();
            let spec = &self.operators[operator].def.spec;
            if matches!(
                spec.role,
                OperatorRole::EventTime(_) | OperatorRole::TimedSource
            ) {
                reaching = vec![operator];
            }
            reaching.sort_unstable();
            reaching.dedup();
            let lateness = spec.allowed_lateness;
            let meets = spec.follows_event_time;
            for &assigner in &reaching {
                self.operators[assigner].grace = self.operators[assigner].grace.max(lateness);
                let joining = group[assigner];
                let joined = group[reaching[0]];
                for group in group.iter_mut().filter(|group| meets && **group == joining) {
                    *group = joined;
                }
            }
            assigners.push(reaching);
        }
        for operator in 0..self.operators.len() {
            self.operators[operator].grace = assigners[operator]
                .iter()
                .map(|&assigner| self.operators[assigner].grace)
                .min()
                .unwrap_or(0);
            let OperatorRole::EventTime(timing) = self.operators[operator].def.spec.role else {
                continue;
            };
            let source = self.source_of(operator)?;
            let idle_timeout = timing.idle_timeout.or(self.settings.idle_timeout);
            let timing = EventTimeSettings {
                delay: timing.delay + self.operators[operator].grace,
                idle_timeout,
            };
            let time = Some(SourceTime {
                source,
                group: group[operator],
                timing,
            });
            self.operators[operator].time = time;
            if std::mem::replace(&mut self.operators[source].time, time).is_some() {
                return Err(Error::usage(format!(
                    "source `{id}` gets event time twice; call `event_time` once, before the \
                     stream divides",
                    id = self.operators[source].id
                )));
            }
        }
        Ok(())
    }

    /// The source whose turns reach this operator.
    fn source_of(&self, assigner: usize) -> Result<usize> {
        let mut operator = assigner;
        let mut same_sequences = true;
        while let Some(edge) = self
            .inputs(operator)
            .next()
            .filter(|_| self.operators[operator].def.spec.in_order)
        {
            same_sequences &= matches!(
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
        if same_sequences
            && matches!(
                self.operators[operator].def.spec.role,
                OperatorRole::Source { .. }
            )
        {
            return Ok(operator);
        }
        Err(Error::usage(format!(
            "`event_time` judges each partition in its source's order, which is lost at `{id}`; \
             call it right after the source, or after stateless steps with no routing of their \
             own",
            id = self.operators[operator].id
        )))
    }
}

impl PlannedOperator {
    fn is_timed(&self) -> bool {
        let spec = &self.def.spec;
        matches!(
            spec.role,
            OperatorRole::EventTime(_) | OperatorRole::TimedSource
        ) || (!self.timed_inputs.is_empty() && !spec.drops_event_time)
    }
}

/// Connects every operator to the dead letters' actor, except those that come after it. Says which
/// those are.
fn add_dead_letter_edges(graph: &mut Graph) -> Vec<bool> {
    let mut after: Vec<_> = graph
        .operators
        .iter()
        .map(|operator| operator.spec.role == OperatorRole::DeadLetters)
        .collect();
    let Some(to) = after.iter().position(|&collects| collects) else {
        return after;
    };
    while let Some(edge) = graph
        .edges
        .iter()
        .find(|edge| after[edge.from] && !after[edge.to])
    {
        after[edge.to] = true;
    }
    let senders = (0..after.len()).filter(|&operator| !after[operator]);
    graph.edges.extend(senders.map(|from| EdgeDef {
        from,
        port: DEAD_LETTER_PORT,
        to,
        input: 0,
        route: Route::default(),
        decoder: AnyBatch::decode::<DeadLetter>,
        shape: String::new,
    }));
    after
}
