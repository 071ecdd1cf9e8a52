//! What a built-in trigger says of its store, without any password.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::trigger::BuiltIn;
use crate::{
    config::{Endpoint, ScaleTarget, StoreKind},
    model::quote,
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Two triggers share a connection only if these are equal.
#[derive(Clone, PartialEq)]
pub(super) struct Source {
    pub kind: StoreKind,
    /// With `PASSWORD` and the like for what is elsewhere.
    pub url: String,
    /// Where those are: the workers' variables, a `TriggerAuthentication`, or the trigger itself.
    pub elsewhere: Vec<String>,
    pub remarks: Vec<&'static str>,
    database: Option<String>,
}

/// A trigger's parameters, wherever KEDA would find them.
struct Parameters<'a>(&'a BuiltIn<'a>);

impl Parameters<'_> {
    fn written(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.0.get(key))
    }

    fn is_elsewhere(&self, key: &str) -> bool {
        self.0.get(&format!("{key}FromEnv")).is_some() || self.0.authenticated.iter().flatten().any(|name| name == key)
    }

    fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some() || self.is_elsewhere(key)
    }

    fn flag(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| ["true", "t", "1"].contains(&value.to_lowercase().as_str()))
    }

    /// For a URL: its value, or the `placeholder` if it is given elsewhere.
    fn part(&self, key: &str, placeholder: &str) -> Option<String> {
        let written = self.0.get(key).map(|value| utf8_percent_encode(value, ESCAPED).to_string());
        written.or(self.is_elsewhere(key).then(|| placeholder.to_owned()))
    }

    fn hosts(&self) -> String {
        // Whatever stands before an @ is no host.
        let host = |host: &str| host.rsplit(['@', '/']).next().unwrap_or_default().trim().to_owned();
        let mut ports = self.written(&["port", "ports"]).unwrap_or("PORT").split(',').map(str::trim).cycle();
        let hosts: Vec<_> = if let Some(addresses) = self.written(&["address", "addresses"]) {
            addresses.split(',').map(host).collect()
        } else {
            let hosts = self.written(&["host", "hosts"]).unwrap_or("HOST").split(',');
            hosts.map(|name| format!("{}:{}", host(name), ports.next().unwrap_or_default())).collect()
        };
        hosts.join(",")
    }

    fn elsewhere(&self) -> Vec<String> {
        let BuiltIn { metadata, entry, scaled, .. } = self.0;
        let namespace = scaled.namespace().map(|name| format!(" in {name}")).unwrap_or_default();
        // A variable belongs to the scale target, so two of one name may well name two stores.
        let target = ScaleTarget::of(scaled.object).map_or(scaled.name().to_owned(), |target| target.name);
        let variable = |(key, name): (&String, &String)| {
            let is_login = key.to_lowercase().contains("password") || key.to_lowercase().contains("username");
            let owner = if is_login { "the workers".to_owned() } else { quote(&target) };
            format!("the variable {} of {owner}{namespace}", quote(name))
        };
        let mut elsewhere: Vec<_> = metadata.iter().filter(|(key, _)| key.ends_with("FromEnv")).map(variable).collect();
        let reference = entry["authenticationRef"]["name"].as_str();
        elsewhere.extend(reference.map(|name| format!("the authentication `{name}`{namespace}")));
        elsewhere.extend(entry["auth"].is_array().then(|| format!("the secrets of {}", quote(&target))));
        if self.written(&["connection"]).is_some() {
            elsewhere.push(format!("the connection string that was in {}{namespace}", self.0.label));
        }
        elsewhere.extend(
            self.written(&["password", "sentinelPassword"]).map(|_| "the password that was in the trigger".to_owned()),
        );
        elsewhere
    }

    fn redis_url(&self, password: &str) -> String {
        let login =
            Some(self.part("username", "USER").unwrap_or_default() + password).filter(|login| !login.is_empty());
        let scheme = if self.flag("enableTLS") || self.has("tls") { "rediss" } else { "redis" };
        let start = |topology| {
            format!("{scheme}{topology}://{}{}", login.clone().map(|it| it + "@").unwrap_or_default(), self.hosts())
        };
        let database = self.part("databaseIndex", "DATABASE").unwrap_or("0".to_owned());
        let url = match self.0.trigger_type {
            kind if kind.contains("cluster") => start("+cluster"),
            kind if kind.contains("sentinel") => {
                format!(
                    "{}/{}/{database}",
                    start("+sentinel"),
                    self.part("sentinelMaster", "PRIMARY").unwrap_or("PRIMARY".to_owned())
                )
            }
            _ => format!("{}/{database}", start("")),
        };
        let secret = |key, pair: &str| self.has(key).then(|| pair.to_owned());
        let query = [
            self.part("sentinelUsername", "USER").map(|user| format!("sentinel_username={user}")),
            secret("sentinelPassword", "sentinel_password=PASSWORD"),
            secret("ca", "ssl_ca_certs=CA_FILE"),
            secret("cert", "ssl_certfile=CERT_FILE"),
            secret("key", "ssl_keyfile=KEY_FILE"),
        ];
        let query = query.into_iter().flatten().collect::<Vec<_>>().join("&");
        if query.is_empty() { url } else { format!("{url}?{query}") }
    }
}

impl Source {
    pub fn of(trigger: &BuiltIn<'_>) -> Self {
        let given = Parameters(trigger);
        let (mut elsewhere, is_unseen) = (given.elsewhere(), trigger.authenticated.is_none());
        let password = if given.has("password") || is_unseen { ":PASSWORD" } else { "" };
        let (kind, url, database) = if trigger.trigger_type == "postgresql" {
            let [user, database, mode] = [("userName", "USER"), ("dbName", "DATABASE"), ("sslmode", "MODE")]
                .map(|(key, placeholder)| given.part(key, placeholder).unwrap_or(placeholder.to_owned()));
            let password = if given.has("connection") { ":PASSWORD" } else { password };
            let url = format!("postgres://{user}{password}@{}/{database}?sslmode={mode}", given.hosts());
            (StoreKind::Postgres, url, trigger.get("dbName"))
        } else {
            let database = trigger.get("databaseIndex").or((!given.has("databaseIndex")).then_some("0"));
            (StoreKind::Redis, given.redis_url(password), database)
        };
        if elsewhere.is_empty() && url.parse::<Endpoint>().is_err() {
            elsewhere.push("what the trigger left out".to_owned());
        }
        let remarks = [
            given
                .flag("unsafeSsl")
                .then_some("The trigger had unsafeSsl. Add ssl_ca_certs to the URL, or else ssl_cert_reqs=none."),
            is_unseen.then_some(
                "That authentication is not in the files, and may also turn on TLS: give it to migrate too.",
            ),
        ];
        Self {
            kind,
            url,
            elsewhere,
            remarks: remarks.into_iter().flatten().collect(),
            database: database.map(str::to_owned),
        }
    }

    pub fn could_be(&self, given: &Endpoint) -> bool {
        self.kind == given.kind() && self.database.as_ref().is_none_or(|own| *own == given.database())
    }

    pub fn is(&self, given: &Endpoint) -> bool {
        self.could_be(given) && self.url.parse::<Endpoint>().is_ok_and(|own| own.addresses() == given.addresses())
    }
}
