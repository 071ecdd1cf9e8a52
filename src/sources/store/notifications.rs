//! Notifications from a store, on one connection for all its workloads. They only make a probe come sooner.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, interval_at, sleep},
};

use super::in_time;
use crate::model::{Cause, ReadError};

/// Without a ping, a connection that was silently dropped would pass for a quiet channel.
const PING: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(2);
/// For a server that connects and will not listen, such as a standby or a pooler.
const RETRY_REFUSED: Duration = Duration::from_mins(1);

/// Channels that are subscribed to in one round trip.
const MOST_AT_ONCE: usize = 1000;

/// A channel that the server does not allow, and why.
pub type Refusal = (String, ReadError);

/// Called at each notification on a channel that it listens to.
pub type OnNotification = dyn Fn() + Send + Sync;

pub enum ListenError {
    Connection(ReadError),
    Refused(ReadError),
    /// A new connection drops the channels in its place.
    CannotUnsubscribe,
    /// Its token is soon to expire, and there is a newer one.
    OldLogin,
}

impl From<ReadError> for ListenError {
    fn from(error: ReadError) -> Self {
        Self::Connection(error)
    }
}

/// A store that can notify.
pub trait Notifier: Send + Sync + 'static {
    type Listener: Listener;

    fn subscriptions(&self) -> &Subscriptions;

    fn listener(&self) -> impl Future<Output = Result<Self::Listener, ListenError>> + Send;
}

pub trait Listener: Send {
    /// With nothing to add or remove, it still waits for an answer.
    fn change(
        &mut self,
        add: &[&String],
        remove: &[&String],
    ) -> impl Future<Output = Result<Vec<Refusal>, ListenError>> + Send;

    /// The channel of the next notification, or `None` once the connection is lost. Safe to cancel.
    fn next(&mut self) -> impl Future<Output = Option<String>> + Send;
}

#[derive(Default)]
pub struct Subscriptions {
    state: Mutex<State>,
    added: Notify,
}

#[derive(Default)]
struct State {
    by_channel: HashMap<String, Vec<Weak<OnNotification>>>,
    /// Channels that the listener has yet to see.
    new: Vec<String>,
    listening: bool,
}

pub fn listen_to(store: &Arc<impl Notifier>, channels: Vec<String>, callback: &Arc<OnNotification>) {
    if channels.is_empty() {
        return;
    }
    let State { by_channel, new, listening } = &mut *store.subscriptions().state.lock();
    for channel in channels {
        let callbacks = by_channel.entry(channel).or_insert_with_key(|channel| {
            new.push(channel.clone());
            Vec::new()
        });
        callbacks.push(Arc::downgrade(callback));
    }
    store.subscriptions().added.notify_one();
    if !std::mem::replace(listening, true) {
        tokio::spawn(keep_listening(Arc::clone(store)));
    }
}

impl State {
    fn drop_unused(&mut self) {
        self.new.clear();
        self.by_channel.retain(|_, callbacks| {
            callbacks.retain(|callback| callback.strong_count() > 0);
            !callbacks.is_empty()
        });
    }
}

impl Subscriptions {
    /// The channels to add to `asked`, and to remove from it. It takes a pass over all of them.
    fn differences(&self, asked: &HashSet<String>) -> (Vec<String>, Vec<String>) {
        let mut state = self.state.lock();
        state.drop_unused();
        let add = state.by_channel.keys().filter(|channel| !asked.contains(*channel));
        let remove = asked.iter().filter(|channel| !state.by_channel.contains_key(*channel));
        (add.cloned().collect(), remove.cloned().collect())
    }

    /// If this gives false, the next subscription starts a new listener.
    fn still_needed(&self) -> bool {
        let mut state = self.state.lock();
        state.drop_unused();
        state.listening = !state.by_channel.is_empty();
        state.listening
    }

    fn call_back(&self, channel: &str) {
        let callbacks = self.state.lock().by_channel.get(channel).cloned();
        for callback in callbacks.iter().flatten().filter_map(Weak::upgrade) {
            callback();
        }
    }
}

async fn keep_listening(store: Arc<impl Notifier>) {
    let mut reported = None;
    while store.subscriptions().still_needed() {
        let (error, pause) = match AssertUnwindSafe(listen(&*store, &mut reported)).catch_unwind().await {
            Ok(Ok(()) | Err(ListenError::CannotUnsubscribe | ListenError::OldLogin)) => continue,
            Ok(Err(ListenError::Connection(error))) => (error, RETRY),
            Ok(Err(ListenError::Refused(error))) => (error, RETRY_REFUSED),
            Err(_) => (ReadError::new(Cause::Internal, "the listener panicked, and starts again"), RETRY),
        };
        if reported.replace(error.clone()).as_ref() != Some(&error) {
            tracing::info!(%error, "no notifications for now, so streams only poll");
        }
        sleep(pause).await;
    }
}

/// Returns once no subscription is left.
async fn listen(store: &impl Notifier, reported: &mut Option<ReadError>) -> Result<(), ListenError> {
    let (subscriptions, mut asked, mut refused) = (store.subscriptions(), HashSet::new(), HashSet::new());
    let mut listener = in_time(store.listener()).await?;
    let [mut pings, mut retries] = [PING, RETRY_REFUSED].map(|period| interval_at(Instant::now() + period, period));
    let (mut add, mut remove) = subscriptions.differences(&asked);
    loop {
        asked.extend(add.iter().cloned());
        remove.retain(|channel| asked.remove(channel) && !refused.remove(channel));
        if asked.is_empty() {
            return Ok(());
        }
        for channels in Vec::from_iter(&add).chunks(MOST_AT_ONCE) {
            let refusals = in_time(listener.change(channels, &[])).await?;
            if let Some((channel, error)) = refusals.iter().find(|(channel, _)| !refused.contains(channel)) {
                tracing::info!(channel, %error, "no notifications on a channel, so its streams only poll");
            }
            for channel in channels {
                refused.remove(*channel);
            }
            refused.extend(refusals.into_iter().map(|(channel, _)| channel));
            // A job may have come while nobody listened.
            for channel in channels.iter().filter(|channel| !refused.contains(**channel)) {
                subscriptions.call_back(channel);
            }
        }
        if add.is_empty() || !remove.is_empty() {
            in_time(listener.change(&[], &Vec::from_iter(&remove))).await?;
        }
        *reported = None;
        (add, remove) = loop {
            tokio::select! {
                channel = listener.next() => {
                    let lost = || ReadError::new(Cause::Unreachable, "the connection was lost");
                    subscriptions.call_back(&channel.ok_or_else(lost)?);
                }
                () = subscriptions.added.notified() => {
                    break (std::mem::take(&mut subscriptions.state.lock().new), Vec::new());
                }
                _ = pings.tick() => break subscriptions.differences(&asked),
                _ = retries.tick() => break (refused.iter().cloned().collect(), Vec::new()),
            }
        };
    }
}

#[cfg(test)]
mod tests;
