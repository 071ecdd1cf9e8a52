use secrecy::ExposeSecret;

use super::*;

fn postgres(text: &str) -> PostgresEndpoint {
    match text.parse().unwrap() {
        Endpoint::Postgres(endpoint) => endpoint,
        Endpoint::Redis(_) => panic!("{text} is not Postgres"),
    }
}

#[test]
fn every_postgres_form_gives_the_same_endpoint() {
    for text in [
        "postgres://app:p%40ss%20w'd@db:6432/jobs?sslmode=require&options=-c%20search_path%3Dq",
        "postgresql+psycopg://app:p@ss w'd@other/jobs?host=db&port=6432&sslmode=REQUIRE&options=--search_path=q",
        r"host = db port=6432 user=app password='p@ss w\'d' dbname=jobs sslmode=require connect_timeout=3 options='-c search_path=q'",
        "jdbc:postgresql://db:6432/jobs?user=app&password=p%40ss+w'd&sslmode=require&currentSchema=q",
        "psql 'postgis://app:p%40ss%20w%27d@db:6432/jobs?ssl=require&options=-c+search_path%3Dq'",
        "Server=db;Port=6432;Database=jobs;User Id=app;Password='p@ss w''d';Ssl Mode=Require;Search Path=q;Pooling=true;",
        r#"pgsql:host=db:6432;dbname=jobs;user=app;password="p@ss w'd";sslmode=require;search_path=q"#,
    ] {
        let endpoint = postgres(text);
        assert_eq!(endpoint.hosts.to_string(), "db:6432");
        assert_eq!(endpoint.user.as_deref(), Some("app"));
        assert_eq!(endpoint.password.unwrap().expose_secret(), "p@ss w'd");
        assert_eq!(endpoint.database.as_deref(), Some("jobs"));
        assert_eq!(endpoint.ssl_mode, Some(SslMode::Require));
        assert_eq!(endpoint.options, [("search_path".to_owned(), "q".to_owned())]);
    }
}

#[test]
fn ipv6_hosts_and_sockets_are_understood() {
    assert_eq!(postgres("postgres://[::1]:5433/x").hosts.to_string(), "[::1]:5433");
    assert!(postgres("postgres:///x?host=/run/postgresql").hosts.0[0].address.is_socket());
    assert!(postgres("postgres://%2Frun%2Fpostgresql/x").hosts.0[0].address.is_socket());
}

#[test]
fn a_broken_string_is_refused_without_repeating_its_password() {
    for text in [
        "postgres://app:hunter2/x@db/jobs",
        "postgres://app:12?hunter2=x@db/jobs",
        "postgres://app:x@hunter2/y@db/jobs",
        "postgres://app:12?hunter2=x&password=y@db",
        "redis://app:12?hunter2=x&password=y@db",
        "postgres://app:hunter2",
        "postgres:///jobs?password=hunter2",
        "host=db password=x hunter2",
        "host=db password=x hunter2ssl=y",
        "Host=db;Password=x;hunter2",
        "host=db password='hunter2",
        "redis://:hunter2@cache/zero",
        "mysql://app:hunter2@db",
        "hunter2",
    ] {
        let error = text.parse::<Endpoint>().unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_parameter_is_honoured_ignored_with_a_warning_or_refused() {
    let outcome = |text: &str| text.parse::<Endpoint>().map(|endpoint| endpoint.warnings().join(" "));
    for (text, warning) in [
        ("postgres://db?pgbouncer=true&schema=public&gssencmode=disable", ""),
        ("postgres://db?fetchRows=7", "`fetchRows` is unknown, and is ignored"),
        ("host=db password=x hunter2=y", "the parameter after its password is unknown"),
        ("postgres://db?sslmode=require&channel_binding=require", "verifies the certificate and the host instead"),
        ("postgres://db?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory", "is not verified"),
        ("Host=db;SSL Mode=Require;Trust Server Certificate=true", "is not verified"),
        ("rediss://cache?ssl_cert_reqs=CERT_NONE&socket_timeout=5", "is not verified"),
    ] {
        let warnings = outcome(text).unwrap();
        assert!(warnings.contains(warning) && warnings.is_empty() == warning.is_empty(), "{text}: {warnings}");
    }
    for (text, problem) in [
        ("postgres://db?sslmod=require", "did you mean sslmode?"),
        ("postgres://db?sslcrl=/crl", "cannot be honoured"),
        ("postgres://db?gssencmode=require", "no GSSAPI"),
        ("postgres://db?socketFactory=x", "may bear on security"),
        ("postgres://db?sslrootcert=system&sslmode=require", "verify-full"),
        ("postgres://db?channel_binding=require&sslmode=disable", "verify-full"),
        ("host=a,b,c port=1,2", "do not pair up"),
        ("a:1,b:2,password=x", "several hosts"),
        ("unix:///run/redis.sock", "Unix socket"),
    ] {
        assert!(outcome(text).unwrap_err().contains(problem), "{text}: {:?}", outcome(text));
    }
}

#[test]
fn every_redis_form_gives_the_same_endpoint() {
    for text in [
        "rediss+sentinel://:p%3Dw@s1,s2:26380/main/2",
        "sentinel://:p=w@s1:26379/2;sentinel://:p=w@s2:26380/2?master_name=main&ssl=true",
        "rediss-sentinel://:p=w@s1,s2:26380/2#main",
        "s1,s2:26380,serviceName=main,password=p=w,ssl=True,abortConnect=False,defaultDatabase=2",
    ] {
        let Ok(Endpoint::Redis(endpoint)) = text.parse() else { panic!("{text}") };
        assert!(matches!(&endpoint.topology, Topology::Sentinel { primary, .. } if primary == "main"), "{text}");
        assert_eq!(endpoint.addresses.iter().map(Address::to_string).collect::<Vec<_>>(), ["s1:26379", "s2:26380"]);
        assert_eq!((endpoint.database, endpoint.tls), (2, Some(Tls::default())), "{text}");
        assert_eq!(endpoint.login.password.unwrap().expose_secret(), "p=w");
    }
}
