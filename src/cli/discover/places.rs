//! Which connections a worker may be using.
//!
//! A store has one address inside the cluster and often another from outside, so a host that differs proves nothing by
//! itself. A database that differs does, and so do two workers that name different hosts.

use std::collections::BTreeSet;

use super::deployments::Deployment;
use crate::{
    config::{Endpoint, StoreKind},
    sources::queue::command::{UNKNOWN, Worker},
};

pub struct Places {
    connections: Vec<(String, Location)>,
    /// Those that the workers' commands name.
    named: BTreeSet<Location>,
}

pub struct Place {
    pub connections: Vec<String>,
    /// The worker names that very store.
    pub is_certain: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Location {
    is_redis: bool,
    database: String,
    server: String,
}

impl Location {
    /// `cache`, seen from the namespace `shop`, is `cache.shop` and `cache.shop.svc.cluster.local`.
    fn of(endpoint: &Endpoint, namespace: Option<&str>) -> Self {
        let server = endpoint.addresses().first().map(|address| {
            let host = address.host.split(".svc").next().unwrap_or_default().replace("localhost", "127.0.0.1");
            let within = namespace.filter(|_| !host.contains(['.', ':'])).map(|name| format!(".{name}"));
            format!("{host}{}:{}", within.unwrap_or_default(), address.port)
        });
        Self {
            is_redis: endpoint.kind() == StoreKind::Redis,
            database: endpoint.database(),
            server: server.unwrap_or_default(),
        }
    }

    fn named(url: &str, deployment: &Deployment) -> Option<Self> {
        // A password that comes from a Secret says nothing of the place.
        let url = url
            .rsplit_once('@')
            .map_or(url.to_owned(), |(login, rest)| format!("{}@{rest}", login.replace(UNKNOWN, "x")));
        let endpoint = url.parse().ok().filter(|_| !url.contains(UNKNOWN))?;
        Some(Self::of(&endpoint, deployment.target.namespace.as_deref()))
    }

    fn could_be(&self, other: &Self) -> bool {
        (self.is_redis, &self.database) == (other.is_redis, &other.database)
    }
}

impl Places {
    pub fn new<'a>(connections: impl Iterator<Item = (&'a str, &'a Endpoint)>, deployments: &[Deployment]) -> Self {
        let named = deployments.iter().flat_map(|deployment| {
            let workers = deployment.workers.iter().flatten();
            workers.filter_map(|(_, worker)| Location::named(worker.store.as_ref()?, deployment))
        });
        let connections = connections.map(|(name, endpoint)| (name.to_owned(), Location::of(endpoint, None)));
        Self { connections: connections.collect(), named: named.collect() }
    }

    /// The error completes "It is left out, since".
    pub fn of(&self, deployment: &Deployment, worker: &Worker, store: StoreKind) -> Result<Place, String> {
        let among = |keep: &dyn Fn(&Location) -> bool, is_certain| {
            let found =
                self.connections.iter().filter(|(_, at)| at.is_redis == (store == StoreKind::Redis) && keep(at));
            Some(Place { connections: found.map(|(name, _)| name.clone()).collect(), is_certain })
                .filter(|place| !place.connections.is_empty())
        };
        let scheme = worker.store.as_ref().and_then(|url| url.split_once("://")).map(|(scheme, _)| scheme);
        if scheme.is_some_and(|scheme| {
            ["amqp", "sqs", "kafka", "pubsub", "servicebus"].iter().any(|other| scheme.contains(other))
        }) {
            return Err("its broker is not Redis".to_owned());
        }
        let Some(own) = worker.store.as_ref().and_then(|url| Location::named(url, deployment)) else {
            let mentioned: Vec<_> = deployment.urls.iter().filter_map(|url| Location::named(url, deployment)).collect();
            // A variable may as well name a cache, so the store still has to show the queues.
            let place = among(&|at| mentioned.contains(at), false).filter(|_| store == StoreKind::Postgres);
            return place.or_else(|| among(&|_| true, false)).ok_or(format!("no connection is to {store}: add one"));
        };
        let is_unclaimed =
            |other: &&Location| other.could_be(&own) && self.connections.iter().all(|(_, at)| at != *other);
        let is_alone = self.named.iter().filter(is_unclaimed).count() == 1;
        let place = among(&|at| *at == own, true)
            .or_else(|| among(&|at| is_alone && at.could_be(&own) && !self.named.contains(at), false));
        place.ok_or(format!(
            "no connection is known to be to its {store} server and database: add one, or give only the Deployments of one store"
        ))
    }
}
