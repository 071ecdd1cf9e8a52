//! A scale set within Azure's limits: what it last showed, and the changes that are under way.

use std::time::Duration;

use tokio::time::Instant;

use super::pace::{Backoff, Bucket};
use crate::{
    config::FleetSettings,
    control::fleet::{State, Vm},
    platforms::azure::{Failed, Progress, ScaleSet, ScaleSetView},
};

const WHILE_CHANGING: Duration = Duration::from_secs(3);
const AT_REST: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_mins(4);
/// After this the list alone tells what became of a change.
const FOLLOWED_FOR: Duration = Duration::from_mins(30);
const PROTECTION_STANDS: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub enum Change {
    Capacity(u32),
    Delete(Vec<Vm>),
}

struct Operation {
    change: Change,
    link: String,
    began: Instant,
    next_poll: Instant,
}

pub struct Remote {
    api: ScaleSet,
    pub shown: Option<ScaleSetView>,
    pub errors: u64,
    operations: Vec<Operation>,
    /// The keys of VMs that were found protected when they were about to be deleted.
    protected: Vec<(String, Instant)>,
    next_read: Instant,
    /// By `Retry-After`.
    quiet_until: Instant,
    reads: Bucket,
    updates: Bucket,
    polls: Bucket,
    reading: Backoff,
    growing: Backoff,
    deleting: Backoff,
}

impl Remote {
    pub fn new(fleet: &FleetSettings) -> Self {
        Self {
            api: ScaleSet::new(fleet),
            shown: None,
            errors: 0,
            operations: Vec::new(),
            protected: Vec::new(),
            next_read: Instant::now(),
            quiet_until: Instant::now(),
            reads: Bucket::new(36, 12),
            updates: Bucket::new(12, 4),
            polls: Bucket::new(45, 15),
            reading: Backoff::default(),
            growing: Backoff::default(),
            deleting: Backoff::default(),
        }
    }

    pub fn is_readable(&self) -> bool {
        self.shown.is_some() && !self.reading.has_failed()
    }

    pub fn problems(&self) -> impl Iterator<Item = &String> {
        let failures = [&self.reading, &self.growing, &self.deleting].into_iter().filter_map(Backoff::problem);
        failures.chain(self.shown.iter().flat_map(|shown| &shown.warnings))
    }

    /// Reads the set if that is due, or `needed` for a change. Says whether it did. The last reads that the limit
    /// allows are kept for changes.
    pub async fn refresh(&mut self, needed: bool) -> bool {
        self.follow_operations().await;
        let due = needed || (self.next_read <= Instant::now() && self.reads.left() >= 4.0);
        if !(due && self.may_call() && self.reading.is_over() && self.reads.take()) {
            return false;
        }
        let mut shown = match self.api.read().await {
            Ok(shown) => shown,
            Err(failed) => {
                let problem = self.note("cannot read the scale set", failed);
                self.reading.fail(problem, AT_REST);
                return false;
            }
        };
        // The list may be slow to show a change that Azure has accepted.
        for operation in &self.operations {
            match &operation.change {
                Change::Capacity(_) => shown.set.failed = false,
                Change::Delete(going) => {
                    let listed = shown.set.vms.iter_mut().filter(|vm| going.iter().any(|gone| gone.key == vm.key));
                    listed.for_each(|vm| vm.state = State::Deleting);
                }
            }
        }
        self.protected.retain(|(_, seen)| seen.elapsed() < PROTECTION_STANDS);
        for vm in &mut shown.set.vms {
            vm.protected |= self.protected.iter().any(|(key, _)| *key == vm.key);
        }
        let moving = shown.set.count(|vm| matches!(vm.state, State::Starting | State::Stopping | State::Deleting));
        let changing = moving + shown.set.unlisted() > 0 || !self.operations.is_empty();
        self.next_read = Instant::now() + if changing { WHILE_CHANGING } else { AT_REST };
        (self.shown, self.reading) = (Some(shown), Backoff::default());
        true
    }

    fn may_call(&self) -> bool {
        self.quiet_until <= Instant::now()
    }

    /// Deletes leave the last update to growth.
    pub fn allows(&self, change: &Change) -> bool {
        let (backoff, updates) = match change {
            Change::Capacity(_) => (&self.growing, 1.0),
            Change::Delete(_) => (&self.deleting, 2.0),
        };
        self.may_call() && backoff.is_over() && self.updates.left() >= updates
    }

    /// Says whether Azure accepted it. A failure is not sent again: the next plan starts from a new read.
    pub async fn send(&mut self, change: Change) -> bool {
        if !self.may_carry_out(&change).await {
            return false;
        }
        let Some(shown) = self.shown.as_ref().filter(|_| self.updates.take()) else { return false };
        let answer = match &change {
            Change::Capacity(capacity) => self.api.set_capacity(shown, *capacity).await,
            Change::Delete(vms) => self.api.delete(vms).await,
        };
        let (accepted, now) = (answer.is_ok(), Instant::now());
        match answer.map(|answer| (answer.operation, answer.retry_after.unwrap_or(WHILE_CHANGING))) {
            Ok((Some(link), wait)) => {
                self.operations.push(Operation { change, link, began: now, next_poll: now + wait });
            }
            outcome => self.end(&change, outcome.err()),
        }
        self.next_read = now;
        accepted
    }

    /// False for a delete of a VM that turns out to be protected, which the next plan then leaves alone.
    async fn may_carry_out(&mut self, change: &Change) -> bool {
        let (Change::Delete(vms), Some(shown)) = (change, &self.shown) else { return true };
        match self.api.protected_among(shown, vms).await {
            Ok(keys) if keys.is_empty() => return true,
            Ok(keys) => self.protected.extend(keys.into_iter().map(|key| (key, Instant::now()))),
            Err(failed) => self.end(change, Some(failed)),
        }
        false
    }

    async fn follow_operations(&mut self) {
        for mut operation in std::mem::take(&mut self.operations) {
            if operation.next_poll <= Instant::now() && self.may_call() && self.polls.take() {
                let wait = match self.api.manager.progress(&operation.link).await {
                    Ok(Progress::Going(wait)) => wait,
                    Ok(Progress::Succeeded) => {
                        self.end(&operation.change, None);
                        continue;
                    }
                    Ok(Progress::Failed(how)) => {
                        self.end(&operation.change, Some(format!("the operation {how}").into()));
                        continue;
                    }
                    Err(failed) => {
                        let for_good = failed.status.is_some_and(|status| matches!(status.as_u16(), 403 | 404));
                        tracing::warn!("{}", self.note("cannot follow an operation", failed));
                        if for_good {
                            continue;
                        }
                        None
                    }
                };
                operation.next_poll = Instant::now() + wait.unwrap_or(WHILE_CHANGING);
            }
            if operation.began.elapsed() < FOLLOWED_FOR {
                self.operations.push(operation);
            }
        }
    }

    fn end(&mut self, change: &Change, failure: Option<Failed>) {
        let grows = matches!(change, Change::Capacity(_));
        let problem = failure.map(|failed| self.note(if grows { "cannot grow" } else { "cannot delete VMs" }, failed));
        let backoff = if grows { &mut self.growing } else { &mut self.deleting };
        match problem {
            Some(problem) => backoff.fail(problem, LONGEST_PAUSE),
            None => *backoff = Backoff::default(),
        }
        self.next_read = Instant::now();
    }

    fn note(&mut self, what: &str, failed: Failed) -> String {
        let Failed { message, retry_after, .. } = failed;
        self.errors += 1;
        self.quiet_until = self.quiet_until.max(Instant::now() + retry_after.unwrap_or_default());
        format!("{what}: {message}")
    }
}
