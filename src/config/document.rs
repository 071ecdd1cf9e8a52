//! YAML or TOML text as a tree, and its tables as `Keys`.

use std::{collections::BTreeMap, path::Path};

use config::{FileFormat, Format, Value, ValueKind};

use super::{Keys, LARGEST_CONFIG, nesting, read_file, yaml::YamlFormat};
use crate::model::{Problems, quote, redact};

pub(super) type Table = BTreeMap<String, Value>;

pub(super) fn read(path: &Path) -> Result<Table, String> {
    read_file(path, LARGEST_CONFIG)
        .and_then(|text| parse(&text, syntax_of(path)))
        .map_err(|problem| format!("{}: {problem}", redact(&path.display().to_string())))
}

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Yaml,
    Toml,
}

fn syntax_of(path: &Path) -> Syntax {
    let toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    if toml { Syntax::Toml } else { Syntax::Yaml }
}

pub(super) fn parse(text: &str, syntax: Syntax) -> Result<Table, String> {
    // A variable may have been filled from a file.
    let text = text.trim_start_matches('\u{feff}');
    let parsed = match syntax {
        Syntax::Yaml => YamlFormat.parse(None, text),
        Syntax::Toml => nesting::check_toml(text).map(|()| FileFormat::Toml.parse(None, text))?,
    };
    match parsed {
        Ok(table) => Ok(table.into_iter().collect()),
        Err(error) => {
            // The TOML parser prints the line at fault behind a bar, and that line may hold a password.
            let message = error.to_string();
            let excerpt =
                |line: &&str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
            let lines: Vec<_> = message.lines().filter(|line| !excerpt(line)).map(redact).collect();
            Err(lines.join(": "))
        }
    }
}

/// A nested table; an absent or null one is empty.
pub(super) fn table(value: Option<Value>, place: &str, problems: &mut Problems) -> Table {
    match value.map(|value| value.kind) {
        None | Some(ValueKind::Nil) => Table::new(),
        Some(ValueKind::Table(table)) => table.into_iter().collect(),
        Some(_) => {
            problems.push(format!("{place} is not a map: write it as keys with values"));
            Table::new()
        }
    }
}

/// Turns every value into the string that trigger metadata would carry, so that both go through one parser.
/// The `config` crate's own conversions would round 1.5 into an integer and read "yes" as 1.
pub(super) fn keys(table: Table) -> Keys {
    let mut nested = Vec::new();
    let pairs = table.into_iter().filter_map(|(key, value)| {
        let text = match value.kind {
            // An empty list must not pass for an absent one: `namespaces: []` would allow everybody.
            ValueKind::Array(items) if items.is_empty() => Some(",".to_owned()),
            ValueKind::Array(items) => {
                let items: Option<Vec<_>> = items.into_iter().map(|item| scalar(item.kind)).collect();
                items.map(|items| items.join(","))
            }
            other => scalar(other),
        };
        if text.is_none() {
            nested.push(key.clone());
        }
        Some((key, text?))
    });
    let mut keys = Keys::new(Keys::normalize(pairs));
    for key in nested {
        keys.problem(format!("{} holds a map: write a plain value, or mend the indentation", quote(&key)));
    }
    keys
}

fn scalar(value: ValueKind) -> Option<String> {
    match value {
        ValueKind::Table(_) | ValueKind::Array(_) => None,
        ValueKind::Nil => Some(String::new()),
        other => Some(other.to_string()),
    }
}

/// The named entries under one top-level key.
pub(super) fn section(root: &mut Table, key: &str, problems: &mut Problems) -> Vec<(String, Table)> {
    let mut entries = Vec::new();
    for (name, value) in table(root.remove(key), key, problems) {
        // Names go in URLs, metric labels and comma-separated lists.
        if key == "workloads" && matches!(name.as_str(), "." | "..") {
            problems.push(format!("{key}: a URL cannot hold the name {}: give the workload another", quote(&name)));
        } else if (1..=128).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
            let table = self::table(Some(value), &format!("{key}.{name}"), problems);
            entries.push((name, table));
        } else {
            problems.push(format!("{key}: the name {} must be up to 128 letters, digits, -, _ or .", quote(&name)));
        }
    }
    entries
}
