//! Generated manifests keep their replicas, and every field that is not ours.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::File;
use crate::{
    cli::{ManifestOptions, yaml},
    config::{Keys, WorkloadSettings, external_triggers, load_yaml},
    control::{Inputs, decide},
    engine::{
        catalog::Catalog,
        service::{Service, Tuning},
    },
    model::Reading,
    sources::queue::Kind,
};

const NAME: &str = "[a-z]{1,5}|bull:reset-password:wait|password=x|on|007|a #b|\"q\": é";

/// With its target and its activation threshold.
fn trigger() -> impl Strategy<Value = (Value, f64, f64)> {
    (0..4, NAME, proptest::option::of(1..500_u32), 0..20_u32, any::<bool>()).prop_map(|(kind, name, target, activation, cached)| {
        let (kind, mut metadata, keys) = match kind {
            0 => ("redis", json!({"address": "a:1", "listName": name}), ["listLength", "activationListLength"]),
            1 => ("redis-cluster", json!({"addresses": "a:1,b:2", "listName": name}), ["listLength", "activationListLength"]),
            2 => ("redis-streams", json!({"addressFromEnv": "A", "stream": name}), ["streamLength", "activationLagCount"]),
            _ => {
                let metadata = json!({"connectionFromEnv": "DB", "query": format!("SELECT 1\n-- {name}"), "targetQueryValue": "5"});
                ("postgresql", metadata, ["targetQueryValue", "activationTargetQueryValue"])
            }
        };
        if let Some(target) = target { metadata[keys[0]] = target.to_string().into(); }
        metadata[keys[1]] = activation.to_string().into();
        let entry = json!({"name": name, "type": kind, "metadata": metadata, "useCachedMetrics": cached});
        (entry, target.unwrap_or(5).into(), activation.into())
    })
}

fn advanced() -> impl Strategy<Value = Value> {
    let behavior = |behavior| json!({"horizontalPodAutoscalerConfig": {"behavior": behavior}});
    proptest::sample::select(vec![
        json!({}),
        json!({"restoreToOriginalReplicaCount": true}),
        behavior(json!({})),
        behavior(json!({"scaleDown": {"stabilizationWindowSeconds": 900}})),
    ])
}

/// Whether `after` has all that `before` has.
fn keeps(before: &Value, after: &Value) -> bool {
    before.as_object().map_or(before == after, |map| map.iter().all(|(key, value)| keeps(value, &after[key])))
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_move_keeps_the_replicas_and_what_is_not_ours(
        triggers in proptest::collection::vec(trigger(), 1..4),
        (advanced, note, most) in (advanced(), NAME, 1..3000_u32),
        (style, has_wait, jobs) in (0..3, any::<bool>(), 0..100_000_u32),
    ) {
        let foreign = json!({"type": "cron", "metadata": {"start": "0 1 * * *", "queueName": note}});
        let entries: Vec<_> = triggers.iter().map(|(entry, ..)| entry.clone()).chain([foreign.clone()]).collect();
        let spec = json!({"scaleTargetRef": {"name": "w"}, "triggers": entries, "advanced": advanced, "maxReplicaCount": most});
        let mut before = json!({"kind": "ScaledObject", "metadata": {"name": "w", "labels": {"cache-bypass": "true"}}, "spec": spec});
        let text = [yaml::block(&before, "", &<_>::default()), format!("{before:#}"), format!("# Flow\n{}", yaml::flow(&before))];
        let options = ManifestOptions { wait: has_wait.then(|| "60".parse().unwrap()), scaler_address: "jobweir:9090".to_owned() };
        let (moved, notes) = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let service = Service::new(Catalog::default(), Tuning::DEFAULT);
            super::run(&[File::parse(&text[style as usize]).unwrap()], &service, &options).await
        });
        let after = load_yaml(&moved).unwrap();
        let written = external_triggers(&after);
        prop_assert_eq!(written.len(), triggers.len(), "{}{}", moved, notes);

        for (index, (written, (entry, target, activation))) in written.into_iter().zip(&triggers).enumerate() {
            let new = &after[0]["spec"]["triggers"][index];
            prop_assert!(["name", "useCachedMetrics"].iter().all(|key| new[key] == entry[key]));
            prop_assert!(["listName", "stream", "query"].iter().all(|key| new["metadata"][key] == entry["metadata"][key]));
            let mut keys = Keys::new(written.metadata);
            let traits = Kind::parse(&mut keys).unwrap().1.traits();
            let policy = WorkloadSettings::parse(&mut keys, traits).policy;
            let decision = decide(&policy, Inputs::of(&Reading { ready: jobs.into(), ..Reading::default() }));
            let kedas = ((f64::from(jobs) / target).ceil() as u32).min(most);
            prop_assert_eq!((decision.desired_workers.min(most), decision.active), (kedas, f64::from(jobs) > *activation));
            prop_assert_eq!(policy.wait.is_some(), has_wait);
        }
        prop_assert_eq!(&after[0]["spec"]["triggers"][triggers.len()], &foreign);
        before["spec"]["triggers"] = after[0]["spec"]["triggers"].clone();
        prop_assert!(if has_wait { keeps(&before, &after[0]) } else { before == after[0] }, "{}", moved);
        prop_assert_eq!(after[0]["spec"]["cooldownPeriod"].is_number(), has_wait);
    }
}
