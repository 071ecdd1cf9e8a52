//! A line on a terminal that says how far some work has got.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

/// `line` takes the whole seconds since the start.
pub async fn with_progress<T>(line: impl Fn(u64) -> String, work: impl Future<Output = T>) -> T {
    if !io::stderr().is_terminal() {
        return work.await;
    }
    let (mut work, mut ticks) = (std::pin::pin!(work), tokio::time::interval(Duration::from_millis(200)));
    let began = tokio::time::Instant::now();
    loop {
        tokio::select! {
            outcome = &mut work => {
                let _ = write!(io::stderr(), "\r\x1b[K");
                return outcome;
            }
            _ = ticks.tick() => {
                let _ = write!(io::stderr(), "\r\x1b[K{}", line(began.elapsed().as_secs()));
            }
        }
    }
}
