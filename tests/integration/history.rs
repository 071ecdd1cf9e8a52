//! The records of decisions: the history route, the log, and `explain --watch`.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::{JOBS, Postgres, Process, Redis, Scaler, assert_has, assert_mentions, eventually, http, jobweir};

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

/// Each line's `at`, which must be in order, and between `began` and now.
#[track_caller]
fn times(lines: &[Value], began: f64) -> Vec<f64> {
    let times: Vec<_> = lines.iter().map(|line| line["at"].as_f64().unwrap()).collect();
    assert!(times.is_sorted() && times[0] >= began - 1.0 && times[times.len() - 1] <= now() + 1.0, "{times:?}");
    times
}

#[test]
fn the_history_and_the_log_have_each_change_of_decision_and_nothing_else() {
    let (mut redis, began) = (Redis::start(), now());
    let config = "workloads: {w: {listName: l, targetPerWorker: 2, maxWorkers: 3, maxStaleSeconds: 600}}";
    let scaler = Scaler::with_flags(config, &["--connection", &redis.url(), "--reuse-millis=0"]);
    assert_eq!(scaler.metric("workload=w").unwrap(), 0);
    // The second push changes the backlog, and not the decision.
    for (jobs, metric) in [("1", 1), ("2", 2), ("3 4 5", 5), ("6 7 8 9", 6)] {
        redis.send(&format!("RPUSH l {jobs}"));
        assert_eq!([(); 2].map(|()| scaler.metric("workload=w").unwrap()), [metric; 2]);
    }
    redis.stop();
    eventually("the reading is stale", || scaler.json("/v1/workloads/w")["stale"] == true);

    let history = scaler.history("w");
    let expected = [
        json!({"workload": "w", "desiredWorkers": 0, "active": false, "stale": false}),
        json!({"desiredWorkers": 1, "active": true, "reading": {"ready": 1}}),
        json!({"desiredWorkers": 3, "limitedBy": null, "reading": {"ready": 5}}),
        json!({"desiredWorkers": 3, "limitedBy": {"kind": "maxWorkers"}, "stale": false}),
        json!({"desiredWorkers": 3, "stale": true}),
    ];
    assert_eq!(history.len(), expected.len(), "{history:#?}");
    for (line, expected) in history.iter().zip(expected) {
        assert_has(line, expected);
    }
    times(&history, began);
    assert_mentions(http::header(&scaler.get("/v1/workloads/w/history"), "Content-Type").unwrap(), &["ndjson"]);
    assert_eq!(http::status(&scaler.get("/v1/workloads/v/history")), 404);

    // The first decision has no `from`, and may be logged or not.
    let mut changes = scaler.events("desired workers changed");
    changes.retain(|change| change["to"] != 0);
    assert_eq!(changes.len(), 2, "{changes:#?}");
    for (change, (from, to, line)) in changes.iter().zip([(0, 1, 1), (1, 3, 2)]) {
        let reason = &history[line]["reason"];
        assert_has(change, json!({"level": "INFO", "workload": "w", "from": from, "to": to, "reason": reason}));
    }
    assert_eq!(scaler.events("read"), [] as [Value; 0]);
}

#[test]
fn a_change_of_health_alone_gets_a_line() {
    let postgres = Postgres::start("CREATE TABLE line AS SELECT 9 ready, 1 oldest_ready_seconds");
    let config = "workloads: {w: {query: SELECT * FROM line, jobSeconds: 1, deadlineSeconds: 60}}";
    let scaler = Scaler::with_flags(config, &["--connection", &postgres.url()]);
    for (seconds, state) in [(1, "ok"), (600, "late"), (1, "ok")] {
        postgres.sql(&format!("UPDATE line SET oldest_ready_seconds = {seconds}"));
        eventually(state, || scaler.history("w").last().is_some_and(|line| line["health"]["state"] == state));
    }
    assert!(scaler.history("w").iter().all(|line| line["desiredWorkers"] == 9));
}

#[test]
fn the_debug_log_has_reads_and_probes() {
    let redis = Redis::start();
    let scaler = Scaler::start(&["--connection", &redis.url(), "--log-level=debug"]);
    let mut stream = scaler.stream("listName=l").unwrap();
    scaler.expect(&mut stream, false);
    assert_eq!(scaler.metric("listName=l").unwrap(), 0);
    for message in ["read", "probe"] {
        eventually(message, || scaler.events(message).iter().any(|event| event["level"] == "DEBUG"));
    }
    assert!(!scaler.all_output().contains("hunter2"));
}

#[test]
fn explain_watch_prints_a_line_every_five_seconds_and_outlives_a_failed_read() {
    let postgres = Postgres::start(JOBS);
    postgres.fill(4, 0, 0);
    let began = now();
    let watch =
        Process::spawn(&mut jobweir(&["explain", "--watch", "--json", "--connection", &postgres.url(), "kind=table"]));
    let lines = |count| -> Vec<Value> {
        eventually("the next line comes", || watch.output().matches('\n').count() >= count);
        watch.output().lines().take(count).map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let first = lines(1).remove(0);
    assert_has(&first, json!({"desiredWorkers": 4, "reading": {"ready": 4}}));

    postgres.sql("REVOKE SELECT ON jobs FROM reader");
    let failed = lines(2).remove(1);
    assert_eq!((&failed["workload"], failed.get("desiredWorkers")), (&first["workload"], None), "{failed}");
    assert_mentions(&failed["error"], &["permission denied"]);

    postgres.sql("GRANT SELECT ON jobs TO reader; INSERT INTO jobs (state) VALUES ('queued')");
    let all = lines(3);
    assert_has(&all[2], json!({"desiredWorkers": 5, "stale": false}));
    let times = times(&all, began);
    assert!(times[0] - began < 4.5 && (8.0..14.0).contains(&(times[2] - times[0])), "{times:?} from {began}");
    assert!(!watch.output().contains("hunter2"));
}
