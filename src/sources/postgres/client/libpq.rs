//! What libpq takes from the environment and from the user's home. It fills the gaps of a named connection.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use secrecy::SecretString;

use crate::config::{Address, LARGEST_SECRET, PostgresEndpoint, SSL_MODES, SslMode, Tls, Verify, read_file};

/// A connection that a trigger brings inherits nothing.
#[derive(Clone, Copy)]
pub(super) struct Environment {
    pub is_hidden: bool,
}

impl Environment {
    fn variable(self, name: &str) -> Option<String> {
        env::var(name).ok().filter(|value| !self.is_hidden && !value.is_empty())
    }

    fn in_home(self, name: &str) -> Option<PathBuf> {
        Some(Path::new(&self.variable("HOME")?).join(name)).filter(|path| path.is_file())
    }

    fn file(self, given: Option<&String>, variable: &str, default: &str) -> Option<String> {
        let default = || self.in_home(&format!(".postgresql/{default}"))?.into_os_string().into_string().ok();
        given.cloned().or_else(|| self.variable(variable)).or_else(default)
    }

    fn mode(self) -> Result<Option<SslMode>, String> {
        let Some(value) = self.variable("PGSSLMODE") else {
            return Ok(self.variable("PGREQUIRESSL").filter(|value| value.starts_with('1')).map(|_| SslMode::Require));
        };
        let named = SSL_MODES.iter().find(|(names, _)| names.split(' ').any(|name| name.eq_ignore_ascii_case(&value)));
        let problem = "PGSSLMODE is no sslmode: write disable, allow, prefer, require, verify-ca or verify-full";
        named.map(|(_, mode)| Some(*mode)).ok_or(problem.to_owned())
    }

    pub fn tls(self, endpoint: &PostgresEndpoint) -> Result<(SslMode, Tls), String> {
        let Tls { ca, cert, key, only_1_3, .. } = &endpoint.tls;
        let mut ca = self.file(ca.as_ref(), "PGSSLROOTCERT", "root.crt");
        let system = ca.take_if(|ca| ca == "system").map(|_| SslMode::VerifyFull);
        let mut mode =
            endpoint.ssl_mode.map_or_else(|| self.mode(), |mode| Ok(Some(mode)))?.or(system).unwrap_or(SslMode::Prefer);
        if system.is_some() && !matches!(mode, SslMode::VerifyFull | SslMode::NoVerify) {
            return Err(
                "PGSSLROOTCERT=system proves nothing under a weaker sslmode: write sslmode=verify-full".to_owned()
            );
        }
        // jobweir has no channel binding. A verified host keeps out the same man in the middle.
        if self.variable("PGCHANNELBINDING").is_some_and(|value| value == "require") {
            mode = SslMode::VerifyFull;
        }
        // Under the weaker modes libpq checks the chain too, as long as there is a file to check it against.
        let has_ca = ca
            .as_ref()
            .is_some_and(|ca| endpoint.tls.ca.is_some() || ca.contains("-----BEGIN") || Path::new(ca).exists());
        let verify = match mode {
            SslMode::VerifyFull => Verify::ChainAndHost,
            SslMode::VerifyCa => Verify::Chain,
            SslMode::Allow | SslMode::Prefer | SslMode::Require if has_ca => Verify::Chain,
            _ => Verify::Nothing,
        };
        let revokes = self.file(None, "PGSSLCRL", "root.crl").or_else(|| self.variable("PGSSLCRLDIR"));
        if verify > Verify::Nothing && revokes.is_some() {
            return Err(
                "jobweir checks no revocation list: unset PGSSLCRL and PGSSLCRLDIR, and remove root.crl".to_owned()
            );
        }
        let cert = self.file(cert.as_ref(), "PGSSLCERT", "postgresql.crt");
        let key = self.file(key.as_ref(), "PGSSLKEY", "postgresql.key").filter(|_| cert.is_some() || key.is_some());
        let only_1_3 =
            *only_1_3 || self.variable("PGSSLMINPROTOCOLVERSION").is_some_and(|least| least.ends_with("1.3"));
        Ok((mode, Tls { verify, ca, cert, key, only_1_3 }))
    }

    /// From the first line of the password file that fits, unless `PGPASSWORD` is set or others may read the file.
    pub fn password(self, address: &Address, database: &str, user: &str) -> Option<SecretString> {
        let path = self.variable("PGPASSFILE").map(PathBuf::from).or_else(|| self.in_home(".pgpass"))?;
        if self.variable("PGPASSWORD").is_some() || fs::metadata(&path).ok()?.permissions().mode() & 0o077 > 0 {
            return None;
        }
        let wanted =
            [if address.is_socket() { "localhost" } else { &address.host }, &address.port.to_string(), database, user];
        let fits = |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, own)| field == "*" || field == own);
        let text = read_file(&path, LARGEST_SECRET).ok()?;
        text.lines().map(fields).filter(fits).find_map(|fields| Some(fields.into_iter().nth(4)?.into()))
    }
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
