//! A Postgres error as a cause and a mend.

use sqlx::Error;

use crate::model::Cause;

pub(super) fn cause(error: &Error) -> Cause {
    let refusal = match error {
        Error::Database(refusal) => refusal,
        Error::Configuration(_) => return Cause::Mismatch,
        Error::Encode(_) | Error::Decode(_) | Error::ColumnDecode { .. } => return Cause::Internal,
        _ => return Cause::Unreachable,
    };
    let code = refusal.code().unwrap_or_default();
    let says = |words| refusal.message().contains(words);
    match (&*code, code.get(..2).unwrap_or("")) {
        ("42501", _) | (_, "28") => Cause::Denied,
        ("55P03" | "40P01", _) => Cause::Locked,
        ("57014", _) => Cause::Timeout,
        // A server that is starting, and a standby whose replay needs the rows.
        ("57P03" | "40001", _) | (_, "53") => Cause::Overloaded,
        (_, "54") => Cause::TooLarge,
        // PgBouncer has one code for all its refusals.
        ("08P01", _) if says("authentication failed") => Cause::Denied,
        ("08P01", _) if says("no more connections") || says("query_wait_timeout") => Cause::Overloaded,
        (_, "08" | "57" | "58" | "XX") => Cause::Unreachable,
        _ => Cause::Mismatch,
    }
}

pub(super) fn describe(error: &Error) -> String {
    match error {
        Error::Database(error) if error.message().contains("pg_hba.conf") => {
            format!("{}; check sslmode, and the server's pg_hba.conf", error.message())
        }
        Error::Database(error) => match error.code().as_deref().and_then(mend) {
            Some(mend) => format!("{}; {mend}", error.message()),
            None => error.message().to_owned(),
        },
        Error::Io(cause) if cause.to_string().contains("certificate") => {
            format!("{cause}; check sslrootcert, and that the certificate names this host")
        }
        Error::Io(cause) if cause.to_string().contains("target_session_attrs") => cause.to_string(),
        // Its message would quote the character.
        Error::Configuration(cause) if cause.to_string().contains("saslprep") => {
            "the password or the user holds a tab or another character that SCRAM logins from jobweir cannot carry: \
             change it to one without"
                .to_owned()
        }
        Error::Io(cause) => format!("{cause}; check that it is up and reachable"),
        Error::Tls(cause) => format!("{cause}; check sslmode and the certificates"),
        other => other.to_string(),
    }
}

/// By SQLSTATE.
fn mend(code: &str) -> Option<&'static str> {
    Some(match code {
        "28P01" | "28000" => "check the connection's user and password",
        "3D000" => "check the database in the connection's URL",
        "42501" => "grant jobweir's role USAGE on the schema and SELECT on the table",
        "42P01" | "3F000" => "check the table and schema names, and that migrations have run",
        "53300" => "lower poolSize, or free connections on the server",
        "55P03" => "the table is locked by another session: look for it in pg_locks",
        "57014" => "the query is too slow or the table is locked: add an index, or look for the lock",
        "25006" | "0A000" => "jobweir only reads: the query must be one SELECT that writes nothing",
        "42601" => "the query must be one SELECT statement",
        "22P02" => "check that each value fits its column's type",
        _ => return None,
    })
}

/// Whether the server has ended the session, so that a new connection may succeed where this one failed.
pub(super) fn ended_session(error: &Error) -> bool {
    match error {
        Error::Database(error) => error.code().is_some_and(|code| code.starts_with("57P") || code.starts_with("08")),
        _ => true,
    }
}
