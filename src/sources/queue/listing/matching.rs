//! A workload whose names hold a `*`. It reads the queues that match, as a workload that named them would.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Finder, Search, search::Pattern};
use crate::{
    config::{Keys, Metadata},
    model::{Cause, Completed, ReadError, Reading, quote},
    sources::{
        queue::{Depth, Kind, MOST_OWNERS, Reader, missing::is_warning_of},
        store::{Budget, Store, Urgency},
    },
};

const MOST_QUEUES: usize = 1000;
/// A list is renewed when it is this old, and older than this many times the work that it took the store.
const MIN_LIFETIME: Duration = Duration::from_secs(2);
const LIFETIME_PER_COST: u32 = 20;
/// How long a reading waits for a first list, and for a new one if the last came as quickly.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_millis(2500);
const NEW_LIST_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Matching {
    lister: Arc<Lister>,
    /// `kind`, and that kind's own.
    keys: Metadata,
    /// Each key that lists names, with them as written. A name that two match goes to the later.
    written: Vec<(&'static str, Vec<String>)>,
    listing: Mutex<Option<AbortOnDropHandle<()>>>,
    current: Mutex<Current>,
    totals: Mutex<Totals>,
}

struct Lister {
    store: Store,
    finder: Finder,
    search: Search,
    latest: watch::Sender<Option<List>>,
    /// The store's time for lists, which the next reading is charged with.
    unpaid: Mutex<Duration>,
}

struct List {
    names: Result<Vec<String>, ReadError>,
    notes: Vec<String>,
    /// Every queue that has existed since then is in it.
    since: Instant,
    expires: Instant,
    took: Duration,
}

struct Current {
    names: BTreeMap<&'static str, Vec<String>>,
    reader: Arc<Reader>,
    /// Kept until the new one has been read, so that what they share of the store is not learned again.
    before: Option<Arc<Reader>>,
    owners: BTreeSet<String>,
}

/// Completed jobs and their seconds, which must not jump when the queues change.
#[derive(Default)]
struct Totals {
    last: Option<[f64; 2]>,
    offset: [f64; 2],
}

impl Matching {
    /// Gives `reader` back unless `keys`, which it was made from, hold a pattern.
    pub fn around(reader: Reader, keys: &Metadata, store: Store) -> Reader {
        let Some(Kind { list_keys, finder: Some(finder), .. }) = Kind::of(&mut Keys::new(keys.clone())) else {
            return reader;
        };
        let written: Vec<_> = list_keys.iter().map(|key| (*key, Keys::new(keys.clone()).list(key))).collect();
        let patterns: Vec<_> =
            written.iter().flat_map(|(_, names)| names).filter(|name| name.contains('*')).cloned().collect();
        if patterns.is_empty() {
            return reader;
        }
        let search = Search::matching(keys.clone(), &patterns);
        Reader::Matching(Box::new(Self {
            lister: Arc::new(Lister {
                store,
                finder,
                search,
                latest: watch::Sender::new(None),
                unpaid: Mutex::default(),
            }),
            keys: keys.clone(),
            listing: Mutex::default(),
            current: Mutex::new(Current {
                names: written.iter().cloned().collect(),
                reader: Arc::new(reader),
                before: None,
                owners: BTreeSet::new(),
            }),
            totals: Mutex::default(),
            written,
        }))
    }

    pub fn is_for(&self, name: &str) {
        let current = &mut *self.current.lock();
        current.reader.is_for(name);
        if current.owners.len() < MOST_OWNERS {
            current.owners.insert(name.to_owned());
        }
    }

    /// A reader of the queues as last listed.
    pub fn reader(&self) -> Arc<Reader> {
        Arc::clone(&self.current.lock().reader)
    }

    /// Returns once the list is new enough, which may take a whole scan.
    pub async fn listed(&self) {
        let mut latest = self.lister.latest.subscribe();
        if latest.borrow_and_update().as_ref().is_some_and(|list| list.expires > Instant::now()) {
            return;
        }
        {
            let mut listing = self.listing.lock();
            if listing.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
                *listing = Some(AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self.lister).list())));
            }
        }
        let _ = latest.changed().await;
    }

    pub async fn read(&self, depth: Depth, budget: &Budget) -> Result<Reading, ReadError> {
        let patience = match &*self.lister.latest.borrow() {
            Some(list) if list.took > NEW_LIST_TIMEOUT && list.since.elapsed() < list.took * 2 + MIN_LIFETIME => {
                Duration::ZERO
            }
            Some(_) => NEW_LIST_TIMEOUT,
            None => FIRST_LIST_TIMEOUT,
        };
        let _ = timeout(patience, self.listed()).await;
        let (key, written) = &self.written[0];
        budget.charge(std::mem::take(&mut *self.lister.unpaid.lock()));
        let list =
            self.lister.latest.borrow().as_ref().map(|list| (list.names.clone(), list.notes.clone(), list.since));
        let (matched, notes, since) = list.ok_or_else(|| {
            ReadError::new(Cause::Overloaded, format!("{key}: the store is still being searched for what matches"))
        })?;
        let matched = matched?;

        let reader = self.follow(&matched)?;
        let mut reading = Box::pin(reader.read(depth, budget)).await?;
        reading.listing_seconds = since.elapsed().as_secs_f64();
        reading.warnings.extend(notes);
        let changed = self.current.lock().before.take().is_some();
        self.totals.lock().carry_on(&mut reading, changed);
        let (patterns, plain): (Vec<_>, Vec<_>) = written.iter().partition(|name| name.contains('*'));
        let unasked = matched.iter().chain(patterns.iter().copied()).filter(|name| !plain.contains(name));
        reading.warnings.retain(|warning| !unasked.clone().any(|name| is_warning_of(warning, name)));
        for text in &patterns {
            let pattern = Pattern::new(text);
            if !matched.iter().any(|name| pattern.matches(name)) {
                reading.warn(format!("{key}: {} matches no queue now: if it should, check it", quote(text)));
            }
        }
        Ok(reading)
    }

    fn follow(&self, matched: &[String]) -> Result<Arc<Reader>, ReadError> {
        let plain = |names: &[String]| names.iter().filter(|name| !name.contains('*')).cloned().collect::<Vec<_>>();
        let mut taken: BTreeSet<_> = self.written.iter().flat_map(|(_, names)| plain(names)).collect();
        let mut names = BTreeMap::new();
        for (key, written) in self.written.iter().rev() {
            let (mut own, patterns) =
                (plain(written), written.iter().map(|name| Pattern::new(name)).collect::<Vec<_>>());
            let ours = matched.iter().filter(|name| patterns.iter().any(|pattern| pattern.matches(name)));
            own.extend(ours.filter(|name| taken.insert((*name).clone())).cloned());
            // No queue has a pattern's name, so the kind then gives its own empty reading.
            names.insert(*key, if own.is_empty() { written.clone() } else { own });
        }
        let mut current = self.current.lock();
        if current.names != names {
            let mut keys = Keys::new(self.keys.clone()).with_lists(names.clone());
            let reader = Kind::parse(&mut keys).and_then(|(_, queue)| queue.attach(self.lister.store.clone()));
            let reader = reader.ok_or_else(|| ReadError::new(Cause::Internal, "the workload has lost its kind"))?;
            current.owners.iter().for_each(|name| reader.is_for(name));
            let before = std::mem::replace(&mut current.reader, Arc::new(reader));
            current.before.get_or_insert(before);
            current.names = names;
        }
        Ok(Arc::clone(&current.reader))
    }
}

impl Lister {
    async fn list(self: Arc<Self>) {
        let (began, in_postgres) = (Instant::now(), matches!(self.store, Store::Postgres(_)));
        // In Redis, each command has its own time limit, and a scan its own pace.
        let budget = if in_postgres { Budget::start(Urgency::Background) } else { Budget::default() };
        let store = self.store.within(&budget);
        let finding = self.finder.run(&store, &self.search);
        let found = if in_postgres { budget.limit(finding).await } else { finding.await };
        let names = found.and_then(|found| {
            let names = found.into_iter().map(|queue| queue.name).collect::<BTreeSet<_>>();
            if names.len() > MOST_QUEUES {
                let problem = format!("the patterns match more than {MOST_QUEUES} queues: narrow them");
                return Err(ReadError::new(Cause::TooLarge, problem));
            }
            Ok(Vec::from_iter(names))
        });
        let (notes, scanned) = self.search.start_over();
        *self.unpaid.lock() += budget.spent();
        let since = scanned.map_or(began, |scanned| scanned.min(began));
        let expires = Instant::now() + MIN_LIFETIME.max(budget.spent() * LIFETIME_PER_COST);
        self.latest.send_replace(Some(List { names, notes, since, expires, took: began.elapsed() }));
    }
}

impl Totals {
    fn carry_on(&mut self, reading: &mut Reading, changed: bool) {
        let Some(Completed::Total(jobs)) = &mut reading.completed else { return };
        let own = [*jobs, reading.worked_seconds.unwrap_or(0.0)];
        if let Some(last) = self.last.filter(|_| changed) {
            self.offset = [last[0] - own[0], last[1] - own[1]];
        }
        let totals = [0, 1].map(|part| (own[part] + self.offset[part]).max(0.0));
        (*jobs, reading.worked_seconds) = (totals[0], reading.worked_seconds.map(|_| totals[1]));
        self.last = Some(totals);
    }
}
