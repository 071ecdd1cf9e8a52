//! Follows the config file while serving. A bad one changes nothing.

use std::{io, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    task::spawn_blocking,
    time::sleep,
};

use crate::{
    config::{LARGEST_CONFIG, Sources, read_file},
    engine::{catalog::Catalog, service::Service},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// A file that is being written in place is whole again within this time.
const SETTLING: Duration = Duration::from_millis(200);

/// The file's contents, by whatever path it now leads to. Comparing those needs no knowledge of how it was replaced.
pub fn contents(sources: &Sources) -> Option<String> {
    read_file(sources.file.as_ref()?, LARGEST_CONFIG).ok()
}

/// Catches SIGHUP from now on. `seen` is the file from before it was loaded. The future runs until dropped.
pub fn follow(
    service: Arc<Service>,
    sources: Arc<Sources>,
    mut seen: Option<String>,
) -> io::Result<impl Future<Output = ()>> {
    let mut hangups = signal(SignalKind::hangup())?;
    let is_empty = |contents: Option<&str>| contents.is_some_and(|text| text.trim().is_empty());
    let mut began_empty = is_empty(seen.as_deref());
    Ok(async move {
        loop {
            let signalled = tokio::select! {
                _ = hangups.recv() => true,
                () = sleep(INTERVAL) => false,
            };
            let now = contents(&sources);
            if !signalled {
                if now == seen {
                    continue;
                }
                sleep(SETTLING).await;
                if now != contents(&sources) {
                    continue;
                }
            }
            let emptied = is_empty(now.as_deref()) && !began_empty;
            began_empty &= is_empty(now.as_deref());
            seen = now;
            let (service, sources) = (Arc::clone(&service), Arc::clone(&sources));
            // Thousands of workloads take a while to parse.
            let _ = spawn_blocking(move || reload(&service, &sources, emptied)).await;
        }
    })
}

fn reload(service: &Service, sources: &Sources, emptied: bool) {
    let refusal = || "the file is empty, as after a failed write: to serve no config, write {}".to_owned().into();
    let loaded = if emptied { Err(refusal()) } else { Catalog::load(sources) };
    *service.config_problems.lock() = loaded.as_ref().err().cloned();
    match loaded {
        Ok(catalog) => {
            let workloads = catalog.workloads.len();
            service.reload(catalog);
            tracing::info!(workloads, "config reloaded");
        }
        Err(problems) => tracing::error!(%problems, "config not reloaded"),
    }
}
