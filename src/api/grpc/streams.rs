//! What the streaming calls send, and when they end.

use std::{sync::Arc, time::Duration};

use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{proto::IsActiveResponse, rpc};
use crate::{
    engine::{
        catalog::Error,
        service::{Subscription, Trigger},
    },
    model::Target,
};

/// Container Apps cuts a stream at 240 s. After a clean end KEDA is back in 2 s; after an error it backs off to 60.
const LIFETIME: Duration = Duration::from_secs(210);
/// KEDA drops a `true` that arrives before the HPA exists, so it is repeated. Each costs KEDA a write to the API
/// server, so each pause is this many times the last.
const FIRST_PAUSE: Duration = Duration::from_secs(4);
const PAUSE_GROWTH: u32 = 3;

pub(super) type Pushed<T> = BoxStream<'static, Result<T, Status>>;

/// A stream's trigger, at first and after each reload. An error ends the stream.
pub(super) type Triggers = BoxStream<'static, Result<Trigger, Error>>;

pub(super) struct Streams {
    places: Arc<Semaphore>,
    most: usize,
    stop: CancellationToken,
}

impl Streams {
    pub fn new(most: usize, stop: CancellationToken) -> Self {
        Self { places: Arc::new(Semaphore::new(most)), most, stop }
    }

    /// Stays open after the last item, and ends with OK at `stop` or after `LIFETIME`.
    pub fn open<T: Send + 'static, S: Stream<Item = Result<T, Error>> + Send + 'static>(
        &self,
        items: impl FnOnce() -> Result<S, Error>,
    ) -> Result<Pushed<T>, Error> {
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            Error::Exhausted(format!("{} streams are open already: raise --max-streams, or add replicas", self.most))
        })?;
        let stop = self.stop.clone();
        let end = async move {
            let _ = timeout(LIFETIME, stop.cancelled()).await;
            drop(place);
        };
        Ok(items()?.chain(stream::pending()).take_until(end).map_err(|error| rpc::status(&error)).boxed())
    }
}

/// The present state, then each change. While the store cannot be read it says nothing.
pub(super) fn activity(triggers: Triggers) -> impl Stream<Item = Result<IsActiveResponse, Error>> {
    let start = Activity { triggers, subscription: None, sent: None, pause: FIRST_PAUSE };
    stream::unfold(start, |mut activity| async move { Some((activity.next().await?, activity)) })
}

struct Activity {
    triggers: Triggers,
    subscription: Option<Subscription>,
    sent: Option<(bool, Instant)>,
    pause: Duration,
}

impl Activity {
    async fn next(&mut self) -> Option<Result<IsActiveResponse, Error>> {
        loop {
            let changed = async {
                let activity = &mut self.subscription.as_mut()?.activity;
                activity.changed().await.ok().map(|()| *activity.borrow_and_update())
            };
            tokio::select! {
                biased;
                trigger = self.triggers.next() => match trigger? {
                    // The new one first, so that a workload that has stayed is never without a stream.
                    Ok(trigger) => self.subscription = Some(trigger.workload.subscribe()),
                    Err(error) => return Some(Err(error)),
                },
                Some(active) = changed => {
                    let is_new = self.sent.is_none_or(|(was, _)| was != active);
                    if is_new || self.sent.is_some_and(|(_, at)| active && at.elapsed() >= self.pause) {
                        self.pause = if is_new { FIRST_PAUSE } else { self.pause * PAUSE_GROWTH };
                        self.sent = Some((active, Instant::now()));
                        return Some(Ok(IsActiveResponse { result: active }));
                    }
                }
            }
        }
    }
}

/// The present target, then each change.
pub(super) fn targets(triggers: Triggers) -> impl Stream<Item = Result<Target, Error>> {
    let mut sent = None;
    triggers
        .map_ok(|trigger| trigger.policy.target)
        .try_filter(move |target| std::future::ready(sent.replace(*target) != Some(*target)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stream_stays_open_and_ends_cleanly_before_four_minutes() {
        let start = Instant::now();
        let items: Vec<_> =
            Streams::new(1, CancellationToken::new()).open(|| Ok(stream::iter([Ok(1)]))).unwrap().collect().await;
        assert!(matches!(items[..], [Ok(1)]));
        assert!((180..240).contains(&start.elapsed().as_secs()));
    }
}
