//! The config's quotas, who may join them, and their groups with the workloads that bear on each other's shares.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Caller, Catalog, ConnectionSpec, Error, Id, Spec};
use crate::{
    config::{LiveSettings, LiveSource, QuotaSettings, suggestion},
    control::{Ceiling, Live, Member, Quota, RateLimit, Size, allot},
    model::{Problems, Rate, Reading, quote},
    sources::quota::LiveReader,
};

/// Quotas that share a member, and all their members.
#[derive(Clone, Default)]
pub struct GroupSpec {
    pub quotas: Vec<(Quota, Option<LiveSpec>)>,
    pub members: Vec<(String, Arc<Spec>)>,
}

/// Where a quota's live state is read.
#[derive(Clone)]
pub struct LiveSpec {
    pub id: Id,
    pub source: LiveSource,
    /// As declared.
    pub rate: Option<Rate>,
    pub connection: Arc<ConnectionSpec>,
}

/// By name. `None` for one that is misconfigured, which fails the load.
#[derive(Default)]
pub struct Quotas(BTreeMap<String, Option<QuotaSpec>>);

struct QuotaSpec {
    quota: Quota,
    live: Option<LiveSpec>,
}

impl Quotas {
    /// Also checks the catalog's workloads against them.
    pub(super) fn load(
        catalog: &Catalog,
        settings: BTreeMap<String, Option<QuotaSettings>>,
        problems: &mut Problems,
    ) -> Self {
        let mut quotas = Self::default();
        for (name, settings) in settings {
            let spec = settings.map(|QuotaSettings { size, live, namespaces }| {
                let live = live.map(|live| live_spec(catalog, &name, size, live)).transpose();
                let live = live.map_err(|error| problems.nest(&format!("quotas.{name}: live"), error.into_problems()));
                QuotaSpec {
                    quota: Quota { tenants: namespaces, ..Quota::new(&name, size, Live::default()) },
                    live: live.ok().flatten(),
                }
            });
            quotas.0.insert(name, spec);
        }
        let workloads: Vec<_> = catalog.workloads.iter().map(|(name, spec)| (name.clone(), Arc::clone(spec))).collect();
        for (name, spec) in &workloads {
            problems.nest(&format!("workloads.{name}"), quotas.check_uses(spec, Caller::Operator));
        }
        quotas.groups(&workloads).iter().for_each(|(group, _)| group.check_budgets(problems));
        quotas
    }

    fn get(&self, name: &str) -> Option<&QuotaSpec> {
        self.0.get(name)?.as_ref()
    }

    /// Each with its members' places among `workloads`.
    pub fn groups(&self, workloads: &[(String, Arc<Spec>)]) -> Vec<(GroupSpec, Vec<usize>)> {
        let quotas_of = |place: usize| workloads[place].1.settings.quotas.iter().map(|used| &*used.quota);
        let mut users: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for place in 0..workloads.len() {
            quotas_of(place).for_each(|quota| users.entry(quota).or_default().push(place));
        }
        let mut groups = Vec::new();
        while let Some(first) = users.keys().next().copied() {
            let (mut names, mut places, mut to_follow) = (BTreeSet::new(), BTreeSet::new(), vec![first]);
            while let Some(quota) = to_follow.pop() {
                names.insert(quota);
                to_follow.extend(
                    users.remove(quota).into_iter().flatten().filter(|place| places.insert(*place)).flat_map(quotas_of),
                );
            }
            let group = GroupSpec {
                quotas: names
                    .into_iter()
                    .filter_map(|name| self.get(name))
                    .map(|spec| (spec.quota.clone(), spec.live.clone()))
                    .collect(),
                members: places.iter().map(|place| workloads[*place].clone()).collect(),
            };
            groups.push((group, Vec::from_iter(places)));
        }
        groups
    }

    pub(super) fn check_uses(&self, spec: &Spec, caller: Caller<'_>) -> Problems {
        let may_join = |name: &&str| match caller {
            Caller::Trigger { namespace, .. } => {
                self.get(name).is_some_and(|spec| spec.quota.tenants.contains_key(namespace))
            }
            Caller::Operator => true,
        };
        let mut problems = Problems::default();
        for name in spec.settings.quotas.iter().map(|used| &*used.quota) {
            if !self.0.contains_key(name) {
                problems.push(format!(
                    "quotas: there is no quota {}; {}",
                    quote(name),
                    suggestion(name, self.0.keys().map(String::as_str).filter(may_join))
                ));
            }
            let declared =
                self.get(name).is_some_and(|found| matches!(found.quota.size, Size::Rate(RateLimit::Declared(_))));
            if declared && spec.settings.policy.job_seconds.is_none() {
                problems.push(format!(
                    "jobSeconds is missing: set it to the unthrottled seconds of one job, which turn the rate of \
                     {name} into workers"
                ));
            }
        }
        problems
    }

    /// For a workload that metadata defines.
    pub(super) fn allow(&self, spec: &Spec, caller: Caller<'_>) -> Result<(), Error> {
        for QuotaSpec { quota: Quota { name, size, tenants, .. }, .. } in
            spec.settings.quotas.iter().filter_map(|used| self.get(&used.quota))
        {
            if matches!(size, Size::Budget(_)) {
                return Err(Error::Forbidden(format!(
                    "quotas: {name} is a budget, which only workloads of the config can share: define this one there"
                )));
            }
            if let Caller::Trigger { namespace, .. } = caller
                && !tenants.contains_key(namespace)
            {
                return Err(Error::Forbidden(format!(
                    "quotas: the namespace {} may not join the quota {name}: add it to quotas.{name}.namespaces",
                    quote(namespace)
                )));
            }
        }
        Ok(())
    }
}

fn live_spec(
    catalog: &Catalog,
    quota: &str,
    size: Size,
    LiveSettings { connection, source }: LiveSettings,
) -> Result<LiveSpec, Error> {
    let connection = catalog.named_connection(&connection, Caller::Operator)?;
    LiveReader::check(&source, connection.settings.endpoint.kind()).map_err(Error::invalid)?;
    let rate = if let Size::Rate(RateLimit::Declared(rate)) = size { Some(rate) } else { None };
    let bits = rate.map(|rate| [rate.amount(), rate.period()].map(|part| part.get().to_bits()));
    Ok(LiveSpec { id: Id::of((quota, &source, bits, connection.id)), source, rate, connection })
}

impl Spec {
    /// As one of a group whose quotas are to be split.
    pub fn member<'a>(&'a self, reading: Option<&'a Reading>) -> Member<'a> {
        let settings = &self.settings;
        Member {
            policy: &settings.policy,
            uses: &settings.quotas,
            weight: settings.quota_weight,
            tenant: self.tenant.as_deref(),
            reading,
            learned: None,
        }
    }
}

impl GroupSpec {
    /// Whether the member's share follows the others' backlogs. A budget's does not.
    pub fn shares_by_backlog(&self, member: &Spec) -> bool {
        self.used_by(member).any(|quota| !matches!(quota.size, Size::Budget(_)))
    }

    pub fn learns(&self, member: &Spec) -> bool {
        self.used_by(member).any(|quota| quota.size == Size::Rate(RateLimit::Auto))
    }

    fn used_by(&self, member: &Spec) -> impl Iterator<Item = &Quota> {
        let quotas = self.quotas.iter().map(|(quota, _)| quota);
        quotas.filter(|quota| member.settings.quotas.iter().any(|used| used.quota == quota.name))
    }

    fn check_budgets(&self, problems: &mut Problems) {
        let quotas: Vec<_> = self.quotas.iter().map(|(quota, _)| quota.clone()).collect();
        let members: Vec<_> = self.members.iter().map(|(_, spec)| spec.member(None)).collect();
        for ((name, spec), allowances) in self.members.iter().zip(allot(&quotas, &members)) {
            for part in allowances {
                if part.limit.is_some_and(|limit| Ceiling::new("", limit, &spec.settings.policy).workers == 0) {
                    problems.push(format!(
                        "workloads.{name}: its part of the budget {} pays for no worker: raise budget or quotaWeight, \
                         or lower its cost",
                        part.name
                    ));
                }
            }
        }
    }
}
