//! `jobweir drive`.

use std::sync::Arc;

use clap::{Args, builder::BoolishValueParser};
use tokio_util::sync::CancellationToken;

use super::{
    ConfigOptions, Failure, logging,
    serve::{HttpOptions, listen, termination},
    startup::{Loaded, StateOption},
    tuning,
};
use crate::{api::http, engine::drive};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    /// Print what would be done, each time that changes, and change nothing
    #[arg(long, env = "JOBWEIR_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    #[command(flatten)]
    http: HttpOptions,
    #[command(flatten)]
    tuning: tuning::Options,
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    logging: logging::Options,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let loaded = Loaded::new(options.config)?;
    if loaded.catalog.fleets.is_empty() {
        return Err(Failure::input("fleets is missing: add one to the config, with its workload, scaleSet and auth"));
    }
    let token = options.http.token()?;
    options.logging.install();
    let (service, reloading) = loaded.start(options.tuning, options.state).await?;
    let terminated = termination()?;
    let listener = listen("--http-addr", options.http.http_addr).await?;
    let address = listener.local_addr()?;
    tracing::info!(http = %address, version = env!("CARGO_PKG_VERSION"), "listening");

    service.start_serving();
    // No operation needs finishing: the next start carries on from what Azure shows.
    tokio::select! {
        never = http::serve(listener, token, Arc::clone(&service), CancellationToken::new()) => match never {},
        () = drive::drive(Arc::clone(&service), options.dry_run) => {}
        () = reloading => {}
        () = terminated => tracing::info!("shutting down"),
    }
    service.save_state(true).await;
    Ok(())
}
