//! Joins the listener to tonic.

use std::{io, sync::Arc};

use axum::http::Request;
use futures_util::{Stream, stream};
use tonic::transport::server::{Connected, TlsConnectInfo};

use crate::api::listener::{ConnectionPermit, Listener, Socket};

impl Connected for Socket {
    type ConnectInfo = Arc<ConnectionPermit>;

    fn connect_info(&self) -> Arc<ConnectionPermit> {
        self.seat()
    }
}

pub(super) fn incoming(listener: Listener) -> impl Stream<Item = io::Result<Socket>> {
    stream::unfold(listener, |mut listener| async move { Some((Ok(listener.accept().await), listener)) })
}

/// A channel is established by its first call.
pub(super) fn establish<B>(request: Request<B>) -> Request<B> {
    let extensions = request.extensions();
    let under_tls = || extensions.get::<TlsConnectInfo<Arc<ConnectionPermit>>>().map(TlsConnectInfo::get_ref);
    if let Some(seat) = extensions.get::<Arc<ConnectionPermit>>().or_else(under_tls) {
        seat.establish();
    }
    request
}
