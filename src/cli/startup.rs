//! The steps that `serve` and `drive` both start and end with.

use std::{io, sync::Arc, time::Duration};

use clap::Args;
use tokio::time::timeout;

use super::{ConfigOptions, Failure, reload, tuning};
use crate::{
    api::listener,
    config::Sources,
    engine::{catalog::Catalog, saved::Place, service::Service},
};

/// How long the saved state may hold up a start.
const STATE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args)]
#[allow(clippy::doc_markdown, reason = "these comments are the --help text")]
pub struct StateOption {
    /// Keep estimates, recurring bursts and daily totals across restarts, in a file or in configmap:NAME
    #[arg(long, env = "JOBWEIR_STATE", value_name = "FILE")]
    pub state: Option<Place>,
}

/// A valid config, with nothing started yet.
pub struct Loaded {
    pub catalog: Catalog,
    sources: Arc<Sources>,
    /// From before the load, so that a change during it is reloaded.
    contents: Option<String>,
}

impl Loaded {
    pub fn new(config: ConfigOptions) -> Result<Self, Failure> {
        let sources = Arc::new(config.sources());
        let contents = reload::contents(&sources);
        Ok(Self { catalog: Catalog::load(&sources).map_err(Failure::Input)?, sources, contents })
    }

    /// The service, and the future that keeps it on the config file and saves its state.
    pub async fn start(
        self,
        tuning: tuning::Options,
        state: StateOption,
    ) -> io::Result<(Arc<Service>, impl Future<Output = ()>)> {
        let mut tuning = tuning.into();
        listener::fit_open_files(&mut tuning);
        let service = Arc::new(Service::new(self.catalog, tuning));
        let reloading = reload::follow(Arc::clone(&service), self.sources, self.contents)?;
        service.saved.keep_in(state.state);
        let is_loaded = timeout(STATE_TIMEOUT, service.load_state()).await == Ok(true);
        let kept = Arc::clone(&service);
        Ok((service, async move { tokio::join!(reloading, kept.keep_state(is_loaded)).0 }))
    }
}
