//! Limits that workloads share, and each workload's part of them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Inputs, Learned, Policy, decide,
    share::{Party, split},
};
use crate::model::{Limit, Positive, Rate, Reading, ceil};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RateLimit {
    Declared(Rate),
    /// Learned from the completions under throttles.
    Auto,
}

impl std::str::FromStr for RateLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse()
            .map(Self::Declared)
            .map_err(|_| "auto, or a rate such as 5/s, 100/min, 50/10s, 2000/h or 10000/day")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Rate(RateLimit),
    /// Units in use at once.
    InFlight(Positive),
    /// Units that each worker holds for as long as it runs.
    Budget(Positive),
}

/// What workers or a limiter publish of a quota.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Live {
    pub remaining: Option<f64>,
    pub throttled_seconds: Option<f64>,
}

/// The namespaces whose triggers may join a quota, with the weights that the operator gave them.
pub type Tenants = Arc<BTreeMap<Arc<str>, Positive>>;

#[derive(Clone, Debug)]
pub struct Quota {
    pub name: Arc<str>,
    pub size: Size,
    pub live: Live,
    pub tenants: Tenants,
    /// Whether a tenant with no member keeps its part, since its triggers may not have called yet.
    pub awaits_tenants: bool,
}

impl Quota {
    pub fn new(name: &str, size: Size, live: Live) -> Self {
        Self { name: name.into(), size, live, tenants: Tenants::default(), awaits_tenants: false }
    }
}

/// A workload's use of one quota: units a job, or for a budget units a worker.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    pub quota: Arc<str>,
    pub cost: Positive,
}

pub struct Member<'a> {
    pub policy: &'a Policy,
    pub uses: &'a [Use],
    /// Among the tenant's members, if it has a tenant. Otherwise among the tenants and the other workloads.
    pub weight: Positive,
    pub tenant: Option<&'a str>,
    /// `None` if it cannot be read.
    pub reading: Option<&'a Reading>,
    pub learned: Option<Learned>,
}

/// A workload's part of one quota.
#[derive(Clone, Debug, PartialEq)]
pub struct Allowance {
    pub name: Arc<str>,
    /// `None` for a rate that has not been learned.
    pub limit: Option<Limit>,
    /// The same, were every member busy. An idle member's share is zero, and this is what it can count on.
    pub assured: Option<Limit>,
    /// The fraction of a rate that comes from `remaining`, and so runs out.
    pub spare: f64,
    /// The seconds within which that is spent.
    pub spent_in: f64,
    /// Of the whole quota, as last read.
    pub remaining: Option<f64>,
    pub throttled_seconds: Option<f64>,
}

impl Allowance {
    /// Leaves it the least that any member has.
    pub fn withhold(&mut self) {
        if let Some(Limit::Rate { per_second: units, .. } | Limit::InFlight { units, .. }) = &mut self.limit {
            *units = 0.0;
        }
    }

    /// The fraction of its rate that holds, on average, for so many seconds.
    pub fn lasting(&self, seconds: f64) -> f64 {
        1.0 - self.spare * (1.0 - self.spent_in / seconds.max(self.spent_in))
    }
}

/// What is left of a quota is taken as spendable within this time, so that a burst that fits is not slowed. A wait
/// target may call for less.
const SPEND_REMAINING_SECONDS: f64 = 60.0;

/// Each member's allowances, in the order of its `uses`. It depends on nothing but its arguments, so replicas agree.
pub fn allot(quotas: &[Quota], members: &[Member<'_>]) -> Vec<Vec<Allowance>> {
    let unset = |used: &Use| Allowance {
        name: Arc::clone(&used.quota),
        limit: None,
        assured: None,
        spare: 0.0,
        spent_in: SPEND_REMAINING_SECONDS,
        remaining: None,
        throttled_seconds: None,
    };
    let mut all: Vec<Vec<_>> = members.iter().map(|member| member.uses.iter().map(unset).collect()).collect();
    // A claim on one quota depends on the shares of the others, which the first round does not have yet.
    let rounds = if quotas.len() > 1 { 2 } else { 1 };
    for quota in quotas.iter().cycle().take(quotas.len() * rounds) {
        allot_one(quota, members, &mut all);
    }
    all
}

fn allot_one(quota: &Quota, members: &[Member<'_>], all: &mut [Vec<Allowance>]) {
    let position = |(index, member): (usize, &Member<'_>)| {
        Some((index, member.uses.iter().position(|used| used.quota == quota.name)?))
    };
    let users: Vec<_> = members.iter().enumerate().filter_map(position).collect();
    let cost = |(index, slot): (usize, usize)| members[index].uses[slot].cost.get();
    let after_a_start = |&(index, _): &(usize, usize)| {
        let (policy, wait) = (members[index].policy, members[index].policy.wait?.seconds.get());
        Some((wait - policy.startup_seconds.get()).max(wait / 2.0))
    };
    let spent_in = users.iter().filter_map(after_a_start).fold(SPEND_REMAINING_SECONDS, f64::min);
    for &(index, slot) in &users {
        all[index][slot].limit = None;
        (all[index][slot].remaining, all[index][slot].throttled_seconds) =
            (quota.live.remaining, quota.live.throttled_seconds);
        all[index][slot].spent_in = spent_in;
    }

    let spare = quota.live.remaining.filter(|_| quota.live.throttled_seconds.is_none()).unwrap_or(0.0);
    let total = match quota.size {
        Size::InFlight(units) | Size::Budget(units) => units.get(),
        Size::Rate(RateLimit::Declared(rate)) => rate.per_second() + spare / spent_in,
        Size::Rate(RateLimit::Auto) => {
            let learned = users.iter().map(|&user| Some(members[user.0].learned?.jobs_per_second * cost(user)));
            let Some(rate) = learned.sum::<Option<f64>>().filter(|rate| *rate > 0.0) else { return };
            rate + spare / spent_in
        }
    };

    let parties = parties(quota, users.iter().map(|(index, _)| &members[*index]));
    let by_weight = split(total, &parties, &vec![None; users.len()]);
    let shares = if matches!(quota.size, Size::Budget(_)) {
        // The HPA shrinks slowly, so a budget whose split moved would be overshot.
        by_weight.clone()
    } else {
        let claims = users.iter().map(|&user| Some(members[user.0].claim(quota.size, &all[user.0])? * cost(user)));
        split(total, &parties, &claims.collect::<Vec<_>>())
    };
    for (at, &(index, slot)) in users.iter().enumerate() {
        let limit = |units| members[index].limit(quota.size, units, cost((index, slot)));
        (all[index][slot].limit, all[index][slot].assured) = (limit(shares[at]), limit(by_weight[at]));
        all[index][slot].spare = if matches!(quota.size, Size::Rate(_)) { spare / spent_in / total } else { 0.0 };
    }
}

/// Each tenant with its members, and each other member alone.
fn parties<'a>(quota: &'a Quota, members: impl Iterator<Item = &'a Member<'a>>) -> Vec<Party> {
    let party =
        |weight: Option<&Positive>| Party { weight: weight.map_or(1.0, |weight| weight.get()), members: Vec::new() };
    let awaited = quota.tenants.iter().filter(|_| quota.awaits_tenants);
    let mut tenants: BTreeMap<&str, Party> = awaited.map(|(name, weight)| (&**name, party(Some(weight)))).collect();
    let mut alone = Vec::new();
    for (place, Member { weight, tenant, .. }) in members.enumerate() {
        match tenant {
            Some(name) => {
                tenants
                    .entry(name)
                    .or_insert_with(|| party(quota.tenants.get(*name)))
                    .members
                    .push((place, weight.get()));
            }
            None => alone.push(Party { weight: weight.get(), members: vec![(place, 1.0)] }),
        }
    }
    alone.into_iter().chain(tenants.into_values()).collect()
}

impl Member<'_> {
    fn job_seconds(&self, size: Size) -> Option<f64> {
        let learned = self.learned.filter(|_| size == Size::Rate(RateLimit::Auto));
        learned.map(|learned| learned.job_seconds).or(self.policy.job_seconds.map(Positive::get))
    }

    fn limit(&self, size: Size, units: f64, cost: f64) -> Option<Limit> {
        Some(match size {
            Size::Rate(_) => Limit::Rate { per_second: units, cost, job_seconds: Some(self.job_seconds(size)?) },
            Size::InFlight(_) => Limit::InFlight { units, cost },
            Size::Budget(_) => Limit::Budget { units, cost },
        })
    }

    /// Jobs a second, or jobs at once, that its backlog and its other ceilings can use.
    fn claim(&self, size: Size, others: &[Allowance]) -> Option<f64> {
        let inputs = Inputs { allowances: others, learned: self.learned, ..Inputs::of(self.reading?) };
        let decision = decide(self.policy, inputs);
        let slots = f64::from(decision.desired_workers) * self.policy.concurrency.as_f64();
        let seconds = self.job_seconds(size);
        let at_once =
            decision.ceilings.iter().filter_map(|ceiling| ceiling.limit.jobs_at_once(seconds)).fold(slots, f64::min);
        // Whole calls in flight: 0.4 of one cannot be made.
        if matches!(size, Size::Rate(_)) { Some(at_once / seconds?) } else { Some(ceil(at_once)) }
    }
}

#[cfg(test)]
mod tests;
