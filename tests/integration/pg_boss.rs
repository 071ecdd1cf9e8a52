//! Kind `pg-boss`, against the library.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    postgres_stores,
    support::{
        Postgres, Process, assert_due_soon, assert_has, assert_mentions, eventually, explain, explain_error, libraries,
        run,
    },
};

fn driver(postgres: &Postgres, steps: &[&str]) -> Command {
    let steps = steps.join(" + ");
    let (first, rest) = steps.split_once(' ').unwrap();
    let mut command = libraries::node("pg_boss_driver.mjs");
    command.args([first, &postgres.superuser_url(), rest]);
    command
}

fn read(postgres: &Postgres, queues: &str) -> Value {
    explain(&postgres.url(), &format!("kind=pg-boss; queues={queues}"))
}

#[test]
fn jobs_are_followed_from_the_queue_to_a_killed_worker_and_a_pause() {
    let postgres = Postgres::start("");
    let steps = [
        "create mail",
        "send mail 25",
        "settle mail complete 25",
        r#"send mail 3 {"retryDelay":3600}"#,
        "settle mail fail 3",
        r#"send mail 8 {"heartbeatSeconds":10}"#,
        r#"send mail 11 {"startAfter":3600}"#,
    ];
    run(&mut driver(&postgres, &steps), "");
    let reading = json!({"ready": 8, "deferred": 14, "running": 0, "completed": 28, "readyWorkers": 0});
    let decision = read(&postgres, "mail");
    assert_has(&decision, json!({"reading": reading, "active": true, "warnings": []}));
    assert!(decision["reading"]["oldestReadySeconds"].is_number());

    let worker = Process::spawn(&mut driver(&postgres, &["work mail 3"]));
    worker.wait_for("started 3");
    eventually("the worker registers", || read(&postgres, "mail")["reading"]["readyWorkers"] == 1);
    assert_has(&read(&postgres, "mail")["reading"], json!({"ready": 5, "running": 3}));

    worker.signal("KILL");
    eventually("the worker is missed", || read(&postgres, "mail")["reading"]["readyWorkers"] == 0);
    // A job's heartbeat cannot be shorter than 10 s, so it is aged here.
    postgres.sql("UPDATE pgboss.job SET heartbeat_on = heartbeat_on - interval '10 s'");
    let decision = read(&postgres, "mail");
    assert_has(&decision["reading"], json!({"ready": 8, "running": 0}));
    assert_mentions(&decision["warnings"], &["supervise"]);

    run(&mut driver(&postgres, &["pause mail"]), "");
    assert_has(&read(&postgres, "mail"), json!({"reading": {"ready": 0, "deferred": 22}, "active": false}));
    assert_due_soon(&postgres.url(), "kind=pg-boss; queues=mail", [8, 22]);
}

#[test]
fn a_key_or_a_parent_holds_back_the_jobs_behind_it() {
    let postgres = Postgres::start("");
    let steps = [
        r#"create single {"policy":"singleton","partition":true}"#,
        "send single 8",
        r#"create fifo {"policy":"key_strict_fifo"}"#,
        r#"send fifo 3 {"singletonKey":"a","retryLimit":0}"#,
        "settle fifo fail 1",
        r#"send fifo 3 {"singletonKey":"b"}"#,
        "settle fifo fail 1",
        r#"send fifo 2 {"singletonKey":"c"}"#,
        "create flow",
        "flow flow",
    ];
    run(&mut driver(&postgres, &steps), "");
    assert_has(&read(&postgres, "single")["reading"], json!({"ready": 1, "deferred": 7}));
    let worker = Process::spawn(&mut driver(&postgres, &["work single 1"]));
    worker.wait_for("started 1");
    assert_has(&read(&postgres, "single")["reading"], json!({"ready": 0, "running": 1, "deferred": 7}));
    let cut_short = read(&postgres, "single; countLimit=5");
    assert_has(
        &cut_short["reading"],
        json!({"ready": 2, "deferred": 5, "bounds": {"ready": "estimate", "deferred": "atLeast"}}),
    );
    assert_mentions(&cut_short["warnings"], &["serial key"]);

    let fifo = read(&postgres, "fifo");
    assert_has(&fifo["reading"], json!({"ready": 2, "deferred": 5}));
    assert_mentions(&fifo["warnings"], &["fifo", "retry or delete"]);

    for steps in [&["create flow"][..], &["settle flow complete 1"]] {
        run(&mut driver(&postgres, steps), "");
        assert_has(&read(&postgres, "flow")["reading"], json!({"ready": 1, "deferred": 1}));
    }
    run(&mut driver(&postgres, &["create flow", "resolve"]), "");
    assert_has(&read(&postgres, "flow")["reading"], json!({"ready": 1, "deferred": 0}));
}

#[test]
fn unknown_queues_warn_and_a_schema_is_read_by_its_columns() {
    let postgres = Postgres::start("");
    let error = || explain_error(&postgres.url(), "kind=pg-boss; queues=jobs");
    assert_mentions(error(), &["pgboss.job", "migrations"]);
    run(&mut driver(&postgres, &["create jobs", "send jobs 2"]), "");
    let decision = read(&postgres, "default");
    assert_has(&decision, json!({"backlog": 0}));
    assert_mentions(&decision["warnings"], &["`default` does not exist", "`jobs`"]);

    postgres.sql("UPDATE pgboss.version SET version = version + 50");
    assert_has(&read(&postgres, "jobs"), json!({"reading": {"ready": 2, "readyWorkers": 0}, "warnings": []}));
    postgres.sql("UPDATE pgboss.version SET version = version - 50");

    run(&mut driver(&postgres, &["rollback 31"]), "");
    let decision = read(&postgres, "jobs");
    assert_has(&decision["reading"], json!({"ready": 2, "readyWorkers": null}));
    assert_mentions(&decision["warnings"], &["no index by state"]);
    postgres.sql("ALTER TABLE pgboss.job RENAME start_after TO due");
    assert_mentions(error(), &["start_after", "upgrade jobweir"]);
}

#[test]
fn releases_10_and_11_are_read_in_a_schema_named_with_capitals() {
    let postgres = Postgres::start("");
    for (major, schema) in [("10", "MyJobs"), ("11", "MoreJobs")] {
        run(libraries::node("older-pg-boss/driver.mjs").args([major, &postgres.superuser_url(), schema]), "");
        let reading = |queue| read(&postgres, &format!("{queue}; schema={schema}"))["reading"].clone();
        assert_has(&reading("mail"), json!({"ready": 4, "deferred": 3, "running": 2, "completed": 1}));
        assert_has(&reading("single"), json!({"ready": 1, "deferred": 2}));
        postgres.sql(&format!("UPDATE {schema}.job SET started_on = started_on - interval '1 hour'"));
        assert_has(&reading("mail"), json!({"ready": 6, "running": 0}));
    }
}

#[test]
fn a_warm_reading_is_one_statement_and_sees_a_pause_at_once() {
    let postgres = Postgres::start("");
    run(&mut driver(&postgres, &["create mail", "send mail 2"]), "");
    let keys = "kind=pg-boss; queues=mail,absent";
    let scaler = postgres_stores::warm(&postgres, keys, 2);
    run(&mut driver(&postgres, &["pause mail"]), "");
    assert_eq!(scaler.metric(keys).unwrap(), 0);
}
