//! A Postgres store, which only ever reads. Statements wait in one queue, and share round trips.

mod connect;
mod failure;
mod history;
mod libpq;
mod listen;
mod pool;
mod standby;
mod statement;
mod transaction;
mod tunnel;
mod user_query;
mod waiting;

use std::sync::Arc;

use pool::Pool;
use serde::de::DeserializeOwned;
pub use statement::{Bind, Statement};
pub use user_query::UserQuery;

use crate::{
    config::{Connection, PostgresEndpoint},
    model::{Cause, ReadError},
    sources::store::{Budget, Lag, Shared, notifications::Subscriptions},
};

#[derive(Clone)]
pub struct Postgres {
    pool: Arc<Pool>,
    subscriptions: Arc<Subscriptions>,
    pub shared: Arc<Shared>,
    budget: Budget,
}

impl Postgres {
    pub fn new(endpoint: PostgresEndpoint, connection: &Connection) -> Self {
        Self {
            pool: Arc::new(Pool::new(endpoint, connection)),
            subscriptions: Arc::default(),
            shared: Arc::default(),
            budget: Budget::default(),
        }
    }

    pub fn within(&self, budget: &Budget) -> Self {
        Self { budget: budget.clone(), ..self.clone() }
    }

    pub fn lag(&self) -> Lag {
        self.pool.standby.lag()
    }

    /// Runs one statement in a read-only transaction. Each row is JSON text, so no column type needs decoding.
    pub async fn rows<T: DeserializeOwned>(&self, statement: &Statement) -> Result<Vec<T>, ReadError> {
        let rows = self.pool.run(statement, &self.budget).await?;
        rows.iter()
            .map(|row| {
                serde_json::from_str(row).map_err(|error| {
                    ReadError::new(Cause::Internal, format!("unexpected reply from Postgres: {error}"))
                })
            })
            .collect()
    }

    /// The same, for a statement that always gives one row.
    pub async fn row<T: DeserializeOwned>(&self, statement: &Statement) -> Result<T, ReadError> {
        let row = self.rows(statement).await?.pop();
        row.ok_or_else(|| ReadError::new(Cause::Internal, "unexpected reply from Postgres: no row"))
    }

    /// Whether the statement would read a whole table even with the planner steered to indexes.
    pub async fn scans_a_table(&self, statement: &Statement) -> Result<bool, ReadError> {
        let explain =
            Statement { sql: format!("EXPLAIN {}", statement.sql), prefer_indexes: true, ..statement.clone() };
        Ok(self.pool.run(&explain, &self.budget).await?.iter().any(|line| line.contains("Seq Scan")))
    }
}
