//! Cost against wait, as SVG within the page.

use maud::{Markup, html};

use super::appraisal::{Appraisal, Figures, Rule};
use crate::model::{Figure, hours, span};

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 280.0;
/// Around the plot, for the axes' labels.
const LEFT: f64 = 56.0;
const TOP: f64 = 26.0;
const RIGHT: f64 = WIDTH - 30.0;
const BOTTOM: f64 = HEIGHT - 44.0;
const TICKS: [f64; 13] =
    [0.0, 3.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0, 604_800.0, 3_456_000.0];
/// The axis of waits is logarithmic from about this many seconds on.
const KNEE_SECONDS: f64 = 5.0;
/// Labels that would be closer than this are left out.
const LABEL_ROOM: f64 = 34.0;

pub fn cost_against_wait(workload: &Appraisal) -> Markup {
    let all = || workload.ways.iter().flat_map(|way| [way.figures].into_iter().chain(way.recommended));
    let longest = all().map(|figures| figures.wait_p95).chain(workload.observed_wait).fold(workload.wait, f64::max);
    let ticks = &TICKS[..=TICKS.partition_point(|tick| *tick < longest).min(TICKS.len() - 1)];
    let most_hours = all().map(|figures| figures.worker_seconds / 3600.0).fold(0.01, f64::max);
    let unit = 10_f64.powf((most_hours / 5.0).log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * unit * 5.0 >= most_hours).unwrap_or(10.0) * unit;
    let steps = (most_hours / step).ceil() as u32;

    let stretched = |wait: f64| (wait / KNEE_SECONDS).ln_1p();
    let x = |wait: f64| (LEFT + (RIGHT - LEFT) * stretched(wait) / stretched(ticks[ticks.len() - 1])).round();
    let y = |seconds: f64| (BOTTOM - (BOTTOM - TOP) * seconds / 3600.0 / (step * f64::from(steps))).round();
    let place = |figures: Figures| (x(figures.wait_p95), y(figures.worker_seconds));
    let tip = |rule: Rule, figures: Figures| {
        html! { title { (rule.label()) ". " (hours(figures.worker_seconds)) " worker-hours; 95% start within " (span(figures.wait_p95)) "." } }
    };
    let ours: Vec<_> = workload
        .ways
        .iter()
        .filter_map(|way| if let Rule::Jobweir(wait) = way.rule { Some((way, wait)) } else { None })
        .collect();
    let curve = |class: &str, points: Vec<(Rule, Figures)>| {
        let line =
            points.iter().map(|(_, figures)| place(*figures)).map(|(x, y)| format!("{x},{y}")).collect::<Vec<_>>();
        html! { g class=(class) {
            polyline points=(line.join(" ")) {}
            @for (rule, figures) in points { circle cx=(place(figures).0) cy=(place(figures).1) r="4.5" { (tip(rule, figures)) } }
        } }
    };
    let mut labels: Vec<_> = ours.iter().map(|(way, wait)| (place(way.figures), *wait)).collect();
    labels.dedup_by(|(a, _), (b, _)| (a.0 - b.0).abs() < LABEL_ROOM);

    html! {
        svg.chart viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label="Cost against wait. The table has the figures." {
            @for level in (0..=steps).map(|count| f64::from(count) * step) {
                line x1=(LEFT) x2=(RIGHT) y1=(y(level * 3600.0)) y2=(y(level * 3600.0)) {}
                text x=(LEFT - 10.0) y=(y(level * 3600.0) + 4.0) text-anchor="end" { (Figure(level)) }
            }
            @for tick in ticks { text x=(x(*tick)) y=(BOTTOM + 18.0) text-anchor="middle" { (span(*tick)) } }
            text x="0" y="14" { "Worker-hours" }
            text x=(WIDTH / 2.0) y=(HEIGHT - 4.0) text-anchor="middle" { "95% of jobs start within" }
            line.floor x1=(LEFT) x2=(RIGHT) y1=(y(workload.busy_seconds)) y2=(y(workload.busy_seconds)) {}
            @if let Some(wait) = workload.observed_wait { line.seen x1=(x(wait)) x2=(x(wait)) y1=(TOP) y2=(BOTTOM) {} }
            (curve("tuned", ours.iter().filter_map(|(way, _)| Some((way.rule, way.recommended?))).collect()))
            (curve("ours", ours.iter().map(|(way, _)| (way.rule, way.figures)).collect()))
            @for ((x, y), wait) in labels { text.ours x=(x + 5.0) y=(y - 9.0) { (span(wait)) } }
            @for way in workload.ways.iter().filter(|way| !matches!(way.rule, Rule::Jobweir(_))) {
                @let (x, y) = place(way.figures);
                rect class=(if matches!(way.rule, Rule::BuiltIn(_)) { "keda" } else { "fixed" }) x=(x - 5.0) y=(y - 5.0) width="10" height="10" {
                    (tip(way.rule, way.figures))
                }
            }
        }
        p.legend {
            span.keda { "■ KEDA's trigger" }
            @if workload.ways.len() > ours.len() + 1 { span.fixed { "□ Best fixed target" } }
            span.ours { "● jobweir, by its wait target" }
            span.tuned { "● with the recommended scaling" }
            @if workload.observed_wait.is_some() { span.seen { "┆ What jobs really waited" } }
            span.floor { "┄ The jobs' own work" }
        }
    }
}
