//! What a caller cannot do with names, queries and connection strings.

use tonic::Code;

use crate::support::{JOBS, Postgres, Redis, Scaler, assert_mentions, free_port};

const HOSTILE: [&str; 4] = [
    r#"x";COMMIT;DELETE FROM jobs;--"#,
    r"x';COMMIT;DELETE FROM jobs;--",
    r"x\';SET statement_timeout TO 0;--",
    "x)$1$$/*",
];

/// As a superuser, so that only jobweir's own guards stand in the way.
#[test]
fn hostile_names_are_only_ever_names() {
    let postgres = Postgres::start(&format!("{JOBS} ALTER TABLE jobs ADD queue text, ADD made timestamp"));
    postgres.fill(3, 0, 0);
    let scaler = Scaler::start(&["--connection", &postgres.superuser_url(), "--allow-tables=*"]);
    let table = "table schema stateColumn readyStates runningStates prefetchedStates runAtColumn createdAtColumn \
                 weightColumn workerColumn leaseColumn finishedAtColumn notifyChannel";
    let mut places: Vec<_> = table.split(' ').map(|key| format!("kind=table; {key}")).collect();
    places.extend(
        [
            "queues=q; queueColumn",
            "queueColumn=queue; queues",
            "createdAtColumn=made; timeZone",
            "finishedAtColumn=made; startedAtColumn",
        ]
        .map(|keys| format!("kind=table; {keys}")),
    );
    places.extend(["pg-boss", "graphile", "procrastinate"].map(|kind| format!("kind={kind}; queues=q; schema")));
    places.extend(["pg-boss", "graphile", "procrastinate", "pgmq"].map(|kind| format!("kind={kind}; queues")));
    for keys in places.iter().flat_map(|place| HOSTILE.map(|name| format!("{place}={name}"))) {
        let _stream = scaler.stream(&keys).unwrap();
        assert!(scaler.metric(&keys).is_ok_and(|metric| metric <= 3) || scaler.active(&keys).is_err(), "{keys}");
    }
    assert!(!postgres.log().contains("syntax error") && !postgres.log().contains("multiple commands"));
    assert_eq!(postgres.sql("SELECT count(*) FROM jobs WHERE state = 'queued'"), "3");

    // A table that really has such names is read.
    let quoted = format!("\"{}\"", HOSTILE[0].replace('"', "\"\""));
    postgres.sql(&format!("CREATE TABLE {quoted} AS SELECT $v${}$v$::text {quoted}, now() run_after", HOSTILE[1]));
    let keys = format!("kind=table; table={0}; stateColumn={0}; readyStates={1}; maxWorkers=9", HOSTILE[0], HOSTILE[1]);
    assert_eq!(scaler.metric(&keys).unwrap(), 1);
}

#[test]
fn a_query_leaves_nothing_in_the_session_and_cannot_lift_the_timeout() {
    let postgres = Postgres::start(JOBS);
    postgres.fill(3, 0, 0);
    let scaler = Scaler::with_config(&format!("inlineHosts: ['127.0.0.1:{}']", postgres.port));
    let options = "options=-c%20statement_timeout%3D0%20-c%20default_transaction_read_only%3Doff";
    let ask = |query: &str| {
        scaler.metric(&format!("connectionFromEnv={}?{options}; query={query}", postgres.superuser_url()))
    };

    assert_eq!(ask("SELECT length(set_config('search_path', 'nowhere', false))").unwrap(), 7);
    assert_eq!(ask("SELECT count(*) FROM jobs WHERE state = 'queued'").unwrap(), 3);
    for (query, cause) in [
        ("SELECT nextval('jobs_id_seq')", "only reads"),
        ("SELECT 1 FROM jobs FOR UPDATE", "only reads"),
        ("SELECT 1 INTO copied", "one SELECT"),
        ("SELECT 1;SELECT pg_sleep(600)", "one SELECT"),
        ("SELECT 1) a;SET statement_timeout = 0;SELECT * FROM (SELECT 1", "multiple commands"),
        ("SELECT 1 FROM set_config('statement_timeout', '0', true), pg_sleep(600)", "statement timeout"),
    ] {
        assert_mentions(ask(query).unwrap_err().message(), &[cause]);
    }
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "0");
}

/// Redirects by Sentinel and Cluster are in `redis_stores`.
#[test]
fn an_inline_string_names_no_other_host_and_no_file() {
    let (allowed, other) = (Redis::start(), Redis::start());
    let scaler = Scaler::with_config(&format!("inlineHosts: ['127.0.0.1:{}']", allowed.port));
    let (ours, theirs) = (format!("127.0.0.1:{}", allowed.port), format!("127.0.0.1:{}", other.port));
    let folder = allowed.folder.path().display().to_string();
    other.send("CONFIG RESETSTAT");
    for (kind, text) in [
        ("listName=l", format!("redis://{ours}@{theirs}")),
        ("listName=l", format!("redis://{ours}?host=127.0.0.1&port={}", other.port)),
        ("listName=l", format!("redis+cluster://{ours},{theirs}")),
        ("listName=l", format!("redis+sentinel://{ours},{theirs}/main")),
        ("listName=l", format!("redis+unix://{folder}/socket")),
        ("listName=l", format!("redis://{}", folder.replace('/', "%2F"))),
        ("listName=l", format!("rediss://{ours}?ssl_ca_certs={folder}/ca")),
        ("listName=l", format!("rediss://{ours}?ssl_certfile={folder}/a&ssl_keyfile={folder}/b")),
        ("kind=table", format!("postgres://u@{ours},{theirs}/db")),
        ("kind=table", format!("postgres://u@{}/db", folder.replace('/', "%2F"))),
        ("kind=table", format!("host=127.0.0.1 port={} user=u port={}", allowed.port, other.port)),
        ("kind=table", format!("postgres://u@{ours}/db?passfile={folder}/passwords")),
        ("kind=table", format!("postgres://u@{ours}/db?service=main")),
        ("kind=table", format!("postgres://u@{ours}/db?sslkey={folder}/key")),
    ] {
        let status = scaler.metric(&format!("{kind}; connectionFromEnv={text}")).unwrap_err();
        assert!([Code::PermissionDenied, Code::InvalidArgument].contains(&status.code()), "{text}: {status}");
    }
    assert_mentions(other.send("INFO stats"), &["total_connections_received:1\r"]);
}

/// `faults` does the same for each outage.
#[test]
fn a_password_shows_nowhere_wherever_it_is_put() {
    let (postgres, redis) = (Postgres::start(JOBS), Redis::start());
    let closed = free_port();
    let hosts = [postgres.port, redis.port, closed].map(|port| format!("'127.0.0.1:{port}'")).join(", ");
    let config = format!("{{inlineHosts: [{hosts}], connections: {{main: {{url: '{}'}}}}}}", postgres.url());
    let scaler = Scaler::with_flags(&config, &["--log-level=debug"]);
    let mut triggers = Vec::new();
    for (kind, url) in [("kind=table", postgres.url()), ("listName=l", redis.url())] {
        let variants = [
            url.clone(),
            url.replace("planted", "wrong"),
            url.replace("planted", "with/slash"),
            url.replace("planted", "with?mark"),
            url.replace("planted", "bad%ff"),
            url.replace("://", ":/"),
            url.replace("127.0.0.1", "unlisted.invalid"),
            format!("{url}?unknown=hunter2"),
            format!("{url}?unknown_auth=hunter2"),
            format!("host=127.0.0.1 port={closed} user=u password=two hunter2=words"),
        ];
        triggers.extend(variants.map(|text| format!("{kind}; connectionFromEnv={text}")));
        for key in [
            "workload",
            "connectionName",
            "kind",
            "concurrency",
            "table",
            "stateColumn",
            "notifyChannel",
            "connection",
            "password",
        ] {
            triggers.push(format!("kind=table; connectionName=main; {key}={url}"));
        }
    }
    let mut shown = String::new();
    for keys in &triggers {
        let _stream = scaler.stream(keys);
        shown.extend(scaler.metric(keys).err().map(|status| format!("{status:?}\n")));
    }
    assert!(shown.lines().count() > 30, "{shown}");
    shown += &scaler.all_output();
    assert_eq!(shown.lines().find(|line| line.contains("hunter2")), None);
}
