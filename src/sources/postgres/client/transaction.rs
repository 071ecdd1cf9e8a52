//! A batch of statements in one read-only transaction, which the server gives up before we do.
//!
//! jobweir's own statements travel as one message of the simple protocol. A user's query goes alone by the extended
//! protocol, which takes no second statement. Neither leaves anything in the session, which transaction pooling needs.

use std::{collections::HashSet, time::Duration};

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Either, Executor, PgConnection, Row, postgres::PgRow};
use tokio::time::{Instant, timeout_at};

use super::{failure, standby::Standby, waiting::Request};

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(3);
/// For each statement that does not have its full time. A whole batch of them has twice this.
pub(super) const SHORT_TRY: Duration = Duration::from_millis(200);
/// A connection that takes longer to begin or end a transaction is taken for dead.
const ROUND_TRIP: Duration = Duration::from_millis(1500);
/// For the server's own timeout to reach us.
const MARGIN: Duration = Duration::from_millis(300);
/// A lock that is held for longer is seldom let go within the rest of the time.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

const PREFER_INDEXES: &str = "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; \
                              SET LOCAL max_parallel_workers_per_gather = 0";
/// SQL for the seconds since the server received the current message.
pub(super) const ELAPSED: &str = "date_part('epoch', clock_timestamp() - statement_timestamp())";

/// One statement of a message.
#[derive(Clone, Default)]
pub(super) enum Step {
    /// Before the first statement has ended. A message that the server cannot parse fails here.
    #[default]
    Begin,
    /// Takes a table's lock ahead of the request that needs it, so that the wait is told apart from the work.
    Lock(String),
    /// Reads the server's clock, and gives the next statement no more than is left of the batch's time.
    Clock,
    /// Asks whether the server is a standby, and how far behind.
    Lag,
    Request,
    Other,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// The rows and the server's time, for the first so many requests.
    pub done: Vec<(Vec<String>, Duration)>,
    /// The last step that was begun.
    pub step: Step,
    /// The time that the server allowed it.
    pub allowed: Duration,
    /// Without one, requests that are not done met with silence.
    pub error: Option<sqlx::Error>,
    /// Whether the connection can serve again.
    pub usable: bool,
    lag: Option<PgRow>,
}

/// A `long` batch is one request. With `check`, that begins with a round trip, to find a dead connection in time.
pub(super) async fn run(
    connection: &mut PgConnection,
    requests: &[Request],
    long: bool,
    check: bool,
    standby: &Standby,
) -> Outcome {
    let (first, now) = (&requests[0], Instant::now());
    let (each, whole, end) = if long {
        let allowed = STATEMENT_TIMEOUT.min((first.deadline - now).saturating_sub(MARGIN));
        (allowed, allowed, first.deadline)
    } else {
        (SHORT_TRY, SHORT_TRY * 2, now + SHORT_TRY * 2 + ROUND_TRIP)
    };
    // Zero would mean no limit.
    let [statement_ms, lock_ms] = [each, LOCK_TIMEOUT.min(each / 2)].map(|time| time.as_millis().max(1));
    let planner = if first.prefer_indexes { PREFER_INDEXES } else { "" };
    let begin = format!(
        "BEGIN READ ONLY; SET LOCAL statement_timeout = {statement_ms}; SET LOCAL lock_timeout = {lock_ms}{planner}"
    );
    let mut outcome = Outcome { allowed: each, ..Outcome::default() };
    let question = standby.question();
    let work = async {
        let mut begin = Some(begin);
        if let Some(begin) = begin.take_if(|_| first.from_user || (long && check)) {
            let begin = if first.from_user { format!("{begin}; {question}") } else { begin };
            let Ok(reply) = timeout_at(now + ROUND_TRIP, connection.fetch_all(AssertSqlSafe(begin))).await else {
                return Ok(false);
            };
            outcome.lag = reply?.pop();
        }
        if first.from_user {
            outcome.step = Step::Request;
            let query = sqlx::query(AssertSqlSafe(first.sql.as_str())).persistent(false);
            let rows = query.fetch_all(&mut *connection).await?;
            let took = rows.last().map(|row| seconds(row, 1)).unwrap_or_default();
            outcome.done.push((rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?, took));
        } else {
            receive(connection, message(begin.as_deref(), question, requests, each, whole), whole, &mut outcome)
                .await?;
        }
        Ok(true)
    };
    let result: Result<bool, sqlx::Error> = timeout_at(end, work).await.unwrap_or(Ok(false));
    outcome.usable = match &result {
        Ok(false) => false,
        Ok(true) if !first.from_user => true,
        Err(error) if failure::ended_session(error) => false,
        _ => matches!(timeout_at(Instant::now() + ROUND_TRIP, connection.execute("ROLLBACK")).await, Ok(Ok(_))),
    };
    match outcome.lag.take() {
        Some(answer) if outcome.usable => {
            outcome.usable = standby.hear(answer, connection).await;
            // Rows of unknown age are no answer.
            outcome.done.retain(|_| outcome.usable);
        }
        None if result.is_err() && outcome.usable => standby.unanswered(),
        _ => {}
    }
    Outcome { error: result.err(), ..outcome }
}

fn message(
    begin: Option<&str>,
    question: &str,
    requests: &[Request],
    each: Duration,
    whole: Duration,
) -> (String, Vec<Step>) {
    let clock = format!(
        "SELECT {ELAPSED}, set_config('statement_timeout', least({}, greatest(1, {} - 1000 * {ELAPSED}))::int::text, true)",
        each.as_millis().max(1),
        whole.as_millis(),
    );
    let (mut sql, mut steps, mut locked) = (String::new(), Vec::new(), HashSet::new());
    let mut add = |step, text: &str| {
        sql.extend([text, "; "]);
        steps.push(step);
    };
    for setting in begin.into_iter().flat_map(|begin| begin.split("; ")) {
        add(Step::Other, setting);
    }
    add(Step::Lag, question);
    for (index, request) in requests.iter().enumerate() {
        let before = locked.len();
        for relation in request.relations.iter().filter(|relation| locked.insert(*relation)) {
            // LOCK TABLE would need a grant on the whole table, and lock each partition.
            add(Step::Lock(relation.clone()), &format!("SELECT FROM ONLY {relation} WHERE false"));
        }
        if index == 0 || locked.len() > before {
            add(Step::Clock, &clock);
        }
        add(Step::Request, &request.sql);
        add(Step::Clock, &clock);
    }
    add(Step::Other, "ROLLBACK");
    (sql, steps)
}

async fn receive(
    connection: &mut PgConnection,
    (sql, steps): (String, Vec<Step>),
    whole: Duration,
    outcome: &mut Outcome,
) -> Result<(), sqlx::Error> {
    let mut replies = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_many(connection);
    let (mut at, mut rows, mut clock) = (0_usize, Vec::new(), Duration::ZERO);
    while let Some(reply) = replies.try_next().await? {
        match (reply, steps.get(at)) {
            (Either::Right(row), Some(Step::Clock)) => {
                let before = std::mem::replace(&mut clock, seconds(&row, 0));
                outcome.allowed = outcome.allowed.min(whole.saturating_sub(clock));
                if let (Some(Step::Request), Some((_, took))) = (steps.get(at.wrapping_sub(1)), outcome.done.last_mut())
                {
                    *took = clock.saturating_sub(before);
                }
            }
            (Either::Right(row), Some(Step::Lag)) => outcome.lag = Some(row),
            (Either::Right(row), _) => rows.push(row.try_get(0)?),
            (Either::Left(_), step) => {
                if let Some(Step::Request) = step {
                    outcome.done.push((std::mem::take(&mut rows), Duration::ZERO));
                }
                at += 1;
                outcome.step = steps.get(at).cloned().unwrap_or(Step::Other);
            }
        }
    }
    Ok(())
}

fn seconds(row: &PgRow, column: usize) -> Duration {
    Duration::try_from_secs_f64(row.try_get(column).unwrap_or(0.0)).unwrap_or_default()
}
