//! What each client's parameters mean here. Names are compared in lower case, without spaces, `_`, `-` and `.`.

use std::collections::BTreeMap;

use super::{StoreKind, forms::Parameter};
use crate::{config::keys::nearest, model::quote};

enum Meaning {
    /// It gives the value of the parameter that jobweir knows by this name.
    Is(&'static str),
    /// It only tunes another client: jobweir has its own deadlines, pool and encoding.
    Tuning,
    /// jobweir behaves as these values ask, and cannot honour any other.
    Only(&'static [&'static str], &'static str),
}

use Meaning::{Is, Only, Tuning};

const NO_SUCH_CHECK: &str = "jobweir cannot make that check: remove it, and verify the server's certificate";
const BOTH: &[(&str, Meaning)] = &[
    ("host hosts server servers datasource address addr", Is("host")),
    ("port", Is("port")),
    ("user username userid uid", Is("user")),
    ("password pwd psw", Is("password")),
    ("ssl tls usessl requiressl encrypt", Is("ssl")),
    ("sslrootcert sslcacerts sslcacert sslca rootcertificate cacert cafile", Is("sslrootcert")),
    ("sslcert sslcertfile sslcertificate", Is("sslcert")),
    ("sslkey sslkeyfile", Is("sslkey")),
    ("trustservercertificate skipverify insecureskipverify tlsinsecure insecure", Is("unverified")),
    ("rejectunauthorized sslrejectunauthorized verifypeer sslverify", Is("verified")),
    ("sslminprotocolversion sslminversion sslprotocols", Is("ssl_min_protocol_version")),
    ("sslmaxprotocolversion", Only(&["tlsv1.3"], "jobweir uses TLS 1.3 where the server has it: remove it")),
    ("sslcrl sslcrldir requirepeer requireauth sslvalidateocsp", Only(&[], NO_SUCH_CHECK)),
    ("checkcertificaterevocation", Only(&["false"], NO_SUCH_CHECK)),
    ("sslpassword sslidentity", Only(&[], "give an unencrypted PEM key and its certificate as files")),
    (
        "connecttimeout timeout sockettimeout socketconnecttimeout readtimeout writetimeout dialtimeout pooltimeout \
         keepalive keepalives keepalivesidle keepalivesinterval keepalivescount tcpkeepalive socketkeepalive \
         tcpusertimeout pool poolsize pooling maxpoolsize minpoolsize maximumpoolsize minimumpoolsize maxconnections \
         encoding charset",
        Tuning,
    ),
];
const POSTGRES: &[(&str, Meaning)] = &[
    ("hostaddr", Is("hostaddr")),
    ("dbname database db initialcatalog", Is("dbname")),
    ("sslmode", Is("sslmode")),
    ("sslaccept", Is("sslaccept")),
    ("sslfactory", Is("sslfactory")),
    ("channelbinding", Is("channel_binding")),
    ("targetsessionattrs targetsessionattributes targetservertype", Is("target_session_attrs")),
    ("applicationname", Is("application_name")),
    ("options", Is("options")),
    ("schema", Is("schema")),
    ("searchpath currentschema", Is("search_path")),
    ("gssencmode gssencryptionmode", Only(&["disable", "prefer", "allow"], "jobweir has no GSSAPI: use TLS")),
    ("integratedsecurity", Only(&["false"], "jobweir has no GSSAPI: give a password")),
    ("sslsni", Only(&["1"], "jobweir always sends the host's name: remove it")),
    ("service passfile", Only(&[], "jobweir reads no such file: write the settings out, or use passwordFile")),
    (
        "clientencoding pgbouncer connectionlimit poolmaxconns poolminconns poolmode statementcachesize \
         preparedstatementcachesize preparedstatements preparethreshold commandtimeout logintimeout sslnegotiation \
         loadbalancehosts hostrecheckseconds fallbackapplicationname uselibpqcompat supa serverversion \
         includeerrordetail persistsecurityinfo noresetonclose rewritebatchedinserts",
        Tuning,
    ),
];
const REDIS: &[(&str, Meaning)] = &[
    ("path", Is("path")),
    ("db database defaultdatabase dbindex", Is("db")),
    ("sentinel", Is("sentinel")),
    ("cluster rediscluster", Is("cluster")),
    ("mastername servicename sentinelmasterid sentinelmaster redissentinel", Is("master_name")),
    ("sentinelusername sentineluser", Is("sentinel_username")),
    ("sentinelpassword", Is("sentinel_password")),
    ("sslcertreqs", Is("ssl_cert_reqs")),
    ("sslcheckhostname", Is("ssl_check_hostname")),
    ("sslhost", Is("sslhost")),
    (
        "healthcheckinterval retryontimeout decoderesponses clientname name protocol family maxretries abortconnect \
         allowadmin connectretry synctimeout asynctimeout responsetimeout defaultversion version resolvedns \
         visibilitytimeout",
        Tuning,
    ),
];
/// An unknown parameter with one of these in its name may bear on security or on where to connect.
const WEIGHTY: &str = "ssl tls cert auth crypt secur verif pass token krb kerberos gss host addr proxy tunnel socketfactory unix instance";

fn table(store: StoreKind) -> impl Iterator<Item = &'static (&'static str, Meaning)> {
    BOTH.iter().chain(if store == StoreKind::Postgres { POSTGRES } else { REDIS })
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '_', '-', '.'], "")
}

fn meaning(store: StoreKind, name: &str) -> Option<&'static Meaning> {
    let name = plain(name);
    table(store).find(|(names, _)| names.split(' ').any(|known| known == name)).map(|(_, meaning)| meaning)
}

pub(super) fn is_known(store: StoreKind, name: &str) -> bool {
    meaning(store, name).is_some()
}

/// Values by jobweir's names, without the empty ones.
pub(super) struct Values {
    values: BTreeMap<&'static str, String>,
    pub warnings: Vec<String>,
}

impl Values {
    pub fn new(store: StoreKind, parameters: Vec<Parameter>) -> Result<Self, String> {
        let (mut values, mut warnings) = (BTreeMap::new(), Vec::new());
        for Parameter { name, value, doubtful } in parameters {
            let known = meaning(store, &name);
            let shown = if doubtful && known.is_none() { "after its password".to_owned() } else { quote(&name) };
            match known {
                Some(_) if value.is_empty() => {}
                Some(Is(own)) => drop(values.insert(*own, value)),
                Some(Only(allowed, mend)) if !allowed.contains(&value.to_lowercase().as_str()) => {
                    return Err(format!("the parameter {shown} cannot be honoured: {mend}"));
                }
                Some(Tuning | Only(..)) => {}
                None => {
                    let own =
                        table(store).filter_map(|(_, meaning)| if let Is(own) = meaning { Some(*own) } else { None });
                    if let Some(near) = nearest(&name, own) {
                        return Err(format!("the parameter {shown} is unknown: did you mean {near}?"));
                    } else if WEIGHTY.split(' ').any(|word| plain(&name).contains(word)) {
                        return Err(format!(
                            "the parameter {shown} is unknown, and may bear on security or on where to connect: remove it"
                        ));
                    }
                    warnings.push(format!("the parameter {shown} is unknown, and is ignored"));
                }
            }
        }
        Ok(Self { values, warnings })
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.values.remove(name)
    }

    /// Each option is a list of spellings, of which the first is named in the error.
    pub fn choice<T: Copy>(&mut self, name: &str, options: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(value) = self.take(name).map(|value| plain(&value)) else { return Ok(None) };
        let found = options.iter().find(|(spellings, _)| spellings.split(' ').any(|one| plain(one) == value));
        found.map(|(_, meant)| Some(*meant)).ok_or_else(|| {
            let names: Vec<_> = options.iter().filter_map(|(spellings, _)| spellings.split(' ').next()).collect();
            format!("its {name} is unknown: write one of {}", names.join(", "))
        })
    }

    pub fn flag(&mut self, name: &str) -> Result<Option<bool>, String> {
        self.choice(name, &[("true 1 yes on", true), ("false 0 no off", false)])
    }
}
