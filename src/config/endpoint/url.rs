//! The part of a store's URL after `://`. General URL parsers refuse the lists of hosts that these can hold.

use percent_encoding::percent_decode_str;

/// What is not given is empty.
pub(super) struct Url {
    pub user: String,
    pub password: String,
    pub hosts: String,
    pub path: String,
    pub parameters: Vec<(String, String)>,
    /// A parameter holds an @, so those before it may be pieces of a password that was cut short.
    pub ambiguous: bool,
}

impl Url {
    /// JDBC encodes its parameters as a form, with `+` for a space.
    pub fn parse(text: &str, as_form: bool) -> Result<Self, String> {
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (authority, path) = text.split_once('/').unwrap_or((text, ""));
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let pairs: Vec<_> = query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .collect();

        // An @ out here ends a password that was cut short at a / or ?, so the "host" is a piece of it.
        let cut_short = |(name, value): &(&str, &str)| {
            let is_login = matches!(*name, "user" | "password" | "sentinel_password");
            name.contains('@') || value.split_once('@').is_some_and(|(_, after)| !is_login || after.contains('/'))
        };
        if path.contains('@') || pairs.iter().any(cut_short) {
            return Err("it has an @ after the host: percent-encode any / ? # or @ in the password".to_owned());
        }
        Ok(Self {
            user: decode(user)?,
            password: decode(password)?,
            hosts: decode(hosts)?,
            path: decode(path)?,
            ambiguous: query.contains('@'),
            parameters: pairs
                .into_iter()
                .map(|(name, value)| Ok((decode(name)?, decode(&value.replace('+', if as_form { " " } else { "+" }))?)))
                .collect::<Result<_, String>>()?,
        })
    }
}

fn decode(text: &str) -> Result<String, String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
        _ => Err("it has a % escape that is not text: write a literal % as %25".to_owned()),
    }
}
