//! An Entra token as a store's password.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use crate::{
    config::{Connection, StoreKind},
    model::{Cause, ReadError},
    platforms::azure::{Error, Token, TokenSource},
};

/// Ends before the read does, to name the cause.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Entra(pub Arc<TokenSource>);

impl Entra {
    pub fn of(connection: &Connection) -> Option<Self> {
        let scope = match connection.endpoint.kind() {
            StoreKind::Postgres => "https://ossrdbms-aad.database.windows.net/.default",
            StoreKind::Redis => "https://redis.azure.com/.default",
        };
        connection.auth.map(|credential| Self(TokenSource::new(credential, scope)))
    }

    pub async fn token(&self) -> Result<Token, ReadError> {
        match timeout(PATIENCE, self.0.get()).await.map_err(|_| self.late())? {
            Ok(token) => Ok(token),
            Err(Error::Unreachable(why)) => Err(self.error(Cause::Unreachable, &why)),
            Err(Error::Refused(why)) => Err(self.error(Cause::Denied, &why)),
        }
    }

    /// For a caller that cannot wait, and will try again.
    pub fn at_hand(&self) -> Result<Token, ReadError> {
        self.0.at_hand().ok_or_else(|| self.late())
    }

    fn late(&self) -> ReadError {
        self.error(Cause::Unreachable, "no token has come yet: check that the token endpoint is reachable")
    }

    pub fn error(&self, cause: Cause, why: &str) -> ReadError {
        ReadError::new(cause, format!("auth {}: {why}", self.0.credential().name()))
    }
}
