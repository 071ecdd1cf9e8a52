//! Connection strings, parsed here so that every host they can reach is known before anything connects.
//!
//! No error repeats a part of the string that could be a piece of its password.

mod forms;
mod parameters;
mod postgres;
mod redis;
mod tls;
mod url;

use std::{fmt, net::Ipv6Addr, str::FromStr};

pub use postgres::{Host, PostgresEndpoint, SSL_MODES, SslMode, Wanted};
pub use redis::{Login, RedisEndpoint, Topology};
use secrecy::SecretString;
pub use tls::{Tls, Verify};

const MOST_HOSTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreKind {
    Postgres,
    Redis,
}

impl StoreKind {
    /// For the first, second or later connection to a store of this kind.
    pub fn name(self, number: usize) -> String {
        let kind = self.to_string().to_lowercase();
        if number > 1 { format!("{kind}-{number}") } else { kind }
    }
}

impl fmt::Display for StoreKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A host name, an IP address without brackets, or the folder of a Postgres socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Hosts between commas, each with a port or without. `ports` has one for all, or one for each.
    fn list(hosts: &str, ports: Option<&str>, default_port: u16) -> Result<Vec<Self>, String> {
        let (hosts, ports): (Vec<_>, Vec<_>) =
            (hosts.split(',').collect(), ports.iter().flat_map(|ports| ports.split(',')).collect());
        if hosts.len() > MOST_HOSTS || ports.len() > 1 && ports.len() != hosts.len() {
            return Err(format!(
                "its hosts and ports do not pair up: give at most {MOST_HOSTS} hosts, and one port or one for each"
            ));
        }
        let several = hosts.len() > 1;
        let address = |(index, text): (usize, &str)| {
            let (host, own) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                Some((host, rest)) => (host, Some(rest.strip_prefix(':').unwrap_or(rest))),
                None if text.parse::<Ipv6Addr>().is_ok() => (text, None),
                None => text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port))),
            };
            let listed = ports.get(index).or(ports.first()).map(|port| port.trim());
            // To Npgsql, one port beside several hosts is only their default.
            Self::new(host, if several && ports.len() == 1 { own.or(listed) } else { listed.or(own) }, default_port)
        };
        hosts.into_iter().map(str::trim).enumerate().map(address).collect()
    }

    fn new(host: &str, port: Option<&str>, default_port: u16) -> Result<Self, String> {
        let port = match port.filter(|port| !port.is_empty()) {
            None => default_port,
            Some(port) => port.parse().map_err(|_| {
                "its port is not a number from 0 to 65535 (percent-encode any / ? # or @ in a password)".to_owned()
            })?,
        };
        let plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let address = Self { host: host.to_owned(), port };
        if host.is_empty() {
            Err("it names no host: add one, since jobweir never assumes localhost".to_owned())
        } else if plain || address.is_socket() || host.parse::<Ipv6Addr>().is_ok() {
            Ok(address)
        } else {
            Err("its host is not a host name or an IP address".to_owned())
        }
    }

    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[derive(Clone, Debug)]
pub enum Endpoint {
    Postgres(PostgresEndpoint),
    Redis(RedisEndpoint),
}

impl Endpoint {
    /// A name in Postgres, and a number in Redis.
    pub fn database(&self) -> String {
        match self {
            Self::Postgres(endpoint) => endpoint.database.clone().unwrap_or_default(),
            Self::Redis(endpoint) => endpoint.database.to_string(),
        }
    }

    pub fn kind(&self) -> StoreKind {
        match self {
            Self::Postgres(_) => StoreKind::Postgres,
            Self::Redis(_) => StoreKind::Redis,
        }
    }

    pub fn password(&self) -> Option<&SecretString> {
        match self {
            Self::Postgres(endpoint) => endpoint.password.as_ref(),
            Self::Redis(endpoint) => endpoint.login.password.as_ref(),
        }
    }

    /// Every host that it names, and every address that it connects to in a host's place.
    pub fn addresses(&self) -> Vec<Address> {
        let both = |Host { address, ip }: &Host| {
            [Some(address.clone()), ip.map(|ip| Address { host: ip.to_string(), port: address.port })]
        };
        match self {
            Self::Postgres(endpoint) => endpoint.hosts.0.iter().flat_map(both).flatten().collect(),
            Self::Redis(endpoint) => endpoint.addresses.clone(),
        }
    }

    /// Whether connecting would open a file or a socket on this machine.
    pub fn uses_local_files(&self) -> bool {
        let files = match self {
            Self::Postgres(endpoint) => endpoint.tls.has_files(),
            Self::Redis(endpoint) => endpoint.tls.as_ref().is_some_and(Tls::has_files),
        };
        files || self.addresses().iter().any(Address::is_socket)
    }

    /// What was ignored, replaced or turned off.
    pub fn warnings(&self) -> &[String] {
        match self {
            Self::Postgres(endpoint) => &endpoint.warnings,
            Self::Redis(endpoint) => &endpoint.warnings,
        }
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let forms::Written { store, parameters } = forms::parse(text)?;
        let values = parameters::Values::new(store, parameters)?;
        match store {
            StoreKind::Postgres => PostgresEndpoint::new(values).map(Self::Postgres),
            StoreKind::Redis => RedisEndpoint::new(values).map(Self::Redis),
        }
    }
}

#[cfg(test)]
mod tests;
