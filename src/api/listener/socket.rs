//! An accepted connection, which fails once it is displaced or has been silent for too long.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Fuse, FusedFuture},
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

/// A connection's place on its port.
pub struct ConnectionPermit {
    established: AtomicBool,
    active: Mutex<Instant>,
    closed: CancellationToken,
}

impl ConnectionPermit {
    /// The connection has sent a request's whole header.
    pub fn establish(&self) {
        self.established.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_established(&self) -> bool {
        self.established.load(Ordering::Relaxed)
    }

    pub(super) fn last_active(&self) -> Instant {
        *self.active.lock()
    }

    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    async fn end(self: Arc<Self>, silence: Duration) {
        let silent = async {
            while self.last_active().elapsed() < silence {
                sleep_until(self.last_active() + silence).await;
            }
        };
        self.closed.run_until_cancelled(silent).await;
    }
}

pub struct Socket {
    stream: TcpStream,
    seat: Arc<ConnectionPermit>,
    end: Fuse<BoxFuture<'static, ()>>,
    _file: OwnedSemaphorePermit,
}

impl Socket {
    /// How reads and writes fail when it is jobweir that ends the connection.
    pub const ENDED: io::ErrorKind = io::ErrorKind::ConnectionAborted;

    pub(super) fn new(stream: TcpStream, file: OwnedSemaphorePermit, silence: Duration) -> Self {
        // It fails only on a socket that is dead already.
        let _ = stream.set_nodelay(true);
        let seat = Arc::new(ConnectionPermit {
            established: AtomicBool::new(false),
            active: Mutex::new(Instant::now()),
            closed: CancellationToken::new(),
        });
        Self { stream, end: Arc::clone(&seat).end(silence).boxed().fuse(), seat, _file: file }
    }

    pub fn seat(&self) -> Arc<ConnectionPermit> {
        Arc::clone(&self.seat)
    }

    fn transfer<T>(
        &mut self,
        context: &mut Context<'_>,
        operation: impl FnOnce(Pin<&mut TcpStream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.end.is_terminated() || self.end.poll_unpin(context).is_ready() {
            return Poll::Ready(Err(Self::ENDED.into()));
        }
        let outcome = operation(Pin::new(&mut self.stream), context);
        if outcome.is_ready() {
            *self.seat.active.lock() = Instant::now();
        }
        outcome
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.seat.close();
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.get_mut().transfer(context, |stream, context| stream.poll_read(context, buffer))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().transfer(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().transfer(context, |stream, context| stream.poll_write_vectored(context, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
