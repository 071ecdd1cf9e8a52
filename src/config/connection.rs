//! A store to connect to, and who may use it.

use std::{env, hash::Hash};

use secrecy::{ExposeSecret, SecretString};
use wildmatch::WildMatch;

use super::{Address, Allowed, Endpoint, Keys, LARGEST_SECRET, Topology, read_file};
use crate::{
    config::Credential,
    model::{Count, quote},
};

const DEFAULT_POOL_SIZE: usize = 4;
const LARGEST_POOL: u32 = 1000;

#[derive(Clone, Debug)]
pub struct Connection {
    pub endpoint: Endpoint,
    /// What the endpoint was parsed from.
    pub text: SecretString,
    pub password: PasswordSource,
    /// An Entra token takes the place of the password.
    pub auth: Option<Credential>,
    pub pool_size: usize,
    pub allowed: Allowed,
    /// `None` allows every namespace.
    pub namespaces: Option<Vec<String>>,
    /// Set when the string came from a trigger: it may then reach only these hosts, and inherits nothing.
    pub guard: Option<HostGuard>,
}

impl Connection {
    pub fn new(text: &str) -> Result<Self, String> {
        Ok(Self {
            endpoint: text.parse()?,
            text: text.into(),
            password: PasswordSource::Fixed,
            auth: None,
            pool_size: DEFAULT_POOL_SIZE,
            allowed: Allowed::default(),
            namespaces: None,
            guard: None,
        })
    }

    /// All that a pool depends on. Only Sentinel and Cluster name further hosts, and so need the guard.
    pub fn identity(&self) -> impl Hash {
        let redirects = matches!(&self.endpoint, Endpoint::Redis(redis) if !matches!(redis.topology, Topology::Single));
        let guard = self
            .guard
            .as_ref()
            .map(|guard| guard.0.iter().filter(|_| redirects).map(WildMatch::pattern).collect::<Vec<_>>());
        (self.text.expose_secret(), &self.password, self.auth, self.pool_size, guard)
    }

    /// An entry under `connections`. `None` leaves a problem in `keys`.
    pub(super) fn parse(keys: &mut Keys) -> Option<Self> {
        let url_file = keys.text("urlFile");
        let connection = from_url(keys, url_file.as_deref());
        let auth = super::auth::parse(keys, connection.as_ref().map(|connection| &connection.endpoint));
        let password = keys
            .text("passwordFile")
            .map(PasswordSource::File)
            .or(url_file.map(PasswordSource::UrlFile))
            .unwrap_or(PasswordSource::Fixed);
        let pool_size =
            keys.parse("poolSize").map_or(DEFAULT_POOL_SIZE, |size: Count| size.get().min(LARGEST_POOL) as usize);
        let allowed = Allowed::parse(keys);
        let namespaces = Some(keys.list("namespaces")).filter(|_| keys.given("namespaces"));
        Some(Self { password, auth, pool_size, allowed, namespaces, ..connection? })
    }

    pub fn allows(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|allowed| allowed.iter().any(|name| name == namespace))
    }
}

/// Where a new connection gets its password, so that a rotated token needs no restart.
#[derive(Clone, Debug, Hash)]
pub enum PasswordSource {
    Fixed,
    File(String),
    UrlFile(String),
}

impl PasswordSource {
    /// `None` leaves the endpoint's own in place.
    pub fn current(&self) -> Result<Option<SecretString>, String> {
        match self {
            Self::Fixed => Ok(None),
            Self::File(path) => {
                // The path is left out, in case the password itself was given in its place.
                let text =
                    read_file(path.as_ref(), LARGEST_SECRET).map_err(|problem| format!("passwordFile: {problem}"))?;
                Ok(Some(text.trim_end_matches(['\r', '\n']).into()))
            }
            Self::UrlFile(path) => {
                let endpoint = read_url(path)?.parse::<Endpoint>().map_err(|problem| format!("urlFile: {problem}"))?;
                Ok(endpoint.password().cloned())
            }
        }
    }
}

fn read_url(path: &str) -> Result<String, String> {
    read_file(path.as_ref(), LARGEST_SECRET).map_err(|problem| format!("{}: {problem}", quote(path)))
}

fn from_url(keys: &mut Keys, url_file: Option<&str>) -> Option<Connection> {
    let (key, text) = match (keys.text("url"), keys.text("urlFromEnv"), url_file) {
        (Some(url), None, None) => ("url", Ok(url)),
        (None, Some(name), None) => {
            ("urlFromEnv", env::var(&name).map_err(|_| format!("the variable {} is not set: set it", quote(&name))))
        }
        (None, None, Some(path)) => ("urlFile", read_url(path)),
        _ => {
            keys.problem("set exactly one of url, urlFromEnv and urlFile");
            return None;
        }
    };
    let parsed = text.and_then(|text| Connection::new(&text));
    parsed.map_err(|problem| keys.problem(format!("{key}: {problem}"))).ok()
}

/// The globs of `inlineHosts`. Each matches a host, or a `host:port`.
#[derive(Clone, Debug, Default)]
pub struct HostGuard(Vec<WildMatch>);

impl HostGuard {
    pub fn new(globs: &[String]) -> Self {
        Self(globs.iter().map(|glob| WildMatch::new_case_insensitive(glob)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allows(&self, address: &Address) -> bool {
        self.0.iter().any(|glob| glob.matches(&address.host) || glob.matches(&address.to_string()))
    }
}
