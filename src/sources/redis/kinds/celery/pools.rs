//! Whose workers are whose. Heartbeats name no queues, so without `workerPattern` it follows from the workers' names.
//!
//! A pool is the workers whose names differ only in what Kubernetes, or a scale set, adds to each.

use std::collections::BTreeSet;

use crate::sources::queue::MOST_OWNERS;

/// What people add to a Deployment's name to name its `ScaledObject`.
const SCALER_WORDS: [&str; 8] =
    ["scaler", "autoscaler", "scaledobject", "scaled-object", "so", "keda", "hpa", "scaledjob"];
const MOST_LEARNED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whose {
    Ours,
    Others,
    Unknown,
}

/// The queues of a broker.
pub struct Queues<'a> {
    pub ours: &'a [String],
    /// `None` until they have been looked for.
    pub others: Option<BTreeSet<String>>,
}

#[derive(Default)]
pub struct Pools {
    /// The scaled objects and workloads that ask for these queues.
    owners: BTreeSet<String>,
    /// Once a pool has had an owner's name, no other is ours.
    has_named_pool: bool,
    /// Those that were alone when our tasks were taken.
    learned: BTreeSet<String>,
}

impl Pools {
    pub fn is_for(&mut self, name: &str) {
        if self.owners.len() < MOST_OWNERS {
            let name = words(name);
            let bare = SCALER_WORDS.iter().filter_map(|word| {
                name.strip_suffix(&format!("-{word}"))
                    .or_else(|| name.strip_prefix(&format!("{word}-")))
                    .map(str::to_owned)
            });
            self.owners.extend(bare);
            self.owners.insert(name);
        }
    }

    /// Whether the names alone settle whose these workers are.
    pub fn knows<'a>(&mut self, mut workers: impl Iterator<Item = &'a str>) -> bool {
        self.has_named_pool = self.has_named_pool || workers.any(|worker| self.is_named(worker));
        self.has_named_pool
    }

    fn is_named(&self, worker: &str) -> bool {
        let (node, host) = worker.split_once('@').unwrap_or(("", worker));
        [words(node), words(host), stem(host)].iter().any(|name| name != "celery" && self.owners.contains(name))
    }

    /// Our tasks have been taken while these workers were heard.
    pub fn saw_tasks_taken<'a>(&mut self, workers: impl Iterator<Item = &'a str>, queues: &Queues<'_>) {
        let possible = workers.filter(|worker| self.whose(worker, queues) != Whose::Others);
        let pools: BTreeSet<_> = possible.map(pool).collect();
        if pools.len() == 1 && self.learned.len() < MOST_LEARNED {
            self.learned.extend(pools);
        }
    }

    pub fn whose(&self, worker: &str, queues: &Queues<'_>) -> Whose {
        if self.has_named_pool {
            return if self.is_named(worker) { Whose::Ours } else { Whose::Others };
        }
        let pool = pool(worker);
        // Of `mail` and `mail-bulk`, the longer name says more.
        let longest = |names: &mut dyn Iterator<Item = &String>| {
            let named = names
                .map(|queue| words(queue))
                .filter(|queue| queue != "celery" && pool.contains(&format!("-{queue}-")));
            named.map(|queue| queue.len()).max()
        };
        let (ours, others) = (longest(&mut queues.ours.iter()), longest(&mut queues.others.iter().flatten()));
        if others > ours {
            Whose::Others
        } else if ours.is_some()
            || self.learned.contains(&pool)
            || queues.others.as_ref().is_some_and(BTreeSet::is_empty)
        {
            Whose::Ours
        } else {
            Whose::Unknown
        }
    }
}

/// In lower case, with a hyphen for whatever parts them.
fn words(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-")
}

/// `mail` for `mail-7d9f8c6b5-x2x9z`, `mail-0` and `mail00000A`.
fn stem(host: &str) -> String {
    let host = words(host.split('.').next().unwrap_or(host));
    let Some((rest, _)) = host.rsplit_once('-') else {
        // A scale set adds six digits in base 36.
        let numbered =
            host.len().checked_sub(6).and_then(|at| host.split_at_checked(at)).filter(|(_, id)| id.starts_with('0'));
        return numbered.map_or(host.trim_end_matches(|c: char| c.is_ascii_digit()), |(stem, _)| stem).to_owned();
    };
    let is_hash =
        |part: &str| part.len() >= 4 && (part.contains(char::is_numeric) || !part.contains(['a', 'e', 'i', 'o', 'u']));
    rest.rsplit_once('-').filter(|(_, last)| is_hash(last)).map_or(rest, |(stem, _)| stem).to_owned()
}

/// Its words, each between two hyphens.
fn pool(worker: &str) -> String {
    let (node, host) = worker.split_once('@').unwrap_or(("", worker));
    format!("-{}-{}-", words(node).trim_end_matches(|c: char| c.is_ascii_digit()), stem(host))
}

#[test]
fn a_pool_is_told_by_its_owner_then_by_its_queue_and_then_by_what_it_takes() {
    use Whose::{Others, Ours, Unknown};

    let workers = ["celery@mail-7d9f8c6b5-x2x9z", "celery@mail-bulk-0", "video@vm3", "celery@gpu-5f6b7c-abcde"];
    let (mail, thumbs) = (["mail".to_owned()], ["thumbs".to_owned()]);
    let queues = |ours| Queues { ours, others: Some(["mail_bulk", "video"].map(str::to_owned).into()) };
    let mut pools = Pools::default();
    assert_eq!(workers.map(|worker| pools.whose(worker, &queues(&mail))), [Ours, Others, Others, Unknown]);
    pools.saw_tasks_taken(workers[1..].iter().copied(), &queues(&thumbs));
    assert_eq!(workers.map(|worker| pools.whose(worker, &queues(&thumbs))), [Unknown, Others, Others, Ours]);
    pools.is_for("mail-scaler");
    assert!(pools.knows(workers.into_iter()));
    assert_eq!(workers.map(|worker| pools.whose(worker, &queues(&thumbs))), [Ours, Others, Others, Others]);
}
