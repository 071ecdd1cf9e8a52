//! The loop behind `markBusyPods`.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{engine::publish::Feed, platforms::kubernetes::PodSet};

pub const MARKS_INTERVAL: Duration = Duration::from_secs(1);
const API_TIMEOUT: Duration = Duration::from_secs(10);

/// Follows each reading of the workload. On a stale reading or none, the marks stay as they are.
pub async fn keep_marks(feed: Arc<Feed>, pods: Arc<PodSet>) {
    let (mut last_problem, mut doubted, mut last_read) = (None, BTreeSet::new(), None);
    let mut readings = feed.activity.subscribe();
    while readings.changed().await.is_ok() {
        let status = feed.status(&feed.spec.settings.policy, MARKS_INTERVAL * 2, feed.own_divisor());
        let Some(status) = status.ok().filter(|status| !status.is_stale()) else { continue };
        if last_read.replace(status.at) == Some(status.at) {
            continue;
        }
        let Some(busy) = &status.reading.busy_names else { continue };
        let problem = match timeout(API_TIMEOUT, pods.mark_busy(busy, &mut doubted)).await {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(_) => Some("the API server gave no answer in time".to_owned()),
        };
        if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!(workload = &*status.name, "markBusyPods: {problem}");
        }
        last_problem = problem;
        // A mark goes at the second reading that finds it wrong, so those must be some time apart.
        sleep(MARKS_INTERVAL * 3 / 4).await;
    }
}
