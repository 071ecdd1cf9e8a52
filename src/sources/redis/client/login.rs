//! The login of each new connection, and the end of those whose Entra token has been replaced.
//!
//! Azure hangs up when a connection's token expires. `AUTH` is not allowed on a subscribed connection, and the cluster
//! client would go on reconnecting with the old token, so connections are replaced rather than logged in again.

use std::sync::Weak;

use tokio_util::task::AbortOnDropHandle;

use super::{Redis, State, connect::Dialer};
use crate::{
    model::{Cause, ReadError},
    platforms::azure::Token,
    sources::store::entra::Entra,
};

/// The token that a connection logged in with.
pub(super) struct Lease(Entra, Token);

impl Lease {
    pub fn is_replaced(&self) -> bool {
        self.0.at_hand().is_ok_and(|token| !token.is(&self.1))
    }

    pub async fn replaced(&self) -> Token {
        self.0.0.after(&self.1).await
    }
}

impl Redis {
    pub(super) async fn dialer(&self) -> Result<Dialer, ReadError> {
        Ok(self.leased_dialer().await?.0)
    }

    pub(super) async fn leased_dialer(&self) -> Result<(Dialer, Option<Lease>), ReadError> {
        let mut dialer = self.dialer_with_password()?;
        let Some(entra) = &self.entra else { return Ok((dialer, None)) };
        let (token, login) = (entra.token().await?, &mut dialer.endpoint.login);
        let nameless = || entra.error(Cause::Denied, "the token has no oid claim: name the user in the URL");
        let named = login.user.take().filter(|user| !user.is_empty());
        login.user = Some(named.or_else(|| token.object_id()).ok_or_else(nameless)?);
        login.password = Some(token.secret.clone());
        let lease = || Lease(entra.clone(), token.clone());
        self.renewal.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(retire(self.this.clone(), lease()))));
        Ok((dialer, Some(lease())))
    }
}

/// Commands that are under way keep their connection until they end. Subscriptions see to their own.
async fn retire(store: Weak<Redis>, mut lease: Lease) {
    loop {
        lease.1 = lease.replaced().await;
        let Some(store) = store.upgrade() else { return };
        *store.state.lock().await = State::Closed;
        store.payloads.close().await;
    }
}
