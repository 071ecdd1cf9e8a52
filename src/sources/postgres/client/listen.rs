//! LISTEN, on a connection beside the pool.

use sqlx::{
    Executor,
    postgres::{PgListener, PgPoolOptions},
};

use super::{Postgres, connect, failure};
use crate::{
    model::ReadError,
    sources::store::{
        CONNECT_TIMEOUT,
        notifications::{ListenError, Listener, Notifier, Refusal, Subscriptions},
    },
};

/// Each takes a round trip, so a new connection is quicker than more.
const MOST_UNLISTENS: usize = 10;

impl Notifier for Postgres {
    type Listener = PgListener;

    fn subscriptions(&self) -> &Subscriptions {
        &self.subscriptions
    }

    async fn listener(&self) -> Result<PgListener, ListenError> {
        let endpoint = self.pool.current_endpoint()?;
        let pooled = || {
            ListenError::Refused(ReadError::mismatch(format!(
                "Postgres at {} is behind a connection pooler",
                endpoint.hosts
            )))
        };
        let failed = |error: sqlx::Error| match error.as_database_error() {
            Some(refusal) if refusal.message().contains("startup parameter") => pooled(),
            _ => connect::refused(&endpoint, &error).into(),
        };
        // Through a pooler, LISTEN would stay on a session that others go on to use. A pooler refuses this setting
        // or drops it, and a session of our own has it.
        let options =
            connect::options_of_a_fit(&endpoint, self.pool.inline).await?.options([("jobweir.listener", "on")]);
        // sqlx has no listener without a pool of its own.
        let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(CONNECT_TIMEOUT);
        let pool = pool.max_lifetime(None).idle_timeout(None).connect_lazy_with(options);
        let ours = pool.fetch_optional("SELECT WHERE current_setting('jobweir.listener', true) = 'on'").await;
        ours.map_err(failed)?.ok_or_else(pooled)?;
        let mut listener = PgListener::connect_with(&pool).await.map_err(failed)?;
        listener.eager_reconnect(false);
        Ok(listener)
    }
}

impl Listener for PgListener {
    async fn change(&mut self, add: &[&String], remove: &[&String]) -> Result<Vec<Refusal>, ListenError> {
        if remove.len() > MOST_UNLISTENS {
            return Err(ListenError::CannotUnsubscribe);
        }
        let lost = |error: sqlx::Error| {
            let cause = ReadError::without(failure::cause(&error), &format!("Postgres: {error}"), None);
            if failure::ended_session(&error) { ListenError::Connection(cause) } else { ListenError::Refused(cause) }
        };
        for channel in remove {
            self.unlisten(channel).await.map_err(lost)?;
        }
        if add.is_empty() {
            return self.execute("").await.map(|_| Vec::new()).map_err(lost);
        }
        self.listen_all(add.iter().map(|channel| channel.as_str()).collect::<Vec<_>>()).await.map_err(lost)?;
        Ok(Vec::new())
    }

    async fn next(&mut self) -> Option<String> {
        Some(self.try_recv().await.ok()??.channel().to_owned())
    }
}
