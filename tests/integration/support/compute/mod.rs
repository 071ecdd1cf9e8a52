//! Azure's compute API on loopback, with one scale set whose VMs are processes.

mod api;
mod set;

use std::{net::TcpListener, sync::Arc, time::Duration};

pub use api::{Api, SCALE_SET};
use axum::Router;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
pub use set::{Change, Guest, Mode, ScaleSet};
use tokio::runtime::Runtime;

pub struct Compute {
    pub endpoint: String,
    _runtime: Runtime,
    api: Arc<Mutex<Api>>,
}

impl Compute {
    /// It takes only this bearer token.
    pub fn start(set: ScaleSet, token: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let api = Arc::new(Mutex::new(Api::new(set, &endpoint, token)));
        let (routes, ticking) = (Router::new().fallback(api::answer).with_state(Arc::clone(&api)), Arc::clone(&api));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await });
        runtime.spawn(async move {
            loop {
                ticking.lock().set.advance();
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        Self { endpoint, _runtime: runtime, api }
    }

    pub fn api(&self) -> MutexGuard<'_, Api> {
        self.api.lock()
    }

    pub fn set(&self) -> MappedMutexGuard<'_, ScaleSet> {
        MutexGuard::map(self.api(), |api| &mut api.set)
    }
}
