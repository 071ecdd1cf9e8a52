//! `jobweir serve`.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use clap::Args;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    ConfigOptions, Failure, logging,
    startup::{Loaded, StateOption},
    tuning,
};
use crate::api::{grpc, http};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    /// Where KEDA calls
    #[arg(long, env = "JOBWEIR_GRPC_ADDR", default_value = "127.0.0.1:9090", value_name = "IP:PORT")]
    grpc_addr: SocketAddr,
    /// A PEM certificate chain; turns on TLS for gRPC. The TLS files may change while serving
    #[arg(long, env = "JOBWEIR_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, env = "JOBWEIR_TLS_KEY", value_name = "FILE", requires = "tls_cert", hide_env_values = true)]
    tls_key: Option<PathBuf>,
    /// A PEM CA; clients must then show a certificate that it signed
    #[arg(long, env = "JOBWEIR_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    #[command(flatten)]
    http: HttpOptions,
    #[command(flatten)]
    tuning: tuning::Options,
    #[command(flatten)]
    state: StateOption,
    /// How long open calls get to finish after SIGTERM
    #[arg(long, env = "JOBWEIR_SHUTDOWN_SECONDS", default_value_t = 10, value_name = "SECONDS")]
    shutdown_seconds: u16,
    #[command(flatten)]
    logging: logging::Options,
}

#[derive(Args)]
pub struct HttpOptions {
    /// Where the probes and the HTTP API are served
    #[arg(long, env = "JOBWEIR_HTTP_ADDR", default_value = "127.0.0.1:8080", value_name = "IP:PORT")]
    pub http_addr: SocketAddr,
    /// A file with a token that every HTTP route but the probes then needs. It may change while serving
    #[arg(long, env = "JOBWEIR_HTTP_TOKEN_FILE", value_name = "FILE", hide_env_values = true)]
    http_token_file: Option<PathBuf>,
}

impl HttpOptions {
    pub fn token(&self) -> Result<Option<http::Token>, Failure> {
        self.http_token_file.clone().map(http::Token::load).transpose().map_err(Failure::input)
    }
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let loaded = Loaded::new(options.config)?;
    let files = options.tls_cert.zip(options.tls_key).map(|(cert, key)| grpc::TlsFiles {
        cert,
        key,
        client_ca: options.tls_client_ca,
    });
    let tls = files.map(grpc::Tls::load).transpose().map_err(Failure::input)?;
    let token = options.http.token()?;
    options.logging.install();
    let (service, reloading) = loaded.start(options.tuning, options.state).await?;
    let terminated = termination()?;
    let grpc_listener = listen("--grpc-addr", options.grpc_addr).await?;
    let http_listener = listen("--http-addr", options.http.http_addr).await?;
    let (grpc_addr, http_addr) = (grpc_listener.local_addr()?, http_listener.local_addr()?);
    tracing::info!(grpc = %grpc_addr, http = %http_addr, version = env!("CARGO_PKG_VERSION"), "listening");

    service.start_serving();
    let stop = CancellationToken::new();
    let grpc = async {
        let mut serving = Box::pin(grpc::serve(grpc_listener, tls, Arc::clone(&service), stop.clone()));
        tokio::select! {
            outcome = &mut serving => return outcome,
            () = terminated => tracing::info!("shutting down"),
        }
        stop.cancel();
        timeout(Duration::from_secs(options.shutdown_seconds.into()), serving).await.unwrap_or_else(|_| {
            tracing::warn!("clients were still connected at the end of --shutdown-seconds");
            Ok(())
        })
    };
    let outcome = tokio::select! {
        outcome = grpc => outcome.map_err(Failure::runtime),
        never = http::serve(http_listener, token, Arc::clone(&service), stop.clone()) => match never {},
        () = service.expire_idle() => Ok(()),
        () = reloading => Ok(()),
    };
    service.save_state(true).await;
    outcome
}

pub async fn listen(flag: &str, address: SocketAddr) -> Result<TcpListener, Failure> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|error| Failure::Runtime(format!("cannot listen on {address}: {error}; choose another with {flag}")))
}

/// Catches SIGTERM and Ctrl-C from now on, and completes at the first.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
