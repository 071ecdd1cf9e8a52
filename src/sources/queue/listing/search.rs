//! What a listing looks for, and what it has learned on the way.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use wildmatch::WildMatchPattern;

use super::sweep::{MOST_MATCHES, Renewal, Watch};
use crate::{
    config::Metadata,
    model::{Cause, ReadError, quote},
    sources::{redis::client::Redis, store::Cached},
};

/// Only `*` is special.
pub type Pattern = WildMatchPattern<'*', '\0'>;

/// The keys that match, and whether there may be more.
type Scanned = Cached<(Vec<String>, bool)>;

pub struct Search {
    goal: Goal,
    /// A search for everything makes its own scans, and one for patterns shares the store's sweep.
    scans: Mutex<HashMap<String, Arc<Scanned>>>,
    watches: Mutex<HashMap<String, Arc<Watch>>>,
    /// The start of the oldest scan that a listing has used.
    oldest: Mutex<Option<Instant>>,
    steps: AtomicU64,
    claimed: Mutex<BTreeSet<String>>,
    /// Each with whether it means that queues may have been missed.
    notes: Mutex<BTreeSet<(String, bool)>>,
}

enum Goal {
    /// Every prefix and schema, with scans that stop at this time.
    Everything(Instant),
    /// What a workload's keys point to.
    Patterns(Metadata, Vec<Pattern>),
}

impl Search {
    fn new(goal: Goal) -> Self {
        Self {
            goal,
            scans: Mutex::default(),
            watches: Mutex::default(),
            oldest: Mutex::default(),
            steps: AtomicU64::new(0),
            claimed: Mutex::default(),
            notes: Mutex::default(),
        }
    }

    pub fn everything(longest: Duration) -> Self {
        Self::new(Goal::Everything(Instant::now() + longest))
    }

    pub(super) fn matching(keys: Metadata, patterns: &[String]) -> Self {
        Self::new(Goal::Patterns(keys, patterns.iter().map(|pattern| Pattern::new(pattern)).collect()))
    }

    /// The workload's keys, or `None` in a search for everything.
    pub fn keys(&self) -> Option<&Metadata> {
        match &self.goal {
            Goal::Everything(_) => None,
            Goal::Patterns(keys, _) => Some(keys),
        }
    }

    /// The workload's prefix, schema or the like. `None` where any will do.
    pub fn given<'a>(&'a self, key: &str, default: &'a str) -> Option<&'a str> {
        self.keys().map(|keys| keys.get(key).map_or(default, String::as_str))
    }

    pub fn patterns(&self) -> &[Pattern] {
        match &self.goal {
            Goal::Everything(_) => &[],
            Goal::Patterns(_, patterns) => patterns,
        }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.keys().is_none() || self.patterns().iter().any(|pattern| pattern.matches(name))
    }

    pub fn note(&self, note: String) {
        self.notes.lock().insert((note, false));
    }

    pub fn incomplete(&self, why: String) {
        self.notes.lock().insert((why, true));
    }

    /// A search for everything says so and goes on. For a pattern, a part of its queues would be a wrong count.
    pub fn falls_short(&self, error: ReadError) -> Result<(), ReadError> {
        if self.keys().is_some() {
            return Err(error);
        }
        self.incomplete(error.to_string());
        Ok(())
    }

    /// Also gives whether nothing was left out.
    pub fn notes(&self) -> (Vec<String>, bool) {
        let notes = self.notes.lock();
        (notes.iter().map(|(note, _)| note.clone()).collect(), notes.iter().all(|(_, short)| !short))
    }

    /// For a pattern's next listing. Gives the notes of the last one, and the start of the oldest scan that it used.
    pub(super) fn start_over(&self) -> (Vec<String>, Option<Instant>) {
        (std::mem::take(&mut *self.notes.lock()).into_iter().map(|(note, _)| note).collect(), self.oldest.lock().take())
    }

    /// The names that are text. Any other is noted, since no key of a workload can name it.
    pub fn texts(&self, names: impl IntoIterator<Item = Vec<u8>>) -> Vec<String> {
        let (mut texts, mut odd) = (Vec::new(), None);
        for name in names.into_iter().map(String::from_utf8) {
            match name {
                Ok(text) => texts.push(text),
                Err(error) => odd = Some(quote(&String::from_utf8_lossy(error.as_bytes()))),
            }
        }
        if let Some(name) = odd {
            self.note(format!("{name} is left out, since its name is not UTF-8: if it is a queue, rename it"));
        }
        texts
    }

    /// Says that the keys which start so are a library's.
    pub fn claim(&self, start: String) {
        if self.keys().is_none() {
            self.claimed.lock().insert(start);
        }
    }

    pub fn is_claimed(&self, key: &str) -> bool {
        let claimed = self.claimed.lock();
        key.char_indices().any(|(at, c)| claimed.contains(&key[..at + c.len_utf8()]))
    }

    /// The commands that its scans have sent.
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// The keys that match a glob, sorted, and whether there may be more.
    ///
    /// Each pass costs Redis the same, so a search for everything shares one for each type of collection, unless there
    /// are too many of those to keep.
    pub async fn scan_some(
        &self,
        store: &Redis,
        glob: &str,
        of_type: Option<&'static str>,
    ) -> Result<(Vec<String>, bool), ReadError> {
        if self.keys().is_none() && of_type.is_some_and(|name| name != "string") {
            let ((all, cut), pattern) = (self.pass(store, "*", of_type).await?, Pattern::new(glob));
            if !cut {
                return Ok((all.into_iter().filter(|key| pattern.matches(key)).collect(), false));
            }
        }
        self.pass(store, glob, of_type).await
    }

    async fn pass(
        &self,
        store: &Redis,
        glob: &str,
        of_type: Option<&'static str>,
    ) -> Result<(Vec<String>, bool), ReadError> {
        let name = format!("scan {of_type:?} {glob}");
        if let Goal::Everything(end) = self.goal {
            let scanned = Arc::clone(self.scans.lock().entry(name).or_default());
            return Ok((*scanned.get(Duration::MAX, |_| self.run_scan(store, glob, of_type, end)).await?).clone());
        }
        let new = || Arc::new(Watch::new(store, glob, of_type, Renewal::Constant));
        let watch = Arc::clone(self.watches.lock().entry(name).or_insert_with(new));
        let matches = watch.matches().await?;
        let oldest = &mut *self.oldest.lock();
        *oldest = Some(oldest.map_or(matches.since, |since| since.min(matches.since)));
        Ok((self.texts(matches.keys), false))
    }

    /// As `scan_some`, where a missed key may be a missed queue.
    pub async fn scan(
        &self,
        store: &Redis,
        glob: &str,
        of_type: Option<&'static str>,
    ) -> Result<Vec<String>, ReadError> {
        let (keys, cut) = match self.scan_some(store, glob, of_type).await {
            Ok(scanned) => scanned,
            Err(error) if error.cause == Cause::Denied => {
                let why = format!("queues that no registry lists cannot be found, since SCAN was refused: {error}");
                return self.falls_short(ReadError::new(Cause::Denied, why)).map(|()| Vec::new());
            }
            Err(error) => return Err(error),
        };
        if cut {
            let why = if keys.len() > MOST_MATCHES {
                format!("at {MOST_MATCHES} keys like {glob} of type {}", of_type.unwrap_or("any"))
            } else {
                "at --scan-seconds: raise it".to_owned()
            };
            self.falls_short(ReadError::new(Cause::TooLarge, format!("the scan for queues stopped early, {why}")))?;
        }
        Ok(keys)
    }

    async fn run_scan(
        &self,
        store: &Redis,
        glob: &str,
        of_type: Option<&'static str>,
        end: Instant,
    ) -> Result<(Vec<String>, bool), ReadError> {
        let (mut scan, mut keys) = (store.scan(glob, of_type).await?, BTreeSet::new());
        while keys.len() <= MOST_MATCHES && Instant::now() < end {
            let Some(page) = scan.next().await? else { return Ok((self.texts(keys), false)) };
            self.steps.fetch_add(1, Relaxed);
            keys.extend(page);
        }
        Ok((self.texts(keys), true))
    }
}
