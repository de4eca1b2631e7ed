//! Draws two series of delays as SVG. The vertical axis is logarithmic, in milliseconds.

use crate::output::count;

// The size of the area inside the axes, in pixels.
const WIDTH: f64 = 680.0;
const HEIGHT: f64 = 220.0;

const COLOURS: [&str; 2] = ["#1f83b4", "#d9730d"];

/// The distance between the entries of the legend, in pixels.
const LEGEND_SPACING: usize = 200;

/// Smaller values are drawn as this one on a logarithmic axis, which has no place for zero.
const MIN_LOG_VALUE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PlotStyle {
    /// Single points, on a logarithmic horizontal axis.
    Scatter,
    /// Joined points, on a linear horizontal axis.
    Lines,
}

pub(super) struct Series {
    pub(super) name: &'static str,
    pub(super) points: Vec<Point>,
}

pub(super) struct Point {
    pub(super) x: f64,
    pub(super) millis: f64,
}

/// An axis from `start` to `start + steps * step`. On a logarithmic axis these are exponents.
struct Axis {
    is_logarithmic: bool,
    start: f64,
    step: f64,
    steps: f64,
}

impl Axis {
    /// An axis that has a tick at each power of ten.
    fn logarithmic(values: &[f64]) -> Self {
        let exponents = || values.iter().map(|value| exponent_of(*value));
        let start = exponents().reduce(f64::min).unwrap_or(0.0).floor();
        let end = exponents().fold(start + 1.0, f64::max);
        Self {
            is_logarithmic: true,
            start,
            step: 1.0,
            steps: (end - start).ceil(),
        }
    }

    /// An axis from zero, with up to ten steps of a round size.
    fn linear(values: &[f64]) -> Self {
        let end = values.iter().copied().fold(1.0, f64::max);
        let mut step = 10_f64.powf((end / 2.0).log10().floor());
        if end / step > 10.0 {
            step *= 5.0;
        }
        Self {
            is_logarithmic: false,
            start: 0.0,
            step,
            steps: (end / step).ceil(),
        }
    }

    /// Where a value lies on the axis, from 0 to 1.
    fn share_of(&self, value: f64) -> f64 {
        let scaled = if self.is_logarithmic {
            exponent_of(value)
        } else {
            value
        };
        (scaled - self.start) / (self.steps * self.step)
    }

    /// The values at the ticks.
    fn ticks(&self) -> impl Iterator<Item = f64> {
        (0..=self.steps as u32).map(|tick| {
            let scaled = self.start + f64::from(tick) * self.step;
            if self.is_logarithmic {
                10_f64.powf(scaled)
            } else {
                scaled
            }
        })
    }
}

fn exponent_of(value: f64) -> f64 {
    value.max(MIN_LOG_VALUE).log10()
}

struct Plot {
    style: PlotStyle,
    x_axis: Axis,
    y_axis: Axis,
}

/// Returns an `svg` element. `x_title` names what the horizontal axis measures.
pub(super) fn draw(x_title: &str, style: PlotStyle, all_series: &[Series; 2]) -> String {
    let plot = Plot::fitting(style, all_series);
    let view_box = format!("-80 -35 {} {}", WIDTH + 120.0, HEIGHT + 85.0);
    let mut svg = format!(
        r#"<svg role="img" aria-label="Milliseconds against {x_title}" viewBox="{view_box}">"#
    );

    svg += &plot.grid();
    for (index, series) in all_series.iter().enumerate() {
        let colour = COLOURS[index];
        svg += &plot.path(&series.points, colour);
        svg += &format!(
            r#"<text x="{left}" y="-18" style="fill:{colour}">● {name}</text>"#,
            left = index * LEGEND_SPACING,
            name = series.name
        );
    }
    svg + &format!(
        r#"<text x="{x}" y="{y}" text-anchor="middle">{x_title}</text></svg>"#,
        x = WIDTH / 2.0,
        y = HEIGHT + 42.0
    )
}

impl Plot {
    fn fitting(style: PlotStyle, all_series: &[Series]) -> Self {
        let points = || all_series.iter().flat_map(|series| &series.points);
        let x_values: Vec<_> = points().map(|point| point.x).collect();
        let y_values: Vec<_> = points().map(|point| point.millis).collect();
        Self {
            style,
            x_axis: match style {
                PlotStyle::Scatter => Axis::logarithmic(&x_values),
                PlotStyle::Lines => Axis::linear(&x_values),
            },
            y_axis: Axis::logarithmic(&y_values),
        }
    }

    fn x_pixel(&self, value: f64) -> f64 {
        self.x_axis.share_of(value) * WIDTH
    }

    fn y_pixel(&self, millis: f64) -> f64 {
        (1.0 - self.y_axis.share_of(millis)) * HEIGHT
    }

    /// The horizontal lines, and the labels of both axes' ticks.
    fn grid(&self) -> String {
        let mut svg = String::new();
        for tick in self.y_axis.ticks() {
            let y = self.y_pixel(tick);
            let label = tick_label(tick);
            svg += &format!(r#"<line x2="{WIDTH}" y1="{y:.1}" y2="{y:.1}"/>"#);
            svg +=
                &format!(r#"<text x="-8" y="{y:.1}" dy="4" text-anchor="end">{label} ms</text>"#);
        }
        for tick in self.x_axis.ticks() {
            let x = self.x_pixel(tick);
            let y = HEIGHT + 20.0;
            let label = tick_label(tick);
            svg += &format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{label}</text>"#);
        }
        svg
    }

    fn path(&self, points: &[Point], colour: &str) -> String {
        let is_line = self.style == PlotStyle::Lines && !points.is_empty();
        let mut data = String::from(if is_line { "M" } else { "" });
        for point in points {
            let x = self.x_pixel(point.x);
            let y = self.y_pixel(point.millis);
            data += &match self.style {
                // A thick line of no length, with round caps, is a dot.
                PlotStyle::Scatter => format!("M{x:.1},{y:.1}h0"),
                PlotStyle::Lines => format!("{x:.1},{y:.1} "),
            };
        }

        let thickness = if is_line { 2 } else { 9 };
        let stroke = format!(r#"stroke="{colour}" stroke-width="{thickness}""#);
        format!(r#"<path d="{data}" fill="none" {stroke} stroke-linecap="round"/>"#)
    }
}

fn tick_label(value: f64) -> String {
    if value < 1.0 {
        format!("{value:.1}")
    } else {
        count(value)
    }
}
