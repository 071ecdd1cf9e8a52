//! A Postgres endpoint from its parameters.

use std::{fmt, net::IpAddr};

use secrecy::SecretString;

use super::{Address, Tls, parameters::Values, tls::UNVERIFIED};

/// libpq's, and node-postgres's `no-verify`, which holds even if a CA is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    NoVerify,
    Require,
    VerifyCa,
    VerifyFull,
}

pub const SSL_MODES: [(&str, SslMode); 7] = [
    ("disable false 0 off", SslMode::Disable),
    ("allow", SslMode::Allow),
    ("prefer", SslMode::Prefer),
    ("require", SslMode::Require),
    ("verify-ca", SslMode::VerifyCa),
    // That is what `ssl=true` means to JDBC and to node-postgres.
    ("verify-full true 1 on", SslMode::VerifyFull),
    ("no-verify", SslMode::NoVerify),
];

/// Which of several servers will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Any,
    Primary,
    Standby,
    ReadOnly,
    PreferPrimary,
    PreferStandby,
}

const WANTED: [(&str, Wanted); 6] = [
    ("any", Wanted::Any),
    // jobweir's own role may well be read-only, so this asks only that the server is no standby.
    ("read-write primary master", Wanted::Primary),
    ("standby secondary slave", Wanted::Standby),
    ("read-only", Wanted::ReadOnly),
    ("prefer-primary", Wanted::PreferPrimary),
    ("prefer-standby prefer-secondary prefer-slave", Wanted::PreferStandby),
];

#[derive(Clone, Debug)]
pub struct Host {
    /// Its name is the one that a certificate must have.
    pub address: Address,
    /// From `hostaddr`: where to connect instead.
    pub ip: Option<IpAddr>,
}

/// One or more.
#[derive(Clone, Debug)]
pub struct Hosts(pub Vec<Host>);

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|host| host.address.to_string()).collect::<Vec<_>>().join(", "))
    }
}

#[derive(Clone, Debug)]
pub struct PostgresEndpoint {
    pub hosts: Hosts,
    pub wanted: Wanted,
    pub user: Option<String>,
    pub password: Option<SecretString>,
    pub database: Option<String>,
    pub ssl_mode: Option<SslMode>,
    /// Certificates and keys. `ssl_mode` decides what is verified.
    pub tls: Tls,
    pub application_name: Option<String>,
    /// Server settings, from `options=-c name=value`.
    pub options: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl PostgresEndpoint {
    pub(super) fn new(mut values: Values) -> Result<Self, String> {
        let (ssl_mode, tls) = tls(&mut values)?;
        let mut options = server_options(&values.take("options").unwrap_or_default())?;
        // Prisma writes schema=public on every URL, and a pooler would refuse the setting.
        let schema = values.take("schema").filter(|name| name != "public").map(|name| crate::model::identifier(&name));
        options.extend(values.take("search_path").or(schema).map(|path| ("search_path".to_owned(), path)));
        Ok(Self {
            hosts: hosts(&mut values)?,
            wanted: values.choice("target_session_attrs", &WANTED)?.unwrap_or(Wanted::Any),
            user: values.take("user"),
            password: values.take("password").map(Into::into),
            database: values.take("dbname"),
            ssl_mode,
            tls,
            application_name: values.take("application_name"),
            options,
            warnings: values.warnings,
        })
    }
}

fn hosts(values: &mut Values) -> Result<Hosts, String> {
    let ips = values.take("hostaddr");
    let names = values.take("host").or(ips.clone()).unwrap_or_default();
    let addresses = Address::list(&names, values.take("port").as_deref(), 5432)?;
    let ips: Vec<_> = ips.iter().flat_map(|ips| ips.split(',')).map(str::trim).collect();
    if !ips.is_empty() && ips.len() != addresses.len() {
        return Err("its host and hostaddr list different numbers of servers: give one of each".to_owned());
    }
    let host = |(index, address): (usize, Address)| {
        let ip = ips.get(index).filter(|ip| !ip.is_empty()).map(|ip| ip.parse()).transpose();
        Ok(Host { address, ip: ip.map_err(|_| "its hostaddr is not an IP address: put a name in host")? })
    };
    addresses.into_iter().enumerate().map(host).collect::<Result<_, String>>().map(Hosts)
}

fn tls(values: &mut Values) -> Result<(Option<SslMode>, Tls), String> {
    let (mut tls, verified) = Tls::take(values)?;
    let implied = values.choice("ssl", &SSL_MODES)?;
    let mut mode = values.choice("sslmode", &SSL_MODES)?.or(implied);
    if implied > Some(SslMode::Prefer) && mode <= Some(SslMode::Prefer) {
        return Err("its ssl asks for TLS and its sslmode does not: keep one".to_owned());
    }
    // To Prisma, a certificate without a key is the CA.
    if tls.key.is_none() && tls.ca.is_none() && std::env::var_os("PGSSLKEY").is_none() {
        tls.ca = tls.cert.take();
    }
    let factories =
        [("org.postgresql.ssl.DefaultJavaSSLFactory", true), ("org.postgresql.ssl.NonValidatingFactory", false)];
    let accepts = [("strict", true), ("accept_invalid_certs", false)];
    match verified.or(values.choice("sslfactory", &factories)?).or(values.choice("sslaccept", &accepts)?) {
        _ if mode == Some(SslMode::Disable) => {}
        Some(true) => mode = Some(SslMode::VerifyFull),
        Some(false) if mode > Some(SslMode::Prefer) => mode = Some(SslMode::NoVerify),
        Some(false) | None => {}
    }
    if tls.ca.take_if(|ca| ca == "system").is_some() {
        // Anybody can get a certificate from those roots for some name.
        if mode.is_some_and(|mode| mode != SslMode::VerifyFull) {
            return Err(
                "sslrootcert=system proves nothing under a weaker sslmode: write sslmode=verify-full".to_owned()
            );
        }
        mode = Some(SslMode::VerifyFull);
    }
    if values.choice("channel_binding", &[("require", true), ("prefer disable", false)])? == Some(true) {
        if matches!(mode, Some(SslMode::Disable | SslMode::NoVerify)) {
            return Err(
                "channel_binding=require needs a verified certificate here: write sslmode=verify-full".to_owned()
            );
        }
        mode = Some(SslMode::VerifyFull);
        values.warnings.push(
            "jobweir has no channel binding, so for channel_binding=require it verifies the certificate and the host \
             instead: sslmode=verify-full in its place does the same"
                .to_owned(),
        );
    }
    values.warnings.extend((mode == Some(SslMode::NoVerify)).then(|| UNVERIFIED.to_owned()));
    Ok((mode, tls))
}

/// Clients that encode a URL as a form write `+` for a space, and a value such as a time zone may hold a real one.
fn server_options(text: &str) -> Result<Vec<(String, String)>, String> {
    text.replace("-c+", "-c ")
        .replace("+-c", " -c")
        .replace("+--", " --")
        .replace("\\ ", "\0")
        .split_whitespace()
        .filter(|word| *word != "-c")
        .map(|word| {
            let setting = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
            let (name, value) = setting.split_once('=').ok_or("its options are not in the form -c name=value")?;
            Ok((name.replace('\0', " "), value.replace('\0', " ")))
        })
        .collect()
}
