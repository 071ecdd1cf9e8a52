//! Kind `table`.

use serde_json::json;

use crate::support::{JOBS, Postgres, assert_has, assert_mentions, eventually, explain, explain_error};

#[test]
fn states_of_any_type_and_times_with_or_without_a_zone_are_read() {
    let postgres =
        Postgres::start("ALTER ROLE reader SET timezone = 'Asia/Tokyo'; CREATE TYPE status AS ENUM ('1', '2', '3')");
    let types = [
        ("text", "timestamptz", "UTC"),
        ("varchar(9)", "timestamp", "UTC"),
        ("status", "timestamp", "America/Denver"),
        ("smallint", "timestamptz", "UTC"),
    ];
    for (state, time, zone) in types {
        postgres.sql(&format!(
            "DROP TABLE IF EXISTS jobs; CREATE TABLE jobs (state {state}, run_after {time}); SET timezone = '{zone}';
             INSERT INTO jobs VALUES ('1', now() - interval '10 min'), ('1', NULL), ('1', '-infinity'),
               ('1', now() + interval '10 min'), ('1', 'infinity'), ('2', now()), ('3', now())"
        ));
        let decision =
            explain(&postgres.url(), &format!("kind=table; readyStates=1; runningStates=2; timeZone={zone}"));
        assert_has(&decision["reading"], json!({"ready": 3, "deferred": 2, "running": 1}));
        assert!((600.0..700.0).contains(&decision["reading"]["oldestReadySeconds"].as_f64().unwrap()), "{decision}");
    }
}

#[test]
fn queues_weights_workers_leases_and_completions_are_read() {
    let postgres = Postgres::start(
        r#"CREATE SCHEMA "My App"; CREATE TABLE "My App"."Task" ("Status" text, lane text, pages int, who text,
             lease timestamptz, made timestamptz DEFAULT now(), done timestamptz);
           INSERT INTO "My App"."Task" ("Status", lane, pages, who, lease, done) VALUES
             ('new', 'a', 500, NULL, NULL, NULL), ('retry', 'b', NULL, NULL, NULL, NULL), ('new', 'other', 9, NULL, NULL, NULL),
             ('held', 'a', 20, 'w1', NULL, NULL), ('busy', 'a', 2, 'w1', now() + '1h', NULL), ('busy', 'b', 3, 'w2', NULL, NULL),
             ('busy', 'b', 40, 'dead', now() - interval '5 min', NULL),
             ('done', 'a', 6, 'w1', NULL, now()), ('done', 'a', 7, 'w1', NULL, now() - interval '1h')"#,
    );
    let keys = "kind=table; table=My App.Task; stateColumn=Status; readyStates=new, retry, new; runningStates=busy; \
                prefetchedStates=held; runAtColumn=none; createdAtColumn=made; queueColumn=lane; queues=a,b; workerColumn=who; \
                leaseColumn=lease; finishedAtColumn=done; keepBusy=workers; targetPerWorker=100";
    let reading =
        json!({"ready": 3, "prefetched": 1, "running": 2, "deferred": null, "busyWorkers": 2, "completed": 1});
    assert_has(&explain(&postgres.url(), keys), json!({"reading": reading, "desiredWorkers": 2}));

    let weighted = format!("{keys}; weightColumn=pages");
    let reading = json!({"ready": 541, "prefetched": 20, "running": 5, "completed": 6});
    assert_has(&explain(&postgres.url(), &weighted), json!({"reading": reading, "desiredWorkers": 6}));
    postgres.sql(r#"UPDATE "My App"."Task" SET pages = -1 WHERE pages = 500"#);
    assert_mentions(explain_error(&postgres.url(), &weighted), &["weightColumn", "negative"]);
}

#[test]
fn counts_stop_at_their_limit_and_go_through_the_partial_indexes() {
    let as_enum = JOBS.replace("state text", "state status");
    let postgres = Postgres::start(&format!(
        "CREATE TYPE status AS ENUM ('queued', 'running', 'done'); {as_enum}
         INSERT INTO jobs (state) SELECT 'done' FROM generate_series(1, 40000);
         INSERT INTO jobs (state) SELECT 'queued' FROM generate_series(1, 40000); ANALYZE jobs"
    ));
    let scans = || postgres.sql("SELECT seq_tup_read, idx_scan > 0 FROM pg_stat_user_tables WHERE relname = 'jobs'");
    assert_has(&explain(&postgres.url(), "kind=table")["reading"], json!({"ready": 10_000, "saturated": true}));
    eventually("the scans are in the statistics", || scans().ends_with('t'));
    assert_eq!(scans(), "0|t");

    let large = explain(&postgres.url(), "kind=table; targetPerWorker=30");
    assert_has(&large, json!({"reading": {"ready": 30_000}, "desiredWorkers": 1000}));
    let small = explain(&postgres.url(), "kind=table; countLimit=50");
    assert_has(&small["reading"], json!({"ready": 50, "bounds": {"ready": "atLeast", "running": "exact"}}));
    assert_mentions(&small["warnings"], &["countLimit"]);
}

#[test]
fn a_table_that_does_not_fit_the_keys_is_an_error_that_names_the_key() {
    let postgres = Postgres::start(&format!(
        "{JOBS} CREATE TYPE status AS ENUM ('todo', 'doing'); CREATE TABLE typed (state status, code int);
         CREATE TABLE private (LIKE jobs); REVOKE ALL ON private FROM reader"
    ));
    for (keys, mentions) in [
        ("table=job", &["table `job` does not exist"][..]),
        ("table=jobs\";DROP TABLE jobs;--", &["does not exist"]),
        ("stateColumn=status", &["stateColumn", "did you mean state?"]),
        ("table=typed", &["runAtColumn: none"]),
        ("table=typed; runAtColumn=none", &["readyStates", "todo, doing"]),
        ("table=typed; runAtColumn=none; stateColumn=code", &["readyStates", "whole numbers"]),
        ("stateColumn=run_after; readyStates=null", &["stateColumn", "kind sql"]),
        ("stateColumn=id; readyStates=NULL", &["readyStates", "kind sql"]),
        ("runAtColumn=id", &["runAtColumn", "timestamp"]),
        ("weightColumn=state", &["weightColumn", "number"]),
        ("table=private", &["permission denied", "SELECT"]),
    ] {
        assert_mentions(explain_error(&postgres.url(), &format!("kind=table; {keys}")), mentions);
    }

    postgres.fill(3, 0, 0);
    assert_has(&explain(&postgres.url(), "kind=table; readyStates=x' OR true --"), json!({"backlog": 0}));
    assert_mentions(&explain(&postgres.url(), "kind=table; readyStates=null")["warnings"], &["kind sql"]);
    postgres.sql("ALTER TABLE jobs ENABLE ROW LEVEL SECURITY");
    assert_mentions(explain_error(&postgres.url(), "kind=table"), &["row-level security hides every row"]);
    postgres.sql("CREATE POLICY few ON jobs USING (id % 2 = 0)");
    assert_mentions(&explain(&postgres.url(), "kind=table")["warnings"], &["row-level security"]);
}

#[test]
fn ready_stays_exact_beside_more_deferred_jobs_than_are_counted() {
    let postgres = Postgres::start(JOBS);
    postgres.fill(5, 0, 20_000);
    let reading = json!({"ready": 5, "deferred": 10_000, "bounds": {"ready": "exact", "deferred": "atLeast"}});
    assert_has(&explain(&postgres.url(), "kind=table"), json!({"reading": reading, "warnings": []}));
}
