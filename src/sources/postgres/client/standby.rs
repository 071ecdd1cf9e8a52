//! How far a standby is behind, from what any role may ask. The question rides along in each transaction.
//!
//! The age of the last replayed commit is only an upper bound, since the primary may be quiet. So a standby also counts
//! as current at each moment when it was connected, once it has replayed all that it had received by then.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use serde::Deserialize;
use sqlx::{Executor, PgConnection, Row, postgres::PgRow};
use tokio::time::{Instant, sleep, timeout};

use super::failure;
use crate::{
    model::Cause,
    sources::store::{Behind, Lag},
};

/// A standby that is no further behind gives fresh readings.
const TOLERATED: Duration = Duration::from_secs(5);
/// The first write after a quiet hour looks like an hour's lag until it is replayed, so it is given a moment.
const LAG_RECHECKS: usize = 4;
const LAG_RECHECK_PAUSE: Duration = Duration::from_millis(60);
const ROUND_TRIP: Duration = Duration::from_secs(1);
const REFUSAL_STANDS: Duration = Duration::from_secs(30);
const MOST_MARKS: usize = 600;

/// Both give NULL on a primary. The second is asked only of a standby, since some hosted servers refuse it.
const ROLE: &str = "SELECT CASE WHEN pg_is_in_recovery() THEN 'standby' END";
const PROGRESS: &str = "SELECT CASE WHEN pg_is_in_recovery() THEN json_build_object(\
    'connected', EXISTS (SELECT FROM pg_stat_wal_receiver), 'paused', pg_is_wal_replay_paused(), \
    'received', pg_last_wal_receive_lsn() - '0/0', 'replayed', pg_last_wal_replay_lsn() - '0/0', \
    'commit_age', date_part('epoch', clock_timestamp() - pg_last_xact_replay_timestamp()))::text END";

const UNKNOWN: &str = "this Postgres standby does not tell its lag, so its counts cannot be trusted: let the \
                       role read pg_stat_wal_receiver and call the pg_last_wal_* functions, or connect to the primary";

#[derive(Deserialize)]
struct Progress {
    connected: bool,
    paused: bool,
    received: Option<u64>,
    replayed: Option<u64>,
    commit_age: Option<f64>,
}

#[derive(Default)]
pub(super) struct Standby(Mutex<State>);

#[derive(Default)]
struct State {
    lag: Lag,
    /// Whether the server has answered `PROGRESS`.
    tells: bool,
    refused: Option<Instant>,
    /// What it had received at these times, and has yet to replay.
    marks: VecDeque<(Instant, u64)>,
    current_at: Option<Instant>,
}

impl Standby {
    pub fn lag(&self) -> Lag {
        self.0.lock().lag.clone()
    }

    pub fn question(&self) -> &'static str {
        if self.0.lock().tells { PROGRESS } else { ROLE }
    }

    /// The question failed, so it is next asked apart from any reading.
    pub fn unanswered(&self) {
        self.0.lock().tells = false;
    }

    /// Takes in the answer. It asks again only of a server that is newly found to be a standby, or to be behind.
    /// False if that lost the connection.
    pub async fn hear(&self, mut answer: PgRow, connection: &mut PgConnection) -> bool {
        for look in 0.. {
            if self.0.lock().settle(answer.try_get(0).unwrap_or_default(), look < LAG_RECHECKS) {
                break;
            }
            if look > 0 {
                sleep(LAG_RECHECK_PAUSE).await;
            }
            match timeout(ROUND_TRIP, connection.fetch_one(PROGRESS)).await {
                Ok(Ok(row)) => answer = row,
                Ok(Err(error)) if matches!(failure::cause(&error), Cause::Denied | Cause::Mismatch) => {
                    self.0.lock().refuse();
                    break;
                }
                _ => return false,
            }
        }
        true
    }
}

impl State {
    fn refuse(&mut self) {
        *self = Self { lag: Lag::Behind(Behind::new(None, UNKNOWN)), refused: Some(Instant::now()), ..Self::default() };
    }

    /// False if it takes another look.
    fn settle(&mut self, answer: Option<&str>, may_look_again: bool) -> bool {
        match answer.map(serde_json::from_str::<Progress>) {
            None => *self = Self::default(),
            Some(Ok(progress)) => {
                let (age, pending) = (self.age(&progress), progress.received > progress.replayed);
                let why = if !progress.connected {
                    "is cut off from its primary: look in its log for why"
                } else if progress.paused && pending {
                    "has its replay paused: call pg_wal_replay_resume() on it"
                } else if age.is_some_and(|age| age <= TOLERATED) {
                    self.lag = Lag::None;
                    return true;
                } else if may_look_again && !matches!(self.lag, Lag::Behind(_)) {
                    return false;
                } else {
                    "is over 5 s behind its primary: find what holds up its replay"
                };
                let why = format!("the Postgres standby {why}, or connect to the primary");
                self.lag = Lag::Behind(Behind::new(age, &why));
            }
            Some(Err(_)) if self.refused.is_some_and(|at| at.elapsed() < REFUSAL_STANDS) => {}
            Some(Err(_)) if may_look_again => return false,
            Some(Err(_)) => self.refuse(),
        }
        true
    }

    fn age(&mut self, progress: &Progress) -> Option<Duration> {
        let now = Instant::now();
        self.tells = true;
        if let Some(received) = progress.received.filter(|_| progress.connected) {
            if Some(received) <= progress.replayed {
                self.marks.clear();
            }
            let spaced = self.marks.back().is_none_or(|(at, _)| now - *at >= Duration::from_secs(1));
            if spaced && self.marks.len() < MOST_MARKS {
                self.marks.push_back((now, received));
            }
        }
        while let Some((at, _)) = self.marks.pop_front_if(|(_, received)| Some(*received) <= progress.replayed) {
            self.current_at = Some(at);
        }
        let commit_age = progress.commit_age.and_then(|age| Duration::try_from_secs_f64(age.max(0.0)).ok());
        self.current_at.map(|at| now - at).into_iter().chain(commit_age).min()
    }
}
