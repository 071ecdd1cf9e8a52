//! What the conformance suite leaves out for Oban, River, Solid Queue, `GoodJob` and Airflow.

use std::fs;

use serde_json::{Value, json};

use crate::{
    conformance::{Driver, When, airflow, good_job, oban, river, solid_queue},
    support::{Postgres, Process, assert_has, assert_mentions, eventually, explain, explain_error, jobweir, run},
};

const UTC: &str = "timezone('UTC', now())";

/// A fixture's rows, in a schema that is not on the reader's path, read from a time zone far from UTC.
struct Fixture {
    kind: &'static str,
    postgres: Postgres,
}

impl Fixture {
    /// Checks its queue `default`, whose oldest ready job is ten minutes old.
    #[track_caller]
    fn start(kind: &'static str, counts: [u32; 3]) -> Self {
        let read = |folder| fs::read_to_string(format!("tests/fixtures/{folder}/{kind}.sql")).unwrap();
        let postgres = Postgres::start("ALTER ROLE reader SET timezone = 'Asia/Tokyo'; CREATE SCHEMA \"My Jobs\"");
        let fixture = Self { kind, postgres };
        fixture.sql(&(read("schemas") + &read("recipes")));
        let reading = fixture.counts("queues=default", counts);
        assert!((600.0..900.0).contains(&reading["oldestReadySeconds"].as_f64().unwrap()), "{reading:#}");
        assert_mentions(explain_error(&fixture.postgres.url(), &format!("kind={kind}")), &["there is no table"]);
        fixture
    }

    #[track_caller]
    fn sql(&self, sql: &str) {
        self.postgres.sql(&format!("SET search_path = \"My Jobs\";\n{sql}"));
    }

    #[track_caller]
    fn read(&self, keys: &str) -> Value {
        let keys = format!("kind={}; schema=My Jobs; {keys}", self.kind);
        explain(&self.postgres.url(), keys.trim_end_matches([';', ' ']))["reading"].take()
    }

    fn warnings(&self, keys: &str) -> Value {
        explain(&self.postgres.url(), &format!("kind={}; schema=My Jobs; {keys}", self.kind))["warnings"].take()
    }

    #[track_caller]
    fn counts(&self, keys: &str, [ready, running, deferred]: [u32; 3]) -> Value {
        let reading = self.read(keys);
        assert_has(&reading, json!({"ready": ready, "running": running, "deferred": deferred}));
        reading
    }

    #[track_caller]
    fn measures(&self, completed: Option<u32>, seconds: Option<u32>) {
        assert_has(&self.read("queues=default"), json!({"completed": completed, "workedSeconds": seconds}));
    }
}

/// Rows with `queue` and `ended`. Two are of `default` in the last minute.
fn ended(now: &str) -> String {
    format!(
        "(SELECT queue, {now} - age::interval AS ended
          FROM (VALUES ('default', '1 s'), ('default', '2 s'), ('default', '2 min'), ('other', '1 s')) jobs (queue, age)) jobs"
    )
}

#[test]
fn oban_for_elixir_measures_a_large_table_only_with_an_index() {
    let fixture = Fixture::start("oban", [7, 3, 27]);
    fixture.counts("", [7, 3, 27]);
    fixture.sql("UPDATE oban_jobs SET priority = id % 12");
    fixture.counts("", [7, 3, 27]);
    fixture.sql(&format!(
        "INSERT INTO oban_jobs (state, queue, attempted_at, completed_at)
         SELECT 'completed', queue, ended - interval '3 s', ended FROM {}",
        ended(UTC)
    ));
    fixture.measures(Some(2), Some(6));
    fixture.sql("INSERT INTO oban_jobs (state) SELECT 'cancelled' FROM generate_series(1, 110000); ANALYZE oban_jobs");
    fixture.measures(None, None);
    fixture.sql("CREATE INDEX ON oban_jobs (completed_at) WHERE state = 'completed'");
    fixture.measures(Some(2), Some(6));
    fixture.sql(&format!(
        "INSERT INTO oban_jobs (state, queue, attempted_at, scheduled_at)
         SELECT state::oban_job_state, queue, ended, ended FROM {}, unnest(ARRAY['retryable', 'discarded']) state",
        ended(UTC)
    ));
    fixture.measures(Some(6), Some(18));
}

#[test]
fn oban_for_python_measures_its_worker() {
    let store = (oban::DRIVER.start)();
    (oban::DRIVER.add)(&store, "default", When::Now, 4);
    let _worker = Process::spawn(&mut oban::library(store.postgres(), "finish", "default"));
    let done = "SELECT count(*) FROM oban_jobs WHERE state = 'completed'";
    eventually("the jobs are done", || store.postgres().sql(done) == "4");
    let reading = &explain(&store.url(), "kind=oban")["reading"];
    assert_has(reading, json!({"ready": 0, "running": 0, "completed": 4}));
    assert!((2.0..60.0).contains(&reading["workedSeconds"].as_f64().unwrap()), "{reading:#}");
}

#[test]
fn river_defers_paused_queues_and_measures() {
    let fixture = Fixture::start("river", [7, 2, 27]);
    fixture.counts("", [7, 2, 27]);
    fixture.counts("queues=default,other", [7, 11, 36]);
    fixture.sql(&format!(
        "INSERT INTO river_job (state, queue, attempted_at, finalized_at)
         SELECT 'completed', queue, ended - interval '3 s', ended FROM {}",
        ended("now()")
    ));
    fixture.measures(Some(2), Some(6));
    fixture.sql(&format!(
        "INSERT INTO river_job (state, queue, priority, attempted_at, scheduled_at)
         SELECT 'retryable', queue, 1, ended, now() + '1 min' FROM {}",
        ended("now()")
    ));
    fixture.measures(Some(4), Some(12));
}

#[test]
fn solid_queue_reads_every_queue_and_counts_completions_if_they_are_kept() {
    let fixture = Fixture::start("solid-queue", [9, 3, 23]);
    fixture.counts("", [9, 4, 30]);
    fixture.counts("queues=default; stalledSeconds=600", [8, 4, 23]);
    fixture.sql("DELETE FROM solid_queue_pauses");
    fixture.counts("", [12, 4, 27]);
    fixture.measures(None, None);
    fixture.sql(&format!("INSERT INTO solid_queue_jobs SELECT 100 + row_number() OVER (), * FROM {}", ended(UTC)));
    fixture.measures(Some(2), None);
}

#[test]
fn good_job_reads_every_queue_honours_pauses_and_measures() {
    let fixture = Fixture::start("good-job", [8, 3, 20]);
    fixture.counts("", [8, 12, 29]);
    fixture.counts("pauses=false", [28, 12, 9]);
    fixture.sql("DELETE FROM good_jobs WHERE finished_at IS NOT NULL");
    fixture.measures(None, None);
    fixture.sql(&format!(
        "INSERT INTO good_jobs (queue_name, cron_key, finished_at) VALUES ('default', 'x', {UTC} - '1 h'::interval)"
    ));
    fixture.measures(None, None);
    fixture.sql(&format!(
        "INSERT INTO good_jobs (queue_name, performed_at, finished_at) SELECT queue, ended - interval '3 s', ended FROM {}",
        ended(UTC)
    ));
    fixture.measures(Some(2), Some(6));
    fixture.sql(&format!(
        "INSERT INTO good_jobs (queue_name, error, updated_at, scheduled_at)
         SELECT queue, 'failed', ended, ended + '1 h' FROM {}",
        ended(UTC)
    ));
    fixture.measures(Some(4), Some(12));
}

#[test]
fn a_good_job_process_with_an_advisory_lock_lives_while_it_holds_it() {
    let fixture = Fixture::start("good-job", [8, 3, 20]);
    fixture.sql("UPDATE good_job_processes SET lock_type = 0");
    fixture.counts("queues=default", [11, 0, 20]);
    let key = "('x' || substr(md5('good_job_processes-' || md5('silent')::uuid), 1, 16))::bit(64)::bigint";
    let _holder = fixture.postgres.hold(&format!("SELECT pg_advisory_lock({key})"));
    fixture.counts("queues=default", [9, 2, 20]);
}

#[test]
fn airflow_3_4_leaves_out_earlier_attempts_and_other_executors() {
    let fixture = Fixture::start("airflow", [3, 5, 27]);
    fixture.counts("", [3, 5, 27]);
    fixture.sql("UPDATE task_instance SET executor = 'some.module.' || executor");
    fixture.counts("executors=KubernetesExecutor", [8, 6, 0]);
    // The second was deferred for an hour, and queued again.
    fixture.sql(
        "INSERT INTO task_instance (state, queue, queued_dttm, start_date, end_date, last_heartbeat_at)
         SELECT 'success', 'default', now() - '9 s'::interval, now() - ran, now(), now()
         FROM unnest('{4 s, 1 h}'::interval[]) ran",
    );
    fixture.measures(Some(2), Some(8));
}

/// Gives the queues `mail`, `maps` and `bulk` 2, 3 and 4 jobs, and finds them again.
#[track_caller]
fn finds_queues(driver: &Driver) -> crate::conformance::Store {
    let (store, kind) = ((driver.start)(), driver.kind);
    for (queue, count) in [("mail", 2), ("maps", 3), ("bulk", 4)] {
        (driver.add)(&store, queue, When::Now, count);
    }
    assert_eq!(explain(&store.url(), &driver.workload("ma*"))["reading"]["ready"], 5);

    let found = run(&mut jobweir(&["discover", "--json", "--connection", &store.url()]), "");
    let found: Value = serde_json::from_str(&found).unwrap();
    let entry = |queue: &Value| json!([queue["keys"]["kind"], queue["keys"]["queues"], queue["reading"]["ready"]]);
    let mut queues: Vec<_> = found["queues"].as_array().unwrap().iter().map(entry).collect();
    queues.sort_by_key(Value::to_string);
    assert_eq!(json!(queues), json!([[kind, "bulk", 4], [kind, "mail", 2], [kind, "maps", 3]]), "{found:#}");
    store
}

#[test]
fn patterns_and_discover_find_the_queues() {
    for driver in [oban::DRIVER, river::DRIVER, solid_queue::DRIVER, good_job::DRIVER] {
        finds_queues(&driver);
    }
}

#[test]
fn airflow_3_3_is_found_and_measured() {
    let store = finds_queues(&airflow::DRIVER);
    store.sql(
        "UPDATE task_instance SET state = 'success', start_date = now() - interval '3 s', end_date = now(),
           last_heartbeat_at = now() WHERE queue = 'mail'",
    );
    // Large enough to need Airflow's index of heartbeats.
    store.sql("UPDATE pg_class SET reltuples = 1000000 WHERE relname = 'task_instance'");
    let expected = json!({"reading": {"ready": 0, "completed": 2, "workedSeconds": 6}});
    assert_has(&explain(&store.url(), "kind=airflow; queues=mail"), expected);

    store.sql(
        "INSERT INTO callback (id, type, fetch_method, data, state, priority_weight, created_at)
         SELECT gen_random_uuid(), type, 'import_path', '{\"__var\": {}, \"__type\": \"dict\"}', 'queued', 1, now()
         FROM unnest('{executor, triggerer}'::text[]) type",
    );
    assert_has(&explain(&store.url(), "kind=airflow"), json!({"backlog": 1}));
}

#[test]
fn jobs_that_have_run_for_days_hold_only_the_workers_that_took_them() {
    let river = Fixture::start("river", [7, 2, 27]);
    river.sql(
        "ALTER TABLE river_job ADD IF NOT EXISTS attempted_by text[];
         INSERT INTO river_job (state, queue, attempted_at, attempted_by)
         SELECT 'running', 'old', now() - interval '3 days', ARRAY['earlier', 'node-' || n % 2] FROM generate_series(1, 300) n",
    );
    river.counts("queues=old; concurrency=4", [0, 8, 0]);
    assert_mentions(river.warnings("queues=old"), &["300 jobs have been running for over an hour"]);

    let airflow = Fixture::start("airflow", [3, 5, 27]);
    airflow.sql("UPDATE task_instance SET start_date = now() - interval '1 day', last_heartbeat_at = now()");
    airflow.counts("", [3, 5, 27]);
    airflow.sql("UPDATE task_instance SET last_heartbeat_at = start_date");
    airflow.counts("", [3, 0, 27]);
    assert_mentions(airflow.warnings("queues=default"), &["no heartbeat"]);
    airflow.sql("UPDATE task_instance SET executor = 'gpu' WHERE executor IS NULL");
    assert_mentions(airflow.warnings("queues=default"), &["`gpu`"]);
}

#[test]
fn oban_for_python_goes_by_its_producers() {
    let store = (oban::DRIVER.start)();
    (oban::DRIVER.add)(&store, "default", When::Now, 5);
    let worker = (oban::DRIVER.work)(&store, "default");
    let counts = |expected: [u32; 3]| {
        let decision = explain(&store.url(), "kind=oban");
        (["ready", "running", "deferred"].map(|name| decision["reading"][name].clone()) == expected).then_some(decision)
    };
    eventually("two run", || counts([3, 2, 0]).is_some());
    drop(worker);
    store.sql("UPDATE oban_jobs SET attempted_at = attempted_at - interval '1 day'");
    store.sql("UPDATE oban_producers SET meta = meta || '{\"paused\": true}'");
    assert_eq!(counts([0, 2, 3]).unwrap()["warnings"], json!([]));
    store.sql("UPDATE oban_producers SET updated_at = updated_at - interval '2 minutes'");
    assert_mentions(&counts([3, 0, 0]).unwrap()["warnings"], &["node that is gone"]);
}

#[test]
fn each_unknown_queue_warns_and_hidden_rows_are_an_error() {
    let fixture = Fixture::start("good-job", [8, 3, 20]);
    assert_mentions(fixture.warnings("queues=+default,other"), &["`+default` does not exist"]);
    fixture.sql("ALTER TABLE good_jobs ENABLE ROW LEVEL SECURITY");
    let refusal = || explain_error(&fixture.postgres.url(), "kind=good-job; schema=My Jobs");
    assert_mentions(refusal(), &["row-level security hides every row", "CREATE POLICY"]);
    fixture.sql("CREATE POLICY tenant ON good_jobs USING (queue_name = current_setting('app.tenant', true))");
    assert_mentions(refusal(), &["row-level security hides every row"]);
    fixture.sql("CREATE POLICY jobweir ON good_jobs FOR SELECT TO reader USING (true)");
    assert!(!fixture.warnings("queues=default").to_string().contains("row-level"));
}
