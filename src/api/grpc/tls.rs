//! TLS for gRPC. The files are read at each handshake, so a renewed certificate needs no restart.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::{Stream, StreamExt};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{
    api::listener::{Socket, Throttle},
    config::{LARGEST_CONFIG, read_file},
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// With it, a client must show a certificate that this CA signed.
    pub client_ca: Option<PathBuf>,
}

#[derive(PartialEq)]
struct Contents {
    cert: Vec<u8>,
    key: Vec<u8>,
    client_ca: Option<Vec<u8>>,
}

pub struct Tls {
    files: TlsFiles,
    /// As last read, good or bad, so that each change is loaded or reported once.
    seen: Result<Contents, String>,
    config: Arc<ServerConfig>,
}

impl Tls {
    pub fn load(files: TlsFiles) -> Result<Self, String> {
        let contents = files.read()?;
        Ok(Self { config: contents.config()?, seen: Ok(contents), files })
    }

    /// Handshakes run side by side, so that a silent client holds up nobody. The listener bounds their number.
    pub(super) fn accept(
        mut self,
        sockets: impl Stream<Item = io::Result<Socket>>,
    ) -> impl Stream<Item = io::Result<TlsStream<Socket>>> {
        let handshakes = sockets.map(move |socket| {
            let acceptor = self.acceptor();
            async move { timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket?)).await? }
        });
        // KEDA raises no Event for a refused handshake, so this line is where the cause shows.
        let warning = Throttle::default();
        handshakes.buffer_unordered(usize::MAX).filter_map(move |outcome| {
            if let Err(error) = &outcome && error.kind() != Socket::ENDED && warning.passes() {
                tracing::warn!(%error, "a TLS handshake failed: check the trigger's caCert, tlsClientCert and tlsClientKey");
            }
            std::future::ready(outcome.ok().map(Ok))
        })
    }

    /// Half-written files, such as a new certificate beside the old key, leave the last good ones in use.
    fn acceptor(&mut self) -> TlsAcceptor {
        let read = self.files.read();
        if read != self.seen {
            match read.as_ref().map_err(Clone::clone).and_then(Contents::config) {
                Ok(config) => {
                    self.config = config;
                    tracing::info!("TLS files reloaded");
                }
                Err(error) => tracing::warn!(error, "keeping the previous TLS files"),
            }
            self.seen = read;
        }
        TlsAcceptor::from(Arc::clone(&self.config))
    }
}

impl TlsFiles {
    fn read(&self) -> Result<Contents, String> {
        // The path is left out, in case the key itself was given in its place.
        let read = |flag, path: &Path| {
            read_file(path, LARGEST_CONFIG).map(String::into_bytes).map_err(|why| format!("{flag}: {why}"))
        };
        Ok(Contents {
            cert: read("--tls-cert", &self.cert)?,
            key: read("--tls-key", &self.key)?,
            client_ca: self.client_ca.as_deref().map(|path| read("--tls-client-ca", path)).transpose()?,
        })
    }
}

impl Contents {
    #[allow(deprecated, reason = "ring is the one provider that the store and Kubernetes clients share")]
    fn config(&self) -> Result<Arc<ServerConfig>, String> {
        let verifier = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates("--tls-client-ca", pem)?);
                WebPkiClientVerifier::builder(Arc::new(roots))
                    .build()
                    .map_err(|error| format!("--tls-client-ca: {error}"))?
            }
        };
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| "--tls-key: give a file with an unencrypted private key in PEM form")?;
        let mut config = ServerConfig::builder()
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates("--tls-cert", &self.cert)?, key)
            .map_err(|error| {
                format!("--tls-key does not go with --tls-cert ({error}): give that certificate's own key")
            })?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config))
    }
}

fn certificates(flag: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| format!("{flag}: give a file of certificates in PEM form"))
}
