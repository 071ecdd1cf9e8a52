//! `--state`: what a restart keeps, and what happens when the state cannot be had.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
    thread::{self, sleep},
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{ApiServer, Postgres, Scaler, assert_has, assert_mentions, eventually, jobweir};

const VERSION_1: &str = include_str!("../fixtures/state-1.json");
/// The fixture's last burst, of those that come every 1,800 s.
const LAST_BURST: u32 = 1_798_599_950;

fn replaying(path: &Path) -> Command {
    let mut command = jobweir(&["replay", "targetWaitSeconds=45", "--state", path.to_str().unwrap()]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn line(at: u32, ready: u32) -> String {
    json!({"at": at, "reading": {"ready": ready, "running": 0, "completed": 0}}).to_string() + "\n"
}

/// The one decision, and standard error.
fn replay(path: &Path, at: u32, ready: u32) -> (Value, String) {
    let mut child = replaying(path).spawn().unwrap();
    child.stdin.take().unwrap().write_all(line(at, ready).as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (serde_json::from_slice(&output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_file_of_version_1_wakes_a_fleet_for_the_next_burst() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.json");
    fs::write(&path, VERSION_1).unwrap();
    let (early, log) = replay(&path, LAST_BURST + 900, 0);
    assert_has(
        &early,
        json!({"active": false, "expected": {"jobs": 400, "at": LAST_BURST + 1800, "periodSeconds": 1800}}),
    );
    assert_mentions(&early["reason"], &["A burst of 400 jobs is expected in 15 min"]);
    let (soon, _) = replay(&path, LAST_BURST + 1650, 0);
    assert_has(&soon, json!({"active": true, "measured": {"concurrency": 4, "startupSeconds": 120}}));
    assert!(soon["desiredWorkers"].as_u64() >= Some(10) && log.is_empty(), "{soon:#}{log}");
}

#[test]
fn state_that_is_torn_old_newer_or_unwritable_gives_a_warning_and_a_cold_start() {
    let folder = tempfile::tempdir().unwrap();
    let month_later = LAST_BURST + 30 * 86_400;
    let (cold, _) = replay(&folder.path().join("none"), month_later, 50);
    let newer = VERSION_1.replace("\"version\": 1", "\"version\": 2");
    for (name, text, warning) in [
        ("torn", &VERSION_1[..200], "is damaged"),
        ("old", VERSION_1, "30 days old"),
        ("newer", &newer, "neither used nor"),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        let (decision, log) = replay(&path, month_later, 50);
        assert_eq!(decision, cold, "{name}");
        assert_mentions(log, &[warning]);
        assert_eq!(fs::read_to_string(&path).unwrap() == text, name == "newer");
    }
    assert_eq!(fs::read_to_string(folder.path().join("torn.unreadable")).unwrap(), VERSION_1[..200]);

    // Every write to this device fails as on a full disk.
    let path = folder.path().join("full");
    fs::write(&path, VERSION_1).unwrap();
    std::os::unix::fs::symlink("/dev/full", folder.path().join("full.new")).unwrap();
    assert_mentions(replay(&path, LAST_BURST + 900, 50).1, &["nothing is saved", "No space left"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), VERSION_1);
}

#[test]
fn writers_that_race_and_are_killed_leave_a_whole_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.json");
    fs::write(&path, VERSION_1).unwrap();
    // Each line is a minute on, and so causes a save.
    let lines: String = (1..500).map(|minute| line(LAST_BURST + 60 * minute, 1)).collect();
    for round in 0..8 {
        let mut writers = [(); 2].map(|()| replaying(&path).stdout(Stdio::null()).spawn().unwrap());
        for writer in &mut writers {
            writer.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
        }
        let before = fs::read(&path).unwrap();
        eventually("it is being saved", || fs::read(&path).unwrap() != before);
        sleep(Duration::from_millis(round * 3));
        for mut writer in writers {
            writer.kill().and_then(|()| writer.wait()).unwrap();
        }
        let state: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        assert_eq!(state["workloads"].as_object().unwrap().len(), 1);
    }
}

/// Its jobs take 2 s on 4 slots, and the store does not date them.
fn serve(api: &ApiServer, postgres: &Postgres, ready: u32) -> Scaler {
    let query = format!("SELECT {ready} ready, 4 running, 2 * extract(epoch FROM now()) completed");
    let config =
        json!({"workloads": {"w": {"query": query, "targetWaitSeconds": 5, "concurrency": 4, "startupSeconds": 1}}});
    let mut command = jobweir(&[
        "serve",
        "--state=configmap:kept",
        "--connection",
        &postgres.url(),
        "--config-yaml",
        &config.to_string(),
    ]);
    Scaler::spawn(command.env("KUBECONFIG", api.kubeconfig.path()))
}

#[test]
fn replicas_merge_into_one_config_map_and_a_new_one_answers_as_its_twin_did() {
    let (api, postgres) = (ApiServer::start(), Postgres::start(""));
    let mut twins = [900, 900, 77].map(|ready| serve(&api, &postgres, ready));
    for twin in &twins {
        eventually("jobs are late", || {
            twin.json("/v1/workloads/w")["measured"]["waitP95Seconds"].as_f64() > Some(10.0)
        });
    }
    let known = twins[0].json("/v1/workloads/w");
    thread::scope(|scope| twins.iter_mut().for_each(|twin| drop(scope.spawn(|| twin.process.terminate()))));
    let text = api.objects.lock().state.0.clone().unwrap();
    let state: Value = serde_json::from_str(&text).unwrap();
    let started = |entry: &Value| {
        entry["days"]["all"].as_array().unwrap().iter().map(|day| day[1].as_f64().unwrap()).sum::<f64>()
    };
    let [one, other] = state["workloads"].as_object().unwrap().values().map(started).collect::<Vec<_>>()[..] else {
        panic!("{text}")
    };
    assert!(one > 15.0 && (one / other - 1.0).abs() < 0.4, "the jobs of one workload were counted twice: {text}");
    assert!(!text.contains("127.0.0.1") && !text.contains("SELECT") && !text.contains("hunter2"), "{text}");

    let first = serve(&api, &postgres, 900).json("/v1/workloads/w");
    assert_has(&first, json!({"health": {"state": "late"}}));
    let job_seconds = |decision: &Value| decision["measured"]["jobSeconds"].as_f64().unwrap();
    assert!(
        (job_seconds(&first) / job_seconds(&known) - 1.0).abs() < 0.1 && first["desiredWorkers"].as_u64() > Some(1),
        "{first:#}"
    );
}

#[test]
fn a_silent_api_server_holds_up_no_call_and_no_exit() {
    let (api, postgres) = (ApiServer::start(), Postgres::start(""));
    api.objects.lock().silent = true;
    let mut scaler = serve(&api, &postgres, 900);
    assert!(scaler.metric("workload=w").unwrap() > 0);
    scaler.process.wait_for("--state: it cannot be read");
    assert!(scaler.process.terminate().success());
}
