//! What `discover` and `migrate` recommend beside a wait. docs/simulator.md has how it was chosen.

use serde_json::{Value, json};

use super::yaml::Comments;
use crate::control::Behavior;

const BEHAVIOR: [&str; 3] = ["advanced", "horizontalPodAutoscalerConfig", "behavior"];

/// Fields of a `ScaledObject`'s spec, each with the way to it.
pub fn scaling(comments: &mut Comments) -> [(Vec<&'static str>, Value); 3] {
    let (window, pods, percent) = (Behavior::SHORT_WINDOW_SECONDS, Behavior::FAST_PODS, Behavior::FAST_PERCENT);
    comments.add("cooldownPeriod", "The last worker stops this long after the last job. The default is 300.");
    comments.add("scaleDown", "Let spare workers go sooner than the default of 300 s.");
    comments.add("scaleUp", "Start a burst's workers at once, where the default only doubles them every 15 s.");
    let policy = |kind, value| json!({"type": kind, "value": value, "periodSeconds": 15});
    [
        (vec!["cooldownPeriod"], json!(Behavior::SHORT_COOLDOWN_SECONDS)),
        ([&BEHAVIOR[..], &["scaleDown"]].concat(), json!({"stabilizationWindowSeconds": window})),
        (
            [&BEHAVIOR[..], &["scaleUp"]].concat(),
            json!({"policies": [policy("Pods", pods), policy("Percent", percent)]}),
        ),
    ]
}

pub const WAIT: &str = "95% of jobs are to start within this many seconds.";
pub const JOB_SECONDS: &str = "A guess, since this kind cannot measure it: set it to the mean seconds of one job.";

/// The variable that is to hold a connection's URL.
pub fn variable(connection: &str) -> String {
    format!("{}_URL", connection.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}
