//! What tells one queue from another.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::config::{Endpoint, Metadata, RedisEndpoint, Topology};

/// Equal in every process for the same jobs in the same store, whoever logs in. The saved state goes by it, so the way
/// that it is made is part of that format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueueId(Box<str>);

impl QueueId {
    /// Keys that say how to read a queue, rather than which.
    const OTHER_KEYS: [&str; 17] = [
        "kind",
        "workerPattern",
        "acksLate",
        "heartbeatSeconds",
        "visibilityTimeoutSeconds",
        "stalledSeconds",
        "consumerIdleSeconds",
        "countWorkers",
        "pauses",
        "horizonPrefix",
        "cachePrefix",
        "runningKeys",
        "delayedKeys",
        "finishedAtColumn",
        "startedAtColumn",
        "workerColumn",
        "leaseColumn",
    ];

    pub(super) fn of(kind: &str, keys: &Metadata, endpoint: &Endpoint) -> Self {
        let sorted = |mut names: Vec<String>| {
            names.sort();
            names.join(",")
        };
        let addresses = sorted(endpoint.addresses().iter().map(|address| address.to_string().to_lowercase()).collect());
        let mut parts = vec![kind.to_owned(), addresses, endpoint.database()];
        if let Endpoint::Redis(RedisEndpoint { topology: Topology::Sentinel { primary, .. }, .. }) = endpoint {
            parts.push(primary.clone());
        }
        // A workload that has only delayed keys is named by them.
        let is_other = |key: &str| {
            Self::OTHER_KEYS.contains(&key) && (key != "delayedKeys" || keys.contains_key("listName") || kind != "keys")
        };
        for (key, value) in keys.iter().filter(|(key, _)| !is_other(key)) {
            let is_list = ["queues", "listName"].contains(&key.as_str());
            let value = if is_list {
                sorted(value.split(',').map(|name| name.trim().to_owned()).collect())
            } else {
                value.clone()
            };
            parts.push(format!("{key}={value}"));
        }
        Self::digest(&parts)
    }

    pub fn digest(parts: &[String]) -> Self {
        let digest = Sha256::digest(parts.join("\0"));
        Self(
            format!("{:024x}", digest.iter().take(12).fold(0_u128, |number, byte| number << 8 | u128::from(*byte)))
                .into(),
        )
    }
}

#[test]
fn it_outlasts_an_edit_or_a_new_password_and_tells_databases_apart() {
    let id = |url: &str, keys: &[(&str, &str)]| {
        QueueId::of("celery", &crate::config::Keys::normalize(keys.iter().copied()), &url.parse().unwrap())
    };
    let first = id("redis://:old@cache/1", &[("queues", "a,b")]);
    assert_eq!(first, id("redis://me:new@CACHE:6379/1", &[("queues", "b, a"), ("workerPattern", "w*")]));
    assert!(first != id("redis://cache/2", &[("queues", "a,b")]) && first != id("redis://cache/1", &[("queues", "a")]));
    assert_eq!(&*first.0, "f98c00f5934d1d46c081a415");
}
