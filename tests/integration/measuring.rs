//! The measured job time, and what follows from it, with real workers and the store 20 ms away.

use std::{
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Map, Value, json};

use crate::{
    conformance::{Driver, Store, When},
    support::{
        Postgres, Process, Proxy, Redis, Scaler, assert_has, assert_mentions, eventually, explain, libraries, pairs,
        run,
    },
};

/// Uneven jobs, whose mean is `MEAN` seconds.
const TIMES: &str = "0.7 2.3 1.1 1.9";
const MEAN: f64 = 1.5;
const WAIT: &str = "targetWaitSeconds=60";

/// A scaler with a workload for each name, on a distant store.
struct Watch {
    scaler: Scaler,
    names: Vec<&'static str>,
    proxy: Proxy,
}

impl Watch {
    fn start(port: u16, url: &str, workloads: &[(&'static str, &str)]) -> Self {
        let proxy = Proxy::delayed(port, Duration::from_millis(20));
        let keys = |keys| pairs(keys).map(|(key, value)| (key.to_owned(), json!(value))).collect::<Value>();
        let all: Map<_, _> = workloads.iter().map(|(name, own)| ((*name).to_owned(), keys(own))).collect();
        let config = json!({"connections": {"default": {"url": proxy.url(url)}}, "workloads": all});
        let names = workloads.iter().map(|(name, _)| *name).collect();
        let watch = Self { scaler: Scaler::with_config(&config.to_string()), names, proxy };
        watch.poll(0);
        watch
    }

    fn redis(redis: &Redis, workloads: &[(&'static str, &str)]) -> Self {
        Self::start(redis.port, &redis.released_url(), workloads)
    }

    /// As KEDA would, every 2 s.
    fn poll(&self, seconds: u64) {
        let end = Instant::now() + Duration::from_secs(seconds);
        loop {
            for name in &self.names {
                self.scaler.milli_metric(&format!("workload={name}")).unwrap();
            }
            if Instant::now() >= end {
                return;
            }
            sleep(Duration::from_secs(2));
        }
    }

    fn status(&self, name: &str) -> Value {
        self.scaler.json(&format!("/v1/workloads/{name}"))
    }

    #[track_caller]
    fn assert_measures(&self, name: &str, truth: f64) {
        let status = self.status(name);
        let error = status["measured"]["jobSeconds"].as_f64().unwrap_or(f64::NAN) / truth - 1.0;
        println!("{name}: the measured job time is off by {:+.1}%", error * 100.0);
        assert!(error.abs() < 0.15, "{name}: jobs take {truth} s: {status:#}");
        assert!(status["forecast"]["completionsPerSecond"].as_f64() > Some(0.0), "{status:#}");
    }
}

fn celery(redis: &Redis, arguments: &str) -> Command {
    let mut library = libraries::python("celery_driver.py");
    library.args([&format!("redis://127.0.0.1:{}/0", redis.port), "{}"]).args(arguments.split(' '));
    library
}

fn celery_worker(redis: &Redis, name: &str) -> Process {
    let worker = Process::spawn(&mut celery(redis, &format!("work {name}@pod --concurrency=4")));
    worker.wait_for("ready.");
    worker
}

#[test]
fn celery_is_measured_as_workers_come_and_go() {
    let redis = Redis::start();
    run(&mut celery(&redis, &format!("timed 100 {TIMES}")), "");
    let first = celery_worker(&redis, "first");
    let watch = Watch::redis(&redis, &[("celery", &format!("kind=celery; concurrency=4; {WAIT}"))]);
    let _second = celery_worker(&redis, "second");
    watch.poll(12);
    first.signal("TERM");
    watch.poll(10);
    watch.assert_measures("celery", MEAN);
}

#[test]
fn a_wrong_job_time_on_celery_draws_a_warning_and_no_false_blame() {
    let redis = Redis::start();
    run(&mut celery(&redis, &format!("timed 75 {TIMES}")), "");
    let _worker = celery_worker(&redis, "only");
    // Four slots finish 160 jobs a minute. At the declared time they would finish 480, and two would fill the limit.
    let wrong = "kind=celery; concurrency=4; jobSeconds=0.5; targetPerWorker=10";
    let watch = Watch::redis(&redis, &[("wrong", wrong), ("limited", &format!("{wrong}; rateLimit=240/min"))]);
    watch.poll(22);
    for name in ["wrong", "limited"] {
        watch.assert_measures(name, MEAN);
        let status = watch.status(name);
        assert_mentions(&status, &["jobSeconds is 0.5", "but jobs were measured at 1."]);
        assert!(!status.to_string().contains("would not help"), "{status:#}");
    }
}

#[test]
fn rq_is_measured_as_workers_come_and_go() {
    let redis = Redis::start();
    let rq = |arguments: &str| redis.driven_by(libraries::python("rq_driver.py"), arguments);
    run(&mut rq(&format!("timed 30 {TIMES}")), "");
    let workers = ["a", "b"].map(|name| Process::spawn(&mut rq(&format!("work {name}"))));
    workers[0].wait_for("Job OK");
    let watch = Watch::redis(&redis, &[("rq", &format!("kind=rq; {WAIT}"))]);
    let _third = Process::spawn(&mut rq("work c"));
    watch.poll(10);
    workers[0].signal("TERM");
    watch.poll(8);
    watch.assert_measures("rq", MEAN);
}

#[test]
fn bullmq_is_measured_without_metrics_or_kept_jobs_and_large_results_are_not_fetched() {
    let redis = Redis::start();
    let bull = |arguments: &str| {
        let mut library = libraries::node("bullmq_driver.mjs");
        library.arg("6");
        redis.driven_by(library, arguments)
    };
    let keys = |queue| format!("kind=bullmq; queues={queue}; concurrency=8; {WAIT}");
    let _workers = ["small sleep 8 10", "large sleep 8 1000000"].map(|work| Process::spawn(&mut bull(work)));
    run(&mut bull(&format!("large timed 100 {TIMES}")), "");
    eventually("large results", || {
        redis.eval("return redis.call('MEMORY', 'USAGE', 'bull:large:events', 'SAMPLES', 0)") > 8_000_000
    });
    run(&mut bull(&format!("small timed 50 {TIMES}")), "");
    let watch = Watch::redis(&redis, &[("small", &keys("small")), ("large", &keys("large"))]);
    watch.poll(4);
    // Most of these are duplicates, which leave the queue without running.
    run(&mut bull(&format!("small timed 60 {TIMES}")), "");
    watch.poll(14);
    watch.assert_measures("small", MEAN);
    watch.assert_measures("large", MEAN);
    assert!(watch.proxy.bytes_from_server() < 1_000_000, "{} bytes", watch.proxy.bytes_from_server());
}

#[test]
fn each_failed_attempt_of_a_bullmq_job_is_a_completion() {
    let redis = Redis::start();
    let bull = |arguments: &str| {
        let mut library = libraries::node("bullmq_driver.mjs");
        library.arg("6");
        redis.driven_by(library, arguments)
    };
    run(&mut bull("q doomed 10"), "");
    let watch = Watch::redis(&redis, &[("q", &format!("kind=bullmq; queues=q; {WAIT}"))]);
    let _worker = Process::spawn(&mut bull("q fail"));
    eventually("every job has failed", || redis.eval("return redis.call('ZCARD', 'bull:q:failed')") == 10);
    watch.poll(2);
    assert_has(&watch.status("q")["reading"], json!({"ready": 0, "completed": 30}));
}

#[test]
fn celery_workers_that_send_no_heartbeat_are_scaled_on_the_backlog() {
    let redis = Redis::start();
    run(&mut celery(&redis, &format!("timed 100 {TIMES}")), "");
    let worker = Process::spawn(&mut celery(&redis, "work silent@pod --concurrency=4 --without-heartbeat"));
    worker.wait_for("ready.");
    let watch = Watch::redis(&redis, &[("silent", &format!("kind=celery; concurrency=4; {WAIT}"))]);
    eventually("the fleet grows", || watch.status("silent")["desiredWorkers"].as_u64() > Some(50));
    assert_mentions(watch.status("silent"), &["follows the backlog"]);
}

const TABLE: &str = "
    CREATE TABLE jobs (id serial PRIMARY KEY, state text NOT NULL DEFAULT 'queued', seconds float8,
                       run_after timestamptz NOT NULL DEFAULT now(), started timestamptz, finished timestamptz);
    INSERT INTO jobs (seconds) SELECT (ARRAY[0.7, 2.3, 1.1, 1.9])[n % 4 + 1] FROM generate_series(1, 400) n;
    CREATE PROCEDURE work() LANGUAGE plpgsql AS $$ DECLARE job jobs; BEGIN LOOP
      UPDATE jobs SET state = 'running', started = clock_timestamp() WHERE id =
        (SELECT id FROM jobs WHERE state = 'queued' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING * INTO job;
      EXIT WHEN NOT FOUND;
      COMMIT;
      PERFORM pg_sleep(job.seconds);
      UPDATE jobs SET state = 'done', finished = clock_timestamp() WHERE id = job.id;
      COMMIT;
    END LOOP; END $$;";

#[test]
fn a_table_is_measured_with_and_without_a_start_column() {
    let postgres = Postgres::start(TABLE);
    let work = |_| Process::spawn(Command::new("psql").args(["-X", &postgres.superuser_url(), "-c", "CALL work()"]));
    let _workers: Vec<_> = (0..6).map(work).collect();
    let sampled = format!("kind=table; finishedAtColumn=finished; {WAIT}");
    let recorded = format!("{sampled}; startedAtColumn=started");
    let watch = Watch::start(postgres.port, &postgres.url(), &[("sampled", &sampled), ("recorded", &recorded)]);
    watch.poll(18);
    watch.assert_measures("sampled", MEAN);
    watch.assert_measures("recorded", MEAN);
}

#[test]
fn rows_without_a_sound_start_take_the_mean_of_the_others() {
    let postgres = Postgres::start(TABLE);
    postgres.sql(
        "INSERT INTO jobs (state, seconds, started, finished) SELECT 'done', weight, started, now() FROM (VALUES
           (1, now() - interval '2 s'), (3, now() - interval '6 s'), (1, NULL), (1, '-infinity'), (1, now() + '1h')
         ) done (weight, started)",
    );
    let keys = "kind=table; finishedAtColumn=finished; startedAtColumn=started";
    assert_has(&explain(&postgres.url(), keys)["reading"], json!({"completed": 5, "workedSeconds": 20}));
    let weighted = explain(&postgres.url(), &format!("{keys}; weightColumn=seconds"));
    assert_has(&weighted["reading"], json!({"completed": 7, "workedSeconds": 35}));
}

#[test]
fn workers_start_ahead_of_scheduled_jobs_only_with_a_wait_target() {
    let store = Store::start_redis();
    let driver = Driver::all().into_iter().find(|driver| driver.kind == "bullmq").unwrap();
    for queue in ["soon", "later"] {
        driver.fill(&store, queue, When::Future, 5000);
    }
    let due = (store.redis().now() + 120) * 1000 * 4096;
    store.lua(
        "bull:soon:delayed",
        &format!("for _, id in ipairs(call('ZRANGE', queue, 0, -1)) do call('ZADD', queue, '{due}', id) end"),
    );
    let keys = |queue| format!("kind=bullmq; queues={queue}; jobSeconds=2; concurrency=4; startupSeconds=90");
    let [soon, later] = ["soon", "later"].map(|queue| format!("{}; {WAIT}", keys(queue)));
    let watch = Watch::redis(store.redis(), &[("soon", &soon), ("later", &later), ("plain", &keys("soon"))]);
    watch.poll(4);
    let status = watch.status("soon");
    println!("{} workers for 5,000 jobs", status["desiredWorkers"]);
    assert!(status["active"] == true && status["desiredWorkers"].as_u64() >= Some(20), "{status:#}");
    assert_eq!(explain(&store.url(), &soon)["desiredWorkers"], status["desiredWorkers"]);
    for name in ["later", "plain"] {
        assert_has(&watch.status(name), json!({"active": false, "desiredWorkers": 0}));
    }
}
