//! A connection to one server, which ends rather than take in a reply that is too large.
//!
//! Redis cannot cut a reply short, and the driver buffers whatever comes, so the bytes are counted at the socket.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use redis::{
    AsyncConnectionConfig, ErrorKind, Pipeline, RedisConnectionInfo, RedisError, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::task::AbortOnDropHandle;

use super::connect::RESPONSE_TIMEOUT;

const LARGEST_REPLY: usize = 16 << 20;
pub(super) const TOO_LARGE: &str = "a reply is over 16 MiB: check kind, prefix and the key names";

#[derive(Clone)]
pub(super) struct Node {
    connection: MultiplexedConnection,
    /// Bytes since the last whole reply.
    received: Arc<AtomicUsize>,
    /// The driver alone would keep a silent server's socket open while it waits for a reply.
    _driver: Arc<AbortOnDropHandle<()>>,
}

impl Node {
    pub async fn over(
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        login: &RedisConnectionInfo,
    ) -> RedisResult<Self> {
        let received = Arc::<AtomicUsize>::default();
        let (reader, writer) = tokio::io::split(socket);
        let socket = tokio::io::join(Counted { reader, received: Arc::clone(&received) }, writer);
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(RESPONSE_TIMEOUT));
        let (connection, driver) = MultiplexedConnection::new_with_config(login, socket, config).await?;
        Ok(Self { connection, received, _driver: Arc::new(AbortOnDropHandle::new(tokio::spawn(driver))) })
    }

    pub async fn send(&mut self, pipeline: &Pipeline) -> RedisResult<Vec<Value>> {
        match self.connection.req_packed_commands(pipeline, 0, pipeline.len()).await {
            Ok(values) => {
                self.received.store(0, Relaxed);
                Ok(values)
            }
            Err(_) if self.overflowed() => Err(RedisError::from((ErrorKind::Client, TOO_LARGE))),
            Err(error) => Err(error),
        }
    }

    /// Whether both are the same connection.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.received, &other.received)
    }

    fn overflowed(&self) -> bool {
        self.received.load(Relaxed) > LARGEST_REPLY
    }
}

struct Counted<R> {
    reader: R,
    received: Arc<AtomicUsize>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Counted<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.received.load(Relaxed) > LARGEST_REPLY {
            return Poll::Ready(Err(io::Error::other(TOO_LARGE)));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        self.received.fetch_add(buffer.filled().len() - before, Relaxed);
        Poll::Ready(Ok(()))
    }
}
