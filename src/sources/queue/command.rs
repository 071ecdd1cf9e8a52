//! A worker's command line, from which each kind tells the queues that the worker serves.

use std::collections::BTreeMap;

/// Stands for the value of a variable that the manifest does not give.
pub const UNKNOWN: char = '\u{fffd}';

pub type Variables = BTreeMap<String, String>;
/// `None` for another program. The error completes "It cannot be scaled, since".
pub type Recognise = fn(&CommandLine) -> Option<Result<Worker, &'static str>>;

/// One program with its arguments, as a shell would start it. No `Debug`: both may hold secrets.
pub struct CommandLine {
    pub words: Vec<String>,
    pub variables: Variables,
}

#[derive(Clone, PartialEq)]
pub enum Queues {
    Named(Vec<String>),
    /// The library's default, which the application's own settings may replace.
    Default(&'static str),
    AllBut(Vec<String>),
    /// They are in a file inside the image.
    InFile,
}

#[derive(Clone, PartialEq)]
pub struct Worker {
    pub queues: Queues,
    pub concurrency: Option<u32>,
    /// Other keys that the command decides.
    pub keys: Vec<(&'static str, String)>,
    /// The URL of its store.
    pub store: Option<String>,
    /// Why it must not be scaled to zero.
    pub keeps_one: Option<&'static str>,
}

/// The options and the other words of a command.
pub struct Arguments<'a> {
    options: Vec<(String, &'a str)>,
    pub words: Vec<&'a str>,
}

impl Worker {
    pub fn new(queues: Queues, concurrency: Option<u32>) -> Self {
        Self { queues, concurrency, keys: Vec::new(), store: None, keeps_one: None }
    }

    #[must_use]
    pub fn on(self, store: Option<&str>) -> Self {
        Self { store: store.map(str::to_owned), ..self }
    }
}

impl Queues {
    /// The names, or `otherwise` if there are none.
    pub fn or<'a>(names: impl IntoIterator<Item = &'a str>, otherwise: Self) -> Self {
        let names: Vec<_> =
            names.into_iter().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect();
        if names.is_empty() { otherwise } else { Self::Named(names) }
    }
}

impl CommandLine {
    /// The words after one of these programs, wherever it stands, since `bundle exec` or `python -m` may come first.
    pub fn after(&self, programs: &[&str]) -> Option<&[String]> {
        let is_program = |word: &String| programs.contains(&word.rsplit('/').next().unwrap_or(word));
        // In `--user sidekiq` or `-A celery`, the name is an option's value.
        let is_run = |at: &usize| {
            let before = at.checked_sub(1).map_or("", |before| &self.words[before]);
            is_program(&self.words[*at])
                && !["-u", "--user", "-A", "--app", "--name", "gosu", "su-exec"].contains(&before)
        };
        Some(&self.words[(0..self.words.len()).find(is_run)? + 1..])
    }

    /// The first of these that is set.
    pub fn variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.variables.get(*name).filter(|value| !value.is_empty())).map(String::as_str)
    }
}

impl<'a> Arguments<'a> {
    /// `flags` take no value, `lists` take every word up to the next option, and any other option takes one.
    pub fn parse(words: &'a [String], flags: &str, lists: &str) -> Self {
        let is_in = |names: &str, name: &str| names.split(' ').any(|known| known == name);
        let (mut parsed, mut words) = (Self { options: Vec::new(), words: Vec::new() }, words.iter().peekable());
        while let Some(word) = words.next() {
            let Some(mut letters) = word.strip_prefix('-').filter(|rest| !rest.is_empty()) else {
                parsed.words.push(word);
                continue;
            };
            let (name, value) = if letters.starts_with('-') {
                word.split_once('=').map_or((word.clone(), None), |(name, value)| (name.to_owned(), Some(value)))
            } else {
                // As in `-BEc4`.
                loop {
                    let (letter, rest) = letters.split_at(letters.chars().next().map_or(0, char::len_utf8));
                    let name = format!("-{letter}");
                    if rest.is_empty() || !is_in(flags, &name) {
                        break (name, Some(rest.trim_start_matches('=')).filter(|rest| !rest.is_empty()));
                    }
                    parsed.options.push((name, ""));
                    letters = rest;
                }
            };
            if value.is_some() || is_in(flags, &name) {
                parsed.options.push((name, value.unwrap_or_default()));
                continue;
            }
            let values = std::iter::from_fn(|| words.next_if(|next| !next.starts_with('-')));
            let most = if is_in(lists, &name) { usize::MAX } else { 1 };
            parsed.options.extend(values.take(most).map(|value| (name.clone(), value.as_str())));
        }
        parsed
    }

    /// Each value of the option that has these spellings.
    pub fn all(&self, names: &'static str) -> impl Iterator<Item = &'a str> {
        self.options
            .iter()
            .filter(move |(name, _)| names.split(' ').any(|known| known == name))
            .map(|(_, value)| *value)
    }

    pub fn last(&self, names: &'static str) -> Option<&'a str> {
        self.all(names).last()
    }

    /// A variable in the place of a whole word may hold options, and so queues.
    pub fn or_default(&self, default: Queues) -> Queues {
        if self.words.iter().any(|word| word.starts_with(UNKNOWN)) {
            Queues::Named(vec![UNKNOWN.into()])
        } else {
            default
        }
    }
}

pub fn count(text: &str) -> Option<u32> {
    text.trim().parse().ok().filter(|count| (1..=100_000).contains(count))
}
