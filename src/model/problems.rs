//! Everything that is wrong with some input, reported together and without secrets.

use std::fmt;

/// More than this helps nobody, and an error has to fit in a gRPC trailer.
const MOST_SHOWN: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<String>);

impl Problems {
    pub fn push(&mut self, problem: impl Into<String>) {
        self.0.push(problem.into());
    }

    /// Takes over the problems of a part, such as `workloads.tickets`.
    pub fn nest(&mut self, place: &str, inner: Self) {
        self.0.extend(inner.0.into_iter().map(|problem| format!("{place}: {problem}")));
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<String> for Problems {
    fn from(problem: String) -> Self {
        Self(vec![problem])
    }
}

/// One line, or with `{:#}` a line for each problem.
impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return f.write_str(&self.0.join("\n"));
        }
        f.write_str(&self.0[..self.0.len().min(MOST_SHOWN)].join(" | "))?;
        match self.0.len().saturating_sub(MOST_SHOWN) {
            0 => Ok(()),
            more => write!(f, " | and {more} more"),
        }
    }
}

/// Shows a user's value in a message: short, on one line, and hidden if it may be a misplaced connection string.
pub fn quote(value: &str) -> String {
    const LONGEST: usize = 64;
    if may_hold_secret(value) {
        return "(a value that may hold a secret)".to_owned();
    }
    let mut shown: String = value.chars().take(LONGEST).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if value.chars().count() > LONGEST {
        shown.push_str("...");
    }
    format!("`{shown}`")
}

/// Cuts from each line of somebody else's message whatever may be a connection string.
pub fn redact(message: &str) -> String {
    let line = |line: &str| match line.split(' ').position(may_hold_secret) {
        Some(word) => line.split(' ').take(word).chain(["(hidden)"]).collect::<Vec<_>>().join(" "),
        None => line.to_owned(),
    };
    message.lines().map(line).collect::<Vec<_>>().join("\n")
}

fn may_hold_secret(text: &str) -> bool {
    let squeezed = text.to_lowercase().replace(' ', "");
    ["password=", "pwd=", "psw="].iter().any(|name| squeezed.contains(name))
        || squeezed.contains("://")
        || squeezed.split_once(':').is_some_and(|(_, rest)| rest.contains('@'))
}
