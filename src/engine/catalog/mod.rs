//! What is asked for: the config and triggers' metadata as immutable specs, and who may use what. Nothing here connects.

mod access;
mod error;
mod fleets;
mod queue_id;
mod quotas;
mod spec;

use std::{collections::BTreeMap, sync::Arc};

pub use access::Caller;
pub use error::Error;
pub use queue_id::QueueId;
pub use quotas::{GroupSpec, LiveSpec};
pub use spec::{ConnectionSpec, Id, Spec};

use crate::{
    config,
    config::{Config, FleetSettings, HostGuard, Keys, Metadata, Sources, suggestion},
    control::Policy,
    model::{Problems, quote},
};

/// KEDA's own keys, which it passes on with the rest.
const KEDA_KEYS: [&str; 3] = ["scalerAddress", "enableTLS", "unsafeSsl"];

/// One version of the config. A spec's id says whether the next version has changed it.
#[derive(Default)]
pub struct Catalog {
    /// `None` for one that is misconfigured, which fails the load.
    connections: BTreeMap<String, Option<Arc<ConnectionSpec>>>,
    inline_hosts: HostGuard,
    pub workloads: BTreeMap<String, Arc<Spec>>,
    pub quotas: quotas::Quotas,
    /// Only `drive` acts on them.
    pub fleets: BTreeMap<String, FleetSettings>,
}

/// What a trigger's metadata asks for.
pub enum Request {
    /// A workload of the config, under a target or a metric type that may be the trigger's own.
    Named(String, Box<Policy>),
    /// A workload that the metadata defines.
    Defined(Metadata),
}

/// Checks a workload's keys, but for its connection. Gives what its kind can tell.
pub fn validate(metadata: Metadata) -> Result<config::KindTraits, Error> {
    spec::parse(Keys::new(metadata)).map(|parsed| parsed.settings.traits)
}

impl Catalog {
    pub fn load(sources: &Sources) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let config = Config::load(sources, &mut problems);
        let named = |(name, connection): (String, Option<_>)| {
            let spec = connection.map(|connection| Arc::new(ConnectionSpec::named(&name, connection)));
            (name, spec)
        };
        let connections = config.connections.into_iter().map(named).collect();
        let mut catalog = Self { connections, inline_hosts: config.inline_hosts, ..Self::default() };
        let defined: Vec<_> = config.workloads.keys().cloned().collect();
        for (name, mut keys) in config.workloads {
            if keys.given("connectionFromEnv") {
                keys.discard("connectionFromEnv");
                keys.problem(
                    "connectionFromEnv is for triggers: define a connection with urlFromEnv, and set connectionName",
                );
            }
            match catalog.spec(keys, Caller::Operator) {
                Ok(spec) => drop(catalog.workloads.insert(name, Arc::new(spec))),
                Err(error) => problems.nest(&format!("workloads.{name}"), error.into_problems()),
            }
        }
        catalog.quotas = quotas::Quotas::load(&catalog, config.quotas, &mut problems);
        fleets::check(&catalog, &config.fleets, &defined, &mut problems);
        catalog.fleets = config.fleets;
        problems.or(catalog)
    }

    pub fn connections(&self) -> impl Iterator<Item = &Arc<ConnectionSpec>> {
        self.connections.values().flatten()
    }

    pub fn request(&self, mut metadata: Metadata, caller: Caller<'_>) -> Result<Request, Error> {
        metadata.retain(|key, _| !KEDA_KEYS.contains(&key.as_str()));
        if metadata.is_empty() {
            return Err(Error::invalid(
                "the metadata is empty: set workload to a name from jobweir's config, or set kind and its keys",
            ));
        }
        if metadata.contains_key("workload") {
            return self.named_request(Keys::new(metadata), caller);
        }
        match config::CONFIG_ONLY.iter().find(|key| metadata.contains_key(**key)) {
            Some(key) => Err(Error::invalid(format!(
                "{key} works only in jobweir's config: define the workload there, and name it with workload"
            ))),
            None => Ok(Request::Defined(metadata)),
        }
    }

    /// Makes the spec of a `Request::Defined`.
    pub fn define(&self, metadata: Metadata, caller: Caller<'_>) -> Result<Spec, Error> {
        let mut keys = Keys::new(metadata);
        keys.suggest(&["workload"]);
        let spec = self.spec(keys, caller)?;
        self.quotas.check_uses(&spec, caller).or(spec).map_err(Error::Invalid)
    }

    /// As `allow`, for one that `define` gave. Equal metadata may come from any namespace.
    pub fn allow_defined(&self, spec: &Spec, caller: Caller<'_>) -> Result<(), Error> {
        self.allow(spec, caller).and_then(|()| self.quotas.allow(spec, caller))
    }

    /// Validates a trigger whose inline connection string is not at hand.
    pub fn inline_policy(&self, mut metadata: Metadata) -> Result<Policy, Error> {
        metadata.retain(|key, _| !KEDA_KEYS.contains(&key.as_str()));
        let parsed = spec::parse(Keys::new(metadata))?;
        self.allow_inline().map(|()| parsed.settings.policy)
    }

    pub fn unknown_workload(&self, name: &str, caller: Caller<'_>) -> Error {
        let usable = self.workloads.iter().filter(|(_, spec)| self.allow(spec, caller).is_ok());
        let nearest = suggestion(name, usable.map(|(name, _)| name.as_str()));
        Error::NotFound(format!("workload: there is no {} under workloads in jobweir's config; {nearest}", quote(name)))
    }

    fn spec(&self, keys: Keys, caller: Caller<'_>) -> Result<Spec, Error> {
        let parsed = spec::parse(keys)?;
        let connection = self.connection(&parsed.settings.connection, caller)?;
        let refusal = connection.settings.allowed.refusal(&parsed.reach, &connection.name);
        let mut spec = parsed.on(connection)?;
        if let Caller::Trigger { namespace, .. } = caller {
            spec.tenant = Some(namespace.into());
            refusal.map_or(Ok(()), |why| Err(Error::Forbidden(why)))?;
        }
        Ok(spec)
    }

    fn named_request(&self, mut keys: Keys, caller: Caller<'_>) -> Result<Request, Error> {
        let name = keys.text_or("workload", "");
        let spec = self.workloads.get(&name).ok_or_else(|| self.unknown_workload(&name, caller))?;
        if let (Err(_), Caller::Trigger { namespace, .. }) = (self.allow(spec, caller), caller) {
            return Err(Error::Forbidden(format!(
                "the namespace {} may not use the workload {name}: add it to the namespaces of that workload's connection",
                quote(namespace)
            )));
        }

        let own = &spec.settings.policy;
        let policy = Policy {
            target: keys.parse("targetPerWorker").unwrap_or(own.target),
            metric_type: config::metric_type(&mut keys).unwrap_or(own.metric_type),
            ..own.clone()
        };
        spec.settings.check_ready_workers(&mut keys, policy.metric_type);
        config::check_deadline(&mut keys, &policy);
        for key in keys.left_over().map(str::to_owned).collect::<Vec<_>>() {
            keys.discard(&key);
            keys.problem(format!(
                "{} cannot stand beside workload, as only targetPerWorker and metricType can: set it under \
                 workloads.{name} in jobweir's config",
                quote(&key)
            ));
        }
        keys.finish().or(Request::Named(name, Box::new(policy))).map_err(Error::Invalid)
    }
}
