//! Opens connections as they are needed, gives each free one the next batch, and hands out the results.
//!
//! sqlx's own pool is not used: it reports a refused connection as a timeout, without the cause.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use sqlx::PgConnection;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::{
    Statement, connect, failure,
    standby::Standby,
    transaction,
    transaction::{Outcome, SHORT_TRY, Step},
    waiting::{Claim, Request, Waiting},
};
use crate::{
    config::{Connection, PasswordSource, PostgresEndpoint},
    model::{Cause, ReadError},
    sources::store::{Budget, FAILURE_STANDS, entra::Entra},
};

/// With less of a read's time left than this, no statement is begun.
const LAST_START: Duration = Duration::from_millis(500);
/// A connection that has been idle for longer may have been dropped without a word.
const KNOWN_ALIVE: Duration = Duration::from_secs(5);

pub(super) struct Pool {
    endpoint: PostgresEndpoint,
    pub inline: bool,
    password: PasswordSource,
    entra: Option<Entra>,
    pub standby: Standby,
    size: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: Waiting,
    idle: Vec<Session>,
    busy: usize,
    /// One at a time: of two that ask for a role's last connection together, the server may refuse both.
    connecting: bool,
    refusal: Option<(Instant, ReadError)>,
}

struct Session {
    connection: PgConnection,
    used: Option<Instant>,
}

impl Pool {
    pub fn new(endpoint: PostgresEndpoint, connection: &Connection) -> Self {
        Self {
            endpoint,
            inline: connection.guard.is_some(),
            password: connection.password.clone(),
            entra: Entra::of(connection),
            standby: Standby::default(),
            size: connection.pool_size,
            state: Mutex::new(State { waiting: Waiting::new(connection.pool_size), ..State::default() }),
        }
    }

    pub fn current_endpoint(&self) -> Result<PostgresEndpoint, ReadError> {
        let mut endpoint = self.endpoint.clone();
        endpoint.password =
            self.password.current().map_err(|why| ReadError::new(Cause::Denied, why))?.or(endpoint.password);
        if let Some(entra) = &self.entra {
            endpoint.password = Some(entra.at_hand()?.secret);
        }
        Ok(endpoint)
    }

    pub async fn run(self: &Arc<Self>, statement: &Statement, budget: &Budget) -> Result<Vec<String>, ReadError> {
        let (sender, mut reply) = oneshot::channel();
        let request = Request::new(statement, budget, sender)?;
        let deadline = request.deadline;
        let place = self.change(|state| state.waiting.add(request));
        let mut answer = timeout_at(deadline - LAST_START, &mut reply).await;
        if answer.is_err() {
            self.change(|state| state.waiting.remove(place).map(|request| self.give_up(&state.waiting, request)));
            answer = timeout_at(deadline, reply).await;
        }
        let (rows, cost) = answer.map_err(|_| self.silent())?.map_err(|_| crashed())?;
        budget.charge(cost);
        rows
    }

    /// Makes a change, and starts whatever can start after it.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let result = change(state);
        while let Some(session) = state.idle.pop() {
            let Some((requests, claim)) = state.waiting.take() else {
                state.idle.push(session);
                return result;
            };
            state.busy += 1;
            tokio::spawn(Arc::clone(self).send(session, requests, claim));
        }
        match state.refusal.as_ref().filter(|(at, _)| at.elapsed() < FAILURE_STANDS) {
            Some((_, error)) if state.busy == 0 => state.waiting.fail(error, |_| true),
            None if !state.connecting && state.busy < self.size && state.waiting.has_work() => {
                state.connecting = true;
                tokio::spawn(Arc::clone(self).open());
            }
            // A server that has no connection to spare still serves those that it has given us.
            _ => {}
        }
        result
    }

    async fn open(self: Arc<Self>) {
        let opening = async {
            if let Some(entra) = &self.entra {
                entra.token().await?;
            }
            connect::connect(&self.current_endpoint()?, self.inline).await
        };
        let opened = AssertUnwindSafe(Box::pin(opening)).catch_unwind().await.unwrap_or_else(|_| Err(crashed()));
        self.change(|state| {
            state.connecting = false;
            match opened {
                Ok(connection) => state.idle.push(Session { connection, used: None }),
                Err(error) => state.refusal = Some((Instant::now(), error)),
            }
        });
    }

    async fn send(self: Arc<Self>, Session { mut connection, used }: Session, requests: Vec<Request>, claim: Claim) {
        let check = used.is_some_and(|at| at.elapsed() > KNOWN_ALIVE);
        let running = transaction::run(&mut connection, &requests, claim.long, check, &self.standby);
        let outcome = AssertUnwindSafe(running).catch_unwind().await.unwrap_or_default();
        self.change(|state| {
            state.busy -= 1;
            state.waiting.release(&claim);
            if outcome.usable {
                state.idle.push(Session { connection, used: Some(Instant::now()) });
            } else {
                // What ended or silenced this one has most likely done the same to the idle ones.
                state.idle.clear();
            }
            self.settle(&mut state.waiting, requests, outcome, claim.long, used.is_some());
        });
    }

    /// Answers each request, or puts it back for another try.
    fn settle(&self, waiting: &mut Waiting, requests: Vec<Request>, outcome: Outcome, long: bool, reused: bool) {
        let mut requests = requests.into_iter();
        for ((rows, took), mut request) in outcome.done.into_iter().zip(requests.by_ref()) {
            waiting.history.note_unlocked(&request.relations);
            waiting.history.note_cost(&request, took, None);
            request.cost += took;
            request.answer(Ok(rows));
        }
        let Some(mut first) = requests.next() else { return };
        let mut rest: Vec<_> = requests.collect();
        let error = outcome.error.map_or_else(
            || self.silent(),
            |error| self.error(failure::cause(&error), &format!("Postgres: {}", failure::describe(&error))),
        );
        let cut_short = matches!(error.cause, Cause::Timeout | Cause::Locked);
        let try_again = match &outcome.step {
            _ if !outcome.usable => {
                rest.extract_if(.., |_| !reused).for_each(|request| request.answer(Err(error.clone())));
                reused
            }
            Step::Begin => {
                for request in rest.iter_mut().chain([&mut first]) {
                    request.alone = true;
                }
                !rest.is_empty()
            }
            Step::Lock(relation) => {
                if error.cause == Cause::Locked {
                    waiting.history.note_lock(relation, &error);
                }
                let conclusive = long || !cut_short;
                let concerned = |request: &Request| conclusive && request.relations.contains(relation);
                waiting.fail(&error, concerned);
                rest.extract_if(.., |request| concerned(request))
                    .for_each(|request| request.answer(Err(error.clone())));
                !conclusive
            }
            Step::Request if cut_short => {
                let locked = error.cause == Cause::Locked;
                first.cost += if locked { Duration::ZERO } else { outcome.allowed };
                let took = if locked || long { outcome.allowed.max(SHORT_TRY) } else { outcome.allowed };
                waiting.history.note_cost(&first, took, Some(&error));
                !long
            }
            Step::Request | Step::Clock | Step::Lag | Step::Other => cut_short && !long,
        };
        let in_time = |request: &Request| Instant::now() + LAST_START < request.deadline;
        if try_again && in_time(&first) {
            waiting.put_back(first);
        } else {
            first.answer(Err(error));
        }
        for request in rest {
            if in_time(&request) { waiting.put_back(request) } else { self.give_up(waiting, request) }
        }
    }

    fn give_up(&self, waiting: &Waiting, request: Request) {
        let error = waiting.history.obstacle(&request).unwrap_or_else(|| {
            let message = format!(
                "Postgres at {} gave no answer in time, with every connection in use: check that it is up, reachable \
                 and not overloaded, or raise poolSize",
                self.endpoint.hosts
            );
            self.error(Cause::Overloaded, &message)
        });
        request.answer(Err(error));
    }

    fn silent(&self) -> ReadError {
        let mend = "check that it is up, reachable and not overloaded";
        self.error(Cause::Timeout, &format!("Postgres at {} gave no answer in time: {mend}", self.endpoint.hosts))
    }

    fn error(&self, cause: Cause, message: &str) -> ReadError {
        ReadError::without(cause, message, self.endpoint.password.as_ref())
    }
}

fn crashed() -> ReadError {
    ReadError::new(Cause::Internal, "a Postgres connection's task failed: report this with jobweir's log")
}
