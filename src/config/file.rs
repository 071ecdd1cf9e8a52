//! The config file, together with the flags that add to it.

use std::{collections::BTreeMap, path::PathBuf};

use config::ValueKind;
use secrecy::{ExposeSecret, SecretString};

use super::{Connection, FleetSettings, HostGuard, Keys, QuotaSettings, document};
use crate::model::Problems;

/// Where the operator's settings come from.
#[derive(Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    pub yaml: Option<SecretString>,
    /// One defines the connection `default`. Several are named after their stores: `redis`, `redis-2`, `postgres`.
    pub connections: Vec<SecretString>,
    /// What triggers may do on it, beside what the config allows.
    pub allow_sql: bool,
    pub allow_tables: Vec<String>,
    pub allow_key_patterns: bool,
}

#[derive(Default)]
pub struct Config {
    /// `None` for one whose problem is reported, so that its users add no "unknown connection" to it.
    pub connections: BTreeMap<String, Option<Connection>>,
    pub inline_hosts: HostGuard,
    pub quotas: BTreeMap<String, Option<QuotaSettings>>,
    /// Still as keys: each queue kind parses its own.
    pub workloads: BTreeMap<String, Keys>,
    pub fleets: BTreeMap<String, FleetSettings>,
}

impl Config {
    /// Loads what it can, so that the workloads' problems can be reported along with these.
    pub fn load(sources: &Sources, problems: &mut Problems) -> Self {
        let mut config = match read(sources) {
            Ok(root) => Self::from_table(root, problems),
            Err(problem) => {
                problems.push(problem);
                Self::default()
            }
        };
        let urls: Vec<_> =
            sources.connections.iter().map(ExposeSecret::expose_secret).filter(|url| !url.trim().is_empty()).collect();
        let mut kinds = Vec::new();
        for url in &urls {
            let parsed = Connection::new(url).map_err(|problem| problems.push(format!("--connection: {problem}"))).ok();
            kinds.extend(parsed.iter().map(|connection| connection.endpoint.kind()));
            let name = match kinds.last() {
                Some(kind) if urls.len() > 1 => kind.name(kinds.iter().filter(|other| *other == kind).count()),
                _ => "default".to_owned(),
            };
            if config.connections.insert(name.clone(), parsed).is_some_and(|other| other.is_some() || urls.len() == 1) {
                problems
                    .push(format!("--connection and connections.{name} both define the connection {name}: keep one"));
            }
        }
        match config.connections.get_mut("default") {
            Some(Some(Connection { allowed, .. })) => {
                allowed.sql |= sources.allow_sql;
                allowed.tables.extend(sources.allow_tables.iter().map(|table| table.trim().to_owned()));
                allowed.key_patterns |= sources.allow_key_patterns;
            }
            None if sources.allow_sql || sources.allow_key_patterns || !sources.allow_tables.is_empty() => {
                problems.push(
                    "--allow-sql, --allow-tables and --allow-key-patterns apply to the connection default, and there is \
                     none: add --connection",
                );
            }
            _ => {}
        }
        config
    }

    fn from_table(mut root: document::Table, problems: &mut Problems) -> Self {
        let mut config = Self::default();
        for (name, table) in document::section(&mut root, "connections", problems) {
            let mut keys = document::keys(table);
            let connection = Connection::parse(&mut keys);
            problems.nest(&format!("connections.{name}"), keys.finish());
            config.connections.insert(name, connection);
        }
        for (name, table) in document::section(&mut root, "quotas", problems) {
            let (quota, found) = QuotaSettings::parse(table);
            problems.nest(&format!("quotas.{name}"), found);
            config.quotas.insert(name, quota);
        }
        for (name, table) in document::section(&mut root, "workloads", problems) {
            config.workloads.insert(name, document::keys(table));
        }
        for (name, table) in document::section(&mut root, "fleets", problems) {
            let mut keys = document::keys(table);
            let fleet = FleetSettings::parse(&mut keys);
            problems.nest(&format!("fleets.{name}"), keys.finish());
            config.fleets.extend(fleet.map(|fleet| (name, fleet)));
        }

        // No inline hosts is the default, so here an empty list is fine. A misspelt section gets a suggestion.
        root.retain(|key, value| {
            key != "inlineHosts" || !matches!(&value.kind, ValueKind::Array(items) if items.is_empty())
        });
        for (_, value) in root.iter_mut().filter(|(key, _)| *key != "inlineHosts") {
            value.kind = ValueKind::Boolean(true);
        }
        let mut keys = document::keys(root);
        keys.suggest(&["connections", "quotas", "workloads", "fleets"]);
        config.inline_hosts = HostGuard::new(&keys.list("inlineHosts"));
        problems.nest("config", keys.finish());
        config
    }
}

fn read(sources: &Sources) -> Result<document::Table, String> {
    let yaml = sources.yaml.as_ref().map(ExposeSecret::expose_secret).filter(|text| !text.trim().is_empty());
    match (&sources.file, yaml) {
        (None, None) => Ok(document::Table::new()),
        (Some(_), Some(_)) => Err("--config and JOBWEIR_CONFIG_YAML are both set: keep one".to_owned()),
        (None, Some(text)) => {
            document::parse(text, document::Syntax::Yaml).map_err(|problem| format!("JOBWEIR_CONFIG_YAML: {problem}"))
        }
        (Some(path), None) => document::read(path),
    }
}
