//! Places marks on two axes. Places are percentages of the chart, so the page can stretch the
//! marks to any width while its text keeps one size.

use serde::Serialize;

use crate::config::method::{QUERY_ONLY, RAG, UNTOUCHED};

/// The most gaps between an axis's ticks.
const MOST_GAPS: f64 = 5.0;
/// In `rem`, as is the height of a chart.
const LABEL_HEIGHT: f64 = 1.25;

/// How many `--series-N` colours `charts.css` has.
const COLOURS: usize = 10;
/// Each has a colour of its own name.
const FIXED: [&str; 3] = [UNTOUCHED, QUERY_ONLY, RAG];

pub(super) struct Palette(Vec<String>);

/// A system, as the marks that belong to it carry it.
#[derive(Clone, Serialize)]
pub(super) struct Series {
    pub name: String,
    /// What follows `--series-` in the name of its colour.
    colour: String,
}

impl Palette {
    /// The earlier names get the stronger colours.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut seen: Vec<String> = Vec::new();
        for name in names {
            if !FIXED.contains(&name) && !seen.iter().any(|it| it == name) {
                seen.push(name.to_owned());
            }
        }
        Self(seen)
    }

    pub fn series(&self, name: &str) -> Series {
        let at = self.0.iter().position(|seen| seen == name);
        let colour = match at {
            None if FIXED.contains(&name) => name.to_owned(),
            _ => (at.unwrap_or(0) % COLOURS).to_string(),
        };
        Series { name: name.to_owned(), colour }
    }

    pub fn legend<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Series> {
        names.map(|name| self.series(name)).collect()
    }
}

pub(super) type Point = (f64, f64);

#[derive(Serialize)]
pub(super) struct Axis {
    title: String,
    /// Each one's place from the axis's start, and its text.
    ticks: Vec<(f64, String)>,
    low: f64,
    high: f64,
}

impl Axis {
    pub fn percent(title: &str) -> Self {
        Self::around(title, [0.0, 100.0])
    }

    /// From a round number to a round number, and wide enough for one or more values.
    pub fn around(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let ends = (f64::INFINITY, f64::NEG_INFINITY);
        let (low, high) = values.into_iter().fold(ends, |(low, high), v| (low.min(v), high.max(v)));
        let scale = low.abs().max(high.abs());
        let is_flat = high - low <= 1e-12 + 1e-5 * scale;
        let margin = if is_flat { scale.max(1.0) / 2.0 } else { 0.0 };
        let (low, high) = (low - margin, high + margin);

        let gap = round_gap((high - low) / MOST_GAPS);
        let (first, last) = ((low / gap).floor() as i64, (high / gap).ceil() as i64);
        let tick = |number: i64| {
            let place = 100.0 * (number - first) as f64 / (last - first) as f64;
            (rounded(place), tick_text(number as f64 * gap))
        };
        Self {
            title: title.to_owned(),
            ticks: (first..=last).map(tick).collect(),
            low: first as f64 * gap,
            high: last as f64 * gap,
        }
    }

    fn place(&self, value: f64) -> f64 {
        rounded(100.0 * (value - self.low) / (self.high - self.low))
    }
}

/// The next 1, 2 or 5 times a power of ten.
fn round_gap(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= least).unwrap_or(10.0) * power
}

/// Single precision drops the digits that rounding errors add.
fn tick_text(value: f64) -> String {
    let is_plain = value == 0.0 || (1e-3..1e6).contains(&value.abs());
    if is_plain { (value as f32).to_string() } else { format!("{:e}", value as f32) }
}

fn rounded(place: f64) -> f64 {
    (100.0 * place).round() / 100.0
}

/// How a line is drawn: its class in `charts.css`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stroke {
    Strong,
    Faint,
    /// From a dot to its label.
    Leader,
}

/// From the chart's bottom left.
#[derive(Clone, Copy, Serialize)]
struct Place {
    x: f64,
    y: f64,
}

#[derive(Serialize)]
struct Polyline {
    series: Series,
    stroke: Stroke,
    places: Vec<Place>,
}

#[derive(Serialize)]
struct Dot {
    series: Series,
    place: Place,
}

#[derive(Serialize)]
struct Label {
    series: Series,
    text: String,
    place: Place,
}

#[derive(Serialize)]
pub(super) struct Plot {
    height: f64,
    x: Axis,
    y: Axis,
    lines: Vec<Polyline>,
    dots: Vec<Dot>,
    /// At the right edge.
    labels: Vec<Label>,
}

impl Plot {
    pub fn new(height: f64, x: Axis, y: Axis) -> Self {
        Self { height, x, y, lines: Vec::new(), dots: Vec::new(), labels: Vec::new() }
    }

    pub fn line(&mut self, series: &Series, stroke: Stroke, points: &[Point]) {
        let places = points.iter().map(|&point| self.place(point)).collect();
        self.lines.push(Polyline { series: series.clone(), stroke, places });
    }

    pub fn dot(&mut self, series: &Series, point: Point) {
        self.dots.push(Dot { series: series.clone(), place: self.place(point) });
    }

    /// Names each point in a column beside the chart, as near its height as the other names allow.
    pub fn label(&mut self, mut points: Vec<(Series, String, Point)>) {
        let count = points.len();
        self.height = self.height.max(LABEL_HEIGHT * count as f64);
        let gap = 100.0 * LABEL_HEIGHT / self.height;
        points.sort_by(|(.., a), (.., b)| b.1.total_cmp(&a.1));
        let mut highest_free = 100.0;
        for (at, (series, text, point)) in points.into_iter().enumerate() {
            let (place, room_for_the_rest) = (self.place(point), gap * (count - 1 - at) as f64);
            let y = place.y.max(room_for_the_rest).min(highest_free);
            highest_free = y - gap;
            let edge = Place { x: 100.0, y: rounded(y) };
            self.labels.push(Label { series: series.clone(), text, place: edge });
            self.lines.push(Polyline { series, stroke: Stroke::Leader, places: vec![place, edge] });
        }
    }

    fn place(&self, (x, y): Point) -> Place {
        Place { x: self.x.place(x), y: self.y.place(y) }
    }
}
