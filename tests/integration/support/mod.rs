//! Real servers on free loopback ports, and the ways to ask jobweir.

pub mod api_server;
mod certificates;
pub mod compute;
mod entra;
mod fleet_app;
pub mod http;
mod jobweir;
pub mod keda;
pub mod libraries;
mod postgres;
mod process;
mod proxy;
mod redis;
mod scaler;
mod showcase;

use std::{
    fs,
    path::{Path, PathBuf},
};

pub use api_server::ApiServer;
pub use certificates::Authority;
pub use entra::Entra;
pub use fleet_app::{FleetApp, run_worker};
pub use jobweir::{assert_due_soon, explain, explain_error, jobweir};
pub use postgres::{JOBS, Postgres};
pub use process::{Process, eventually, free_port, run};
pub use proxy::Proxy;
pub use redis::Redis;
pub use scaler::{Activity, Scaler, proto};
pub use showcase::Showcase;

/// Every file with this extension under `path`.
pub fn files(path: &Path, extension: &str) -> Vec<PathBuf> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| files(&entry.unwrap().path(), extension)).collect();
    }
    path.extension().is_some_and(|found| found == extension).then(|| path.to_owned()).into_iter().collect()
}

/// The fenced blocks of one language in the manual, each with the name of its page.
pub fn code_blocks(language: &str) -> Vec<(String, String)> {
    let mut blocks = Vec::new();
    for path in ["README.md", "docs", "deploy"].iter().flat_map(|root| files(Path::new(root), "md")) {
        for rest in fs::read_to_string(&path).unwrap().split(&format!("```{language}\n")).skip(1) {
            blocks.push((path.display().to_string(), rest.split("```").next().unwrap().to_owned()));
        }
    }
    blocks
}

/// Asserts that a JSON object has these fields with these values; it may have others.
#[track_caller]
#[allow(clippy::needless_pass_by_value, reason = "reads better beside json!")]
pub fn assert_has(actual: &serde_json::Value, expected: serde_json::Value) {
    for (field, value) in expected.as_object().unwrap() {
        if value.is_object() {
            assert_has(&actual[field], value.clone());
        } else {
            assert_eq!(actual.get(field), Some(value), "{field} in {actual:#}");
        }
    }
}

#[track_caller]
pub fn assert_mentions(text: impl std::fmt::Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}

/// Splits `"kind=table; concurrency=4"` into its keys and values. A `;` with no space after it stays in the value.
pub fn pairs(keys: &str) -> impl Iterator<Item = (&str, &str)> {
    keys.split("; ").filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap())
}
