//! Matches each Deployment's workers to the queues that were found, and names what is left.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Queue,
    deployments::Deployment,
    manifests::{Pool, Trigger},
    places::{Place, Places},
};
use crate::{
    config::{ScaleTarget, StoreKind},
    model::{plural, quote},
    sources::{
        queue::{
            Kind,
            command::{Queues, UNKNOWN, Worker},
            listing::{Finder, Pattern},
        },
        redis::sidekiq_processes,
        store::{Store, in_time},
    },
};

pub struct Matcher<'a> {
    pub queues: &'a [Queue],
    pub stores: &'a [(String, Store)],
    pub places: Places,
    /// What is scaled already, and by what.
    pub scaled: BTreeMap<ScaleTarget, String>,
}

/// The queues of one library that share a connection, and keys such as a prefix.
struct App<'a> {
    connection: &'a str,
    keys: &'a [(&'static str, String)],
    queues: Vec<&'a Queue>,
}

impl<'a> Matcher<'a> {
    /// Gives the pools to scale, and notes on the rest.
    pub async fn run(&self, deployments: &[Deployment]) -> (Vec<Pool>, Vec<String>) {
        let (mut pools, mut notes, mut others) = (Vec::new(), Vec::new(), 0);
        let mut servers = vec![BTreeSet::new(); self.queues.len()];
        for deployment in deployments {
            let (label, triggers) = (deployment.label(), self.triggers(deployment).await);
            for (queue, servers) in self.queues.iter().zip(&mut servers) {
                servers.extend(triggers.iter().flatten().any(|trigger| trigger.reads(queue)).then(|| label.clone()));
            }
            match (triggers, self.scaled.get(&deployment.target)) {
                (Ok(triggers), _) if triggers.is_empty() => others += 1,
                (_, Some(scaler)) => notes.push(format!(
                    "{label} is left out, since {scaler} scales it already: delete that first, or move it with jobweir migrate"
                )),
                (Ok(triggers), None) => pools.push(Pool { target: deployment.target.clone(), replicas: Some(deployment.replicas), triggers }),
                (Err(why), None) => notes.push(format!("{label} is left out, since {why}")),
            }
        }
        for (queue, servers) in self.queues.iter().zip(servers) {
            let name = format!("the {} queue {} on {}", queue.kind.name, quote(&queue.name), queue.connection);
            match &Vec::from_iter(servers)[..] {
                [] => notes.push(format!("no pool that could be read serves {name}")),
                [_] => {}
                several => notes
                    .push(format!("{} each serve {name}, so each will grow for all its jobs", several.join(" and "))),
            }
        }
        notes.extend(
            (others > 0).then(|| format!("passed over {} with no sign of a worker", plural(others, "Deployment"))),
        );
        (pools, notes)
    }

    async fn triggers(&self, deployment: &Deployment) -> Result<Vec<Trigger>, String> {
        let mut triggers = Vec::new();
        for (kind, worker) in deployment.workers.as_ref().map_err(|why| (*why).to_owned())? {
            triggers.push(self.trigger(deployment, *kind, worker).await?);
        }
        Ok(triggers)
    }

    async fn trigger(&self, deployment: &Deployment, kind: Kind, worker: &Worker) -> Result<Trigger, String> {
        let store =
            if matches!(kind.finder, Some(Finder::Postgres(_))) { StoreKind::Postgres } else { StoreKind::Redis };
        let Place { connections, is_certain } = self.places.of(deployment, worker, store)?;
        let mut apps = self.apps(kind, &connections);
        if let Some(prefix) =
            worker.keys.iter().find(|(key, value)| *key == "prefix" && value != kind.name && !value.contains(UNKNOWN))
        {
            apps.retain(|app| {
                app.keys.iter().any(|(key, value)| {
                    *key == "prefix" && value.trim_matches(['{', '}']) == prefix.1.trim_matches(['{', '}'])
                })
            });
        }
        let mut queues = worker.queues.clone();
        if kind.name == "sidekiq"
            && matches!(queues, Queues::InFile | Queues::Default(_))
            && let Some((index, live)) = self.live_queues(deployment, &apps).await
        {
            (queues, apps) = (Queues::Named(live), vec![apps.swap_remove(index)]);
        }
        let names = match &queues {
            Queues::Named(names) => names.clone(),
            Queues::Default(name) => vec![(*name).to_owned()],
            Queues::AllBut(names) if names.concat().contains(UNKNOWN) => names.clone(),
            Queues::AllBut(_) => Vec::new(),
            Queues::InFile => {
                return Err("its queues are in a file inside its image: name them in its command".to_owned());
            }
        };
        // Whatever a variable holds, only what could be a queue's name is ever printed.
        if names
            .iter()
            .any(|name| name.len() > 128 || name.contains([UNKNOWN, ',', '=', '@', '$']) || name.contains("://"))
        {
            return Err(
                "its queues come from a variable that the file does not give: add its ConfigMap to the file".to_owned()
            );
        }

        let known = |app: &App<'_>| {
            names.iter().filter(|name| app.queues.iter().any(|queue| Pattern::new(name).matches(&queue.name))).count()
        };
        let most = apps.iter().map(known).max().unwrap_or(0);
        apps.retain(|app| known(app) == most);
        let (connection, keys, found) = match (&apps[..], &connections[..]) {
            ([app], _) => (app.connection, app.keys, &app.queues[..]),
            ([], [only]) => (only.as_str(), &[][..], &[][..]),
            _ => {
                return Err(format!(
                    "nothing shows which of several stores or prefixes holds its {} queues: give only its own connection",
                    kind.name
                ));
            }
        };
        let mut trigger = Trigger::new(kind, connection, keys);
        trigger.queues = match &queues {
            Queues::AllBut(excluded) if excluded.is_empty() => vec!["*".to_owned()],
            Queues::AllBut(excluded) => {
                trigger.comments.add("queues", "Its command only excludes queues, so add any that appear later.");
                found
                    .iter()
                    .filter(|queue| !excluded.contains(&queue.name))
                    .map(|queue| queue.written.clone())
                    .collect()
            }
            _ => names
                .iter()
                .enumerate()
                .filter(|(at, name)| !names[..*at].contains(name))
                .map(|(_, name)| name.clone())
                .collect(),
        };
        if trigger.queues.is_empty() {
            return Err("the store shows none of the queues that it does not exclude".to_owned());
        }
        if matches!(queues, Queues::Default(_)) {
            trigger.comments.add("queues", "Its command names no queue, so this is the library's default.");
        }
        let own = worker
            .keys
            .iter()
            .filter(|(key, value)| !value.contains(UNKNOWN) && !keys.iter().any(|(found, _)| found == key));
        (trigger.own_keys, trigger.concurrency) = (own.cloned().collect(), worker.concurrency);
        // If it were matched to the wrong store, a fleet at zero would never wake.
        let is_seen = if names.is_empty() { !found.is_empty() } else { most > 0 };
        trigger.keeps_one =
            worker.keeps_one.or((!is_seen && !is_certain).then_some("The store shows none of its queues yet"));
        Ok(trigger)
    }

    fn apps(&self, kind: Kind, connections: &[String]) -> Vec<App<'a>> {
        let mut apps: Vec<App<'a>> = Vec::new();
        for queue in
            self.queues.iter().filter(|queue| queue.kind.name == kind.name && connections.contains(&queue.connection))
        {
            match apps.iter_mut().find(|app| app.connection == queue.connection && app.keys == queue.keys) {
                Some(app) => app.queues.push(queue),
                None => apps.push(App { connection: &queue.connection, keys: &queue.keys, queues: vec![queue] }),
            }
        }
        apps
    }

    /// Sidekiq's processes record their queues, wherever those were set. Gives the place in `apps` too.
    async fn live_queues(&self, deployment: &Deployment, apps: &[App<'_>]) -> Option<(usize, Vec<String>)> {
        for (index, app) in apps.iter().enumerate() {
            let Some((_, Store::Redis(store))) = self.stores.iter().find(|(name, _)| name == app.connection) else {
                continue;
            };
            let prefix = app.keys.iter().find(|(key, _)| *key == "prefix").map(|(_, prefix)| prefix.as_str());
            let processes = in_time(sidekiq_processes(store, prefix)).await.unwrap_or_default();
            if let Some((_, queues)) = processes.into_iter().find(|(host, _)| deployment.has_pod(host)) {
                return Some((index, queues));
            }
        }
        None
    }
}
