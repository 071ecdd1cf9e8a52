//! A Redis or Valkey endpoint from its parameters: one server, Sentinel or Cluster.

use secrecy::SecretString;

use super::{Address, Tls, Verify, parameters::Values, tls::UNVERIFIED};

#[derive(Clone, Debug, Default)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<SecretString>,
}

#[derive(Clone, Debug)]
pub enum Topology {
    Single,
    /// The addresses are the sentinels', which have a login of their own.
    Sentinel {
        /// Empty for the only one that they watch.
        primary: String,
        login: Login,
    },
    /// The addresses are seeds.
    Cluster,
}

#[derive(Clone, Debug)]
pub struct RedisEndpoint {
    pub topology: Topology,
    pub addresses: Vec<Address>,
    pub login: Login,
    pub database: u16,
    pub tls: Option<Tls>,
    pub warnings: Vec<String>,
}

impl RedisEndpoint {
    pub(super) fn new(mut values: Values) -> Result<Self, String> {
        let (tls, path) = (tls(&mut values)?, values.take("path").unwrap_or_default());
        // Lettuce names the primary after a #.
        let (mut path, fragment) =
            path.split_once('#').map_or((path.as_str(), None), |(path, name)| (path, Some(name)));
        let primary = values.take("master_name").or(fragment.map(str::to_owned));
        let sentinel = values.flag("sentinel")? == Some(true) || primary.is_some();
        let topology = if sentinel {
            let (first, rest) = path.split_once('/').unwrap_or((path, ""));
            // Celery's path is the database alone.
            let named = (!rest.is_empty() || first.parse::<u16>().is_err()).then_some(first);
            path = if named.is_some() { rest } else { path };
            let login = Login {
                user: values.take("sentinel_username"),
                password: values.take("sentinel_password").map(Into::into),
            };
            Topology::Sentinel { primary: primary.or(named.map(str::to_owned)).unwrap_or_default(), login }
        } else if values.flag("cluster")? == Some(true) {
            Topology::Cluster
        } else {
            Topology::Single
        };
        let usual_port = if sentinel { 26379 } else { 6379 };
        let addresses =
            Address::list(&values.take("host").unwrap_or_default(), values.take("port").as_deref(), usual_port)?;
        if addresses.iter().any(Address::is_socket) {
            return Err("its host is a path: give a host name or an IP address".to_owned());
        }
        if addresses.len() > 1 && matches!(topology, Topology::Single) {
            return Err("it lists several hosts: give one, or write redis+sentinel:// or redis+cluster://".to_owned());
        }
        if values.take("sslhost").is_some_and(|name| addresses.iter().any(|address| address.host != name)) {
            return Err(
                "its sslHost differs from its host, whose name is the one that is verified: keep only that".to_owned()
            );
        }
        Ok(Self {
            topology,
            addresses,
            login: Login { user: values.take("user"), password: values.take("password").map(Into::into) },
            database: database(values.take("db").as_deref().unwrap_or(path))?,
            tls,
            warnings: values.warnings,
        })
    }
}

fn tls(values: &mut Values) -> Result<Option<Tls>, String> {
    let (mut tls, verified) = Tls::take(values)?;
    tls.ca.take_if(|ca| ca == "system");
    // A server always sends a certificate, so "optional" verifies it too.
    let needs = [
        ("required CERT_REQUIRED ssl.CERT_REQUIRED optional CERT_OPTIONAL 1 2", true),
        ("none CERT_NONE ssl.CERT_NONE 0", false),
    ];
    let (verified, host) = (values.choice("ssl_cert_reqs", &needs)?.or(verified), values.flag("ssl_check_hostname")?);
    if values.flag("ssl")? != Some(true) {
        return if tls.has_files() {
            Err("it names certificates without TLS: start it with rediss".to_owned())
        } else {
            Ok(None)
        };
    }
    if tls.cert.is_some() != tls.key.is_some() {
        return Err("it needs ssl_certfile and ssl_keyfile together".to_owned());
    }
    if verified == Some(false) {
        tls.verify = Verify::Nothing;
        values.warnings.push(UNVERIFIED.to_owned());
    } else if host == Some(false) {
        tls.verify = Verify::Chain;
        values.warnings.push(
            "the certificate's name is not verified, so any from its CA will do: remove ssl_check_hostname".to_owned(),
        );
    }
    Ok(Some(tls))
}

fn database(text: &str) -> Result<u16, String> {
    match text.trim_end_matches('/') {
        "" => Ok(0),
        number => {
            number.parse().map_err(|_| "its database is not a number: end it as in redis://host:6379/0".to_owned())
        }
    }
}
