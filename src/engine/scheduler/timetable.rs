//! Which reads are wanted, and which may start. It does no I/O, and takes the time as an argument.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::watch, time::Instant};

use super::{
    Subject,
    lanes::{LANES, Lane, Queue},
    probing::Streams,
};
use crate::sources::queue::Probe;

/// A reading that takes the store longer than this is costly.
pub(super) const COSTLY: Duration = Duration::from_millis(20);
/// How long a caller's higher count limit applies to every read. It covers the calls of one poll.
const RAISED_FOR: Duration = Duration::from_secs(5);

/// Why a reading is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// KEDA or a person waits for it.
    Call,
    /// Admission answers from it.
    Admission,
    /// A call waits for this quota's live state.
    Quota,
    /// Estimates, quota shares, pod marks and listings.
    Tracking,
}

pub(super) type Key = u64;

pub(super) enum Job {
    Read {
        key: Key,
        subject: Arc<dyn Subject>,
        lane: Lane,
        count: u64,
    },
    /// Makes a subject's probe, which may need its table's layout.
    Prepare {
        key: Key,
        subject: Arc<dyn Subject>,
    },
    Probe {
        lane: Lane,
        members: Vec<(Key, Arc<dyn Subject>, Arc<Probe>)>,
    },
    ReportCost {
        subject: Arc<dyn Subject>,
        cost: Duration,
    },
}

pub(super) enum Waiting {
    Read(Key),
    Probe(Vec<Key>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Read,
    Probe,
}

pub(super) struct Timetable {
    pub entries: HashMap<Key, Entry>,
    next_key: Key,
    pub queues: [Queue<Waiting>; LANES.len()],
    timers: BTreeSet<(Instant, Key, Timer)>,
    /// Jobs that wait for no lane.
    pub ready: Vec<Job>,
    pub wake: Duration,
    /// Probes fall on multiples of their period from here, so that they travel together.
    pub epoch: Instant,
    /// The last batch of probes found the store down.
    pub(super) probes_fail: bool,
}

pub(super) struct Entry {
    pub subject: Arc<dyn Subject>,
    /// The lane in which its next read waits. It may be listed in others too, which then pass over it.
    pub queued: Option<Lane>,
    /// The count limit of the read under way.
    pub running: Option<u64>,
    /// When the last read ended, and how far it counted.
    pub last: Option<(Instant, u64)>,
    raised: Option<(Instant, u64)>,
    standing: Option<(Duration, Purpose)>,
    timers: [Option<Instant>; 2],
    /// The server's time for the last read.
    pub cost: Option<Duration>,
    /// One costly reading after a cheap one may be a hiccup, and keeps its lane.
    cost_before: Option<Duration>,
    /// `None` before a first answer, and while reads fail.
    pub active: Option<bool>,
    /// Whether its standing readings have been reported as costly.
    reported: bool,
    ended: watch::Sender<()>,
    pub streams: Option<Box<Streams>>,
}

impl Entry {
    /// Where background work for it goes, given the lane that cheap work would take.
    pub fn lane(&self, cheap: Lane) -> Lane {
        let costly =
            self.cost.map_or(cheap == Lane::Streams, |cost| cost.min(self.cost_before.unwrap_or(cost)) > COSTLY);
        if costly && cheap > Lane::Calls { Lane::Costly } else { cheap }
    }
}

impl Purpose {
    fn lane(self) -> Lane {
        match self {
            Self::Call => Lane::Calls,
            Self::Admission => Lane::Admission,
            Self::Quota => Lane::Quotas,
            Self::Tracking => Lane::Tracking,
        }
    }
}

impl Timetable {
    pub fn new(wake: Duration, now: Instant) -> Self {
        let queues = LANES.map(|lane| Queue::new(lane, now));
        Self {
            entries: HashMap::new(),
            next_key: 0,
            queues,
            timers: BTreeSet::new(),
            ready: Vec::new(),
            wake,
            epoch: now,
            probes_fail: false,
        }
    }

    pub fn add(&mut self, subject: Arc<dyn Subject>) -> Key {
        self.next_key += 1;
        let entry = Entry {
            subject,
            queued: None,
            running: None,
            last: None,
            raised: None,
            standing: None,
            timers: [None; 2],
            cost: None,
            cost_before: None,
            active: None,
            reported: false,
            ended: watch::Sender::new(()),
            streams: None,
        };
        self.entries.insert(self.next_key, entry);
        self.next_key
    }

    pub fn remove(&mut self, key: Key) -> Option<Entry> {
        self.set_timer(key, Timer::Read, None);
        self.set_timer(key, Timer::Probe, None);
        self.entries.remove(&key)
    }

    pub fn last_read(&self, key: Key) -> Option<Instant> {
        self.entries.get(&key)?.last.map(|(ended, _)| ended)
    }

    pub fn is_fresh(&self, key: Key, asked: Instant, age: Duration, count: u64) -> bool {
        let last = self.entries.get(&key).and_then(|entry| entry.last);
        last.is_some_and(|(ended, counted)| counted >= count && (ended > asked || asked - ended < age))
    }

    /// Gives a way to wait for the next read to end, unless the last one will do.
    pub fn demand(
        &mut self,
        key: Key,
        (asked, age): (Instant, Duration),
        count: u64,
        purpose: Purpose,
        now: Instant,
    ) -> Option<watch::Receiver<()>> {
        if self.is_fresh(key, asked, age, count) {
            return None;
        }
        let entry = self.entries.get_mut(&key)?;
        let raised = entry.raised.filter(|(until, _)| *until > now).map_or(0, |(_, count)| count);
        if count > 0 && count >= raised {
            entry.raised = Some((now + RAISED_FOR, count));
        }
        let ended = entry.ended.subscribe();
        if entry.running.is_none_or(|running| running < count) {
            self.queue_read(key, purpose.lane());
        }
        Some(ended)
    }

    pub fn stand(&mut self, key: Key, standing: Option<(Duration, Purpose)>, now: Instant) {
        let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.standing != standing) else { return };
        entry.standing = standing;
        let first = standing.map(|(period, _)| entry.last.map_or(now, |(ended, _)| ended + period));
        self.set_timer(key, Timer::Read, first);
    }

    /// A read that begins no sooner than now.
    pub fn queue_read(&mut self, key: Key, cheap: Lane) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let lane = entry.lane(cheap);
        if entry.queued.is_none_or(|queued| lane < queued) {
            entry.queued = Some(lane);
            if entry.running.is_none() {
                self.queues[lane as usize].waiting.push_back(Waiting::Read(key));
            }
        }
    }

    pub fn set_timer(&mut self, key: Key, timer: Timer, at: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        if let Some(before) = std::mem::replace(&mut entry.timers[timer as usize], at) {
            self.timers.remove(&(before, key, timer));
        }
        self.timers.extend(at.map(|at| (at, key, timer)));
    }

    /// What is to start now, and when to ask again if nothing else happens.
    pub fn jobs(&mut self, now: Instant) -> (Vec<Job>, Instant) {
        let mut to_probe = Vec::new();
        while let Some(&(_, key, timer)) = self.timers.first().filter(|(at, ..)| *at <= now) {
            self.timers.pop_first();
            self.set_timer(key, timer, None);
            match (timer, self.entries.get(&key).and_then(|entry| entry.standing)) {
                (Timer::Probe, _) => to_probe.extend(self.probe_is_due(key, now)),
                (Timer::Read, Some((_, purpose))) => self.queue_read(key, purpose.lane()),
                (Timer::Read, None) => {}
            }
        }
        self.queue_probes(to_probe, now);

        let mut jobs = std::mem::take(&mut self.ready);
        for lane in LANES {
            while self.queues[lane as usize].next_start(now) == Some(now) {
                let job = match self.queues[lane as usize].waiting.pop_front() {
                    Some(Waiting::Read(key)) => self.start_read(key, lane, now),
                    Some(Waiting::Probe(keys)) => self.start_probes(&keys, lane),
                    None => None,
                };
                self.queues[lane as usize].running += usize::from(job.is_some());
                jobs.extend(job);
            }
        }
        let starts = self.queues.iter().filter_map(|queue| queue.next_start(now));
        (jobs, starts.chain(self.timers.first().map(|(at, ..)| *at)).fold(now + Duration::from_hours(1), Instant::min))
    }

    fn start_read(&mut self, key: Key, lane: Lane, now: Instant) -> Option<Job> {
        let entry = self.entries.get_mut(&key).filter(|entry| entry.queued == Some(lane) && entry.running.is_none())?;
        let count = entry.raised.filter(|(until, _)| *until > now).map_or(0, |(_, count)| count);
        (entry.queued, entry.running) = (None, Some(count));
        let (subject, next) = (Arc::clone(&entry.subject), entry.standing.map(|(period, _)| now + period));
        self.set_timer(key, Timer::Read, next);
        Some(Job::Read { key, subject, lane, count })
    }

    pub fn read_ended(&mut self, key: Key, lane: Lane, cost: Duration, active: Option<bool>, now: Instant) {
        self.release(lane, cost, cost > COSTLY, now);
        let Some(entry) = self.entries.get_mut(&key) else { return };
        entry.last = Some((now, entry.running.take().unwrap_or(0)));
        entry.cost_before = entry.cost;
        // A read that failed before the server had any work says nothing of the cost.
        entry.cost =
            Some(cost).filter(|cost| active.is_some() || *cost > COSTLY).or(entry.cost).or(Some(Duration::ZERO));
        entry.active = active;
        let is_costly = entry.standing.is_some() && entry.cost > Some(COSTLY);
        if is_costly && !std::mem::replace(&mut entry.reported, true) {
            self.ready.push(Job::ReportCost { subject: Arc::clone(&entry.subject), cost });
        } else if entry.cost < Some(COSTLY / 4) && std::mem::take(&mut entry.reported) {
            entry.subject.report_cheap();
        }
        entry.ended.send_replace(());
        if let Some(again) = entry.queued {
            self.queues[again as usize].waiting.push_back(Waiting::Read(key));
        }
        self.after_reading(key, now);
    }

    /// Background work that turns out costly is charged as such, so that it holds up only its like.
    pub fn release(&mut self, lane: Lane, cost: Duration, costly: bool, now: Instant) {
        self.queues[lane as usize].running -= 1;
        let payer = match lane {
            Lane::Quotas | Lane::Calls => lane,
            _ if costly => Lane::Costly,
            Lane::Costly => Lane::Streams,
            _ => lane,
        };
        self.queues[payer as usize].charge(cost, now);
    }
}
