//! What the statements and commands of one read know of it: its deadline, its urgency, and what it has cost.

use std::{cell::Cell, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::READ_TIMEOUT;
use crate::model::ReadError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Urgency {
    /// Someone waits for the answer.
    Call,
    /// It goes after calls, and gets at most half of a pool.
    Background,
}

tokio::task_local! {
    static LIMITS: (Instant, Urgency);
    static COST: Cell<Duration>;
}

/// Gives a call's read `READ_TIMEOUT`, and lets each of its statements know how much of that is left.
pub async fn in_time<T, E: From<ReadError>>(read: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    limited(Urgency::Call, read).await
}

/// As `in_time`, and gives how long the server worked on the read: no round trip, connecting, queueing or wait for a lock.
pub async fn metered<T>(
    urgency: Urgency,
    read: impl Future<Output = Result<T, ReadError>>,
) -> (Result<T, ReadError>, Duration) {
    COST.scope(Cell::default(), async { (limited(urgency, read).await, COST.get().get()) }).await
}

async fn limited<T, E: From<ReadError>>(urgency: Urgency, read: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let end = Instant::now() + READ_TIMEOUT;
    // Theirs comes a little sooner, since they can name the cause.
    let read = LIMITS.scope((end - Duration::from_millis(100), urgency), read);
    timeout_at(end, read).await.unwrap_or_else(|_| Err(ReadError::timed_out().into()))
}

pub fn deadline() -> Instant {
    LIMITS.try_with(|limits| limits.0).unwrap_or_else(|_| Instant::now() + READ_TIMEOUT)
}

pub fn urgency() -> Urgency {
    LIMITS.try_with(|limits| limits.1).unwrap_or(Urgency::Call)
}

/// Adds to the cost of the current read, if it is metered.
pub fn charge(work: Duration) {
    let _ = COST.try_with(|cost| cost.set(cost.get() + work));
}
