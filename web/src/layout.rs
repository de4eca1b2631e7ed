//! Places a pipeline's operators in a picture, and routes the edges between them.
//!
//! `layout-rs` does the placing. It gives the edges' paths only to a renderer, so they are taken
//! from one that records them and draws nothing.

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

// These sizes are in pixels, and must agree with the pages' style sheet. An *open* box shows its
// operator's actors, in rows.
const MIN_BOX_WIDTH: f64 = 216.0;
const MAX_BOX_WIDTH: f64 = 720.0;
const BOX_HEIGHT: f64 = 62.0;
const ACTOR_SIZE: f64 = 44.0;
const OPEN_BOX_PADDING: Point = Point { x: 16.0, y: 4.0 };
const ACTORS_PER_ROW: usize = 8;

/// The width of a character of an operator's id, in the widest font that a browser may choose.
const CHARACTER_WIDTH: f64 = 9.5;

/// What a box needs beside its operator's id: its padding, and the button that opens it.
const WIDTH_BESIDE_ID: f64 = 64.0;

/// The space around a box. An edge's label stands in the space below one.
const GAP: Point = Point { x: 32.0, y: 44.0 };

/// The space around an open box with several actors, whose channels need more.
const OPEN_GAP: Point = Point { x: 32.0, y: 72.0 };

/// In pixels, from the top down.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Layout {
    width: f64,
    height: f64,
    /// In the order of the graph's operators.
    boxes: Vec<OperatorBox>,
    /// In the order of the graph's edges: the points that each passes through, from its start to
    /// its end.
    edges: Vec<Vec<[f64; 2]>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Frame")]
struct OperatorBox {
    id: String,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

/// The bounds of a box, in the coordinates of `layout-rs`.
struct Bounds {
    top_left: Point,
    bottom_right: Point,
}

impl Layout {
    /// Lays a graph out. `is_open` says of an operator's id whether its box shows its actors.
    pub(crate) fn of(blueprint: &Blueprint, is_open: impl Fn(&str) -> bool) -> Self {
        let operators = &blueprint.operators;
        let mut graph = VisualGraph::new(Orientation::TopToBottom);
        let mut handles = Vec::new();
        for operator in operators {
            let shown_actors = if is_open(&operator.id) {
                operator.parallelism
            } else {
                0
            };
            handles.push(graph.add_node(box_element(&operator.id, shown_actors)));
        }

        let index_of = |id: &str| operators.iter().position(|operator| operator.id == id);
        for edge in &blueprint.edges {
            if let Some(from) = index_of(&edge.from)
                && let Some(to) = index_of(&edge.to)
            {
                graph.add_edge(Arrow::simple(""), handles[from], handles[to]);
            }
        }

        let mut recorder = EdgeRecorder::default();
        graph.do_it(false, false, false, &mut recorder);

        let mut bounds = Vec::new();
        for handle in handles {
            let (top_left, bottom_right) = graph.pos(handle).bbox(false);
            bounds.push(Bounds {
                top_left,
                bottom_right,
            });
        }
        Self::normalized(blueprint, &bounds, &recorder.paths)
    }

    /// Moves the picture so that its top left corner is at zero, and rounds it to whole pixels.
    fn normalized(blueprint: &Blueprint, bounds: &[Bounds], paths: &[Vec<Point>]) -> Self {
        let mut points = paths.concat();
        for own in bounds {
            points.extend([own.top_left, own.bottom_right]);
        }
        let left = points.iter().map(|at| at.x).fold(f64::MAX, f64::min);
        let top = points.iter().map(|at| at.y).fold(f64::MAX, f64::min);
        let to_pixels = |point: &Point| [(point.x - left).round(), (point.y - top).round()];

        let mut layout = Self::default();
        for [x, y] in points.iter().map(to_pixels) {
            layout.width = layout.width.max(x);
            layout.height = layout.height.max(y);
        }
        for (operator, own) in blueprint.operators.iter().zip(bounds) {
            let [x, y] = to_pixels(&own.top_left);
            layout.boxes.push(OperatorBox {
                id: operator.id.clone(),
                x,
                y,
                width: (own.bottom_right.x - own.top_left.x).round(),
                height: (own.bottom_right.y - own.top_left.y).round(),
            });
        }
        for path in paths {
            layout.edges.push(path.iter().map(to_pixels).collect());
        }
        layout
    }
}

/// An operator's box, with room for its id and for this many actors.
fn box_element(id: &str, actors: usize) -> Element {
    let wanted_width = (id.chars().count() as f64 * CHARACTER_WIDTH + WIDTH_BESIDE_ID).ceil();
    let mut size = Point::new(wanted_width.clamp(MIN_BOX_WIDTH, MAX_BOX_WIDTH), BOX_HEIGHT);
    if actors > 0 {
        let columns = actors.min(ACTORS_PER_ROW) as f64;
        let rows = actors.div_ceil(ACTORS_PER_ROW) as f64;
        size.x = size.x.max(columns * ACTOR_SIZE + OPEN_BOX_PADDING.x);
        size.y += rows * ACTOR_SIZE + OPEN_BOX_PADDING.y;
    }
    let gap = if actors > 1 { OPEN_GAP } else { GAP };

    let shape = ShapeKind::new_box("");
    let mut element = Element::create(shape, StyleAttr::simple(), Orientation::TopToBottom, size);
    element.pos = Position::new(Point::zero(), size, Point::zero(), gap);
    element
}

/// A renderer that records the points of each edge, and draws nothing.
#[derive(Default)]
struct EdgeRecorder {
    paths: Vec<Vec<Point>>,
}

impl RenderBackend for EdgeRecorder {
    /// The first pair of `path` is the start and a control point. Each later pair is a control
    /// point and then the point itself.
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        _: (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        let mut points = Vec::new();
        if let [(start, _), rest @ ..] = path {
            points.push(*start);
            points.extend(rest.iter().map(|(_, point)| *point));
        }
        self.paths.push(points);
    }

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

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
