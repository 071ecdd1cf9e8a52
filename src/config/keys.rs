//! String keys and values, taken one by one into types. What is left over at the end is an error.

use std::{collections::BTreeMap, str::FromStr};

use super::keda_hints;
use crate::model::{Problems, quote};

/// Trimmed keys and values, with the empty ones left out.
pub type Metadata = BTreeMap<String, String>;

/// No `Debug`: values may be secrets.
#[derive(Clone, Default)]
pub struct Keys {
    values: Metadata,
    /// Every key that was asked for, to suggest from.
    known: Vec<&'static str>,
    /// Keys that were given, good or bad, so that a bad value is not reported again as a missing one.
    taken: Vec<&'static str>,
    problems: Problems,
    /// Names from a store, in place of the patterns in some keys. They may hold commas, and be more than a user can list.
    listed: BTreeMap<&'static str, Vec<String>>,
}

impl Keys {
    pub fn new(values: Metadata) -> Self {
        Self { values, ..Self::default() }
    }

    #[must_use]
    pub fn with_lists(self, listed: BTreeMap<&'static str, Vec<String>>) -> Self {
        Self { listed, ..self }
    }

    pub fn normalize<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Metadata {
        pairs
            .into_iter()
            .map(|(key, value)| (key.as_ref().trim().to_owned(), value.as_ref().trim().to_owned()))
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }

    /// Whether the user gave this key, whatever became of it.
    pub fn given(&self, key: &str) -> bool {
        self.values.contains_key(key) || self.taken.contains(&key)
    }

    pub fn problem(&mut self, problem: impl Into<String>) {
        self.problems.push(problem);
    }

    pub fn text(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        let value = self.values.remove(key)?;
        self.taken.push(key);
        if value.contains('\0') {
            self.problem(format!("{key} holds a NUL character: remove it"));
            return None;
        }
        Some(value)
    }

    pub fn text_or(&mut self, key: &'static str, default: &str) -> String {
        self.text(key).unwrap_or_else(|| default.to_owned())
    }

    /// Reports `key` if it was not given. `what` completes "set it to".
    pub fn require(&mut self, key: &'static str, what: &str) {
        if !self.given(key) {
            self.problem(format!("{key} is missing: set it to {what}"));
        }
    }

    pub fn parse<T: FromStr<Err = &'static str>>(&mut self, key: &'static str) -> Option<T> {
        let text = self.text(key)?;
        text.parse().map_err(|expected| self.reject(key, &text, expected)).ok()
    }

    /// A key that also goes by the names that KEDA's built-in triggers use.
    pub fn parse_aliased<T: FromStr<Err = &'static str>>(&mut self, names: &[&'static str]) -> Option<T> {
        let given: Vec<_> = names.iter().copied().filter(|name| self.given(name)).collect();
        if given.len() > 1 {
            self.problem(format!("{} mean the same: keep only {}", given.join(" and "), names[0]));
        }
        names.iter().fold(None, |found, name| self.parse(name).or(found))
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, options: &[(&str, T)]) -> Option<T> {
        let text = self.text(key)?;
        let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        if found.is_none() {
            let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
            self.reject(key, &text, &format!("one of {}", names.join(", ")));
        }
        found.map(|(_, value)| *value)
    }

    pub fn flag(&mut self, key: &'static str) -> Option<bool> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    /// Comma-separated names, in order. A repeat is dropped, or its jobs would count twice.
    pub fn list(&mut self, key: &'static str) -> Vec<String> {
        const LONGEST: usize = 256;
        let Some(text) = self.text(key) else { return Vec::new() };
        if let Some(names) = self.listed.remove(key) {
            return names;
        }
        let mut names = Vec::new();
        for name in text.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            if names.len() == LONGEST {
                self.problem(format!("{key} has more than {LONGEST} names: split the workload"));
                break;
            }
            if !names.iter().any(|seen| seen == name) {
                names.push(name.to_owned());
            }
        }
        if names.is_empty() {
            self.reject(key, &text, "one or more names, separated by commas");
        }
        names
    }

    pub fn list_or(&mut self, key: &'static str, default: &str) -> Vec<String> {
        Some(self.list(key)).filter(|names| !names.is_empty()).unwrap_or_else(|| vec![default.to_owned()])
    }

    pub fn reject(&mut self, key: &str, value: &str, expected: &str) {
        self.problem(format!("{key} is {}: write {expected}", quote(value)));
    }

    /// Those that nobody has asked for yet.
    pub fn values(&self) -> &Metadata {
        &self.values
    }

    pub fn asked_for(&self) -> &[&'static str] {
        &self.known
    }

    /// The keys that nobody has asked for yet.
    pub fn left_over(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// Drops a key that has been dealt with some other way.
    pub fn discard(&mut self, key: &str) {
        self.values.remove(key);
        self.taken.retain(|taken| *taken != key);
    }

    /// Adds keys to suggest from, beside those asked for.
    pub fn suggest(&mut self, keys: &[&'static str]) {
        self.known.extend(keys);
    }

    /// For keys that are to be layered before they are parsed.
    pub(super) fn into_metadata(self, problems: &mut Problems) -> Metadata {
        problems.extend(self.problems);
        self.values
    }

    pub fn finish(self) -> Problems {
        self.finish_with(|_| None)
    }

    /// As `finish`, with advice on the keys of KEDA's built-in triggers.
    pub fn finish_workload(self) -> Problems {
        self.finish_with(keda_hints::advice)
    }

    fn finish_with(mut self, advice: fn(&str) -> Option<&'static str>) -> Problems {
        for key in self.values.keys() {
            self.problems.push(match advice(key) {
                Some(advice) => format!("{key} is a key of KEDA's built-in triggers: {advice}"),
                None => format!("unknown key {}: {}", quote(key), suggestion(key, self.known.iter().copied())),
            });
        }
        self.problems
    }
}

/// The one of `known` that `name` may be a slip for.
pub(super) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
    let slips = |other: &str| strsim::damerau_levenshtein(&name, &other.to_lowercase());
    known.into_iter().min_by_key(|other| slips(other)).filter(|other| slips(other) * 4 <= other.len().max(name.len()))
}

/// For a name that is not among `known`: the nearest if one is near, or else what there is.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 12;
    let known: Vec<_> = known.into_iter().collect();
    let lower: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |other: &&str| strsim::jaro_winkler(&lower, &other.to_lowercase());
    let alike =
        known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|other| likeness(other) > 0.85);
    match nearest(name, known.iter().copied()).or(alike) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None if known.is_empty() => "none is defined".to_owned(),
        None if known.len() <= MOST_LISTED => format!("write one of {}", known.join(", ")),
        None => "check its spelling, or remove it".to_owned(),
    }
}
