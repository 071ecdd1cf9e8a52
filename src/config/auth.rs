//! `auth`: which connections may log in with an Entra token.

use std::net::IpAddr;

use super::{Endpoint, Keys, SslMode, Topology, Verify};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Credential {
    ManagedIdentity,
    WorkloadIdentity,
}

impl Credential {
    /// As the config names them.
    pub const NAMES: [(&str, Self); 2] =
        [("managedIdentity", Self::ManagedIdentity), ("workloadIdentity", Self::WorkloadIdentity)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// Leaves a problem in `keys` if the token could not log in, or could be overheard.
pub(super) fn parse(keys: &mut Keys, endpoint: Option<&Endpoint>) -> Option<Credential> {
    let credential = keys.choice("auth", &Credential::NAMES)?;
    let endpoint = endpoint?;
    if keys.given("passwordFile") || endpoint.password().is_some() {
        keys.problem("auth: the token is the password, so remove passwordFile and any password in the URL");
    }
    if matches!(endpoint, Endpoint::Postgres(postgres) if postgres.user.is_none()) {
        keys.problem("auth: the URL names no user: add the Postgres role that was made for the identity");
    }
    if let Some(mend) = exposure(endpoint) {
        keys.problem(format!("auth: a token goes only to a server whose certificate and name are verified: {mend}"));
    }
    Some(credential)
}

/// The mend, if others than the server might get the token.
fn exposure(endpoint: &Endpoint) -> Option<&'static str> {
    let local = endpoint.addresses().iter().all(|address| address.is_socket() || is_loopback(&address.host));
    match endpoint {
        Endpoint::Postgres(postgres) => {
            (!local && postgres.ssl_mode != Some(SslMode::VerifyFull)).then_some("set sslmode=verify-full")
        }
        Endpoint::Redis(redis) => {
            // Sentinels and cluster nodes name further hosts, which may be anywhere.
            let local = local && matches!(redis.topology, Topology::Single);
            let verified = redis.tls.as_ref().is_some_and(|tls| tls.verify == Verify::ChainAndHost);
            (!local && !verified).then_some("start the URL with rediss, and leave verification on")
        }
    }
}

/// Whether what is sent to this host stays on this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
