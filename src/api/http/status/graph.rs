//! Series over time, as inline SVG that stretches to any width. The labels are HTML, so they keep their size.

use std::fmt::Write;

use maud::{Markup, html};

use super::{count, date, or_dash};
use crate::{
    engine::publish::{Period, Point, Series, Status},
    model::span,
};

const FEWEST_SECONDS: f64 = 60.0;

pub(super) struct Graph {
    title: &'static str,
    /// Each with its label and its CSS class.
    lines: &'static [(Series, &'static str, &'static str)],
    format: fn(f64) -> String,
    /// Left out where it has no line, as the plan has none without a wait target.
    is_optional: bool,
}

pub(super) const GRAPHS: [Graph; 4] = [
    Graph {
        title: "Wait",
        lines: &[
            (Series::OldestWait, "oldest job", "first"),
            (Series::WaitP95, "p95", "second"),
            (Series::TargetWait, "target", "target"),
        ],
        format: span,
        is_optional: false,
    },
    Graph {
        title: "Workers",
        lines: &[
            (Series::DesiredWorkers, "asked for", "target"),
            (Series::Replicas, "replicas", "second"),
            (Series::WorkersUp, "came", "first"),
        ],
        format: count,
        is_optional: false,
    },
    Graph { title: "Backlog", lines: &[(Series::Backlog, "jobs", "first")], format: count, is_optional: false },
    Graph {
        title: "Plan",
        lines: &[
            (Series::ForQueue, "workers for the queue", "first"),
            (Series::ForLoad, "for the load", "second"),
            (Series::Ceiling, "ceiling", "target"),
        ],
        format: count,
        is_optional: true,
    },
];

impl Graph {
    /// It spans the period, or as much of it as has points. The legend has the values of the `present` status.
    pub(super) fn draw(&self, points: &[Point], period: Period, present: Option<&Status>, now: f64) -> Markup {
        let seconds = points.first().map_or(0.0, |first| now - f64::from(first.from));
        let seconds = seconds.clamp(FEWEST_SECONDS, period.seconds().into());
        let values = |series| points.iter().filter_map(move |point| point.get(series));
        let lines: Vec<_> = self.lines.iter().filter(|(series, ..)| values(*series).next().is_some()).collect();
        if lines.is_empty() && self.is_optional {
            return html! {};
        }
        let top = round_up(lines.iter().flat_map(|(series, ..)| values(*series)).fold(0.0, f64::max));
        let scale = Scale { now, seconds, top, width: 1000.0, height: 200.0 };
        let gaps = scale.gaps(points);
        html! {
            figure {
                figcaption {
                    h2 { (self.title) }
                    @for (series, label, class) in &lines {
                        span class={ "key " (class) } {
                            (label) " " (or_dash(present.and_then(|status| series.of(status)).map(self.format)))
                        }
                    }
                    @if lines.is_empty() { span { "not known" } } @else if !gaps.is_empty() { span.key.gap { "not read" } }
                }
                @if !lines.is_empty() {
                    div.levels { @for level in [top, top / 2.0, 0.0] { span { ((self.format)(level)) } } }
                    svg viewBox=(scale.view_box()) preserveAspectRatio="none" role="img"
                        aria-label={ (self.title) " over the last " (span(seconds)) } {
                        @if !gaps.is_empty() { path.gap d=(gaps) {} }
                        @for y in [0.0, scale.height / 2.0, scale.height] { line x1="0" x2=(scale.width) y1=(y) y2=(y) {} }
                        // A dashed line goes on top, so that it shows where another runs along it.
                        @for is_dashed in [false, true] {
                            @for (series, _, class) in lines.iter().filter(|line| (line.2 == "target") == is_dashed) {
                                path class=(class) d=(scale.path(points, *series)) {}
                            }
                        }
                    }
                    div.times { @for ago in [seconds, seconds / 2.0, 0.0] { span { (date(now - ago)) } } }
                }
            }
        }
    }
}

/// The backlog over ten minutes, for a row of the list.
pub(super) fn sparkline(points: &[Point], now: f64) -> Markup {
    let top = points.iter().filter_map(|point| point.get(Series::Backlog)).fold(1.0, f64::max);
    let scale = Scale { now, seconds: Period::TenMinutes.seconds().into(), top, width: 120.0, height: 18.0 };
    html! {
        @if !points.is_empty() {
            svg viewBox=(scale.view_box()) role="img" aria-label={ "Backlog up to " (count(top)) } {
                path d=(scale.path(points, Series::Backlog)) {}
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
    width: f64,
    height: f64,
}

impl Scale {
    fn view_box(&self) -> String {
        format!("0 0 {} {}", self.width, self.height)
    }

    fn x(&self, at: u32) -> u32 {
        (self.width * (1.0 - (self.now - f64::from(at)) / self.seconds).min(1.0)).round() as u32
    }

    /// Each point with the time at which the next begins, and whether a gap lies between.
    fn stretches<'a>(&self, points: &'a [Point]) -> impl Iterator<Item = (&'a Point, u32, bool)> {
        let now = self.now as u32;
        let inner = points.windows(2).map(|pair| (&pair[0], pair[1].from, pair[0].is_before_gap));
        inner.chain(points.last().map(|last| (last, now, last.has_gap_until(now))))
    }

    /// Each value holds until the next. The line breaks where the value is unknown, or nothing was read.
    fn path(&self, points: &[Point], series: Series) -> String {
        // The height and the end of the level stretch that is being drawn.
        let (mut path, mut pen) = (String::new(), None::<(u32, u32)>);
        for (point, next, has_gap) in self.stretches(points) {
            if let Some(value) = point.get(series) {
                let (x, y) = (self.x(point.from), (self.height * (1.0 - value / self.top)).round() as u32);
                let _ = match pen {
                    None => write!(path, "M{x},{y}"),
                    Some((level, _)) if level != y => write!(path, "H{x}V{y}"),
                    Some(_) => Ok(()),
                };
                pen = Some((y, self.x(if has_gap { point.until } else { next })));
            }
            if let Some((_, end)) = pen.take_if(|_| has_gap || point.get(series).is_none()) {
                let _ = write!(path, "H{end}");
            }
        }
        path + &pen.map_or(String::new(), |(_, end)| format!("H{end}"))
    }

    /// A band over each gap.
    fn gaps(&self, points: &[Point]) -> String {
        let mut bands = String::new();
        for (point, next, _) in self.stretches(points).filter(|(.., has_gap)| *has_gap) {
            let _ = write!(bands, "M{},0H{}V{}H{0}Z", self.x(point.until), self.x(next), self.height);
        }
        bands
    }
}
