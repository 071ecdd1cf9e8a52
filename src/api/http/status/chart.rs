//! A workload's recent backlog against its ceiling, as inline SVG.

use maud::{Markup, html};

use crate::{
    control::{HISTORY_SECONDS, Sample},
    model::{Figure, span},
};

const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 90.0;
/// A ceiling further above the backlog than this, as the default of 1,000 workers mostly is, would flatten it.
const HIGHEST_CEILING: f64 = 4.0;

pub(super) fn backlog_and_ceiling(samples: &[Sample]) -> Markup {
    let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return html! {} };
    let seconds = (last.at - first.at).clamp(30.0, HISTORY_SECONDS);
    let peak = samples.iter().map(|sample| f64::from(sample.backlog)).fold(1.0, f64::max);
    let ceilings = samples.iter().map(|sample| f64::from(sample.ceiling));
    let top = ceilings.filter(|ceiling| *ceiling <= peak * HIGHEST_CEILING).fold(peak, f64::max);

    let y = |jobs: f32| (HEIGHT * (1.0 - f64::from(jobs) / top)).max(-HEIGHT);
    let points = |value: fn(&Sample) -> f32| {
        let point = |sample: &Sample| {
            format!("{:.1},{:.1} ", WIDTH * (1.0 - (last.at - sample.at) / seconds), y(value(sample)))
        };
        samples.iter().map(point).collect::<String>()
    };
    let (backlog, ceiling) = (Figure(last.backlog.into()), Figure(last.ceiling.into()));
    html! {
        figure {
            svg viewBox={ "-4 -4 " (WIDTH + 8.0) " " (HEIGHT + 8.0) } role="img"
                aria-label={ "Backlog " (backlog) " against a ceiling of " (ceiling) " jobs" } {
                line.axis x1="0" x2=(WIDTH) y1=(HEIGHT) y2=(HEIGHT) {}
                polyline.ceiling points=(points(|sample| sample.ceiling)) {}
                polyline.backlog points=(points(|sample| sample.backlog)) {}
                circle cx=(WIDTH) cy=(format!("{:.1}", y(last.backlog))) r="3" {}
            }
            figcaption {
                span.backlog { "backlog " (backlog) }
                span.ceiling { "ceiling " (ceiling) @if f64::from(last.ceiling) > top { " (off scale)" } }
                span { "0–" (Figure(top)) " jobs, last " (span(seconds)) }
            }
        }
    }
}
