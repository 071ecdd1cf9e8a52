//! One split for each group of quotas, made from its members' latest readings and shared by all who ask.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::{FIRST_POLL_SECONDS, now};
use crate::{
    control::{Allowance, Learned, Live, Member, Quota, allot},
    engine::catalog::{GroupSpec, Spec},
    model::{Completed, ReadError, Reading, plural},
    sources::quota::LiveReading,
};

/// Up to this many members, a split follows every change, and each call reads them all.
const FEW: usize = 16;
/// With more, seconds for each member: between two splits, and between two readings of them all. For 2,000 members
/// that is 0.1 s and 20 s, which keeps the work linear.
const SPLIT_SECONDS_PER_MEMBER: f64 = 50e-6;
const READ_SECONDS_PER_MEMBER: f64 = 0.01;
/// A split is made anew after this many seconds anyway, since readings age.
const LIFETIME: f64 = 1.0;
/// Seconds that a read may take, or be late by.
const SLACK: f64 = 5.0;

pub struct Group {
    pub spec: GroupSpec,
    /// Each quota's live state, in the spec's order.
    live: Vec<Option<Arc<LiveFeed>>>,
    reuse: Duration,
    state: Mutex<State>,
}

struct State {
    members: Vec<MemberState>,
    split: Option<Split>,
    /// A member has changed since the split.
    outdated: bool,
}

#[derive(Clone, Default)]
struct MemberState {
    reading: Option<(f64, Arc<Reading>)>,
    failed: bool,
    /// Whether any of its jobs has been seen to run.
    has_worked: bool,
    learned: Option<Learned>,
}

struct Split {
    at: f64,
    live_version: u64,
    allowances: Vec<Vec<Allowance>>,
    /// For all members, and for those whose shares follow the backlogs.
    warnings: Vec<String>,
    unread: Option<String>,
}

/// One member's part of a split.
#[derive(Default)]
pub(super) struct QuotaShares {
    pub allowances: Vec<Allowance>,
    pub warnings: Vec<String>,
}

/// A quota's live state as last read.
#[derive(Default)]
pub struct LiveFeed {
    latest: Mutex<Option<(f64, Result<LiveReading, ReadError>)>>,
    version: AtomicU64,
    has_shown_use: AtomicBool,
}

impl LiveFeed {
    pub fn take(&self, subject: &str, sample: Result<LiveReading, ReadError>) {
        let mut latest = self.latest.lock();
        if let Err(error) = &sample
            && latest.as_ref().is_none_or(|(_, before)| before.as_ref().err() != Some(error))
        {
            tracing::warn!(subject, cause = error.cause.name(), %error, "read failed");
        }
        self.has_shown_use.fetch_or(sample.as_ref().is_ok_and(|reading| reading.unused.is_none()), Relaxed);
        *latest = Some((now(), sample));
        self.version.fetch_add(1, Relaxed);
    }

    /// An old `remaining` may be spent, so none is served stale.
    fn current(&self, now: f64, longest: f64, jobs_ran: bool) -> (Live, Vec<String>) {
        let unread = |why: &dyn std::fmt::Display| {
            (Live::default(), vec![format!("its live state cannot be read, so the rate alone applies: {why}")])
        };
        match self.latest.lock().as_ref().filter(|(at, _)| now - at <= longest) {
            Some((_, Ok(LiveReading { unused: Some(key), .. }))) if jobs_ran && !self.has_shown_use.load(Relaxed) => (
                Live::default(),
                vec![format!("{key} shows no use although jobs run, so the rate alone applies: check it")],
            ),
            Some((at, Ok(LiveReading { live, warnings, .. }))) => {
                (Live { throttled_seconds: left(live.throttled_seconds, now - at), ..*live }, warnings.clone())
            }
            Some((_, Err(error))) => unread(error),
            None => unread(&"the store is slow to answer"),
        }
    }
}

fn left(seconds: Option<f64>, after: f64) -> Option<f64> {
    seconds.map(|seconds| seconds - after).filter(|left| *left > 0.0)
}

impl Group {
    pub fn new(spec: GroupSpec, live: Vec<Option<Arc<LiveFeed>>>, reuse: Duration) -> Self {
        let state = Mutex::new(State {
            members: vec![MemberState::default(); spec.members.len()],
            split: None,
            outdated: false,
        });
        Self { spec, live, reuse, state }
    }

    pub fn is_small(&self) -> bool {
        self.spec.members.len() <= FEW
    }

    /// How old the other members' readings may be when one is asked for.
    pub fn members_age(&self) -> Duration {
        self.reuse.max(Duration::from_secs_f64(self.scaled(READ_SECONDS_PER_MEMBER)))
    }

    fn scaled(&self, seconds: f64) -> f64 {
        if self.is_small() { 0.0 } else { seconds * self.spec.members.len() as f64 }
    }

    /// Gives whether that may change the split.
    pub(super) fn take(&self, place: usize, sample: Result<&Arc<Reading>, &ReadError>, at: f64) -> bool {
        let mut state = self.state.lock();
        let known = &mut state.members[place];
        let claim =
            |reading: &Reading| (reading.waiting(), reading.running, reading.busy_workers, reading.throttled_seconds);
        let before = known.reading.as_ref().filter(|_| !known.failed).map(|(_, reading)| claim(reading));
        let changed = before != sample.ok().map(|reading| claim(reading));
        known.failed = sample.is_err();
        if let Ok(reading) = sample {
            let before = known.reading.as_ref().and_then(|(_, before)| before.completed);
            known.has_worked |= match (before, reading.completed) {
                (_, Some(Completed::LastMinute(jobs))) => jobs > 0.0,
                (Some(Completed::Total(before)), Some(Completed::Total(jobs))) => jobs > before,
                _ => false,
            } || reading.running > Some(0.0);
            known.reading = Some((at, Arc::clone(reading)));
        }
        let changed = changed && self.spec.shares_by_backlog(&self.spec.members[place].1);
        state.outdated |= changed;
        changed
    }

    pub(super) fn take_learned(&self, place: usize, learned: Option<Learned>) {
        let mut state = self.state.lock();
        state.outdated |= std::mem::replace(&mut state.members[place].learned, learned) != learned;
    }

    /// Returns once `part` takes in what has come so far.
    pub(super) async fn until_split(&self) {
        let at = self.state.lock().split.as_ref().map(|split| split.at);
        if let Some(wait) = left(at.map(|at| at + self.scaled(SPLIT_SECONDS_PER_MEMBER)), now()) {
            sleep(Duration::from_secs_f64(wait)).await;
        }
    }

    pub(super) fn part(&self, place: usize) -> QuotaShares {
        let (now, live_version) = (now(), self.live.iter().flatten().map(|live| live.version.load(Relaxed)).sum());
        let State { members, split, outdated } = &mut *self.state.lock();
        let stands = |split: &Split| {
            let current = !*outdated && split.live_version == live_version && now - split.at < LIFETIME;
            current || now - split.at < self.scaled(SPLIT_SECONDS_PER_MEMBER)
        };
        let current = split.take().filter(stands).unwrap_or_else(|| {
            *outdated = false;
            self.split(members, now, live_version)
        });
        let split = split.insert(current);

        let mut allowances = split.allowances[place].clone();
        for part in &mut allowances {
            part.throttled_seconds = left(part.throttled_seconds, now - split.at);
        }
        let unread = split.unread.iter().filter(|_| self.spec.shares_by_backlog(&self.spec.members[place].1));
        QuotaShares { allowances, warnings: split.warnings.iter().chain(unread).cloned().collect() }
    }

    fn split(&self, known: &[MemberState], now: f64, live_version: u64) -> Split {
        let mut warnings = Vec::new();
        let with_live = |((quota, _), live): (&(Quota, _), &Option<Arc<LiveFeed>>)| {
            let longest = self.reuse.as_secs_f64() + SLACK;
            let uses = |spec: &Spec| spec.settings.quotas.iter().any(|used| used.quota == quota.name);
            let jobs_ran = self.spec.members.iter().zip(known).any(|((_, spec), known)| known.has_worked && uses(spec));
            let (live, own) = live.as_ref().map(|live| live.current(now, longest, jobs_ran)).unwrap_or_default();
            warnings.extend(own.iter().map(|warning| format!("quota {}: {warning}", quota.name)));
            Quota { live, ..quota.clone() }
        };
        let quotas: Vec<_> = self.spec.quotas.iter().zip(&self.live).map(with_live).collect();

        let (longest, mut unread) = (self.members_age().as_secs_f64() * 3.0 + SLACK, Vec::new());
        let mut members = Vec::with_capacity(known.len());
        for ((name, spec), MemberState { reading, failed, learned, .. }) in self.spec.members.iter().zip(known) {
            let max_stale = spec.settings.max_stale.as_secs_f64();
            let usable = |(at, _): &&(f64, _)| now - at <= if *failed { max_stale } else { max_stale.max(longest) };
            let reading = reading.as_ref().filter(usable).map(|(_, reading)| &**reading);
            unread.extend((reading.is_none() && self.spec.shares_by_backlog(spec)).then_some(name));
            members.push(Member { learned: *learned, ..spec.member(reading) });
        }
        let unread = unread.split_first().map(|(first, others)| {
            let others = if others.is_empty() {
                String::new()
            } else {
                format!(", as do {}", plural(others.len() as f64, "other"))
            };
            format!("the workload {first} cannot be read, so it keeps its weighted share{others}")
        });
        let mut allowances = allot(&quotas, &members);
        if now < FIRST_POLL_SECONDS && members.iter().any(|member| member.tenant.is_some()) {
            // A new replica has yet to hear from the other tenants, whose parts the first must not be given.
            let quotas: Vec<_> = quotas.into_iter().map(|quota| Quota { awaits_tenants: true, ..quota }).collect();
            let guarded = allot(&quotas, &members).into_iter().zip(&mut allowances).zip(&members);
            guarded.filter(|(_, member)| member.tenant.is_some()).for_each(|((guarded, own), _)| *own = guarded);
        }
        Split { at: now, live_version, allowances, warnings, unread }
    }
}
