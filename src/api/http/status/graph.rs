//! Series over time, as inline SVG that stretches to any width. The labels are HTML, so they keep their size.

use maud::{Markup, html};

use crate::{
    engine::publish::{Point, Series, Status},
    model::{Figure, span},
};

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;
/// Readings further apart than this are not joined.
const GAP_SECONDS: u32 = 90;
const FEWEST_SECONDS: f64 = 60.0;

pub(super) struct Graph {
    title: &'static str,
    /// Each with its label and its CSS class.
    lines: &'static [(Series, &'static str, &'static str)],
    format: fn(f64) -> String,
}

pub(super) const GRAPHS: [Graph; 3] = [
    Graph {
        title: "Wait",
        lines: &[
            (Series::WaitP95, "p95", "first"),
            (Series::OldestWait, "oldest job", "second"),
            (Series::TargetWait, "target", "target"),
        ],
        format: span,
    },
    Graph {
        title: "Workers",
        lines: &[(Series::DesiredWorkers, "desired", "first"), (Series::ReadyWorkers, "ready", "second")],
        format: count,
    },
    Graph { title: "Backlog", lines: &[(Series::Backlog, "jobs", "first")], format: count },
];

fn count(value: f64) -> String {
    Figure(value.round()).to_string()
}

/// The time of day in UTC.
pub(super) fn clock(unix_seconds: f64) -> String {
    let time = jiff::Timestamp::from_second(unix_seconds as i64).unwrap_or_default();
    time.strftime("%H:%M:%S").to_string()
}

impl Graph {
    /// The legend has the values of the `present` status.
    pub(super) fn draw(&self, points: &[Point], present: Option<&Status>, now: f64) -> Markup {
        let seconds = points.first().map_or(0.0, |first| now - f64::from(first.from)).max(FEWEST_SECONDS);
        let values = |series| points.iter().filter_map(move |point| point.get(series));
        let lines: Vec<_> = self.lines.iter().filter(|(series, ..)| values(*series).next().is_some()).collect();
        let top = round_up(lines.iter().flat_map(|(series, ..)| values(*series)).fold(0.0, f64::max));
        let scale = Scale { now, seconds, top };
        html! {
            figure.graph {
                figcaption {
                    h3 { (self.title) }
                    @for (series, label, class) in &lines {
                        span class={ "key " (class) } {
                            (label) " " (present.and_then(|status| series.of(status)).map_or("–".to_owned(), self.format))
                        }
                    }
                    @if lines.is_empty() { span { "not known" } }
                }
                @if !lines.is_empty() {
                    div.levels { @for level in [top, top / 2.0, 0.0] { span { ((self.format)(level)) } } }
                    svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                        aria-label={ (self.title) " over the last " (span(seconds)) } {
                        @for y in [0.0, HEIGHT / 2.0, HEIGHT] { line.axis x1="0" x2=(WIDTH) y1=(y) y2=(y) {} }
                        @for (series, _, class) in lines.iter().rev() { path class=(class) d=(scale.path(points, *series)) {} }
                    }
                    div.times { @for ago in [seconds, seconds / 2.0, 0.0] { span { (clock(now - ago)) } } }
                }
            }
        }
    }
}

/// To a number whose half is round too: 7 gives 8, and 130 gives 160.
fn round_up(peak: f64) -> f64 {
    let unit = 10_f64.powf((peak / 2.0).max(1.0).log10().floor());
    let tops = [2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 16.0].map(|factor| factor * unit);
    tops.into_iter().find(|top| *top >= peak).unwrap_or(20.0 * unit)
}

struct Scale {
    now: f64,
    seconds: f64,
    top: f64,
}

impl Scale {
    /// Each value holds until the next. The line breaks where the value is unknown, or nothing was read.
    fn path(&self, points: &[Point], series: Series) -> String {
        let x = |at: u32| WIDTH * (1.0 - (self.now - f64::from(at)) / self.seconds);
        let ends = points.iter().skip(1).map(|next| next.from).chain([self.now as u32]);
        let (mut parts, mut joined) = (Vec::new(), false);
        for (point, next) in points.iter().zip(ends) {
            let (value, near) = (point.get(series), next <= point.until + GAP_SECONDS);
            if let Some(value) = value {
                let (y, end) = (HEIGHT * (1.0 - value / self.top), if near { next } else { point.until });
                parts.push(format!("{}{:.1},{y:.1}H{:.1}", if joined { 'L' } else { 'M' }, x(point.from), x(end)));
            }
            joined = near && value.is_some();
        }
        parts.concat()
    }
}
