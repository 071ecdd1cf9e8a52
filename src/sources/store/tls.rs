//! TLS to a store, which takes the certificates that OpenSSL's clients take.
//!
//! Beyond the Web PKI's rules, those are a certificate that is its own CA, a version 1 certificate, and a host's name
//! in the common name. Such a certificate must be one of the given CAs, or be signed by one directly.

use std::{io, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, SignatureVerificationAlgorithm, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
    version::TLS13,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode, oid::db::rfc4519::COMMON_NAME},
    ext::pkix::{BasicConstraints, SubjectAltName, name::GeneralName},
};

use crate::config::{LARGEST_CONFIG, Tls, Verify, read_file};

/// A given CA takes the place of the system's roots.
pub async fn connect(socket: TcpStream, host: &str, tls: &Tls) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let config = config(tls).map_err(|problem| io::Error::other(format!("bad certificate files: {problem}")))?;
    TlsConnector::from(Arc::new(config)).connect(name, socket).await
}

/// libpq's variables may hold the PEM itself.
pub fn read_pem(what: &str, path: &str) -> Result<Vec<u8>, String> {
    if path.trim_start().starts_with("-----BEGIN") {
        return Ok(path.into());
    }
    read_file(path.as_ref(), LARGEST_CONFIG).map(String::into_bytes).map_err(|why| format!("the {what}: {why}"))
}

#[allow(deprecated, reason = "ring is the one provider that the store and Kubernetes clients share")]
fn config(tls: &Tls) -> Result<ClientConfig, String> {
    let chain = |what, path| {
        let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read_pem(what, path)?).collect();
        certificates.ok().filter(|all| !all.is_empty()).ok_or(format!("the {what} holds no certificate in PEM form"))
    };
    let (provider, mut roots, mut given) = (Arc::new(ring::default_provider()), RootCertStore::empty(), Vec::new());
    if tls.verify > Verify::Nothing {
        given = tls.ca.as_deref().map(|path| chain("CA file", path)).transpose()?.unwrap_or_default();
        if given.is_empty() {
            given.extend(rustls_native_certs::load_native_certs().certs);
        }
        roots.add_parsable_certificates(given.iter().cloned());
    }
    let verifier =
        Verifier { verify: tls.verify, roots, given, algorithms: provider.signature_verification_algorithms };
    let newest = [&TLS13];
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(if tls.only_1_3 { &newest } else { rustls::ALL_VERSIONS })
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let (cert, key) = match (&tls.cert, &tls.key) {
        (None, None) => return Ok(builder.with_no_client_auth()),
        (Some(cert), Some(key)) => (cert, key),
        _ => return Err("a client certificate and its key go together".to_owned()),
    };
    // A parse error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&read_pem("key file", key)?)
        .map_err(|_| "the key file holds no private key in PEM form")?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| error.to_string())?;
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(
        chain("client certificate", cert)?,
        key,
    )))))
}

#[derive(Debug)]
struct Verifier {
    verify: Verify,
    roots: RootCertStore,
    /// The same CA certificates, unparsed.
    given: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parsed(der: &[u8]) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
}

fn is_current(certificate: &Certificate, now: UnixTime) -> bool {
    let validity = certificate.tbs_certificate.validity;
    (validity.not_before.to_unix_duration().as_secs()..=validity.not_after.to_unix_duration().as_secs())
        .contains(&now.as_secs())
}

/// Whether the key of `signer` made `signature`, by this algorithm.
fn signed(
    algorithm: &dyn SignatureVerificationAlgorithm,
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    key.algorithm.to_der().is_ok_and(|id| id.ends_with(&algorithm.public_key_alg_id()))
        && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
}

impl Verifier {
    fn has_issued(&self, leaf: &Certificate, now: UnixTime) -> bool {
        let (Ok(message), Ok(named)) = (leaf.tbs_certificate.to_der(), leaf.signature_algorithm.to_der()) else {
            return false;
        };
        let may_issue = |ca: &Certificate| {
            let own = &ca.tbs_certificate;
            let is_ca = own.version == Version::V1
                || own.get::<BasicConstraints>().is_ok_and(|found| found.is_some_and(|(_, it)| it.ca));
            // Its constraints on names would go unchecked.
            let free = own.get::<x509_cert::ext::pkix::NameConstraints>().is_ok_and(|found| found.is_none());
            is_ca && free && own.subject == leaf.tbs_certificate.issuer && is_current(ca, now)
        };
        self.given.iter().filter_map(|ca| parsed(ca).ok()).filter(may_issue).any(|ca| {
            let mut algorithms =
                self.algorithms.all.iter().filter(|algorithm| named.ends_with(&algorithm.signature_alg_id()));
            algorithms.any(|algorithm| signed(*algorithm, &ca, &message, leaf.signature.raw_bytes()))
        })
    }
}

/// The common name counts only where no alternative name of the host's kind is given.
fn has_common_name(leaf: &Certificate, host: &ServerName<'_>) -> bool {
    let Ok(alternatives) = leaf.tbs_certificate.get::<SubjectAltName>() else { return false };
    let of_its_kind = |name: &GeneralName| {
        matches!(
            (name, host),
            (GeneralName::DnsName(_), ServerName::DnsName(_)) | (GeneralName::IpAddress(_), ServerName::IpAddress(_))
        )
    };
    let host = host.to_str().to_lowercase();
    let wildcard = host
        .split_once('.')
        .filter(|_| host.parse::<std::net::IpAddr>().is_err())
        .map(|(_, domain)| format!("*.{domain}"));
    let mut names =
        leaf.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter()).filter(|part| part.oid == COMMON_NAME);
    !alternatives.is_some_and(|(_, names)| names.0.iter().any(of_its_kind))
        && names.next().is_some_and(|name| {
            [Some(&host), wildcard.as_ref()]
                .into_iter()
                .flatten()
                .any(|one| name.value.value().eq_ignore_ascii_case(one.as_bytes()))
        })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.verify == Verify::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let (modern, leaf) = (ParsedCertificate::try_from(end_entity), parsed(end_entity).ok());
        let is_old = |leaf: &&Certificate| leaf.tbs_certificate.version == Version::V1;
        match (&modern, leaf.as_ref()) {
            (_, Some(leaf)) if self.given.contains(end_entity) || is_old(&leaf) && self.has_issued(leaf, now) => {
                is_current(leaf, now).then_some(()).ok_or(CertificateError::Expired)?;
            }
            (Ok(modern), _) => {
                verify_server_cert_signed_by_trust_anchor(
                    modern,
                    &self.roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            (Err(_), _) => return Err(CertificateError::UnknownIssuer.into()),
        }
        if self.verify == Verify::ChainAndHost && !leaf.is_some_and(|leaf| has_common_name(&leaf, host)) {
            verify_server_name(&modern.map_err(|_| CertificateError::NotValidForName)?, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let (signer, schemes) = (parsed(cert)?, self.algorithms.mapping.iter());
        let mut algorithms =
            schemes.filter(|(scheme, _)| *scheme == signature.scheme).flat_map(|(_, algorithms)| algorithms.iter());
        let valid = algorithms.any(|algorithm| signed(*algorithm, &signer, message, signature.signature()));
        valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parsed(cert)?
            .tbs_certificate
            .subject_public_key_info
            .to_der()
            .map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
