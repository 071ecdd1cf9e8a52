//! The ways that providers and frameworks write a connection, each reduced to a store and a list of parameters.

use super::{StoreKind, url::Url};

const FORMS: &str = "write a postgres:// or redis:// URL, or libpq's, ADO.NET's or StackExchange.Redis's form";

/// The words of a scheme, which `+`, `-` or `:` join: the store that each names, and the parameter that it stands for.
const SCHEME_WORDS: &[(&[&str], Option<StoreKind>, Option<&str>)] = &[
    (
        &["postgres", "postgresql", "postgis", "pgsql", "psql", "pg", "ecto", "timescale", "timescalegis"],
        Some(StoreKind::Postgres),
        None,
    ),
    (&["redis", "valkey", "rediscache", "hiredis"], Some(StoreKind::Redis), None),
    (&["rediss", "valkeys"], Some(StoreKind::Redis), Some("ssl")),
    (&["sentinel"], Some(StoreKind::Redis), Some("sentinel")),
    (&["sentinels"], Some(StoreKind::Redis), Some("ssl sentinel")),
    (&["cluster"], None, Some("cluster")),
    (&["tls", "ssl"], None, Some("ssl")),
    (&["async"], None, None),
];

pub(super) struct Written {
    pub store: StoreKind,
    /// A later one replaces an earlier one.
    pub parameters: Vec<Parameter>,
}

pub(super) struct Parameter {
    pub name: String,
    pub value: String,
    /// Its name may be a piece of a password, and so is never shown.
    pub doubtful: bool,
}

pub(super) fn parse(text: &str) -> Result<Written, String> {
    // As a provider's console has it copied.
    let text = text.trim().strip_prefix("psql ").unwrap_or(text).trim();
    let text = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text);
    if text.contains('\0') {
        return Err("it holds a NUL character: remove it".to_owned());
    }
    if let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| !scheme.contains('=')) {
        return from_url(&scheme.to_lowercase(), rest);
    }
    let text = text.strip_prefix("pgsql:").unwrap_or(text);
    let names_host = |part: &str| {
        let host = |name: &str| ["host", "server", "data source"].contains(&name.trim().to_lowercase().as_str());
        part.split_once('=').is_some_and(|(name, value)| host(name) && !value.contains('='))
    };
    let (store, pairs) = match text.split_once('=') {
        None => return Err(format!("it is not a connection string: {FORMS}")),
        Some((start, _)) if start.contains(',') => (StoreKind::Redis, stack_exchange(text)),
        Some(_) if text.contains(';') && text.split(';').any(names_host) => (StoreKind::Postgres, ado(text)?),
        Some(_) => (StoreKind::Postgres, libpq(text)?),
    };
    // After a password that lacks its quotes, the next "name" is the rest of it.
    let mut after_password = false;
    let parameter = |(name, value): (String, String)| {
        let doubtful = after_password;
        after_password |= ["password", "pwd", "psw"].contains(&name.to_lowercase().as_str());
        Parameter { name, value, doubtful }
    };
    Ok(Written { store, parameters: pairs.into_iter().map(parameter).collect() })
}

fn from_url(scheme: &str, rest: &str) -> Result<Written, String> {
    let words = scheme.split(['+', '-', ':']).map(|word| SCHEME_WORDS.iter().find(|(names, ..)| names.contains(&word)));
    let words: Vec<_> = words.collect();
    // Beside Postgres, any other word names a driver, as in postgresql+psycopg or jdbc:postgresql.
    let store = words.iter().flatten().find_map(|(_, store, _)| *store);
    let store = store.filter(|store| *store == StoreKind::Postgres || words.iter().all(Option::is_some));
    let store = store.ok_or_else(|| match scheme {
        "unix" | "redis+socket" | "redis-socket" => {
            "Redis is not read through a Unix socket: give a host and a port".to_owned()
        }
        _ => format!("its scheme is unknown: {FORMS}"),
    })?;
    let switches = words.iter().flatten().filter_map(|(.., switches)| *switches).flat_map(str::split_whitespace);
    let mut pairs: Vec<_> = switches.map(|name| (name.to_owned(), "true".to_owned())).collect();

    // Celery gives each sentinel a whole URL.
    let separator = format!(";{scheme}://");
    let urls = if scheme.starts_with("sentinel") {
        rest.trim_end_matches(';').split(&separator).collect()
    } else {
        vec![rest]
    };
    let urls =
        urls.into_iter().map(|url| Url::parse(url, scheme.starts_with("jdbc:"))).collect::<Result<Vec<_>, _>>()?;
    pairs.push(("host".to_owned(), urls.iter().map(|url| url.hosts.as_str()).collect::<Vec<_>>().join(",")));
    let doubtful = urls.iter().any(|url| url.ambiguous);
    for Url { user, password, path, parameters, .. } in urls {
        let path = (if store == StoreKind::Postgres { "dbname" } else { "path" }, path);
        pairs.extend([("user", user), ("password", password), path].map(|(name, value)| (name.to_owned(), value)));
        pairs.extend(parameters);
    }
    let parameters: Vec<_> = pairs.into_iter().map(|(name, value)| Parameter { name, value, doubtful }).collect();
    // Then the "host" may be a piece of the password too.
    if doubtful && parameters.iter().any(|parameter| !super::parameters::is_known(store, &parameter.name)) {
        return Err("it has an @ after the host: percent-encode any / ? # or @ in the password".to_owned());
    }
    Ok(Written { store, parameters })
}

/// `host:6380,password=secret,ssl=True`
fn stack_exchange(text: &str) -> Vec<(String, String)> {
    let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
    let hosts: Vec<_> = parts.clone().take_while(|part| !part.contains('=')).collect();
    let options = parts.skip(hosts.len()).map(|part| part.split_once('=').unwrap_or((part, "true")));
    let hosts = hosts.join(",");
    [("host", hosts.as_str())]
        .into_iter()
        .chain(options)
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        .collect()
}

/// `Server=db;User Id=app;Password="a;b"`. A quote is doubled inside its own kind.
fn ado(text: &str) -> Result<Vec<(String, String)>, String> {
    let malformed = || "it is not in ADO.NET's Key=value; form: put values with a ; in quotes".to_owned();
    let (mut pairs, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=').filter(|(name, _)| !name.contains(';')).ok_or_else(malformed)?;
        let (mut after, mut value) = (after.trim_start(), String::new());
        if let Some(quote) = after.chars().next().filter(|c| ['"', '\''].contains(c)) {
            while let Some(inside) = after.strip_prefix(quote) {
                let (part, beyond) = inside.split_once(quote).ok_or_else(malformed)?;
                value.extend(part.chars().chain(beyond.starts_with(quote).then_some(quote)));
                after = beyond;
            }
        } else {
            let (bare, beyond) = after.split_once(';').unwrap_or((after, ""));
            (value, after) = (bare.trim().to_owned(), beyond);
        }
        pairs.push((name.trim().to_owned(), value));
        rest = after.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
    }
    Ok(pairs)
}

/// `host=db password='two words'`
fn libpq(text: &str) -> Result<Vec<(String, String)>, String> {
    let malformed = || "it is not in libpq's key=value form: put values with spaces in single quotes".to_owned();
    let (mut pairs, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (name, after) = rest
            .split_once('=')
            .filter(|(name, _)| !name.trim().contains(char::is_whitespace))
            .ok_or_else(malformed)?;
        let (value, after) = libpq_value(after.trim_start()).ok_or_else(malformed)?;
        pairs.push((name.trim().to_owned(), value));
        rest = after.trim_start();
    }
    Ok(pairs)
}

/// One value, bare or in single quotes, with backslash escapes; and what follows it.
fn libpq_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.starts_with('\'');
    let mut chars = text[usize::from(quoted)..].chars();
    let mut value = String::new();
    loop {
        match chars.next() {
            None if quoted => return None,
            None => break,
            Some('\\') => value.push(chars.next()?),
            Some('\'') if quoted => break,
            Some(c) if c.is_whitespace() && !quoted => break,
            Some(c) => value.push(c),
        }
    }
    Some((value, chars.as_str()))
}
