//! Workloads that triggers define in their metadata, and their names. Bounded; idle ones expire.
//!
//! Equal metadata is one workload, whoever sends it, unless it joins a quota, which namespaces pay for apart. It is
//! named after the object that sent it first. Other metadata
//! from that object is an edit, which takes the name over, or a second trigger, which gets `~2`.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{Service, Workload};
use crate::{
    config::Metadata,
    engine::catalog::{Caller, Catalog, Error},
};

/// As in Kubernetes.
const LONGEST_NAME: usize = 253;
/// The calls of one poll, to all of an object's triggers, come within this time.
pub(super) const ONE_POLL: Duration = Duration::from_secs(2);
const LONGEST_CALL: Duration = Duration::from_secs(5);
const EDITS_KEPT: usize = 8;

#[derive(Default)]
pub(super) struct Registry {
    /// With the namespace, for those that join a quota.
    by_metadata: HashMap<(Metadata, Option<String>), Arc<Workload>>,
    by_name: BTreeMap<Arc<str>, Named>,
}

struct Named {
    workload: Arc<Workload>,
    /// When an edit took its name. It is not listed again unless it is called again.
    replaced: Option<Instant>,
    /// Its first call since the holder of the object's own name fell silent.
    alone_since: Option<Instant>,
}

impl Registry {
    pub fn get_or_add(
        &mut self,
        service: &Service,
        catalog: &Catalog,
        metadata: Metadata,
        [namespace, object]: [&str; 2],
    ) -> Result<Arc<Workload>, Error> {
        let (caller, now) = (Caller::Trigger { namespace, name: object }, Instant::now());
        let tenant = metadata.contains_key("quotas").then(|| namespace.to_owned());
        let key = (metadata, tenant);
        if let Some(workload) = self.by_metadata.get(&key).cloned() {
            catalog.allow_defined(&workload.feed.spec, caller)?;
            *workload.used.lock() = now;
            if workload.feed.name().contains('~') {
                self.succeed_if_alone(&workload, &base_name(namespace, object), now);
            }
            return Ok(workload);
        }
        let (base, most) = (base_name(namespace, object), service.tuning.most_workloads);
        self.forget_old_edits(&base);
        let full = || {
            Error::Exhausted(format!(
                "triggers have defined {most} workloads already: raise --max-workloads, or spread them over more scalers"
            ))
        };
        let displaced =
            (self.by_name.len() >= most).then(|| self.spare(&base, |_| true).ok_or_else(full)).transpose()?;
        let spec = Arc::new(catalog.define(key.0.clone(), caller)?);
        catalog.allow_defined(&spec, caller)?;
        let edited =
            self.of_object(&base).find(|named| named.is_listed() && named.workload.feed.spec.queue_id == spec.queue_id);
        let edited = edited.map(|named| Arc::clone(&named.workload));
        self.remove(displaced.as_slice());
        let start = |registry: &Self| service.start(registry.free_name(&base), Arc::clone(&spec), edited.as_deref());
        let mut started = start(self);
        while matches!(started, Err(Error::Exhausted(_)))
            && let Some(spare) = self.spare(&base, has_own_pool)
        {
            self.remove(&[spare]);
            started = start(self);
        }
        let workload = started?;
        self.by_name
            .insert(workload.feed.name(), Named { workload: Arc::clone(&workload), replaced: None, alone_since: None });
        self.by_metadata.insert(key, Arc::clone(&workload));
        if let Some(edited) = edited.filter(|edited| self.by_name.contains_key(&edited.feed.name())) {
            self.succeed(&workload, &edited);
        }
        service.attend(&workload);
        Ok(workload)
    }

    /// An edit frees the place of what it replaced. The last few stay, in case they are an object's other triggers.
    fn forget_old_edits(&mut self, base: &str) {
        let replaced = self.of_object(base).filter(|named| !named.is_listed());
        let mut replaced: Vec<_> = replaced.map(|named| (named.replaced, named.workload.feed.name())).collect();
        if replaced.len() > 2 * EDITS_KEPT {
            replaced.sort();
            replaced.truncate(replaced.len() - EDITS_KEPT);
            self.remove(&replaced.into_iter().map(|(_, name)| name).collect::<Vec<_>>());
        }
    }

    fn remove(&mut self, names: &[Arc<str>]) {
        if !names.is_empty() {
            self.retain(|_, workload| !names.contains(&workload.feed.name()));
        }
    }

    /// A workload that an edit has replaced, or else the least used one of whoever has more than their share:
    /// the largest namespace, or the largest object in the caller's own.
    fn spare(&self, base: &str, counts: fn(&Workload) -> bool) -> Option<Arc<str>> {
        let all: Vec<_> = self.by_name.iter().filter(|(_, named)| counts(&named.workload)).collect();
        if let Some((name, _)) = all.iter().find(|(_, named)| !named.is_listed()) {
            return Some(Arc::clone(name));
        }
        let (own_namespace, largest_namespace) = own_and_largest(all, base, '/');
        let is_crowded_out = largest_namespace.len() > own_namespace.len() + 1;
        let (own, largest) = own_and_largest(if is_crowded_out { largest_namespace } else { own_namespace }, base, '~');
        let idlest =
            largest.iter().min_by_key(|(_, named)| (named.workload.has_streams(), *named.workload.used.lock()));
        idlest.filter(|_| is_crowded_out || largest.len() > own.len() + 1).map(|(name, _)| Arc::clone(name))
    }

    /// KEDA calls every trigger of an object in each poll, so one that has missed a poll is no longer there.
    fn succeed_if_alone(&mut self, workload: &Arc<Workload>, base: &str, now: Instant) {
        let own = workload.feed.name();
        let Some(holder) = self.find(base).filter(|_| own.rsplit_once('~').is_some_and(|(stem, _)| stem == base))
        else {
            return;
        };
        let (Some(named), held) = (self.by_name.get_mut(&own), *holder.used.lock()) else { return };
        if now - held <= ONE_POLL {
            (named.replaced, named.alone_since) = (None, None);
            return;
        }
        let undone = named.replaced.is_some() && holder.feed.spec.queue_id == workload.feed.spec.queue_id;
        let alone_since = *named.alone_since.insert(named.alone_since.filter(|since| *since > held).unwrap_or(now));
        if undone || (now - alone_since > ONE_POLL && !holder.has_streams()) {
            self.succeed(workload, &holder);
        }
    }

    /// The two swap their names.
    fn succeed(&mut self, new: &Arc<Workload>, old: &Arc<Workload>) {
        let (own, spare) = (old.feed.name(), new.feed.name());
        for (name, workload, replaced) in [(own, new, None), (spare, old, Some(Instant::now()))] {
            workload.feed.rename(Arc::clone(&name));
            self.by_name.insert(name, Named { workload: Arc::clone(workload), replaced, alone_since: None });
        }
    }

    fn of_object<'a>(&'a self, base: &'a str) -> impl Iterator<Item = &'a Named> {
        let numbered = self.by_name.range(Arc::from(format!("{base}~"))..);
        let numbered =
            numbered.take_while(move |(name, _)| name.strip_prefix(base).is_some_and(|rest| rest.starts_with('~')));
        self.by_name.get(base).into_iter().chain(numbered.map(|(_, named)| named))
    }

    fn free_name(&self, base: &str) -> Arc<str> {
        let taken = self.of_object(base).count() + 1;
        // The count is free unless one has expired, and saves trying thousands.
        let numbers =
            [2, taken].into_iter().chain(3..).filter(|number| *number > 1).map(|number| format!("{base}~{number}"));
        let mut names = std::iter::once(base.to_owned()).chain(numbers);
        names.find(|name| !self.by_name.contains_key(name.as_str())).unwrap_or_default().into()
    }

    pub fn find(&self, name: &str) -> Option<Arc<Workload>> {
        self.by_name.get(name).map(|named| Arc::clone(&named.workload))
    }

    /// The workloads that are in use, in the order of their names.
    pub fn listed(&self) -> Vec<Arc<Workload>> {
        self.by_name.values().filter(|named| named.is_listed()).map(|named| Arc::clone(&named.workload)).collect()
    }

    /// An edited trigger's old workload leaves its quotas once no call for it can be under way.
    pub fn sharing_quotas(&self) -> Vec<Arc<Workload>> {
        let shares = |named: &&Named| {
            !named.workload.feed.spec.settings.quotas.is_empty()
                && (named.is_listed() || named.workload.used.lock().elapsed() < LONGEST_CALL)
        };
        self.by_name.values().filter(shares).map(|named| Arc::clone(&named.workload)).collect()
    }

    pub fn retain(&mut self, keep: impl Fn(&Metadata, &Workload) -> bool) {
        self.by_metadata.retain(|(metadata, _), workload| {
            keep(metadata, workload) || self.by_name.remove(&workload.feed.name()).is_none()
        });
    }

    /// An open stream keeps a workload in use.
    pub fn expire(&mut self, idle: Duration) {
        self.retain(|_, workload| workload.has_streams() || workload.used.lock().elapsed() < idle);
    }
}

impl Named {
    fn is_listed(&self) -> bool {
        // The old trigger's stream closes just after the new one's first call, which counts as a use.
        self.replaced.is_none_or(|at| self.workload.has_streams() || *self.workload.used.lock() > at + ONE_POLL)
    }
}

type Entries<'a> = Vec<(&'a Arc<str>, &'a Named)>;

/// Groups them by what their names have before `separator`, and gives the group of `base` and the largest one.
fn own_and_largest<'a>(entries: Entries<'a>, base: &str, separator: char) -> (Entries<'a>, Entries<'a>) {
    let mut groups: HashMap<&str, Entries<'a>> = HashMap::new();
    for entry in entries {
        groups.entry(before(entry.0, separator)).or_default().push(entry);
    }
    let own = groups.get(before(base, separator)).cloned().unwrap_or_default();
    (own, groups.into_values().max_by_key(Vec::len).unwrap_or_default())
}

fn before(name: &str, separator: char) -> &str {
    name.split_once(separator).map_or(name, |(start, _)| start)
}

fn has_own_pool(workload: &Workload) -> bool {
    workload.feed.spec.connection.as_ref().is_some_and(|connection| connection.settings.guard.is_some())
}

/// A name is the caller's own claim, and goes into logs and labels.
pub(super) fn base_name(namespace: &str, object: &str) -> String {
    let printable = |text: &str| text.chars().filter(|c| !c.is_control()).take(LONGEST_NAME).collect::<String>();
    format!("{}/{}", printable(namespace), printable(object))
}
