//! The one warning for a queue that the store does not have. A misspelt queue reads as an empty one.

use crate::model::{Reading, quote};

const MOST_NAMED: usize = 10;
const START: &str = "the queue ";
const MIDDLE: &str = " does not exist yet: if it should, check ";

/// `check` names the keys that may be wrong, such as `queues and prefix`. `others` are queues that do exist.
pub fn warn_of_missing<S: AsRef<str>>(
    reading: &mut Reading,
    queue: &str,
    check: &str,
    others: impl IntoIterator<Item = S>,
) {
    let others: Vec<_> = others.into_iter().take(MOST_NAMED).map(|name| quote(name.as_ref())).collect();
    let others = if others.is_empty() { String::new() } else { format!(" (the store has {})", others.join(", ")) };
    reading.warn(format!("{START}{}{MIDDLE}{check}{others}", quote(queue)));
}

pub fn is_warning_of(warning: &str, queue: &str) -> bool {
    let named = warning.strip_prefix(START).and_then(|rest| rest.split_once(MIDDLE));
    named.is_some_and(|(named, _)| named == quote(queue))
}
