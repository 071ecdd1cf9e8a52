//! `jobweir report`, on the finished jobs of each kind that keeps them; and `/report`.

use std::fs;

use serde_json::{Value, json};

use crate::{
    conformance::{Driver, Store, When},
    support::{Postgres, Process, Redis, Scaler, assert_has, assert_mentions, eventually, jobweir, libraries, run},
};

fn report(url: &str, arguments: &str) -> Value {
    serde_json::from_str(&run(
        jobweir(&["report", "--json", "--connection", url]).args(arguments.split_whitespace()),
        "",
    ))
    .unwrap()
}

fn refusal(arguments: &[&str]) -> (Option<i32>, String) {
    let output = jobweir(&["report"]).args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

fn start(kind: &str) -> (&'static Driver, Store) {
    let driver = Driver::all().into_iter().find(|driver| driver.kind == kind).unwrap();
    (driver, (driver.start)())
}

/// Every 10 minutes for `days`, 20 jobs come at once. The nth waits n seconds, and each takes 4 s.
fn bursts(days: f64) -> String {
    format!(
        "(SELECT ready, ready + n * interval '1 s' AS started, ready + (n + 4) * interval '1 s' AS ended FROM generate_series(\
           now() - interval '{days} days' + interval '5 min', now() - interval '1 min', '10 min') ready, generate_series(1, 20) n) jobs"
    )
}

fn into_river(queue: &str, state: &str, days: f64) -> String {
    format!(
        "INSERT INTO river_job (queue, state, scheduled_at, attempted_at, finalized_at) SELECT '{queue}', '{state}', * FROM {};",
        bursts(days)
    )
}

#[test]
fn every_queue_that_is_found_gets_its_waits_its_costs_and_a_place_on_the_page() {
    let (_, store) = start("river");
    store.sql(&into_river("mail", "completed", 2.0));
    // Failures are kept for longer than successes, and must not pass for all the traffic of their day.
    store.sql(&(into_river("<b>video", "completed", 0.25) + &into_river("<b>video", "discarded", 2.0)));
    let (folder, url) = (tempfile::tempdir().unwrap(), store.url());
    let page = folder.path().join("report.html");
    let all = report(&url, &format!("--since 1d targetWaitSeconds=90 concurrency=2 --html {}", page.display()));
    let [video, mail] = &all["workloads"].as_array().unwrap()[..] else { panic!("{all:#}") };

    let observed = json!({"waitP95Seconds": 19, "jobSeconds": 4, "waitIsInferred": false});
    assert_has(mail, json!({"workload": "mail", "jobs": 2880, "observed": observed, "record": {"whole": true}}));
    assert_has(video, json!({"jobs": 1440, "record": {"whole": false}}));
    assert_mentions(&video["notes"], &["covers 5.9 h of the 24 h", "runs 2 jobs at once"]);
    let ways = mail["simulated"].as_array().unwrap();
    let signals: Vec<_> = ways.iter().map(|way| json!([way["signal"], way["targetWaitSeconds"]])).collect();
    let ours = [45, 90, 180, 450].map(|wait| json!(["jobweir", wait]));
    assert_eq!(signals, [&[json!(["builtIn", null]), json!(["bestFixed", null])][..], &ours].concat());
    let cost = |index: usize| ways[index]["workerSeconds"].as_f64().unwrap();
    assert!(cost(3) < cost(0) && cost(3) > 2880.0 * 4.0 / 2.0 && ways[3]["waitMet"] == true, "{ways:#?}");
    assert!(all["total"][2]["workerSeconds"].as_f64() > Some(cost(3)));

    let page = fs::read_to_string(page).unwrap();
    assert_mentions(&page, &["less than with KEDA", "4,320 real jobs", "&lt;b&gt;video", "<svg", "How to read this"]);
    assert!(!["<script", "http", "<b>video", "NaN"].iter().any(|part| page.contains(part)));
    let text = run(&mut jobweir(&["report", "--connection", &url, "--since=6h", "kind=river", "queues=m*"]), "");
    assert_mentions(text, &["720 jobs finished", "within 19 s", "jobweir: a wait of 60 s", "In total"]);
}

#[test]
fn each_table_of_finished_jobs_is_read() {
    let utc = "ready AT TIME ZONE 'UTC', started AT TIME ZONE 'UTC', ended AT TIME ZONE 'UTC'";
    for (kind, into, values) in [
        (
            "oban",
            "oban_jobs (queue, worker, state, scheduled_at, attempted_at, completed_at)",
            format!("'work', 'completed', {utc}"),
        ),
        ("good-job", "good_jobs (queue_name, scheduled_at, performed_at, finished_at)", utc.to_owned()),
        (
            "airflow",
            "task_instance (queue, state, queued_dttm, start_date, end_date, id, task_id, dag_id, run_id, pool, pool_slots, \
             try_number, max_tries, priority_weight, hostname, unixname)",
            "'success', *, gen_random_uuid(), gen_random_uuid(), 'dag', 'run', 'default_pool', 1, 1, 1, 1, '', ''"
                .to_owned(),
        ),
        (
            "solid-queue",
            "solid_queue_jobs (queue_name, scheduled_at, finished_at)",
            "ready AT TIME ZONE 'UTC', ended AT TIME ZONE 'UTC'".to_owned(),
        ),
    ] {
        let (driver, store) = start(kind);
        (driver.add)(&store, "mail", When::Now, 1);
        for queue in ["mail", "bulk"] {
            store.sql(&format!("INSERT INTO {into} SELECT '{queue}', {values} FROM {}", bursts(0.125)));
        }
        let observed = json!({"waitP95Seconds": 19, "jobSeconds": 4, "waitIsInferred": kind == "solid-queue"});
        let all = report(&store.url(), &format!("kind={kind} queues=mail jobSeconds=4"));
        assert_has(&all["workloads"][0], json!({"jobs": 360, "observed": observed}));
    }
}

#[test]
fn a_partitioned_table_of_ones_own_is_read_in_pages_whatever_its_rows_hold() {
    let postgres = Postgres::start(&format!(
        "CREATE TABLE jobs (state text, run_after timestamptz, began timestamptz, ended timestamptz, filler char(1500) DEFAULT '') \
           PARTITION BY HASH (began); \
         CREATE TABLE a PARTITION OF jobs FOR VALUES WITH (MODULUS 2, REMAINDER 0); \
         CREATE TABLE b PARTITION OF jobs FOR VALUES WITH (MODULUS 2, REMAINDER 1); \
         INSERT INTO jobs SELECT 'done', * FROM {}; \
         INSERT INTO jobs VALUES ('done', '-infinity', NULL, now()), ('done', now(), now(), 'infinity'), ('queued', now(), NULL, NULL); \
         CREATE VIEW shown AS SELECT * FROM jobs",
        bursts(1.0)
    ));
    let keys = "kind=table startedAtColumn=began finishedAtColumn=ended";
    let all = report(&postgres.url(), &format!("{keys} --since 1d"));
    assert_has(&all["workloads"][0], json!({"jobs": 2880, "record": {"whole": false}}));
    assert_mentions(&all["workloads"][0]["notes"], &["lack a time: 1 job"]);
    let of = |keys: &str| {
        refusal(&[&["--connection", &postgres.url()][..], &keys.split(' ').collect::<Vec<_>>()].concat()).1
    };
    assert_mentions(of(&format!("{keys} table=shown")), &["view", "recording"]);
    assert_mentions(of("kind=table"), &["finishedAtColumn"]);
}

#[test]
fn the_jobs_that_real_libraries_finished_are_read() {
    let jobs = |store: &Store, keys: &str| report(&store.url(), keys)["workloads"][0]["jobs"].as_u64();
    let (driver, store) = start("pg-boss");
    (driver.add)(&store, "mail", When::Now, 9);
    run(
        libraries::node("pg_boss_driver.mjs").args(["settle", &store.postgres().superuser_url(), "mail complete 7"]),
        "",
    );
    assert_eq!(jobs(&store, "kind=pg-boss queues=mail"), Some(7));

    let (driver, store) = start("procrastinate");
    (driver.add)(&store, "mail", When::Now, 5);
    store.sql("UPDATE procrastinate_jobs SET status = 'doing'; UPDATE procrastinate_jobs SET status = 'succeeded'");
    assert_eq!(jobs(&store, "kind=procrastinate queues=mail"), Some(5));

    let (driver, store) = start("pgmq");
    (driver.add)(&store, "mail", When::Now, 5);
    store
        .sql("SELECT pgmq.read('mail', 30, 4); SELECT pgmq.archive('mail', msg_id) FROM pgmq.q_mail WHERE read_ct > 0");
    assert_eq!(jobs(&store, "kind=pgmq queues=mail jobSeconds=1"), Some(4));

    let (driver, store) = start("bullmq");
    (driver.add)(&store, "mail", When::Now, 1200);
    let _worker =
        Process::spawn(libraries::node("bullmq_driver.mjs").args(["6", &store.port().to_string(), "mail", "finish"]));
    let finished =
        || redis::cmd("ZCARD").arg("bull:mail:completed").query::<u32>(&mut store.redis().connect()).unwrap();
    eventually("all are done", || finished() == 1200);
    assert_eq!(jobs(&store, "kind=bullmq queues=mail"), Some(1200));

    let (driver, store) = start("rq");
    (driver.add)(&store, "default", When::Now, 3);
    run(libraries::python("rq_driver.py").args([&store.port().to_string(), "drain"]), "");
    assert_eq!(jobs(&store, "kind=rq"), Some(3));
}

#[test]
fn a_kind_that_keeps_no_times_takes_a_recording() {
    let (redis, folder) = (Redis::start(), tempfile::tempdir().unwrap());
    let (code, advice) = refusal(&["--connection", &redis.url(), "kind=celery"]);
    assert_eq!(code, Some(1));
    assert_mentions(advice, &["celery keeps no times", "explain --watch --json"]);

    // 2 jobs a second, of 3 s each, with 40 waiting all along.
    let line = |(name, at): (&str, u32)| {
        json!({"workload": name, "at": at, "reading": {"ready": 40, "running": 6, "completed": 2 * at}}).to_string()
            + "\n"
    };
    let path = folder.path().join("day.jsonl");
    fs::write(&path, (0..=600).step_by(5).flat_map(|at| [("a", at), ("b", at)]).map(line).collect::<String>()).unwrap();
    let all = report(&redis.url(), path.to_str().unwrap());
    let observed = json!({"waitP95Seconds": 20, "jobSeconds": 3, "waitIsInferred": true});
    assert_has(&all["workloads"][1], json!({"workload": "b", "jobs": 1246, "observed": observed}));
}

#[test]
fn bad_input_is_refused_before_any_read() {
    for (arguments, parts) in [
        (&["--since", "90d"][..], &["--since", "31d"][..]),
        (&[], &["--connection"]),
        (&["concurrency=many"], &["concurrency", "`many`"]),
        (&["--connection", "redis://127.0.0.1:1", "kind=rq", "concurency=4"], &["concurrency"]),
        (&["no-such-file.jsonl"], &["no-such-file.jsonl"]),
    ] {
        let (code, message) = refusal(arguments);
        assert_eq!(code, Some(2), "{message}");
        assert_mentions(message, parts);
    }
}

#[test]
fn afterwards_the_page_and_the_counters_show_whether_the_wait_was_met() {
    let (redis, folder) = (Redis::start(), tempfile::tempdir().unwrap());
    let config = "workloads: {mail: {listName: mail, targetWaitSeconds: 2, jobSeconds: 1}}";
    let path = folder.path().join("state.json");
    let start =
        || Scaler::start(&["--connection", &redis.url(), "--config-yaml", config, "--state", path.to_str().unwrap()]);
    let mut scaler = start();
    let shows = |series: &str, value| scaler.series(&format!("jobweir_{series}")) == Some(value);
    eventually("it is read", || shows("readable", 1.0));
    redis.send("RPUSH mail 1 2 3 4 5 6 7 8 9 10");
    eventually("they are late", || scaler.series("jobweir_measured_oldest_wait_seconds") > Some(5.0));
    redis.send("DEL mail");
    eventually("they are counted", || {
        shows("backlog_jobs", 0.0) && scaler.series("jobweir_jobs_late_total") >= Some(10.0)
    });
    assert!(shows(r#"wait_seconds_bucket{le="+Inf""#, 10.0));
    assert!(scaler.series("jobweir_wait_seconds_sum") > Some(50.0));
    scaler.process.terminate();

    let scaler = start();
    assert_mentions(scaler.get("/report"), &["0 of 1 met their wait", "missed", "inferred"]);
    assert_mentions(scaler.get("/report?workload=mail"), &["In all", "missed", ">2 s<"]);
}
