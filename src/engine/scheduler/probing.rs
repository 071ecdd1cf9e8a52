//! Keeps open streams informed at the least cost: probes that travel together, and a reading only where a probe
//! disagrees with what the streams were last told.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    lanes::Lane,
    timetable::{COSTLY, Job, Key, Timer, Timetable, Waiting},
};
use crate::{
    model::{Cause, ReadError},
    sources::queue::Probe,
};

/// An active workload needs no waking, and only has to be seen to stop.
const MIN_ACTIVE_PERIOD: Duration = Duration::from_secs(1);
const MAX_ACTIVE_PERIOD: Duration = Duration::from_millis(2500);
/// How old a reading may say "active": while a probe still finds jobs, and where finding jobs does not settle it.
const CONFIRMED_READING_LIFETIME: Duration = Duration::from_secs(30);
const UNCONFIRMED_READING_LIFETIME: Duration = Duration::from_millis(2500);
/// Notifications bring on at most three probes in a row, and then three a second.
const NOTIFIED_GAP: Duration = Duration::from_millis(333);
const NOTIFIED_BURST: u32 = 3;
/// A probe holds its table's layout. One that fails where a reading works would fill the server's log.
const PROBE_LIFETIME: Duration = Duration::from_mins(1);
const PROBE_RETRY: Duration = Duration::from_secs(30);
/// The server's time for each probe of a batch, past which it is costly; and for a batch that must become smaller.
const COSTLY_PROBE: Duration = Duration::from_millis(2);
const TOO_LONG: Duration = Duration::from_millis(500);
/// How long the probes of a batch that went wrong keep to those of their own table.
const APART_FOR: Duration = Duration::from_secs(10);
const REPORTED_FOR: Duration = Duration::from_mins(10);

#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(super) struct Streams {
    open: usize,
    /// What the subject gave, and until when that stands.
    probe: Option<(Option<Arc<Probe>>, Instant)>,
    /// A probe is waiting or under way.
    busy: bool,
    /// The next probe is to come at once; and the one under way came so.
    hurry: bool,
    hurried: bool,
    notified_until: Instant,
    found: Option<bool>,
    apart_until: Instant,
    /// The largest batch that it may join.
    batch: usize,
    /// Only after two costly probes in a row, since one may be a hiccup, and the costly lane can be minutes long.
    costly: bool,
    last_was_cheap: bool,
    reported: Option<Instant>,
}

impl Streams {
    fn probe(&self) -> Option<&Arc<Probe>> {
        self.probe.as_ref()?.0.as_ref()
    }
}

impl Timetable {
    fn streams(&mut self, key: Key) -> Option<&mut Streams> {
        self.entries.get_mut(&key)?.streams.as_deref_mut()
    }

    pub fn open_stream(&mut self, key: Key, now: Instant) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let new = Streams {
            open: 0,
            probe: None,
            busy: false,
            hurry: false,
            hurried: false,
            notified_until: now,
            found: None,
            apart_until: now,
            batch: usize::MAX,
            costly: false,
            last_was_cheap: false,
            reported: None,
        };
        entry.streams.get_or_insert_with(|| Box::new(new)).open += 1;
        self.hurry(key, now);
    }

    /// What is known of its probe stays, since KEDA opens the stream again in moments.
    pub fn close_stream(&mut self, key: Key) {
        if let Some(streams) = self.streams(key) {
            streams.open -= 1;
        }
    }

    pub fn notified(&mut self, key: Key, now: Instant) {
        if self.entries.get(&key).is_some_and(|entry| entry.active != Some(true)) {
            self.hurry(key, now);
        }
    }

    fn hurry(&mut self, key: Key, now: Instant) {
        if let Some(streams) = self.streams(key).filter(|streams| !streams.hurry) {
            streams.hurry = true;
            self.plan_probe(key, now);
        }
    }

    fn plan_probe(&mut self, key: Key, now: Instant) {
        let Some(entry) = self.entries.get(&key) else { return };
        let Some(streams) = entry.streams.as_ref().filter(|streams| streams.open > 0 && !streams.busy) else { return };
        let period =
            if entry.active == Some(false) { self.wake } else { self.wake.clamp(MIN_ACTIVE_PERIOD, MAX_ACTIVE_PERIOD) };
        let mut at = now + period - Duration::from_nanos(((now - self.epoch).as_nanos() % period.as_nanos()) as u64);
        if streams.hurry {
            at = now
                + streams
                    .notified_until
                    .saturating_duration_since(now)
                    .saturating_sub(NOTIFIED_GAP * (NOTIFIED_BURST - 1));
        }
        self.set_timer(key, Timer::Probe, Some(at));
    }

    /// Gives the key back if its probe is to join a batch.
    pub fn probe_is_due(&mut self, key: Key, now: Instant) -> Option<Key> {
        let entry = self.entries.get_mut(&key)?;
        let streams = entry.streams.as_mut().filter(|streams| !streams.busy)?;
        if streams.open == 0 {
            streams.hurry = false;
            return None;
        }
        streams.busy = true;
        if streams.probe.as_ref().is_none_or(|(_, until)| *until <= now) {
            self.ready.push(Job::Prepare { key, subject: Arc::clone(&entry.subject) });
            return None;
        }
        streams.hurried = std::mem::take(&mut streams.hurry);
        if streams.hurried {
            streams.notified_until = streams.notified_until.max(now) + NOTIFIED_GAP;
        }
        if streams.probe().is_some() {
            return Some(key);
        }
        self.answered(key, None, now);
        None
    }

    pub fn prepared(&mut self, key: Key, probe: Result<Option<Probe>, ReadError>, now: Instant) {
        let Some(streams) = self.streams(key) else { return };
        match probe {
            Ok(probe) => streams.probe = Some((probe.map(Arc::new), now + PROBE_LIFETIME)),
            Err(error) if is_its_own(&error) => streams.probe = Some((None, now + PROBE_RETRY)),
            Err(_) => {
                streams.hurry = false;
                return self.unanswered(key, now);
            }
        }
        streams.busy = false;
        // Those that were made in the same moment go in one batch.
        self.set_timer(key, Timer::Probe, Some(now + Duration::from_millis(1)));
    }

    /// All together, but for those that have been split off.
    pub fn queue_probes(&mut self, keys: Vec<Key>, now: Instant) {
        let mut groups: BTreeMap<_, Vec<Key>> = BTreeMap::new();
        for key in keys {
            let Some(streams) = self.entries.get(&key).and_then(|entry| entry.streams.as_ref()) else { continue };
            let table =
                streams.probe().filter(|_| streams.costly || streams.apart_until > now).map(|probe| probe.relations());
            groups.entry((streams.costly, table, streams.batch)).or_default().push(key);
        }
        for ((costly, _, batch), keys) in groups {
            for keys in keys.chunks(batch).map(|keys| Waiting::Probe(keys.to_vec())) {
                if costly {
                    self.queues[Lane::Costly as usize].waiting.push_back(keys);
                } else {
                    self.queues[Lane::Streams as usize].waiting.push_front(keys);
                }
            }
        }
    }

    pub fn start_probes(&self, keys: &[Key], lane: Lane) -> Option<Job> {
        let member = |key: &Key| {
            let entry = self.entries.get(key)?;
            Some((*key, Arc::clone(&entry.subject), Arc::clone(entry.streams.as_ref()?.probe()?)))
        };
        let members: Vec<_> = keys.iter().filter_map(member).collect();
        (!members.is_empty()).then_some(Job::Probe { lane, members })
    }

    /// A batch that failed or was slow is split: first by table, and then into eighths.
    pub fn batch_ended(
        &mut self,
        lane: Lane,
        keys: &[Key],
        one_table: bool,
        (failure, cost): (Option<&ReadError>, Duration),
        now: Instant,
    ) {
        let each = cost / keys.len().max(1) as u32;
        self.release(lane, cost, each > COSTLY_PROBE, now);
        let cause = failure.map(|error| error.cause);
        let whole_store = matches!(cause, Some(Cause::Unreachable | Cause::Overloaded));
        let outage = failure.filter(|_| whole_store);
        if let Some(error) = outage.filter(|_| !self.probes_fail) {
            tracing::warn!(subject = "the streams' probes", cause = error.cause.name(), %error, "read failed");
        }
        self.probes_fail = outage.is_some();
        let slow = cost > COSTLY + COSTLY_PROBE / 40 * keys.len() as u32;
        let too_many = cost > TOO_LONG || failure.is_some_and(is_its_own);
        for key in keys.iter().copied() {
            let Some(streams) = self.streams(key).filter(|_| !whole_store) else { continue };
            if cause.is_some() || slow {
                streams.apart_until = now + APART_FOR;
            }
            if too_many && one_table {
                streams.batch = keys.len().div_ceil(8);
            } else if cause.is_none() && cost * 8 < TOO_LONG {
                streams.batch = streams.batch.saturating_mul(8);
            }
            if one_table && (cause.is_none() || each > COSTLY_PROBE) {
                streams.costly = each > COSTLY_PROBE && !streams.last_was_cheap;
                streams.last_was_cheap = each <= COSTLY_PROBE;
                self.report(key, Some(each).filter(|each| *each > COSTLY_PROBE), now);
            }
        }
        let Some(error) = failure else { return };
        for key in keys.iter().copied() {
            if keys.len() == 1 {
                self.probed(key, Err(error.clone()), now);
            } else {
                // Others may be to blame, so it is tried again at once in its smaller batch.
                let retry = !whole_store && (!one_table || too_many);
                self.streams(key).into_iter().for_each(|streams| streams.hurry |= retry);
                self.unanswered(key, now);
            }
        }
    }

    pub fn probed(&mut self, key: Key, found: Result<bool, ReadError>, now: Instant) {
        match (found, self.streams(key)) {
            (Ok(found), _) => self.answered(key, Some(found), now),
            (Err(error), Some(streams)) if is_its_own(&error) => {
                streams.probe = Some((None, now + PROBE_RETRY));
                self.answered(key, None, now);
            }
            (Err(_), _) => self.unanswered(key, now),
        }
    }

    /// While the store cannot be read, the streams are told nothing.
    fn unanswered(&mut self, key: Key, now: Instant) {
        if let Some(streams) = self.streams(key) {
            (streams.busy, streams.found) = (false, None);
        }
        self.plan_probe(key, now);
    }

    /// `found` is `None` for a subject without a probe.
    fn answered(&mut self, key: Key, found: Option<bool>, now: Instant) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Some(streams) = &mut entry.streams else { return };
        let changed = std::mem::replace(&mut streams.found, found) != found;
        let within = |time| entry.last.is_some_and(|(ended, _)| now - ended < time);
        let stands = match (entry.active, found) {
            (None | Some(false), Some(false)) => Some(false),
            (Some(true), Some(true)) if entry.subject.any_job_activates() => {
                within(CONFIRMED_READING_LIFETIME).then_some(true)
            }
            (Some(true), Some(false)) if changed => None,
            (Some(true), _) => within(UNCONFIRMED_READING_LIFETIME).then_some(true),
            (None | Some(false), _) => None,
        };
        streams.busy = false;
        let at_once = entry.cost.is_some() && streams.hurried || changed && found.is_some();
        if let Some(active) = stands {
            entry.active = Some(active);
            entry.subject.confirm(active);
        } else if at_once {
            self.queue_read(key, Lane::Waking);
        } else if entry.running.is_none() {
            self.queue_read(key, Lane::Streams);
        }
        self.plan_probe(key, now);
    }

    /// A reading may change the period, and is itself the cost of a subject without a probe.
    pub fn after_reading(&mut self, key: Key, now: Instant) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Some(streams) = entry.streams.as_mut().filter(|streams| streams.open > 0) else { return };
        if streams.probe.as_ref().is_some_and(|(probe, _)| probe.is_none()) {
            let cost = entry.cost.filter(|cost| *cost > COSTLY);
            self.report(key, cost, now);
        }
        self.plan_probe(key, now);
    }

    fn report(&mut self, key: Key, cost: Option<Duration>, now: Instant) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Some(streams) = &mut entry.streams else { return };
        match cost {
            Some(cost) if streams.reported.is_none_or(|at| now - at > REPORTED_FOR) => {
                streams.reported = Some(now);
                self.ready.push(Job::ReportCost { subject: Arc::clone(&entry.subject), cost });
            }
            None if streams.reported.take().is_some() => entry.subject.report_cheap(),
            _ => {}
        }
    }
}

/// Whether the failure comes of one probe's own settings, and not of the store's state.
fn is_its_own(error: &ReadError) -> bool {
    matches!(error.cause, Cause::Mismatch | Cause::Denied | Cause::TooLarge | Cause::Internal)
}
