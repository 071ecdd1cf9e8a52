//! Workers over time, above the backlog or the wait, as SVG.

use plotters::{coord::Shift, prelude::*};

use super::{Run, Scenario, Signal, run::Point, seconds};

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
];
const SIZE: (u32, u32) = (900, 560);
const FONT: (&str, u32) = ("sans-serif", 17);
const MOST_POINTS: usize = 1500;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// Under a wait target, only jobweir and the targets that it replaces are drawn.
pub fn svg(scenario: &Scenario, runs: &[Run]) -> Result<String, String> {
    let wait = scenario.loads.iter().filter_map(|load| load.workers.wait).max().map(seconds);
    let replaced =
        |run: &&Run| matches!(run.signal, Signal::Jobweir | Signal::DefaultTarget(_) | Signal::GivenTarget(_));
    let runs: Vec<_> = runs.iter().filter(|run| wait.is_none() || replaced(run)).collect();
    let mut text = String::new();
    draw(&SVGBackend::with_string(&mut text, SIZE).into_drawing_area(), scenario, &runs, wait)
        .map_err(|error| error.to_string())?;
    Ok(text)
}

fn draw(root: &Area<'_>, scenario: &Scenario, runs: &[&Run], wait: Option<f64>) -> Drawn {
    root.fill(&WHITE)?;
    let (legend, panels) = root.split_vertically(34);
    let mut left = 70;
    for (run, colour) in runs.iter().zip(COLOURS) {
        let cost = seconds(run.total.worker_millis) / 3600.0;
        let label = match wait {
            Some(wait) if run.signal == Signal::Jobweir => format!("wait target {wait} s: {cost:.1} worker-hours"),
            Some(_) => format!("{}: {cost:.1} worker-hours", run.signal.label(scenario)),
            None => run.signal.label(scenario),
        };
        legend.draw(&PathElement::new([(left, 20), (left + 22, 20)], colour.stroke_width(3)))?;
        legend.draw(&Text::new(label.as_str(), (left + 28, 14), FONT))?;
        left += 30 + 20 * i32::from(wait.is_none()) + 7 * i32::try_from(label.len()).unwrap_or(0);
    }
    let (upper, lower) = panels.split_vertically(250);
    panel(&upper, runs, ("workers", ""), None, |point| point.workers.into())?;
    match wait {
        Some(_) => panel(&lower, runs, ("oldest wait, seconds", "minutes"), wait, |point| point.oldest_wait)?,
        None => panel(&lower, runs, ("backlog (ready + running)", "minutes"), None, |point| point.backlog)?,
    }
    root.present()
}

fn panel(
    area: &Area<'_>,
    runs: &[&Run],
    (name, across): (&str, &str),
    target: Option<f64>,
    value: fn(&Point) -> f64,
) -> Drawn {
    let minutes = |point: &Point| seconds(point.at) / 60.0;
    let points = || runs.iter().flat_map(|run| &run.series);
    let (end, top) = (
        points().map(minutes).fold(0.1, f64::max),
        points().map(value).fold(target.map_or(1.0, |target| target * 1.1), f64::max),
    );
    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .x_label_area_size(if across.is_empty() { 20 } else { 42 })
        .y_label_area_size(62)
        .build_cartesian_2d(0.0..end, 0.0..top * 1.05)?;
    let plain = |number: &f64| crate::model::Figure(*number).to_string();
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).bold_line_style(RGBColor(232, 232, 232)).y_labels(6).label_style(FONT);
    mesh.x_label_formatter(&plain).y_label_formatter(&plain).x_desc(across).y_desc(name).draw()?;
    if let Some(target) = target {
        chart.draw_series(LineSeries::new([(0.0, target), (end, target)], BLACK))?;
        chart.draw_series([EmptyElement::at((0.0, target)) + Text::new("target", (6, -17), FONT)])?;
    }

    // jobweir last and widest, so that it shows where others run with it.
    for (index, (run, colour)) in runs.iter().zip(COLOURS).enumerate().rev() {
        let line =
            run.series.iter().step_by(run.series.len() / MOST_POINTS + 1).map(|point| (minutes(point), value(point)));
        chart.draw_series(LineSeries::new(
            line,
            colour.stroke_width(if index == 0 { 3 } else { 1 + u32::from(runs.len() < 4) }),
        ))?;
    }
    Ok(())
}
