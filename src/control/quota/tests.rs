use super::*;
use crate::{control::Decision, model::Count};

fn policy(job_seconds: f64) -> Policy {
    Policy { job_seconds: Some(Positive::of(job_seconds)), headroom: Positive::of(1.0), ..Policy::default() }
}

fn rate(name: &str, rate: &str) -> Quota {
    Quota::new(name, Size::Rate(rate.parse().unwrap()), Live::default())
}

/// Each member is a policy, its cost in each quota (0 for none) and its ready jobs.
fn workers(quotas: &[Quota], members: &[(&Policy, &[f64], f64)]) -> Vec<u32> {
    let uses = |costs: &[f64]| -> Vec<_> {
        let used = quotas.iter().zip(costs).filter(|(_, cost)| **cost > 0.0);
        used.map(|(quota, cost)| Use { quota: quota.name.clone(), cost: Positive::of(*cost) }).collect()
    };
    let parts: Vec<_> = members
        .iter()
        .map(|(policy, costs, ready)| (*policy, uses(costs), Reading { ready: *ready, ..Reading::default() }))
        .collect();
    let members: Vec<_> = parts
        .iter()
        .map(|(policy, uses, reading)| Member {
            tenant: None,
            policy,
            uses,
            weight: Positive::of(1.0),
            reading: Some(reading),
            learned: None,
        })
        .collect();
    let decision = |(member, allowances): (&Member<'_>, Vec<Allowance>)| -> Decision {
        decide(member.policy, Inputs { allowances: &allowances, ..Inputs::of(member.reading.unwrap()) })
    };
    members.iter().zip(allot(quotas, &members)).map(|pair| decision(pair).desired_workers).collect()
}

#[test]
fn a_member_held_by_max_workers_leaves_the_rest_to_the_other() {
    let (small, large) = (Policy { max_workers: Count::of(2), ..policy(1.0) }, policy(1.0));
    assert_eq!(workers(&[rate("calls", "20/s")], &[(&small, &[1.0], 500.0), (&large, &[1.0], 500.0)]), [2, 18]);
}

#[test]
fn a_member_held_by_tokens_leaves_its_requests_to_the_other_in_either_order() {
    let (requests, tokens, policy) = (rate("requests", "20/s"), rate("tokens", "3000/s"), policy(1.0));
    let quotas = [requests.clone(), tokens.clone()];
    assert_eq!(workers(&quotas, &[(&policy, &[1.0, 1000.0], 500.0), (&policy, &[1.0, 0.0], 500.0)]), [3, 17]);
    assert_eq!(
        workers(&[tokens, requests], &[(&policy, &[1000.0, 1.0], 500.0), (&policy, &[0.0, 1.0], 500.0)]),
        [3, 17]
    );
}

#[test]
fn what_remains_counts_for_nothing_while_throttled() {
    let with =
        |throttled_seconds| Quota { live: Live { remaining: Some(600.0), throttled_seconds }, ..rate("calls", "2/s") };
    let policy = policy(1.0);
    assert_eq!(workers(&[with(None)], &[(&policy, &[1.0], 500.0)]), [12]);
    assert_eq!(workers(&[with(Some(5.0))], &[(&policy, &[1.0], 500.0)]), [2]);
}
