//! `jobweir replay`, and the keys of a wait target.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{JOBS, Postgres, Process, assert_has, assert_mentions, eventually, free_port, jobweir};

/// The decisions, or what it said as it refused.
fn replay(keys: &str, input: &str) -> Result<Vec<Value>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = jobweir(&["replay"]).args(keys.split_whitespace()).stdin(file.reopen().unwrap()).output().unwrap();
    if !output.status.success() {
        assert_eq!(output.status.code(), Some(2));
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    Ok(String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn a_recording_of_a_real_queue_gives_the_decision_of_other_keys() {
    let postgres = Postgres::start(JOBS);
    postgres.fill(40, 0, 0);
    let watch =
        Process::spawn(&mut jobweir(&["explain", "--watch", "--json", "--connection", &postgres.url(), "kind=table"]));
    eventually("a line comes", || watch.output().ends_with('\n'));
    let recorded: Value = serde_json::from_str(watch.output().lines().next().unwrap()).unwrap();
    for keys in ["targetPerWorker=8", "kind=table table=jobs targetPerWorker=8"] {
        let replayed = replay(keys, &watch.output()).unwrap().remove(0);
        assert_has(&replayed, json!({"at": recorded["at"], "reading": recorded["reading"], "desiredWorkers": 5}));
    }
}

#[test]
fn each_line_is_answered_before_the_next_so_a_model_can_drive_it() {
    let mut command = jobweir(&["replay", "targetWaitSeconds=60", "concurrency=4", "startupSeconds=0"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    // Ten jobs of 4 s a second keep ten workers busy. The fleet follows each answer at once.
    let (mut ready, mut done, mut workers, mut last) = (0.0_f64, 0.0, 1.0_f64, Value::Null);
    for at in (0..900).step_by(5) {
        let finished = (workers * 5.0).min(ready + 50.0);
        (ready, done) = (ready + 50.0 - finished, done + finished);
        let reading = json!({"ready": ready, "running": finished * 0.8, "completed": done});
        writeln!(input, "{}", json!({"at": at, "reading": reading})).unwrap();
        last = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        workers = last["desiredWorkers"].as_f64().unwrap();
        assert!(ready <= 600.0 && workers <= 13.0, "{last}");
    }
    drop(input);
    assert!(child.wait().unwrap().success());
    assert_has(&last["measured"], json!({"jobSeconds": 4, "arrivalsPerSecond": 10}));
    assert_has(&last, json!({"target": 4, "reading": {"deferred": null}}));
}

#[test]
fn a_wait_that_cannot_be_met_names_its_cause() {
    let line = r#"{"at": 0, "reading": {"ready": 5000, "running": 0}}"#;
    for (keys, field, cause) in [
        ("maxWorkers=3 startupSeconds=5", "reason", &["cannot be met", "maxWorkers"][..]),
        ("rateLimit=60/min startupSeconds=5", "reason", &["cannot be met", "the quota rateLimit"]),
        ("startupSeconds=90", "warnings", &["to start", "startupSeconds"]),
    ] {
        assert_mentions(&replay(&format!("targetWaitSeconds=60 jobSeconds=2 {keys}"), line).unwrap()[0][field], cause);
    }
}

#[test]
fn the_platform_of_a_line_comes_before_the_keys() {
    let line =
        r#"{"at": 0, "reading": {"ready": 9}, "platform": {"replicas": 3, "maxReplicas": 8, "minReplicas": null}}"#;
    let expected = json!({"replicas": 3, "minReplicas": null, "maxReplicas": 8, "scaleDownSeconds": 60});
    assert_eq!(replay("scaleDownSeconds=60", line).unwrap()[0]["platform"], expected);
    let own = line.replace("minReplicas\": null", "scaleDownSeconds\": 0");
    assert_eq!(replay("scaleDownSeconds=60", &own).unwrap()[0]["platform"]["scaleDownSeconds"], 0);
    assert_mentions(replay("", &line.replace('3', "-3")).unwrap_err(), &["line 1", "replicas must be"]);
    assert_mentions(replay("platform=nomad", "").unwrap_err(), &["platform", "scaledJob"]);
}

#[test]
fn old_jobs_with_no_worker_have_no_forecast() {
    let line = r#"{"at": 0, "reading": {"ready": 16, "running": 0, "readyWorkers": 0, "oldestReadySeconds": 600}}"#;
    let decision = &replay("jobSeconds=2 concurrency=4", line).unwrap()[0];
    assert_has(&decision["forecast"], json!({"waitSeconds": null, "capacityPerSecond": null}));
}

#[test]
fn a_saved_recording_reads_as_a_clean_one_and_a_bad_one_names_its_line() {
    let good = r#"{"at": 10, "workload": "a", "reading": {"ready": 3}}"#;
    assert_eq!(replay("", &format!("\u{feff}{good}\r\n\r\n")), replay("", good));
    let failed = replay("", &format!("{{\"at\": 5, \"error\": \"down\"}}\n{good}")).unwrap();
    assert_eq!((failed[0].get("metric"), &failed[1]["metric"]), (None, &json!(3)));
    for (line, cause) in [
        ("ready=3", "explain --watch --json"),
        (r#"{"reading": {"ready": 3}}"#, "at is missing"),
        (r#"{"at": 1798231565805, "reading": {"ready": 3}}"#, "milliseconds"),
        (r#"{"at": 15, "reading": {"running": 3}}"#, "ready is missing"),
        (r#"{"at": 15, "reading": {"ready": -1}}"#, "ready must be"),
        (r#"{"at": 5, "reading": {"ready": 3}}"#, "oldest line first"),
        (r#"{"at": 10, "workload": "b", "reading": {"ready": 3}}"#, "several workloads"),
    ] {
        assert_mentions(replay("", &format!("{good}\n{line}")).unwrap_err(), &["line 2", cause]);
    }
}

#[test]
fn keys_that_defeat_a_wait_target_are_refused() {
    assert_mentions(replay("targetWaitSeconds=60 countRunning=false", "").unwrap_err(), &["countRunning"]);
    assert_mentions(replay("targetWaitSeconds=0", "").unwrap_err(), &["targetWaitSeconds"]);
    let unused = format!("redis://127.0.0.1:{}", free_port());
    let explain = ["explain", "--connection", &unused, "listName=l", "targetWaitSeconds=60"];
    let refusal = String::from_utf8(jobweir(&explain).output().unwrap().stderr).unwrap();
    assert_mentions(refusal, &["jobSeconds", "cannot measure"]);
}
