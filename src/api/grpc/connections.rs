//! Joins the listener to tonic.

use std::{io, sync::Arc};

use axum::http::Request;
use futures_util::{Stream, stream};
use tonic::transport::server::{Connected, TlsConnectInfo};

use crate::api::listener::{Listener, Seat, Socket};

impl Connected for Socket {
    type ConnectInfo = Arc<Seat>;

    fn connect_info(&self) -> Arc<Seat> {
        self.seat()
    }
}

pub(super) fn incoming(listener: Listener) -> impl Stream<Item = io::Result<Socket>> {
    stream::unfold(listener, |mut listener| async move { Some((Ok(listener.accept().await), listener)) })
}

/// A channel is established by its first call.
pub(super) fn establish<B>(request: Request<B>) -> Request<B> {
    let extensions = request.extensions();
    let under_tls = || extensions.get::<TlsConnectInfo<Arc<Seat>>>().map(TlsConnectInfo::get_ref);
    if let Some(seat) = extensions.get::<Arc<Seat>>().or_else(under_tls) {
        seat.establish();
    }
    request
}
