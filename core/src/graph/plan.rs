//! A checked graph, with each operator's width and each edge's channels decided.

use super::{Balance, EdgeDef, Factory, Graph, NodeDef, Role, Route, RouteKind, Timing, checks};
use crate::{
    DeadLetter, Error, Result,
    batch::{AnyBatch, Decoder},
    metrics::UserMetrics,
    settings::Settings,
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
    pub(crate) nodes: Vec<PlannedNode>,
    pub(crate) edges: Vec<PlannedEdge>,
}

pub(crate) struct PlannedNode {
    pub(crate) id: String,
    pub(crate) def: NodeDef,
    pub(crate) instances: usize,
    pub(crate) takes_turns: bool,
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
    pub(crate) timing: Timing,
}

pub(crate) struct PlannedEdge {
    pub(crate) from: usize,
    pub(crate) port: usize,
    pub(crate) to: usize,
    pub(crate) input: usize,
    pub(crate) route: Route,
    pub(crate) flow: Flow,
    pub(crate) timed: bool,
    pub(crate) decoder: Decoder,
    pub(crate) shape: fn() -> String,
}

/// What an edge does with turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    /// There are none, or only one sender has them, so they are already in order.
    Plain,
    /// One sender deals turns out: those it was given, or new ones.
    Deal { renumber: bool },
    /// Instance *i* passes its turns to instance *i*.
    Carry,
    /// Between different widths: turn *k* goes on to instance *k* modulo their number, which takes
    /// its turns in order.
    Redeal,
    /// Each receiver takes the senders' turns in order.
    Merge,
}

impl Plan {
    pub(super) fn of(mut graph: Graph) -> Result<Self> {
        if let Some(mistake) = graph.mistake.take() {
            return Err(mistake);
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
        let order = checks::sort(graph.nodes.len(), &pairs, &ids)?;

        let mut plan = Self {
            name: graph.name,
            settings: graph.settings,
            metrics: graph.metrics,
            nodes: Vec::new(),
            edges: Vec::new(),
        };
        let mut place = vec![0; order.len()];
        for (sorted, &built) in order.iter().enumerate() {
            place[built] = sorted;
        }
        let mut nodes: Vec<_> = graph.nodes.into_iter().zip(ids).enumerate().collect();
        nodes.sort_by_key(|(built, _)| place[*built]);
        for (built, (def, id)) in nodes {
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
        def: NodeDef,
        id: String,
        inputs: Vec<EdgeDef>,
        after_dead_letters: bool,
    ) -> Result {
        let follows = match &inputs[..] {
            [only] if def.spec.in_order && matches!(only.route.kind, RouteKind::Forward) => {
                Some(&self.nodes[only.from])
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

        let mut takes_turns = matches!(def.spec.role, Role::Source { .. });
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
            let sender = &self.nodes[from];
            let flow = match (sender.takes_turns, sender.instances) {
                _ if port == DEAD_LETTER_PORT => Flow::Plain,
                _ if route.keep_order => Flow::Deal { renumber: true },
                (true, senders) if follows && senders == instances => Flow::Carry,
                (has_turns, 1) if follows && instances > 1 => Flow::Deal {
                    renumber: !has_turns,
                },
                (true, 2..) if follows => Flow::Redeal,
                (true, 2..) => Flow::Merge,
                _ => Flow::Plain,
            };
            takes_turns |= !matches!(flow, Flow::Plain | Flow::Merge);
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
                to: self.nodes.len(),
                input,
                route,
                flow,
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
        self.nodes.push(PlannedNode {
            id,
            def,
            instances,
            takes_turns,
            timed_inputs,
            grace: 0,
            time: None,
            after_dead_letters,
        });
        Ok(())
    }

    pub(crate) fn take_factories(&mut self) -> std::sync::Arc<[Factory]> {
        self.nodes
            .iter_mut()
            .filter_map(|node| node.def.factory.take())
            .collect()
    }

    pub(crate) fn credits(&self, edge: &PlannedEdge) -> u32 {
        match edge.route.kind {
            RouteKind::Balanced(Balance::Demand) => 1,
            _ if self.settings.clustered
                && (edge.flow == Flow::Merge || !self.is_twinned(edge)) =>
            {
                NETWORK_CREDITS
            }
            _ => CREDITS,
        }
    }

    pub(crate) fn inputs(&self, node: usize) -> impl Iterator<Item = &PlannedEdge> {
        self.edges.iter().filter(move |edge| edge.to == node)
    }

    /// The operators that event time reaches from this one.
    pub(crate) fn timed_downstream(&self, node: usize) -> impl Iterator<Item = &PlannedNode> {
        let mut is_reached = vec![false; self.nodes.len()];
        // Edges are in the order of their receivers, so one pass follows every path.
        for edge in self.edges.iter().filter(|edge| edge.timed) {
            is_reached[edge.to] |= edge.from == node || is_reached[edge.from];
        }
        self.nodes
            .iter()
            .zip(is_reached)
            .filter_map(|(node, is_reached)| is_reached.then_some(node))
    }

    /// The source at the start of this operator's first input.
    pub(crate) fn first_source(&self, mut node: usize) -> &PlannedNode {
        while let Some(edge) = self.inputs(node).next() {
            node = edge.from;
        }
        &self.nodes[node]
    }

    /// The pairs of sending and receiving instance that an edge has channels for.
    pub(crate) fn pairs(&self, edge: &PlannedEdge) -> Vec<(usize, usize)> {
        let senders = self.nodes[edge.from].instances;
        let receivers = self.nodes[edge.to].instances;
        if edge.flow != Flow::Merge && self.is_twinned(edge) {
            return (0..senders).map(|instance| (instance, instance)).collect();
        }
        (0..senders)
            .flat_map(|sender| (0..receivers).map(move |receiver| (sender, receiver)))
            .collect()
    }

    /// Whether each sending instance keeps its records for the receiving instance of the same
    /// number.
    pub(crate) fn is_twinned(&self, edge: &PlannedEdge) -> bool {
        matches!(edge.route.kind, RouteKind::Forward)
            && self.nodes[edge.from].instances == self.nodes[edge.to].instances
    }

    /// Ties each `event_time` to its source, and groups the sources that meet.
    fn place_event_time(&mut self) -> Result {
        // For each node, the `event_time` operators whose watermarks reach it.
        let mut judges: Vec<Vec<usize>> = Vec::new();
        let mut group: Vec<usize> = (0..self.nodes.len()).collect();
        for node in 0..self.nodes.len() {
            let timed = self.inputs(node).filter(|edge| edge.timed);
            let mut reaching: Vec<_> = timed.flat_map(|edge| judges[edge.from].clone()).collect();
            let spec = &self.nodes[node].def.spec;
            if matches!(spec.role, Role::EventTime(_) | Role::TimedSource) {
                reaching = vec![node];
            }
            reaching.sort_unstable();
            reaching.dedup();
            let lateness = spec.allowed_lateness;
            let meets = spec.follows_event_time;
            for &judge in &reaching {
                self.nodes[judge].grace = self.nodes[judge].grace.max(lateness);
                let joining = group[judge];
                let joined = group[reaching[0]];
                for group in group.iter_mut().filter(|group| meets && **group == joining) {
                    *group = joined;
                }
            }
            judges.push(reaching);
        }
        for node in 0..self.nodes.len() {
            self.nodes[node].grace = judges[node]
                .iter()
                .map(|&judge| self.nodes[judge].grace)
                .min()
                .unwrap_or(0);
            let Role::EventTime(timing) = self.nodes[node].def.spec.role else {
                continue;
            };
            let source = self.source_of(node)?;
            let idle_timeout = timing.idle_timeout.or(self.settings.idle_timeout);
            let timing = Timing {
                delay: timing.delay + self.nodes[node].grace,
                idle_timeout,
            };
            let time = Some(SourceTime {
                source,
                group: group[node],
                timing,
            });
            self.nodes[node].time = time;
            if std::mem::replace(&mut self.nodes[source].time, time).is_some() {
                return Err(Error::usage(format!(
                    "source `{id}` gets event time twice; call `event_time` once, before the \
                     stream divides",
                    id = self.nodes[source].id
                )));
            }
        }
        Ok(())
    }

    /// The source whose turns reach this operator.
    fn source_of(&self, judge: usize) -> Result<usize> {
        let mut node = judge;
        let mut same_turns = true;
        while let Some(edge) = self
            .inputs(node)
            .next()
            .filter(|_| self.nodes[node].def.spec.in_order)
        {
            same_turns &= matches!(
                edge.flow,
                Flow::Carry | Flow::Redeal | Flow::Deal { renumber: false }
            );
            if self.inputs(node).count() > 1 || !matches!(edge.route.kind, RouteKind::Forward) {
                break;
            }
            node = edge.from;
        }
        if same_turns && matches!(self.nodes[node].def.spec.role, Role::Source { .. }) {
            return Ok(node);
        }
        Err(Error::usage(format!(
            "`event_time` judges each partition in its source's order, which is lost at `{id}`; \
             call it right after the source, or after stateless steps with no routing of their \
             own",
            id = self.nodes[node].id
        )))
    }
}

impl PlannedNode {
    fn is_timed(&self) -> bool {
        let spec = &self.def.spec;
        matches!(spec.role, Role::EventTime(_) | Role::TimedSource)
            || (!self.timed_inputs.is_empty() && !spec.drops_event_time)
    }
}

/// Connects every operator to the dead letters' actor, except those that come after it. Says which
/// those are.
fn add_dead_letter_edges(graph: &mut Graph) -> Vec<bool> {
    let mut after: Vec<_> = graph
        .nodes
        .iter()
        .map(|node| node.spec.role == Role::DeadLetters)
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
    let senders = (0..after.len()).filter(|&node| !after[node]);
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
