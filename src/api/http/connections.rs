//! HTTP/1 on each connection, within the port's limits. `axum::serve` has no options for those.

use std::{convert::Infallible, sync::Arc};

use axum::Router;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tower::ServiceExt;

use crate::{
    api::listener::{Listener, Protocol, Throttle},
    engine::service::Tuning,
};

pub(super) async fn serve(tcp: TcpListener, router: Router, tuning: Tuning) -> Infallible {
    let mut listener = Listener::new(tcp, Protocol::Http, tuning.most_http_connections, tuning.most_silence);
    let most = tuning.most_header_bytes as usize;
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(tuning.most_silence).max_header_size(most).max_buf_size(most);
    let oversize = Arc::new(Throttle::default());
    loop {
        let socket = listener.accept().await;
        let (seat, asking, router, oversize) = (socket.seat(), socket.seat(), router.clone(), Arc::clone(&oversize));
        let answer = service_fn(move |request| {
            asking.establish();
            router.clone().oneshot(request)
        });
        let connection = builder.serve_connection(TokioIo::new(socket), answer);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                outcome = connection => if outcome.is_err_and(|error| error.is_parse_too_large()) && oversize.passes() {
                    tracing::warn!(bytes = most, "an HTTP header is too large: shorten it, or raise --max-header-bytes");
                },
                // hyper may leave the socket alone while it waits for an answer.
                () = seat.closed() => {}
            }
        });
    }
}
