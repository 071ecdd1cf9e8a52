//! The stores that built-in triggers name, each once, and the config that gives them to jobweir.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::trigger::BuiltIn;
use crate::{
    cli::yaml,
    config::{Endpoint, StoreKind},
    engine::service::Service,
    sources::store::Store,
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(super) struct Connections(Vec<Connection>);

pub(super) struct Connection {
    pub name: String,
    /// Where jobweir was given a connection to the same store.
    pub store: Option<Store>,
    source: Source,
}

/// What a trigger says of its store, without any password.
#[derive(PartialEq)]
struct Source {
    kind: StoreKind,
    /// With `PASSWORD` and the like for what is elsewhere.
    url: String,
    /// Where those are: the workers' variables, a `TriggerAuthentication`, or the trigger itself.
    elsewhere: Vec<String>,
    skips_verification: bool,
}

impl Connections {
    pub fn of<'a>(triggers: impl Iterator<Item = &'a BuiltIn<'a>>, service: &Service) -> Self {
        let mut sources = Vec::new();
        for source in triggers.map(Source::of) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let given: Vec<_> = service
            .with_catalog(|catalog| catalog.connections().cloned().collect::<Vec<_>>())
            .into_iter()
            .zip(service.stores())
            .collect();
        let kinds: Vec<_> = sources.iter().map(|source| source.kind).collect();
        let mut all: Vec<Connection> = Vec::new();
        for (index, source) in sources.into_iter().enumerate() {
            let of_its_kind = || given.iter().filter(|(spec, _)| spec.settings.endpoint.kind() == source.kind);
            // An address inside the cluster is seldom the one that reaches it from here.
            let alone = of_its_kind().count() == 1 && kinds.iter().filter(|kind| **kind == source.kind).count() == 1;
            let known = of_its_kind()
                .find(|(spec, _)| alone || source.is(&spec.settings.endpoint))
                .map(|(_, named)| named.clone());
            let number = kinds[..index].iter().filter(|kind| **kind == source.kind).count();
            let kind = source.kind.to_string().to_lowercase();
            let own = if kinds.len() == 1 {
                "default".to_owned()
            } else if number == 0 {
                kind
            } else {
                format!("{kind}-{}", number + 1)
            };
            let name =
                known.as_ref().map(|(name, _)| name.clone()).filter(|name| all.iter().all(|other| other.name != *name));
            all.push(Connection { name: name.unwrap_or(own), store: known.map(|(_, store)| store), source });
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
        for Connection { name, source: Source { kind, url, elsewhere, skips_verification }, .. } in &self.0 {
            let mut lines = Vec::new();
            if elsewhere.is_empty() {
                lines.push(format!("url: {}", yaml::text(url)));
            } else {
                lines.push(yaml::comment(&format!("Set this variable for jobweir, to {url}")));
                lines.push(yaml::comment(&format!("KEDA does not pass on {}.", elsewhere.join(", or "))));
                lines.push(format!("urlFromEnv: {}_URL", name.to_uppercase().replace(['-', '.'], "_")));
            }
            lines.extend(skips_verification.then(|| {
                yaml::comment("The trigger had unsafeSsl. Add ssl_ca_certs to the URL, or else ssl_cert_reqs=none.")
            }));
            lines.extend((*kind == StoreKind::Postgres).then(|| "allowSql: true".to_owned()));
            let _ = writeln!(config, "  {}:\n    {}", yaml::text(name), lines.join("\n    "));
        }
        config
    }
}

impl Source {
    fn of(trigger: &BuiltIn<'_>) -> Self {
        let BuiltIn { metadata, entry, object, trigger_type, .. } = trigger;
        let get = |keys: &[&str]| keys.iter().find_map(|key| metadata.get(*key)).map(String::as_str);
        let flag = |key| get(&[key]).is_some_and(|value| ["true", "t", "1"].contains(&value.to_lowercase().as_str()));
        let part = |key, otherwise: &str| {
            get(&[key]).map_or(otherwise.to_owned(), |value| utf8_percent_encode(value, ESCAPED).to_string())
        };

        // Variables and authentications of one name differ between namespaces.
        let namespace = object["metadata"]["namespace"].as_str().map(|name| format!(" in {name}")).unwrap_or_default();
        let variables = metadata.iter().filter(|(key, _)| key.ends_with("FromEnv"));
        let mut elsewhere: Vec<_> = variables
            .map(|(_, name)| format!("the workers' variable {}{namespace}", crate::model::quote(name)))
            .collect();
        let authentication = entry["authenticationRef"]["name"].as_str();
        elsewhere.extend(authentication.map(|name| format!("the authentication `{name}`{namespace}")));
        let written = get(&["password", "sentinelPassword", "connection"]).is_some();
        elsewhere.extend(written.then(|| "the password that was in the trigger".to_owned()));
        let password =
            if authentication.is_some() || get(&["password", "passwordFromEnv"]).is_some() { ":PASSWORD" } else { "" };

        // Whatever stands before an @ is no host.
        let host = |host: &str| host.rsplit(['@', '/']).next().unwrap_or_default().trim().to_owned();
        let mut ports = get(&["port", "ports"]).unwrap_or("PORT").split(',').map(str::trim).cycle();
        let hosts: Vec<_> = match (get(&["address", "addresses"]), get(&["host", "hosts"])) {
            (Some(addresses), _) => addresses.split(',').map(host).collect(),
            (None, hosts) => hosts
                .unwrap_or("HOST")
                .split(',')
                .map(|name| format!("{}:{}", host(name), ports.next().unwrap_or_default()))
                .collect(),
        };
        let hosts = hosts.join(",");
        if *trigger_type == "postgresql" {
            let (user, database, mode) =
                (part("userName", "USER"), part("dbName", "DATABASE"), part("sslmode", "MODE"));
            let url = format!("postgres://{user}{password}@{hosts}/{database}?sslmode={mode}");
            if elsewhere.is_empty() && url.parse::<Endpoint>().is_err() {
                elsewhere.push("what the trigger left out".to_owned());
            }
            return Self { kind: StoreKind::Postgres, url, elsewhere, skips_verification: false };
        }
        let login = Some(part("username", "") + password).filter(|login| !login.is_empty()).map(|login| login + "@");
        let (scheme, database) = (if flag("enableTLS") { "rediss" } else { "redis" }, part("databaseIndex", "0"));
        let start = |topology| format!("{scheme}{topology}://{}{hosts}", login.as_deref().unwrap_or_default());
        let url = if trigger_type.contains("cluster") {
            start("+cluster")
        } else if trigger_type.contains("sentinel") {
            let user =
                get(&["sentinelUsername"]).map(|_| format!("sentinel_username={}", part("sentinelUsername", "")));
            let password =
                get(&["sentinelPassword", "sentinelPasswordFromEnv"]).map(|_| "sentinel_password=PASSWORD".to_owned());
            let login = user.into_iter().chain(password).collect::<Vec<_>>().join("&");
            format!(
                "{}/{}/{database}{}{login}",
                start("+sentinel"),
                part("sentinelMaster", "PRIMARY"),
                if login.is_empty() { "" } else { "?" }
            )
        } else {
            format!("{}/{database}", start(""))
        };
        if elsewhere.is_empty() && url.parse::<Endpoint>().is_err() {
            elsewhere.push("what the trigger left out".to_owned());
        }
        Self { kind: StoreKind::Redis, url, elsewhere, skips_verification: flag("unsafeSsl") }
    }

    fn is(&self, given: &Endpoint) -> bool {
        match (self.url.parse(), given) {
            (Ok(Endpoint::Redis(ours)), Endpoint::Redis(given)) => {
                (&ours.addresses, ours.database) == (&given.addresses, given.database)
            }
            (Ok(Endpoint::Postgres(ours)), Endpoint::Postgres(theirs)) => {
                ours.database == theirs.database && Endpoint::Postgres(ours).addresses() == given.addresses()
            }
            _ => false,
        }
    }
}
