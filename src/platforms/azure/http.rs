//! A small HTTPS client. It follows no redirect and uses no proxy, so a secret goes only where it was sent.

use std::{error::Error as _, sync::OnceLock, time::Duration};

use http_body_util::{BodyExt, LengthLimitError, Limited};
pub use hyper::{Request, Response, body::Bytes};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{ClientConfig, RootCertStore};

use super::Error;
use crate::config::is_loopback;

/// Marks a request, as one of its extensions, as meant for the platform's own identity endpoint, which has no TLS.
#[derive(Clone, Copy)]
pub(super) struct ToIdentityEndpoint;

pub struct Client {
    timeout: Duration,
    most_bytes: usize,
    /// Made on first use, since it reads the system's roots.
    inner: OnceLock<legacy::Client<HttpsConnector<HttpConnector>, String>>,
}

impl Client {
    /// Both limits are for one whole exchange.
    pub fn new(timeout: Duration, most_bytes: usize) -> Self {
        Self { timeout, most_bytes, inner: OnceLock::new() }
    }

    /// Any status is an answer.
    pub async fn send(&self, request: Request<String>) -> Result<Response<Bytes>, Error> {
        let uri = request.uri();
        let host = uri.host().unwrap_or_default().to_owned();
        let may_be_plain = is_loopback(&host) || request.extensions().get::<ToIdentityEndpoint>().is_some();
        if !matches!((uri.scheme_str(), may_be_plain), (Some("https"), _) | (Some("http"), true)) {
            return Err(Error::Refused(format!("{host} would be called without TLS: start its URL with https://")));
        }
        let failed = |why: &str| Error::Unreachable(format!("cannot call {host}: {why}; check that it is reachable"));
        let exchange = async {
            let response = self.inner.get_or_init(connect).request(request).await.map_err(|error| {
                let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
                failed(&cause.map_or_else(|| error.to_string(), ToString::to_string))
            })?;
            let (head, body) = response.into_parts();
            match Limited::new(body, self.most_bytes).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(Error::Refused(format!("{host} answered with over {} bytes: check its URL", self.most_bytes)))
                }
                Err(error) => Err(failed(&error.to_string())),
            }
        };
        tokio::time::timeout(self.timeout, exchange).await.unwrap_or_else(|_| Err(failed("no answer in time")))
    }
}

#[allow(deprecated, reason = "ring is the one provider that the store and Kubernetes clients share")]
fn connect() -> legacy::Client<HttpsConnector<HttpConnector>, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let tls = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    // Calls are far apart, and a connection kept that long may have been dropped without a word.
    legacy::Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector)
}
