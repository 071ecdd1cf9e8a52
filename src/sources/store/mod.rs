//! Connections to Postgres and Redis. Making a store does no I/O, so the service starts while one is down.

mod budget;
pub(super) mod entra;
pub(super) mod lag;
pub(super) mod notifications;
pub(super) mod shared;
pub(super) mod tls;

use std::{sync::Arc, time::Duration};

pub use budget::{Budget, Urgency, in_time};
pub use lag::{Behind, Lag};
pub use notifications::OnNotification;
pub use shared::{Cached, Shared};

use super::{
    postgres::client::{Postgres, Statement},
    redis::client::Redis,
};
use crate::{
    config::{Connection, Endpoint},
    model::ReadError,
};

/// One whole reading. It leaves room in a call's 5 s for the rest of the answer.
pub const READ_TIMEOUT: Duration = Duration::from_secs(4);
/// The most of one server process's time that reads of one sort take when no call waits for them.
pub const BACKGROUND_SHARE: f64 = 0.2;
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A failure to connect answers for this long, so that a thousand workloads do not each try a dead server.
pub(super) const FAILURE_STANDS: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub enum Store {
    Postgres(Arc<Postgres>),
    Redis(Arc<Redis>),
}

impl Store {
    /// The same connections, with every statement run within `budget` and charged to it.
    #[must_use]
    pub fn within(&self, budget: &Budget) -> Self {
        match self {
            Self::Postgres(store) => Self::Postgres(Arc::new(store.within(budget))),
            Self::Redis(store) => Self::Redis(Arc::new(store.within(budget))),
        }
    }

    /// Connects and logs in.
    pub async fn ping(&self) -> Result<(), ReadError> {
        let ping = async {
            match self {
                Self::Postgres(store) => {
                    store.rows::<u8>(&Statement::default().with_sql("SELECT '1'::text".to_owned())).await.map(drop)
                }
                Self::Redis(store) => store.one(&mut ::redis::cmd("PING")).await,
            }
        };
        in_time(ping).await
    }

    /// As of the latest read, so it is asked after one.
    pub fn lag(&self) -> Lag {
        match self {
            Self::Postgres(store) => store.lag(),
            Self::Redis(store) => store.lag(),
        }
    }

    /// Calls `callback`, for as long as it lives, whenever one of these Postgres channels is notified or one of these
    /// Redis keys changes. Any notification may be lost.
    pub fn listen_to(&self, names: Vec<String>, callback: &Arc<OnNotification>) {
        match self {
            Self::Postgres(store) => notifications::listen_to(store, names, callback),
            Self::Redis(store) => notifications::listen_to(store, store.keyspace_channels(&names), callback),
        }
    }

    pub fn new(connection: &Connection) -> Self {
        match &connection.endpoint {
            Endpoint::Postgres(endpoint) => Self::Postgres(Arc::new(Postgres::new(endpoint.clone(), connection))),
            Endpoint::Redis(endpoint) => Self::Redis(Redis::new(endpoint.clone(), connection)),
        }
    }
}
