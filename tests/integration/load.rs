//! No trigger makes the store work hard.

use std::{thread::sleep, time::Duration};

use serde_json::json;

use crate::support::{JOBS, Postgres, Redis, Scaler, assert_has, eventually, explain};

#[test]
fn a_long_queue_is_counted_near_its_head_and_estimated_beyond() {
    let postgres = Postgres::start(&format!("{JOBS} CREATE VIEW waiting AS SELECT * FROM jobs"));
    let keys = "kind=table; targetWaitSeconds=300; jobSeconds=0.1; concurrency=4";
    postgres.fill(30_000, 0, 0);
    assert_has(&explain(&postgres.url(), keys)["reading"], json!({"ready": 30_000, "saturated": false}));

    postgres.fill(400_000, 0, 0);
    let exact = explain(&postgres.url(), &format!("{keys}; table=waiting"));
    assert_has(&exact["reading"], json!({"ready": 400_000, "saturated": false}));
    let scaler = Scaler::start(&["--connection", &postgres.url(), "--reuse-millis=0"]);
    let samples = || postgres.log().matches("FROM public.jobs TABLESAMPLE").count();
    for _ in 0..10 {
        let ready = || scaler.json("/v1/workloads/team%2Fworkers")["reading"]["ready"].as_f64().unwrap();
        scaler.metric(keys).unwrap();
        assert!((ready() / 400_000.0 - 1.0).abs() < 0.15, "{}", ready());
    }
    assert!((1..=2).contains(&samples()), "{}", samples());
    postgres.fill(7, 0, 0);
    assert_eq!(scaler.json("/v1/workloads/team%2Fworkers")["reading"]["ready"], 7);
}

#[test]
fn costly_readings_for_admission_keep_to_their_lane_and_name_the_index() {
    let postgres = Postgres::start(&format!(
        "{JOBS} ALTER TABLE jobs ADD finished timestamptz;
         INSERT INTO jobs (state, finished) SELECT 'done', now() - interval '1 day' FROM generate_series(1, 600000)"
    ));
    let scaler = Scaler::start(&["--connection", &postgres.url(), "--log-level=debug"]);
    for deadline in 60..68 {
        scaler
            .metric(&format!("kind=table; finishedAtColumn=finished; jobSeconds=1; deadlineSeconds={deadline}"))
            .unwrap();
    }
    scaler.process.wait_for("CREATE INDEX ON public.jobs (\\\"finished\\\")");
    let before = scaler.events("read").len();
    eventually("it reads on", || scaler.events("read").len() > before + 10);
    assert_eq!(scaler.events("read").last().unwrap()["urgency"], "Background");
}

fn scans(redis: &Redis) -> u64 {
    let stats = redis.send("INFO commandstats");
    stats.split("cmdstat_scan:calls=").nth(1).map_or(0, |rest| rest.split(',').next().unwrap().parse().unwrap())
}

#[test]
fn one_scan_serves_all_patterns_and_its_age_is_the_readings() {
    let redis = Redis::start();
    redis.eval("for n = 1, 300000 do redis.call('SET', 'session:' .. n, n) end return 0");
    let scaler = Scaler::start(&["--connection", &redis.url(), "--allow-key-patterns"]);
    let all_are = |jobs| {
        let read = |team| scaler.metric_of(&format!("team/w{team}"), &format!("listName=team{team}-*")).ok();
        (0..10).map(read).collect::<Vec<_>>() == [Some(jobs); 10]
    };
    eventually("all are read", || all_are(0));
    let before = scans(&redis);
    redis
        .eval("for team = 0, 9 do for n = 1, 500 do redis.call('RPUSH', 'team' .. team .. '-new', n) end end return 0");
    eventually("all have found their list", || all_are(500));
    assert!(scans(&redis) - before < 3 * 150, "{} steps", scans(&redis) - before);
    eventually("the age shows", || scaler.series(r#"jobweir_reading_age_seconds{workload="team/w0""#) > Some(4.0));
    let strict = || scaler.metric("listName=team0-*; maxStaleSeconds=1");
    eventually("it is too old", || {
        strict().is_err_and(|status| status.message().contains("older than maxStaleSeconds"))
    });
}

#[test]
fn a_pattern_over_its_limit_is_not_scanned_for_again() {
    let redis = Redis::start();
    redis.eval("for n = 1, 120000 do redis.call('SET', 'session:' .. n, n) end return 0");
    let scaler = Scaler::start(&["--connection", &redis.url(), "--allow-key-patterns"]);
    let keys = "listName=session:*; targetWaitSeconds=60; jobSeconds=1";
    eventually("it is refused", || scaler.metric(keys).unwrap_err().message().contains("narrow the pattern"));
    let before = scans(&redis);
    sleep(Duration::from_secs(5));
    assert!(scaler.metric(keys).is_err());
    assert_eq!(scans(&redis), before);
}

#[test]
fn an_active_stream_repeats_itself_at_first_and_then_seldom() {
    let redis = Redis::start();
    redis.send("RPUSH mail 1");
    let scaler = Scaler::start(&["--connection", &redis.url()]);
    let mut stream = scaler.stream("listName=mail").unwrap();
    let said = [30, 30, 8].map(|seconds| scaler.next_within(&mut stream, Duration::from_secs(seconds)));
    assert_eq!(said, [Some(true), Some(true), None]);
}
