//! Opens one Postgres connection, to a host that is of the wanted kind, with TLS as libpq would use it.

use std::{env, io, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use secrecy::ExposeSecret;
use sqlx::{
    ConnectOptions, Error, Executor, PgConnection, Row,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::time::{sleep, timeout};

use super::{failure, libpq::Environment, tunnel};
use crate::{
    config::{Host, PostgresEndpoint, SslMode, Tls, Wanted},
    model::{Cause, ReadError},
    sources::store::CONNECT_TIMEOUT,
};

/// sqlx takes these from the environment and offers no way to clear them.
const UNCLEARABLE: [&str; 2] = ["PGHOSTADDR", "PGOPTIONS"];
/// Each host has this lead over the next, and a preferred kind over the others. A dead one then costs no more.
const HEAD_START: Duration = Duration::from_millis(250);

/// The SQLSTATE of a connection that no line of `pg_hba.conf` admits.
const NO_RULE: &str = "28000";

/// A host, and whether to ask it for TLS.
#[derive(Clone, Copy)]
pub(super) struct Route<'a>(&'a Host, bool);

pub(super) async fn connect(endpoint: &PostgresEndpoint, inline: bool) -> Result<PgConnection, ReadError> {
    Ok(first_that_fits(endpoint, inline).await?.0)
}

/// For a client that connects by itself. It takes a trial connection only where there is a choice.
pub(super) async fn options_of_a_fit(endpoint: &PostgresEndpoint, inline: bool) -> Result<PgConnectOptions, ReadError> {
    check_inline(endpoint, inline)?;
    let route = match (&endpoint.hosts.0[..], tls(endpoint, inline)) {
        ([only], Ok((mode, _))) if !matches!(mode, SslMode::Allow | SslMode::Prefer) => {
            Route(only, mode > SslMode::Allow)
        }
        _ => first_that_fits(endpoint, inline).await?.1,
    };
    options(endpoint, inline, route).await.map_err(|error| refused(endpoint, &error))
}

async fn first_that_fits<'a>(
    endpoint: &'a PostgresEndpoint,
    inline: bool,
) -> Result<(PgConnection, Route<'a>), ReadError> {
    check_inline(endpoint, inline)?;
    let attempt = async |(host, place): (&'a Host, u32)| {
        if place > 0 {
            sleep(HEAD_START * place.min(4)).await;
        }
        let outcome = timeout(CONNECT_TIMEOUT, to_host(endpoint, inline, host)).await;
        let silent = (Cause::Unreachable, "no answer in time; check that it is up and reachable".to_owned());
        let described = |error| (failure::cause(&error), failure::describe(&error));
        outcome.map_or(Err(silent), |outcome| outcome.map_err(described)).map_err(|failure| (host, failure))
    };
    let mut attempts = FuturesUnordered::new();
    for each in endpoint.hosts.0.iter().zip(0_u32..) {
        attempts.push(attempt(each));
    }
    let (mut causes, mut reasons) = (Vec::new(), Vec::new());
    while let Some(outcome) = attempts.next().await {
        let (host, (cause, why)) = match outcome {
            Ok(opened) => return Ok(opened),
            Err(failure) => failure,
        };
        causes.push(cause);
        reasons.push(format!("{}: {why}", host.address));
    }
    let cause = causes.into_iter().find(|cause| *cause != Cause::Unreachable).unwrap_or(Cause::Unreachable);
    let message = format!("cannot connect to Postgres at {}", reasons.join(". At "));
    Err(ReadError::without(cause, &message, endpoint.password.as_ref()))
}

async fn to_host<'a>(
    endpoint: &PostgresEndpoint,
    inline: bool,
    host: &'a Host,
) -> Result<(PgConnection, Route<'a>), Error> {
    let mode = tls(endpoint, inline)?.0;
    let mut route = Route(host, mode > SslMode::Allow);
    let first = options(endpoint, inline, route).await;
    let has_other_way = match (&first, mode) {
        (Ok(options), SslMode::Prefer) => options.get_socket().is_some() && !host.address.is_socket(),
        (Ok(_), SslMode::Allow) => true,
        (Err(Error::Io(error)), SslMode::Prefer) => error.kind() == io::ErrorKind::InvalidData,
        _ => false,
    };
    let failed_handshake = first.is_err();
    let mut outcome = async { first?.connect().await }.await;
    // pg_hba.conf may admit only the other way. The error to give is that of the way which it does admit.
    let code = |error: &Error| error.as_database_error().and_then(|refusal| Some(refusal.code()?.into_owned()));
    if let Some(first) = outcome.as_ref().err().filter(|_| has_other_way).map(code)
        && (failed_handshake || first.as_ref().is_some_and(|code| code.starts_with("28")))
    {
        route.1 = !route.1;
        let second = async { options(endpoint, inline, route).await?.connect().await }.await;
        if second.as_ref().err().is_none_or(|error| code(error).as_deref() != Some(NO_RULE)) {
            outcome = second;
        }
    }
    let mut connection = outcome?;
    if endpoint.wanted != Wanted::Any {
        let row =
            connection.fetch_one("SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::bool").await?;
        let (standby, read_only): (bool, bool) = (row.try_get(0)?, row.try_get(1)?);
        let unfit =
            |what| Err(Error::Io(io::Error::other(format!("it is a {what}, which target_session_attrs rules out"))));
        match (endpoint.wanted, standby) {
            (Wanted::Primary, true) => return unfit("standby"),
            (Wanted::Standby, false) => return unfit("primary"),
            (Wanted::ReadOnly, false) if !read_only => return unfit("primary"),
            (Wanted::PreferPrimary, true) | (Wanted::PreferStandby, false) => {
                sleep(HEAD_START * (endpoint.hosts.0.len() as u32).min(4)).await;
            }
            _ => {}
        }
    }
    Ok((connection, route))
}

pub(super) fn refused(endpoint: &PostgresEndpoint, error: &Error) -> ReadError {
    let message = format!("cannot connect to Postgres at {}: {}", endpoint.hosts, failure::describe(error));
    ReadError::without(failure::cause(error), &message, endpoint.password.as_ref())
}

fn check_inline(endpoint: &PostgresEndpoint, inline: bool) -> Result<(), ReadError> {
    let problem = match UNCLEARABLE.iter().find(|name| env::var_os(name).is_some()) {
        _ if !inline => return Ok(()),
        Some(name) => format!(
            "an inline connection would inherit {name} from jobweir's environment: move that setting into the URL of \
             the named connection that needs it"
        ),
        None if endpoint.user.is_none() => "connectionFromEnv names no user: add one".to_owned(),
        None => return Ok(()),
    };
    Err(ReadError::new(Cause::Denied, problem))
}

fn tls(endpoint: &PostgresEndpoint, inline: bool) -> Result<(SslMode, Tls), Error> {
    Environment { is_hidden: inline }.tls(endpoint).map_err(|problem| Error::Configuration(problem.into()))
}

/// They serve for one connection, at once.
async fn options(
    endpoint: &PostgresEndpoint,
    inline: bool,
    Route(host, asks_for_tls): Route<'_>,
) -> Result<PgConnectOptions, Error> {
    let mut options = PgConnectOptions::new_without_pgpass();
    if let Some(user) = endpoint.user.as_deref().filter(|_| inline) {
        options = options.password("").database(user);
    }
    options = options
        .host(&host.ip.map_or(host.address.host.clone(), |ip| ip.to_string()))
        .port(host.address.port)
        .ssl_mode(PgSslMode::Disable)
        .application_name(endpoint.application_name.as_deref().unwrap_or("jobweir"))
        // PgBouncer refuses this start-up parameter.
        .extra_float_digits(None)
        .disable_statement_logging();
    if let Some(user) = &endpoint.user {
        options = options.username(user);
    }
    if let Some(database) = &endpoint.database {
        options = options.database(database);
    }
    let (user, environment) = (options.get_username(), Environment { is_hidden: inline });
    let from_file = || environment.password(&host.address, options.get_database().unwrap_or(user), user);
    if let Some(password) = endpoint.password.clone().or_else(from_file) {
        options = options.password(password.expose_secret());
    }
    if !endpoint.options.is_empty() {
        options = options.options(endpoint.options.iter().cloned());
    }
    if !asks_for_tls || host.address.is_socket() {
        return Ok(options);
    }
    let (mode, settings) = tls(endpoint, inline)?;
    let ip = host.ip.or_else(|| env::var("PGHOSTADDR").ok()?.parse().ok());
    match tunnel::open(&Host { ip, ..host.clone() }, &settings).await? {
        Some((folder, port)) => Ok(options.socket(folder).port(port)),
        None if mode <= SslMode::Prefer => Ok(options),
        None => Err(Error::Tls("server does not support TLS".into())),
    }
}
