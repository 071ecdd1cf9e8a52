//! The benchmarks: `scripts/bench [NAME...]`. Each measures its baseline in the same run, against real servers.

mod admission;
mod calls;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/integration/conformance/mod.rs"]
mod conformance;
#[path = "../tests/integration/crowd.rs"]
mod crowd;
mod discover;
mod engine;
mod keda;
mod kinds;
mod payloads;
mod reading;
mod simulate;
mod soak;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/integration/support/mod.rs"]
mod support;

mod wake;

use std::time::Instant;

const ALL: &[(&str, fn())] = &[
    ("reading", reading::run),
    ("kinds", kinds::run),
    ("payloads", payloads::run),
    ("discover", discover::run),
    ("engine", engine::run),
    ("calls", calls::run),
    ("admission", admission::run),
    ("wake", wake::run),
    ("simulate", simulate::run),
    ("soak", soak::run),
];
/// It takes ten minutes, and so runs only by name.
const LONG: &str = "soak";

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let Some(unknown) = chosen.iter().find(|name| !ALL.iter().any(|(known, _)| known == name)) {
        let names: Vec<_> = ALL.iter().map(|(name, _)| *name).collect();
        eprintln!("error: there is no benchmark {unknown}: choose from {}", names.join(", "));
        std::process::exit(2);
    }
    for (name, run) in
        ALL.iter().filter(|(name, _)| (chosen.is_empty() && *name != LONG) || chosen.iter().any(|one| one == name))
    {
        println!("\n## {name}\n");
        run();
    }
}

/// Whether a variable such as `KINDS=celery,rq` is unset, or has this name.
fn chosen(variable: &str, name: &str) -> bool {
    std::env::var(variable).ok().is_none_or(|only| only.split(',').any(|one| one == name))
}

/// Runs the parts that `PARTS` names, or all.
fn run_parts(parts: &[(&str, fn())]) {
    for (name, run) in parts.iter().filter(|(name, _)| chosen("PARTS", name)) {
        println!("### {name}\n");
        run();
        println!();
    }
}

fn millis(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

/// `share` is 0.5 for the median.
fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() as f64 * share).ceil() as usize).max(1) - 1]
}
