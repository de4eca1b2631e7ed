//! A checked graph, with each operator's width and each edge's channels decided.

use super::{
    EdgeDef, Graph, OperatorDef, OperatorFactory, checks,
    routing::{Balance, Route, RouteKind},
};
use crate::{
    base::{Error, Result},
    data::{AnyBatch, BatchDecoder, DeadLetter},
    metrics::UserMetrics,
    plan::{EventTimeSettings, OperatorRole, Settings},
};

/// The port of every operator by which its dead letters leave.
pub(crate) const DEAD_LETTER_PORT: usize = usize::MAX;

/// Packets that a channel holds. Enough to ride out uneven batches, and few enough to stay in
/// cache.
const CREDITS: u32 = 4;

/// Those of an edge that may cross nodes, whose credits take a round trip and two wake-ups to come
/// back.
const NETWORK_CREDITS: u32 = 16;

pub(crate) struct Plan {
    pub(crate) name: String,
    pub(crate) settings: Settings,
    pub(crate) metrics: UserMetrics,
    /// Each comes after its inputs.
    pub(crate) operators: Vec<PlannedOperator>,
    pub(crate) edges: Vec<PlannedEdge>,
}

pub(crate) struct PlannedOperator {
    pub(crate) id: String,
    pub(crate) def: OperatorDef,
    pub(crate) instances: usize,
    pub(crate) is_sequenced: bool,
    /// Which of its inputs have event time.
    pub(crate) timed_inputs: Vec<usize>,
    /// How far the watermark lags, in milliseconds, to let in records for windows that allow
    /// lateness.
    pub(crate) grace: i64,
    /// For a source whose records get event time, and for the operator that gives it.
    pub(crate) time: Option<SourceTime>,
    /// Whether it handles dead letters rather than results.
    pub(crate) after_dead_letters: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct SourceTime {
    pub(crate) source: usize,
    /// Sources of one group keep pace with each other.
    pub(crate) group: usize,
    pub(crate) timing: EventTimeSettings,
}

pub(crate) struct PlannedEdge {
    pub(crate) from: usize,
    pub(crate) port: usize,
    pub(crate) to: usize,
    pub(crate) input: usize,
    pub(crate) route: Route,
    pub(crate) sequencing: Sequencing,
    pub(crate) timed: bool,
    pub(crate) decoder: BatchDecoder,
    pub(crate) shape: fn() -> String,
}

/// What an edge does with turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sequencing {
    /// There are none, or only one sender has them, so they are already in order.
    Unsequenced,
    /// One sender deals turns out: those it was given, or new ones.
    Dispatch { renumber: bool },
    /// Instance *i* passes its turns to instance *i*.
    PassThrough,
    /// Between different widths: turn *k* goes on to instance *k* modulo their number, which takes
    /// its turns in order.
    Rescale,
    /// Each receiver takes the senders' turns in order.
    Merge,
}

impl Plan {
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

        let mut plan = Self {
            name: graph.name,
            settings: graph.settings,
            metrics: graph.metrics,
            operators: Vec::new(),
            edges: Vec::new(),
        };
        let mut place = vec![0; order.len()];
        for (sorted, &built) in order.iter().enumerate() {
            place[built] = sorted;
        }
        let mut operators: Vec<_> = graph.operators.into_iter().zip(ids).enumerate().collect();
        operators.sort_by_key(|(built, _)| place[*built]);
        for (built, (def, id)) in operators {
            let inputs = graph.edges.extract_if(.., |edge| edge.to == built);
            let inputs = inputs
                .map(|edge| EdgeDef {
                    from: place[edge.from],
                    ..edge
                })
                .collect();
            plan.add(def, id, inputs, after_dead_letters[built])?;
        }
        plan.place_event_time()?;
        Ok(plan)
    }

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

    pub(crate) fn take_factories(&mut self) -> std::sync::Arc<[OperatorFactory]> {
        self.operators
            .iter_mut()
            .filter_map(|operator| operator.def.factory.take())
            .collect()
    }

    pub(crate) fn credits(&self, edge: &PlannedEdge) -> u32 {
        match edge.route.kind {
            RouteKind::Balanced(Balance::Demand) => 1,
            _ if self.settings.clustered
                && (edge.sequencing == Sequencing::Merge || !self.is_one_to_one(edge)) =>
            {
                NETWORK_CREDITS
            }
            _ => CREDITS,
        }
    }

    pub(crate) fn inputs(&self, operator: usize) -> impl Iterator<Item = &PlannedEdge> {
        self.edges.iter().filter(move |edge| edge.to == operator)
    }

    /// The operators that event time reaches from this one.
    pub(crate) fn timed_downstream(
        &self,
        operator: usize,
    ) -> impl Iterator<Item = &PlannedOperator> {
        let mut is_reached = vec![false; self.operators.len()];
        // Edges are in the order of their receivers, so one pass follows every path.
        for edge in self.edges.iter().filter(|edge| edge.timed) {
            is_reached[edge.to] |= edge.from == operator || is_reached[edge.from];
        }
        self.operators
            .iter()
            .zip(is_reached)
            .filter_map(|(operator, is_reached)| is_reached.then_some(operator))
    }

    /// The source at the start of this operator's first input.
    pub(crate) fn first_source(&self, mut operator: usize) -> &PlannedOperator {
        while let Some(edge) = self.inputs(operator).next() {
            operator = edge.from;
        }
        &self.operators[operator]
    }

    /// The pairs of sending and receiving instance that an edge has channels for.
    pub(crate) fn pairs(&self, edge: &PlannedEdge) -> Vec<(usize, usize)> {
        let senders = self.operators[edge.from].instances;
        let receivers = self.operators[edge.to].instances;
        if edge.sequencing != Sequencing::Merge && self.is_one_to_one(edge) {
            return (0..senders).map(|instance| (instance, instance)).collect();
        }
        (0..senders)
            .flat_map(|sender| (0..receivers).map(move |receiver| (sender, receiver)))
            .collect()
    }

    /// Whether each sending instance keeps its records for the receiving instance of the same
    /// number.
    pub(crate) fn is_one_to_one(&self, edge: &PlannedEdge) -> bool {
        matches!(edge.route.kind, RouteKind::Forward)
            && self.operators[edge.from].instances == self.operators[edge.to].instances
    }

    /// Ties each `event_time` to its source, and groups the sources that meet.
    fn place_event_time(&mut self) -> Result {
        // For each node, the `event_time` operators whose watermarks reach it.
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
