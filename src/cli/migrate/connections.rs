//! The stores that built-in triggers name, each once, and the config that gives them to jobweir.

use serde_json::json;

use super::{source::Source, trigger::BuiltIn};
use crate::{
    cli::{
        recommended,
        yaml::{self, Comments},
    },
    config::StoreKind,
    engine::service::Service,
    sources::store::Store,
};

pub(super) struct Connections(Vec<Connection>);

pub(super) struct Connection {
    pub name: String,
    /// Where jobweir was given a connection to the same store.
    pub store: Option<Store>,
    source: Source,
}

impl Connections {
    pub fn of<'a>(triggers: impl Iterator<Item = &'a BuiltIn<'a>>, service: &Service) -> Self {
        let mut sources = Vec::new();
        for source in triggers.map(Source::of) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let specs: Vec<_> = service.with_catalog(|catalog| catalog.connections().cloned().collect());
        let given: Vec<_> = specs.iter().map(|spec| &spec.settings.endpoint).zip(service.stores()).collect();
        let mut all: Vec<Connection> = Vec::new();
        for source in &sources {
            // An address inside the cluster is seldom the one that reaches it from here.
            let is_alone = given.iter().filter(|(endpoint, _)| endpoint.kind() == source.kind).count() == 1
                && sources.iter().filter(|other| other.kind == source.kind).count() == 1;
            let known = given.iter().find(|(endpoint, _)| source.is(endpoint) || is_alone && source.could_be(endpoint));
            let is_free = |name: &String| {
                all.iter().all(|other| other.name != *name) && given.iter().all(|(_, (other, _))| other != name)
            };
            let numbered = (1..=sources.len() + given.len()).map(|number| source.kind.name(number));
            let own = (sources.len() == 1).then(|| "default".to_owned()).into_iter().chain(numbered).find(is_free);
            let (name, store) = known.map(|(_, named)| named.clone()).unzip();
            all.push(Connection { name: name.or(own).unwrap_or_default(), store, source: source.clone() });
        }
        Self(all)
    }

    /// For one of the triggers that they were made of.
    pub fn of_trigger(&self, trigger: &BuiltIn<'_>) -> &Connection {
        let source = Source::of(trigger);
        &self.0[self.0.iter().position(|connection| connection.source == source).unwrap_or_default()]
    }

    pub fn config(&self) -> String {
        let mut config = String::from(if self.0.is_empty() { "" } else { "# For jobweir's config:\nconnections:\n" });
        for (index, Connection { name, source, .. }) in self.0.iter().enumerate() {
            if self.0[..index].iter().any(|earlier| earlier.name == *name) {
                continue;
            }
            let (mut comments, elsewhere) = (Comments::default(), source.elsewhere.join(", or "));
            let (key, value) = if elsewhere.is_empty() {
                ("url", source.url.clone())
            } else {
                ("urlFromEnv", recommended::variable(name))
            };
            comments.add("urlFromEnv", format!("Set this variable for jobweir, to {}", source.url));
            comments.add("urlFromEnv", format!("KEDA does not pass on {elsewhere}."));
            source.remarks.iter().for_each(|remark| comments.add(key, *remark));
            let mut entry = json!({key: value});
            if source.kind == StoreKind::Postgres {
                entry["allowSql"] = true.into();
            }
            config += &yaml::block(&json!({name: entry}), "  ", &comments);
        }
        config
    }
}
