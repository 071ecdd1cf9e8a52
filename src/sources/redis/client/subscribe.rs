//! Listening to Redis channels, on a connection of its own.

use std::{sync::Weak, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{join_all, pending, select_ok},
    stream::{BoxStream, unfold},
};
use redis::{
    Msg, RedisError,
    aio::{PubSubSink, PubSubStream},
};
use tokio::time::{sleep, timeout};

use super::{Redis, connect::RESPONSE_TIMEOUT, describe, login::Lease, topology::Client};
use crate::{
    config::Topology,
    model::ReadError,
    sources::store::{
        CONNECT_TIMEOUT,
        notifications::{ListenError, Listener, Notifier, Refusal, Subscriptions},
    },
};

/// Without it, a connection that was silently dropped would pass for a quiet channel.
const PING_INTERVAL: Duration = Duration::from_secs(1);

type Messages = BoxStream<'static, Msg>;

impl Redis {
    /// The stream ends when the connection is lost or stops answering, and messages may then have been missed.
    pub async fn subscribe(&self, channels: &[String]) -> Result<Messages, ReadError> {
        let (messages, lease) = self.subscribe_once(channels).await?;
        let (store, channels) = (self.this.clone(), channels.to_vec());
        let follow = move |lease| successor(store.clone(), channels.clone(), lease).boxed();
        let next = follow(lease);
        let across_tokens = unfold((messages, next, follow), |(mut messages, mut next, follow)| async move {
            loop {
                tokio::select! {
                    biased;
                    message = messages.next() => return Some((message?, (messages, next, follow))),
                    (newer, lease) = &mut next => (messages, next) = (newer, follow(lease)),
                }
            }
        });
        Ok(across_tokens.boxed())
    }

    async fn subscribe_once(&self, channels: &[String]) -> Result<(Messages, Option<Lease>), ReadError> {
        let Subscriber(mut sink, messages, lease) = self.pubsub().await?;
        let subscribed = timeout(CONNECT_TIMEOUT, sink.subscribe(channels)).await.map_err(|_| self.silent())?;
        subscribed.map_err(|error| describe("cannot subscribe on", &self.endpoint, &error))?;
        let lost = async move {
            while let Ok(Ok(_)) = timeout(RESPONSE_TIMEOUT, sink.ping::<redis::Value>()).await {
                sleep(PING_INTERVAL).await;
            }
        };
        Ok((messages.take_until(lost).boxed(), lease))
    }

    /// None in a cluster, where each node announces only its own keys.
    pub fn keyspace_channels(&self, keys: &[String]) -> Vec<String> {
        let keys = keys.iter().filter(|_| !matches!(self.endpoint.topology, Topology::Cluster));
        keys.map(|key| format!("__keyspace@{}__:{key}", self.database())).collect()
    }

    async fn pubsub(&self) -> Result<Subscriber, ReadError> {
        let addresses = match self.client().await? {
            Client::Node { address, .. } => vec![address],
            // A cluster passes each published message to every node.
            Client::Cluster(_) => self.endpoint.addresses.clone(),
        };
        let (dialer, lease) = self.leased_dialer().await?;
        let dialer = &dialer;
        let open = |address| async move { dialer.pubsub(address).await }.boxed();
        let opened =
            timeout(CONNECT_TIMEOUT, select_ok(addresses.iter().map(open))).await.map_err(|_| self.silent())?;
        let (sink, messages) =
            opened.map_err(|error| describe("cannot subscribe on", &dialer.endpoint, &error))?.0.split();
        Ok(Subscriber(sink, messages, lease))
    }
}

/// The same subscription under the next Entra token. It stands before the old one ends, so it leaves no gap.
async fn successor(store: Weak<Redis>, channels: Vec<String>, lease: Option<Lease>) -> (Messages, Option<Lease>) {
    if let Some(lease) = lease {
        lease.replaced().await;
        while let Some(store) = store.upgrade() {
            if let Ok(subscribed) = store.subscribe_once(&channels).await {
                return subscribed;
            }
            sleep(PING_INTERVAL).await;
        }
    }
    pending().await
}

pub struct Subscriber(PubSubSink, PubSubStream, Option<Lease>);

impl Notifier for Redis {
    type Listener = Subscriber;

    fn subscriptions(&self) -> &Subscriptions {
        &self.subscriptions
    }

    async fn listener(&self) -> Result<Self::Listener, ListenError> {
        Ok(self.pubsub().await?)
    }
}

impl Listener for Subscriber {
    async fn change(&mut self, add: &[&String], remove: &[&String]) -> Result<Vec<Refusal>, ListenError> {
        if self.2.as_ref().is_some_and(Lease::is_replaced) {
            return Err(ListenError::OldLogin);
        }
        let failed = |error: &RedisError| {
            let (cause, text) = super::failure::describe(error);
            ReadError::without(cause, &format!("Redis: {text}"), None)
        };
        // A command for each channel: the ACL refuses a whole command, and the driver expects one reply to each.
        let send = |channel: &String, wanted| {
            let (mut sink, channel) = (self.0.clone(), channel.clone());
            async move { if wanted { sink.subscribe(channel).await } else { sink.unsubscribe(channel).await } }
        };
        let mut refusals = Vec::new();
        for (channel, reply) in add.iter().zip(join_all(add.iter().map(|channel| send(channel, true))).await) {
            match reply {
                Ok(()) => {}
                Err(error) if error.code().is_some() => refusals.push(((*channel).clone(), failed(&error))),
                Err(error) => return Err(failed(&error).into()),
            }
        }
        if join_all(remove.iter().map(|channel| send(channel, false))).await.iter().any(Result::is_err) {
            return Err(ListenError::CannotUnsubscribe);
        }
        match self.0.ping::<redis::Value>().await {
            Ok(_) => Ok(refusals),
            Err(error) if error.code().is_some() => Err(ListenError::Refused(failed(&error))),
            Err(error) => Err(failed(&error).into()),
        }
    }

    async fn next(&mut self) -> Option<String> {
        Some(self.1.next().await?.get_channel_name().to_owned())
    }
}
