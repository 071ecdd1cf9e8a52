//! One multiplexed client of Redis, made again whenever it fails.

mod batch;
mod clock;
mod connect;
mod cost;
mod failure;
mod login;
mod node;
mod payloads;
mod replica;
mod scan;
mod subscribe;
mod topology;

use std::{
    io,
    sync::{Arc, OnceLock, Weak},
};

pub use batch::{Batch, Replies, Slot};
use clock::Clock;
use connect::{Dialer, Guard};
use payloads::Payloads;
pub use payloads::{LARGE_PAYLOAD, PAYLOAD_BUDGET};
use redis::{Cmd, FromRedisValue, Pipeline, RedisError, Value};
pub use scan::glob_escaped;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use topology::Client;

use crate::{
    config::{Connection, PasswordSource, RedisEndpoint, Topology},
    model::{Cause, ReadError},
    sources::store::{Budget, FAILURE_STANDS, Shared, entra::Entra, notifications::Subscriptions},
};

/// A handle on one server, cluster or set of sentinels. Handles differ only in their budget.
pub struct Redis {
    link: Arc<Link>,
    budget: Budget,
}

impl std::ops::Deref for Redis {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.link
    }
}

/// What all handles of a store share.
pub struct Link {
    endpoint: RedisEndpoint,
    password: PasswordSource,
    entra: Option<Entra>,
    /// Closes connections as their Entra token is replaced.
    renewal: OnceLock<AbortOnDropHandle<()>>,
    /// The handle that the store was made with.
    this: Weak<Redis>,
    guard: Guard,
    state: Mutex<State>,
    payloads: Payloads,
    scans: scan::Scans,
    clock: Clock,
    replica: replica::Replica,
    subscriptions: Subscriptions,
    pub shared: Shared,
}

enum State {
    Closed,
    /// The token tells this client from the ones before and after it.
    Open(Client, Arc<()>),
    /// Those who queued behind a failed attempt, or come just after it, take its result.
    Failed(Instant, ReadError),
}

impl Redis {
    pub fn new(endpoint: RedisEndpoint, connection: &Connection) -> Arc<Self> {
        let link = |this: &Weak<Self>| Link {
            endpoint,
            password: connection.password.clone(),
            entra: Entra::of(connection),
            renewal: OnceLock::new(),
            this: this.clone(),
            guard: Guard(connection.guard.clone()),
            state: Mutex::new(State::Closed),
            payloads: Payloads::default(),
            scans: scan::Scans::default(),
            clock: Clock::default(),
            replica: replica::Replica::default(),
            subscriptions: Subscriptions::default(),
            shared: Shared::default(),
        };
        Arc::new_cyclic(|this| Self { link: Arc::new(link(this)), budget: Budget::default() })
    }

    pub fn within(&self, budget: &Budget) -> Self {
        Self { link: Arc::clone(&self.link), budget: budget.clone() }
    }

    pub fn database(&self) -> u16 {
        self.endpoint.database
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.endpoint.topology, Topology::Cluster)
    }

    /// One round trip. No reply may hold a payload: `fetch` is for those.
    pub async fn send(&self, mut batch: Batch) -> Result<Replies, ReadError> {
        if batch.0.is_empty() {
            return Ok(Replies(Vec::new()));
        }
        let time = self.clock.ask_if_old(&mut batch);
        // A cluster's client reads only primaries.
        let lag = (!self.is_cluster()).then(|| self.replica.ask_if_old(&mut batch)).flatten();
        let replies = Replies(self.in_time(self.send_or_reconnect(&batch.0)).await?);
        if let Some(asked) = time {
            // The commands that it rode along with have their own errors.
            let _ = self.clock.set(&asked, &replies);
        }
        if let Some(asked) = lag {
            self.hear_of_lag(&asked, &replies).await?;
        }
        Ok(replies)
    }

    /// As `send`, for one command.
    pub async fn one<T: FromRedisValue>(&self, command: &mut Cmd) -> Result<T, ReadError> {
        let mut batch = Batch::default();
        let slot = batch.add(command);
        self.send(batch).await?.get(slot)
    }

    /// Ends before the whole read does, to name the server.
    async fn in_time<T>(&self, work: impl Future<Output = Result<T, ReadError>>) -> Result<T, ReadError> {
        timeout_at(self.budget.deadline(), work).await.unwrap_or_else(|_| Err(self.silent()))
    }

    fn silent(&self) -> ReadError {
        describe("cannot read", &self.endpoint, &io::Error::from(io::ErrorKind::TimedOut).into())
    }

    async fn send_or_reconnect(&self, pipeline: &Pipeline) -> Result<Vec<Value>, ReadError> {
        let mut may_retry = true;
        loop {
            let (mut client, token) = self.client_with_token().await?;
            match client.send(pipeline).await {
                Ok(values) => return Ok(cost::charged(values, &self.budget)),
                Err(error) => {
                    self.close(&token).await;
                    // A server that restarted between two reads deserves a second try; one that is silent does not.
                    if !std::mem::take(&mut may_retry) || error.is_timeout() {
                        return Err(describe("cannot read", &self.endpoint, &error));
                    }
                }
            }
        }
    }

    /// A late failure of an old client leaves a newer one alone.
    async fn close(&self, failed: &Arc<()>) {
        let mut state = self.state.lock().await;
        if matches!(&*state, State::Open(_, token) if Arc::ptr_eq(token, failed)) {
            *state = State::Closed;
        }
    }

    async fn client(&self) -> Result<Client, ReadError> {
        Ok(self.client_with_token().await?.0)
    }

    async fn client_with_token(&self) -> Result<(Client, Arc<()>), ReadError> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        match &mut *state {
            State::Open(client, token) => {
                if client.is_current().await {
                    return Ok((client.clone(), Arc::clone(token)));
                }
            }
            State::Failed(at, error) if *at + FAILURE_STANDS > asked => return Err(error.clone()),
            State::Failed(..) | State::Closed => {}
        }
        *state = State::Closed;
        let dialer = self.dialer().await?;
        let opened = Box::pin(Client::open(&dialer))
            .await
            .map(|client| (client, Arc::default()))
            .map_err(|error| describe("cannot connect to", &dialer.endpoint, &error));
        *state = opened
            .clone()
            .map_or_else(|error| State::Failed(Instant::now(), error), |(client, token)| State::Open(client, token));
        opened
    }

    fn dialer_with_password(&self) -> Result<Dialer, ReadError> {
        let mut endpoint = self.endpoint.clone();
        endpoint.login.password = self
            .password
            .current()
            .map_err(|problem| ReadError::new(Cause::Denied, problem))?
            .or(endpoint.login.password);
        Ok(Dialer { endpoint, guard: self.guard.clone() })
    }
}

fn describe(doing: &str, endpoint: &RedisEndpoint, error: &RedisError) -> ReadError {
    // A TLS port hangs up on plain text without a word.
    let hung_up = endpoint.tls.is_none() && error.is_connection_dropped() && !error.is_connection_refusal();
    let hint =
        if hung_up { ", that it is not at maxclients, and if it needs TLS, start the URL with rediss://" } else { "" };
    let (cause, text) = failure::describe(error);
    let message = format!("{doing} Redis at {}: {text}{hint}", endpoint.addresses[0]);
    ReadError::without(cause, &message, endpoint.login.password.as_ref())
}
