//! An HPA's `behavior`, as the watch and `check` both read it.

use serde::Deserialize;

use super::{Platform, ScaleUp, platform::DEFAULT_SCALE_DOWN_SECONDS};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Behavior {
    scale_up: Rules,
    scale_down: Rules,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rules {
    stabilization_window_seconds: Option<f64>,
    select_policy: Option<String>,
    policies: Vec<Policy>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    r#type: String,
    value: f64,
    period_seconds: f64,
}

impl Behavior {
    /// What suits a wait target.
    pub const SHORT_WINDOW_SECONDS: u32 = 60;
    pub const SHORT_COOLDOWN_SECONDS: u32 = 60;
    pub const FAST_PODS: u32 = 20;
    pub const FAST_PERCENT: u32 = 100;

    /// The HPA that has this one, or none.
    pub fn platform(behavior: Option<&Self>) -> Platform {
        let window = behavior.and_then(|behavior| behavior.scale_down.stabilization_window_seconds);
        Platform {
            scale_down_seconds: Some(window.unwrap_or(DEFAULT_SCALE_DOWN_SECONDS)),
            scale_up: behavior.map(|behavior| behavior.scale_up.per_sync(Platform::default().sync_seconds())),
            ..Platform::default()
        }
    }
}

impl Rules {
    /// A policy whose period is longer than a sync is spread over its syncs.
    fn per_sync(&self, sync: f64) -> ScaleUp {
        let of = |kind: &'static str, step: fn(f64, f64) -> f64| {
            let policies = self.policies.iter().filter(move |policy| policy.r#type == kind);
            policies.map(move |policy| step(policy.value.max(0.0), sync / policy.period_seconds.max(sync)))
        };
        let factors = of("Percent", |percent, share| (1.0 + percent / 100.0).powf(share));
        let pods = of("Pods", |pods, share| pods * share);
        let (factor, pods) = match self.select_policy.as_deref() {
            Some("Disabled") => (1.0, 0.0),
            _ if self.policies.is_empty() => (ScaleUp::DEFAULT.factor, ScaleUp::DEFAULT.pods),
            // Of the two kinds, a number of pods is the stricter in any fleet of some size.
            Some("Min") => {
                pods.reduce(f64::min).map_or((factors.reduce(f64::min).unwrap_or(1.0), 0.0), |pods| (1.0, pods))
            }
            _ => (factors.fold(1.0, f64::max), pods.fold(0.0, f64::max)),
        };
        ScaleUp { factor, pods, delay_seconds: self.stabilization_window_seconds.unwrap_or(0.0) }
    }
}

#[test]
fn a_behavior_gives_the_window_and_the_growth_of_one_sync() {
    let platform = |json: &str| Behavior::platform(Some(&serde_json::from_str(json).unwrap()));
    let short = platform(r#"{"scaleDown": {"stabilizationWindowSeconds": 60}}"#);
    assert_eq!((short.scale_down_seconds, short.scale_up), (Some(60.0), Some(ScaleUp::DEFAULT)));
    let slow = platform(r#"{"scaleUp": {"policies": [{"type": "Pods", "value": 4, "periodSeconds": 60}]}}"#);
    assert_eq!(
        (slow.grown(10.0) as u32, slow.chases_peak(), Behavior::platform(None).chases_peak()),
        (11, false, true)
    );
}
