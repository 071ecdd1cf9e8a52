//! A trigger learns counts of what the operator opened, and nothing else.

use tonic::Code;

use crate::support::{JOBS, Postgres, Redis, Scaler, assert_mentions, explain};

#[test]
fn a_table_has_to_be_opened() {
    let postgres = Postgres::start(&format!(
        "{JOBS} CREATE TABLE staff AS SELECT 'alice' AS name, 734 AS salary; CREATE SCHEMA hr; CREATE TABLE hr.jobs (LIKE jobs)"
    ));
    let salary = "kind=table; table=staff; stateColumn=name; readyStates=alice; runAtColumn=none; weightColumn=salary";
    let scaler = Scaler::start(&["--connection", &postgres.url()]);
    assert_eq!(scaler.metric("kind=table").unwrap(), 0);
    let refusal = scaler.metric(salary).unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);
    assert_mentions(refusal.message(), &["allowTables: [jobs, staff]", "--allow-tables"]);
    for other in ["schema=hr", "table=hr.jobs", "table=\"hr\".\"jobs\""] {
        assert_mentions(
            scaler.metric(&format!("kind=table; {other}")).unwrap_err().message(),
            &["allowTables: [jobs, hr.jobs]"],
        );
    }

    assert_eq!(explain(&postgres.url(), salary)["backlog"], 734);
    for flag in ["--allow-tables=other,st*", "--allow-sql"] {
        assert_eq!(Scaler::start(&["--connection", &postgres.url(), flag]).metric(salary).unwrap(), 734);
    }
}

#[test]
fn no_pattern_spells_out_the_name_of_another_programs_key() {
    let redis = Redis::start();
    let now = redis.now() * 1000 - 5000;
    redis.send(&format!(
        "RPUSH inbox:alice '{{\"body\": \"hello\"}}'\nZADD inbox:bob {now} a\nHSET inbox:carol:meta a 1"
    ));
    let scaler = Scaler::start(&["--connection", &redis.url()]);
    for keys in ["listName=inbox:a*", "listName=a; runningKeys=inbox:a*", "kind=keys; delayedKeys=inbox:*"] {
        assert_mentions(
            scaler.metric(keys).unwrap_err().message(),
            &["allowKeyPatterns: true", "--allow-key-patterns"],
        );
    }
    for kind in
        ["celery; heartbeatSeconds=0.1", "arq", "rq", "sidekiq", "asynq", "laravel", "dramatiq", "bull", "bullmq"]
    {
        assert_eq!(scaler.metric(&format!("kind={kind}; queues=inbox:*")).unwrap(), 0, "{kind}");
    }
    let config = format!("connections: {{default: {{url: '{}', allowKeyPatterns: true}}}}", redis.url());
    assert_eq!(Scaler::with_config(&config).metric("listName=inbox:a*").unwrap(), 1);
}

#[test]
fn an_error_names_only_what_the_caller_may_use() {
    let scaler = Scaler::with_config(
        "connections: {default: {url: 'redis://127.0.0.1:1'}, merger: {url: 'redis://127.0.0.1:1', namespaces: [board]}}
quotas: {shared: {inFlight: 1, namespaces: [team]}, merger-calls: {inFlight: 1, namespaces: [board]}}
workloads: {mail: {listName: a}, merger-plans: {listName: a, connectionName: merger}, plans: {listName: a, connectionName: merger}}",
    );
    for (keys, own) in [
        ("listName=a; connectionName=merge", "default"),
        ("workload=merge-plans", "mail"),
        ("workload=plans", "namespaces"),
        ("listName=a; quotas=merge-calls", "shared"),
    ] {
        let refusal = scaler.spec(keys).unwrap_err();
        assert!(refusal.message().contains(own) && !refusal.message().contains("merger"), "{refusal}");
    }
}
