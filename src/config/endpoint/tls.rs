//! How a store's TLS is set up and checked.

use super::parameters::Values;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verify {
    Nothing,
    Chain,
    #[default]
    ChainAndHost,
}

/// The files are PEM, and are read again for each new connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    pub verify: Verify,
    /// Without one, the system's roots.
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    pub only_1_3: bool,
}

pub(super) const UNVERIFIED: &str = "the server's certificate is not verified, so anyone on the way can read the \
                                     password: give its CA, and remove the parameter that turns verification off";

impl Tls {
    /// Also gives whether a parameter turns verification on or off.
    pub(super) fn take(values: &mut Values) -> Result<(Self, Option<bool>), String> {
        let verified = values.flag("verified")?.or(values.flag("unverified")?.filter(|off| *off).map(|_| false));
        let least = values.take("ssl_min_protocol_version").unwrap_or_default().replace(['.', '_'], "");
        let (ca, cert, key) = (values.take("sslrootcert"), values.take("sslcert"), values.take("sslkey"));
        let only_1_3 = least.contains("13") && !least.contains("12");
        Ok((Self { verify: Verify::default(), ca, cert, key, only_1_3 }, verified))
    }

    pub fn has_files(&self) -> bool {
        self.ca.is_some() || self.cert.is_some() || self.key.is_some()
    }
}
