//! Kind `graphile`, against the library.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    postgres_stores::warm,
    support::{
        Postgres, Process, assert_due_soon, assert_has, assert_mentions, explain, explain_error, libraries, run,
    },
};

fn driver(postgres: &Postgres, step: &str) -> Command {
    let mut command = libraries::node("graphile_driver.mjs");
    command.args([step, &postgres.superuser_url()]);
    command
}

/// The view and the tables must agree.
#[track_caller]
fn assert_reads(postgres: &Postgres, keys: &str, reading: &Value) {
    postgres.sql("ALTER ROLE reader NOBYPASSRLS");
    let decision = explain(&postgres.url(), &format!("kind=graphile; {keys}"));
    assert_has(&decision["reading"], reading.clone());
    assert_mentions(&decision["warnings"], &["BYPASSRLS"]);
    postgres.sql("ALTER ROLE reader BYPASSRLS");
    assert_has(
        &explain(&postgres.url(), &format!("kind=graphile; {keys}")),
        json!({"reading": reading, "warnings": []}),
    );
}

#[test]
fn jobs_and_serial_queues_are_read_with_or_without_row_security() {
    let postgres = Postgres::start("");
    run(&mut driver(&postgres, "fill"), "");
    assert_eq!(postgres.sql("SET ROLE reader; SELECT count(*) FROM graphile_worker._private_jobs"), "0");
    assert_reads(&postgres, "queues=mail", &json!({"ready": 3, "deferred": 5, "running": 0}));
    assert_due_soon(&postgres.url(), "kind=graphile; queues=mail", [3, 5]);
    assert_reads(&postgres, "", &json!({"ready": 4, "deferred": 6}));

    let worker = Process::spawn(&mut driver(&postgres, "work"));
    worker.wait_for("started 3");
    worker.signal("KILL");
    assert_reads(&postgres, "queues=mail", &json!({"ready": 0, "deferred": 5, "running": 3}));
    assert_reads(&postgres, "queues=report", &json!({"ready": 1, "deferred": 1, "running": 0}));

    // The library's four hours cannot be shortened, so the locks are aged here.
    postgres.sql("UPDATE graphile_worker._private_jobs SET locked_at = locked_at - interval '4 hours'");
    assert_reads(&postgres, "queues=mail", &json!({"ready": 3, "deferred": 5, "running": 0}));
}

#[test]
fn a_missing_index_an_unknown_task_and_an_unknown_schema_are_reported() {
    let postgres = Postgres::start("ALTER ROLE reader BYPASSRLS");
    run(&mut driver(&postgres, "fill"), "");
    let full = || explain(&postgres.url(), "kind=graphile; countLimit=2");
    let index = r#""graphile_worker"._private_jobs (locked_at) WHERE locked_at IS NOT NULL"#;
    assert_has(&full()["reading"], json!({"ready": 2, "running": null, "saturated": true}));
    assert_mentions(
        full()["warnings"].as_array().unwrap().iter().filter_map(Value::as_str).collect::<String>(),
        &[index],
    );
    postgres.sql(&format!("CREATE INDEX ON {index}"));
    assert_has(&full()["reading"], json!({"ready": 2, "running": 0}));

    let decision = explain(&postgres.url(), "kind=graphile; queues=male");
    assert_has(&decision, json!({"backlog": 0}));
    assert_mentions(&decision["warnings"], &["`male` does not exist", "`mail`"]);

    postgres.sql("INSERT INTO graphile_worker.migrations (id, breaking) VALUES (21, false)");
    assert_has(&full()["reading"], json!({"ready": 2}));
    postgres.sql("INSERT INTO graphile_worker.migrations (id, breaking) VALUES (22, true)");
    assert_mentions(explain_error(&postgres.url(), "kind=graphile"), &["migration 22", "upgrade jobweir"]);
}

#[test]
fn an_expired_queue_lock_holds_nothing_back() {
    let postgres = Postgres::start("");
    run(&mut driver(&postgres, "install"), "");
    postgres.sql(
        "SET search_path = graphile_worker; SELECT add_job('mail', queue_name => 'one') FROM generate_series(1, 4);
         UPDATE _private_job_queues SET locked_at = now() - interval '5 hours', locked_by = 'dead';
         UPDATE _private_jobs SET locked_at = now() - interval '5 hours', locked_by = 'dead' WHERE id = 1",
    );
    assert_reads(&postgres, "", &json!({"ready": 1, "deferred": 3}));
    postgres.sql("DELETE FROM graphile_worker._private_jobs WHERE id = 1");
    // The three still run one at a time.
    assert_reads(&postgres, "", &json!({"ready": 1, "deferred": 2}));
}

#[test]
fn future_jobs_hide_nothing_and_nor_does_a_role_that_loses_sight_of_the_tables() {
    let postgres = Postgres::start("");
    run(&mut driver(&postgres, "fill"), "");
    postgres.sql(
        "INSERT INTO graphile_worker._private_jobs (task_id, run_at, priority) SELECT id, now() + '1 day', -9
         FROM graphile_worker._private_tasks, generate_series(1, 50000) WHERE identifier = 'mail'",
    );
    let keys = "kind=graphile; queues=mail; maxStaleSeconds=0";
    assert_reads(&postgres, "queues=mail", &json!({"ready": 3, "bounds": {"ready": "exact", "deferred": "atLeast"}}));
    let scaler = warm(&postgres, keys, 3);
    postgres.sql("ALTER ROLE reader NOBYPASSRLS");
    assert_eq!(scaler.metric(keys).unwrap(), 3);
}
