//! What the scheduler grants one read, and what that read has cost the server.
//!
//! The scheduler makes a `Budget` and reads through `Store::within`. It decides from the cost which lane a workload
//! uses next. A client only orders its waiting statements by the urgency, and adds up the cost.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use super::READ_TIMEOUT;
use crate::model::ReadError;

/// Statements time out this much before the whole read does, so that their own error, which names the cause, wins.
const HEAD_START: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Urgency {
    /// Someone waits for the answer.
    #[default]
    Call,
    /// It goes after calls, and gets at most half of a pool.
    Background,
}

/// Clones share the cost. The default budget gives each statement a whole read's time.
#[derive(Clone, Default)]
pub struct Budget {
    end: Option<Instant>,
    pub urgency: Urgency,
    spent: Arc<Mutex<Duration>>,
}

impl Budget {
    /// `READ_TIMEOUT` from now, for all statements together.
    pub fn start(urgency: Urgency) -> Self {
        Self { end: Some(Instant::now() + READ_TIMEOUT), urgency, spent: Arc::default() }
    }

    /// Fails the read if it outlasts the budget.
    pub async fn limit<T>(&self, read: impl Future<Output = Result<T, ReadError>>) -> Result<T, ReadError> {
        timeout_at(self.deadline() + HEAD_START, read).await.unwrap_or_else(|_| Err(timed_out()))
    }

    /// The deadline of a statement that begins now.
    pub fn deadline(&self) -> Instant {
        self.end.unwrap_or_else(|| Instant::now() + READ_TIMEOUT) - HEAD_START
    }

    pub fn charge(&self, work: Duration) {
        *self.spent.lock() += work;
    }

    /// How long the server has worked, without round trips, connecting, queueing or waits for a lock.
    pub fn spent(&self) -> Duration {
        *self.spent.lock()
    }
}

/// Gives `READ_TIMEOUT` to work that no scheduler runs, such as a ping.
pub async fn in_time<T, E: From<ReadError>>(read: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    timeout(READ_TIMEOUT, read).await.unwrap_or_else(|_| Err(timed_out().into()))
}

fn timed_out() -> ReadError {
    let (seconds, fix) = (READ_TIMEOUT.as_secs(), "check that it is up, reachable and not overloaded");
    ReadError::new(crate::model::Cause::Timeout, format!("the store gave no answer in {seconds} s: {fix}"))
}
