//! `jobweir simulate`.

mod output;

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{Args, builder::BoolishValueParser};

use super::{Failure, key_values, print, source_and_keys};
use crate::{
    config::{Layers, Metadata},
    model::Problems,
    sim,
    sim::{BUILT_IN, Scenario},
};

#[derive(Args)]
pub struct Options {
    /// Print the results, and each signal's course over time, as JSON
    #[arg(long, env = "JOBWEIR_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
    /// Write a chart of workers, and backlog or wait, over time
    #[arg(long, env = "JOBWEIR_SVG", value_name = "FILE")]
    svg: Option<PathBuf>,
    /// A built-in scenario (quota, burst, shared, learned, wait, dependency), a YAML or TOML scenario, a CSV of jobs, or a
    /// recording by explain --watch --json; then keys that add to it or replace its own, such as rateLimit=200/min
    #[arg(value_name = "[SCENARIO] [KEY=VALUE]")]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let (source, overrides) = source_and_keys(&options.arguments);
    let scenario = load(source.unwrap_or(BUILT_IN[0].0), &key_values(overrides)?).map_err(Failure::Input)?;
    let runs = sim::compare(&scenario);
    if let Some(path) = &options.svg {
        let svg = sim::svg(&scenario, &runs).map_err(Failure::Runtime)?;
        fs::write(path, svg)
            .map_err(|error| Failure::Runtime(format!("--svg: cannot write {}: {error}", path.display())))?;
    }
    if options.json {
        print(output::json(&scenario, &runs))?;
    } else {
        print(output::text(&scenario, &runs))?;
    }
    Ok(())
}

/// An override with an empty value removes the scenario's key.
pub fn load(source: &str, overrides: &[(&str, &str)]) -> Result<Scenario, Problems> {
    let path = Path::new(source);
    let is_scenario = path
        .extension()
        .is_some_and(|found| ["yaml", "yml", "toml"].iter().any(|known| found.eq_ignore_ascii_case(known)));
    let (mut layers, folder) = match BUILT_IN.iter().find(|(name, _)| *name == source) {
        Some((_, text)) => (Layers::from_yaml(text)?, Path::new("")),
        None if is_scenario => (Layers::from_file(path)?, path.parent().unwrap_or(path)),
        None if path.exists() => (
            Layers { top: Metadata::from([("trace".to_owned(), source.to_owned())]), workloads: Vec::new() },
            Path::new(""),
        ),
        None => {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            return Err(format!(
                "there is no file or scenario {}: give a file, or one of {names}",
                crate::model::quote(source)
            )
            .into());
        }
    };
    for (key, value) in overrides {
        layers.set(key, value);
    }
    Scenario::parse(layers.top, layers.workloads, folder)
}
