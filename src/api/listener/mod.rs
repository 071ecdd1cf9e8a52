//! A port that holds a bounded number of connections, and makes room for a new one rather than let it wait.

mod files;
mod socket;
mod throttle;

use std::{sync::Arc, time::Duration};

pub use files::fit_open_files;
pub use socket::{ConnectionPermit, Socket};
pub use throttle::Throttle;
use tokio::{net::TcpListener, sync::Semaphore, time::sleep};

/// After a failed `accept`, which would otherwise fail again at once.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub enum Protocol {
    /// An established channel carries KEDA's streams, so it keeps its seat.
    Grpc,
    /// An established connection may lose its seat, so that a probe always finds one.
    Http,
}

impl Protocol {
    fn flag(self) -> &'static str {
        match self {
            Self::Grpc => "--max-grpc-connections",
            Self::Http => "--max-http-connections",
        }
    }
}

pub struct Listener {
    tcp: TcpListener,
    protocol: Protocol,
    most: usize,
    silence: Duration,
    /// Some may have closed since.
    seats: Vec<Arc<ConnectionPermit>>,
    /// A displaced socket holds its file until its task has dropped it.
    files: Arc<Semaphore>,
    full: Throttle,
    failed: Throttle,
}

impl Listener {
    /// A connection on which nothing moves for `silence` is closed.
    pub fn new(tcp: TcpListener, protocol: Protocol, most: usize, silence: Duration) -> Self {
        let (files, full, failed) = (Arc::new(Semaphore::new(most)), Throttle::default(), Throttle::default());
        Self { tcp, protocol, most, silence, seats: Vec::new(), files, full, failed }
    }

    pub async fn accept(&mut self) -> Socket {
        loop {
            match self.tcp.accept().await {
                Ok((stream, _)) => {
                    if self.make_room()
                        && let Ok(file) = Arc::clone(&self.files).acquire_owned().await
                    {
                        let socket = Socket::new(stream, file, self.silence);
                        self.seats.push(socket.seat());
                        return socket;
                    }
                }
                Err(error) => {
                    if self.failed.passes() {
                        tracing::warn!(%error, "cannot accept a connection: check the limit on open files (ulimit -n)");
                    }
                    sleep(PAUSE).await;
                }
            }
        }
    }

    fn make_room(&mut self) -> bool {
        self.seats.retain(|seat| !seat.is_closed());
        if self.seats.len() < self.most {
            return true;
        }
        if self.full.passes() {
            tracing::warn!(
                limit = self.protocol.flag(),
                connections = self.most,
                "a port is full, so connections are being closed: find who opens them, or raise the limit"
            );
        }
        self.displaceable().inspect(|seat| seat.close()).is_some()
    }

    fn displaceable(&self) -> Option<&Arc<ConnectionPermit>> {
        let those = |established| self.seats.iter().filter(move |seat| seat.is_established() == established);
        let longest_silent = |established| those(established).min_by_key(|seat| seat.last_active());
        match self.protocol {
            // Newcomers keep a quarter of the seats, or each would displace the last before its request was read.
            Protocol::Http if those(false).count() <= self.most / 4 => longest_silent(true),
            Protocol::Http | Protocol::Grpc => longest_silent(false),
        }
    }
}
