//! Where each operator stands in the picture, and how the edges run between them.

use layout::{
    core::{
        base::Orientation,
        format::{ClipHandle, RenderBackend},
        geometry::{Point, Position},
        style::StyleAttr,
    },
    std_shapes::shapes::{Arrow, Element, ShapeKind},
    topo::layout::VisualGraph,
};
use schemars::JsonSchema;
use serde::Serialize;
use tejo_core::Blueprint;

/// The sizes of an operator's box and of an actor in an open one, as the page's style sheet has
/// them.
const WIDTH: f64 = 216.0;
const HEIGHT: f64 = 62.0;
const ACTOR: f64 = 44.0;
const ACTORS_IN_ROW: usize = 8;

/// Between boxes. An edge's label stands in the gap below one, and an open operator's channels need
/// more.
const GAP: Point = Point { x: 32.0, y: 44.0 };
const OPEN_GAP: Point = Point { x: 32.0, y: 72.0 };

/// In pixels, from the top down.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Layout {
    width: f64,
    height: f64,
    /// In the order of the graph's operators.
    boxes: Vec<Frame>,
    /// In the order of the graph's edges: the points that each passes through, from its start to its end.
    edges: Vec<Vec<[f64; 2]>>,
}

#[derive(Serialize, JsonSchema)]
struct Frame {
    id: String,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

/// Notes the points of the edges, and draws nothing.
struct Tracer(Vec<Vec<Point>>);

impl RenderBackend for Tracer {
    fn draw_rect(
        &mut self,
        _: Point,
        _: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
    }
    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    /// After the first, each pair is a control point and then the point itself.
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        _: (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        self.0.push(
            path.iter()
                .enumerate()
                .map(|(index, pair)| if index == 0 { pair.0 } else { pair.1 })
                .collect(),
        );
    }

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}

pub(crate) fn of(plan: &Blueprint, is_open: impl Fn(&str) -> bool) -> Layout {
    let mut graph = VisualGraph::new(Orientation::TopToBottom);
    let mut tracer = Tracer(Vec::new());
    let nodes = plan.operators.iter().map(|operator| {
        let shown = if is_open(&operator.id) {
            operator.parallelism
        } else {
            0
        };
        let width = WIDTH.max(shown.min(ACTORS_IN_ROW) as f64 * ACTOR + 16.0);
        let size = Point::new(
            width,
            HEIGHT
                + shown.div_ceil(ACTORS_IN_ROW) as f64 * ACTOR
                + if shown > 0 { 4.0 } else { 0.0 },
        );
        let pos = Position::new(
            Point::zero(),
            size,
            Point::zero(),
            if shown > 1 { OPEN_GAP } else { GAP },
        );
        let element = Element::create(
            ShapeKind::new_box(""),
            StyleAttr::simple(),
            Orientation::TopToBottom,
            size,
        );
        graph.add_node(Element { pos, ..element })
    });
    let nodes: Vec<_> = nodes.collect();
    let node = |id: &str| {
        Some(
            nodes[plan
                .operators
                .iter()
                .position(|operator| operator.id == id)?],
        )
    };
    for (from, to) in plan
        .edges
        .iter()
        .filter_map(|edge| node(&edge.from).zip(node(&edge.to)))
    {
        graph.add_edge(Arrow::simple(""), from, to);
    }
    graph.do_it(false, false, false, &mut tracer);

    let corners: Vec<_> = nodes
        .iter()
        .map(|node| graph.pos(*node).bbox(false))
        .collect();
    let points = || {
        corners
            .iter()
            .flat_map(|(first, last)| [first, last])
            .chain(tracer.0.iter().flatten())
    };
    let (left, top) = points().fold((f64::MAX, f64::MAX), |(left, top), point| {
        (left.min(point.x), top.min(point.y))
    });
    let at = |point: &Point| [(point.x - left).round(), (point.y - top).round()];
    let frame = |(operator, (first, last)): (&tejo_core::BlueprintOperator, &(Point, Point))| {
        let [x, y] = at(first);
        Frame {
            id: operator.id.clone(),
            x,
            y,
            width: (last.x - first.x).round(),
            height: (last.y - first.y).round(),
        }
    };
    let [width, height] = points().map(at).fold([0.0_f64; 2], |most, point| {
        [most[0].max(point[0]), most[1].max(point[1])]
    });
    let edges = tracer
        .0
        .iter()
        .map(|path| path.iter().map(at).collect())
        .collect();
    Layout {
        width,
        height,
        boxes: plan.operators.iter().zip(&corners).map(frame).collect(),
        edges,
    }
}
