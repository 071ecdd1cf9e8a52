//! The steps that `serve` and `drive` both start with.

use std::{io, sync::Arc};

use super::{ConfigOptions, Failure, reload, tuning};
use crate::{
    api::listener,
    config::Sources,
    engine::{catalog::Catalog, service::Service},
};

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

    /// The service, and the future that keeps it on the config file.
    pub fn start(self, tuning: tuning::Options) -> io::Result<(Arc<Service>, impl Future<Output = ()>)> {
        let mut tuning = tuning.into();
        listener::fit_open_files(&mut tuning);
        let service = Arc::new(Service::new(self.catalog, tuning));
        let reloading = reload::follow(Arc::clone(&service), self.sources, self.contents)?;
        Ok((service, reloading))
    }
}
