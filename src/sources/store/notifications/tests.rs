//! The listener's own bookkeeping, on a paused clock.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;

/// Its first listener panics.
#[derive(Default)]
struct Store {
    subscriptions: Subscriptions,
    listeners: AtomicUsize,
    subscribed: Arc<AtomicUsize>,
}

impl Notifier for Store {
    type Listener = Arc<AtomicUsize>;

    fn subscriptions(&self) -> &Subscriptions {
        &self.subscriptions
    }

    async fn listener(&self) -> Result<Self::Listener, ListenError> {
        sleep(Duration::from_millis(20)).await;
        assert!(self.listeners.fetch_add(1, Relaxed) > 0, "as planned");
        Ok(Arc::clone(&self.subscribed))
    }
}

impl Listener for Arc<AtomicUsize> {
    async fn change(&mut self, add: &[&String], _: &[&String]) -> Result<Vec<Refusal>, ListenError> {
        sleep(Duration::from_millis(20)).await;
        self.fetch_add(add.len(), Relaxed);
        Ok(Vec::new())
    }

    async fn next(&mut self) -> Option<String> {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_panics_starts_again_and_subscribes_to_each_channel_once() {
    let (store, calls) = (Arc::<Store>::default(), Arc::<AtomicUsize>::default());
    let counter = Arc::clone(&calls);
    let callback: Arc<OnNotification> = Arc::new(move || _ = counter.fetch_add(1, Relaxed));
    for workload in 0..2000 {
        listen_to(&store, (0..19).map(|key| format!("{workload}:{key}")).collect(), &callback);
        sleep(Duration::from_millis(2)).await;
    }
    sleep(PING * 2).await;
    assert_eq!([&store.listeners, &store.subscribed, &calls].map(|count| count.load(Relaxed)), [2, 38_000, 38_000]);
}
