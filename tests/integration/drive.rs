//! `jobweir drive`, against a mock of Azure whose VMs are real Celery workers.

use std::{fs, process::Command, time::Duration};

use axum::http::Method;
use serde_json::{Value, json};

use crate::support::{
    Entra, FleetApp, Process, Proxy, Redis, assert_mentions,
    compute::{Change, Compute, Mode, SCALE_SET, ScaleSet},
    eventually, http, jobweir,
};

const CEILING: usize = 3;
/// More work than the ceiling has room for. One VM stays busy until the test lets it finish.
const UNEVEN: &str = "2 -1 7 1 4 2";

struct Stage {
    compute: Compute,
    entra: Entra,
    app: FleetApp,
    proxy: Proxy,
    config: Value,
    redis: Redis,
}

impl Stage {
    /// Its VMs run what `retire` calls for, and the store is 20 ms from `drive`.
    fn new(mode: Mode, retire: &'static str) -> Self {
        Self::with_prefetch(mode, retire, false)
    }

    fn with_prefetch(mode: Mode, retire: &'static str, prefetches: bool) -> Self {
        let (redis, entra) = (Redis::start(), Entra::start(3600));
        let (app, proxy) = (FleetApp::on(&redis), Proxy::delayed(redis.port, Duration::from_millis(20)));
        let mut image = app.clone();
        image.prefetches = prefetches;
        let boot =
            move |host: &str| Some(if retire == "idle" { image.boot(host) } else { image.boot_with_script(host, 1) });
        let compute = Compute::start(ScaleSet::new(mode, boot), &entra.token());
        let config = json!({
            "connections": {"default": {"url": proxy.url(&redis.url())}},
            "workloads": {"tasks": {"kind": "celery", "concurrency": 1, "maxWorkers": CEILING}},
            "fleets": {"pool": {
                "workload": "tasks", "scaleSet": SCALE_SET, "endpoint": compute.endpoint, "auth": "managedIdentity",
                "idleSeconds": 3, "retire": retire,
            }},
        });
        Self { compute, entra, app, proxy, config, redis }
    }

    fn command(&self) -> Command {
        let mut command = jobweir(&["drive", "--http-addr=127.0.0.1:0", "--log-format=json", "--config-yaml"]);
        self.entra.serve(command.arg(self.config.to_string()));
        command
    }

    fn drive(&self, flags: &[&str]) -> Drive {
        let process = Process::spawn(self.command().args(flags));
        process.wait_for("\"listening\"");
        let log = process.output();
        let line: Value = serde_json::from_str(log.lines().find(|line| line.contains("listening")).unwrap()).unwrap();
        Drive { process, http: line["http"].as_str().unwrap().to_owned() }
    }

    /// Starts a VM as an operator would, and waits for its worker.
    fn add_worker(&self) {
        let capacity = self.compute.set().capacity() + 1;
        self.compute.set().resize(capacity);
        eventually("the worker is up", || self.compute.set().consoles().matches(" ready.").count() == capacity);
    }

    /// Until `drive` has acted on at least one whole new look at the set.
    fn let_it_look(&self) {
        let before = self.compute.api().reads();
        eventually("it has read the set twice more", || self.compute.api().reads() >= before + 2);
    }

    fn reaches(&self, capacity: usize) {
        eventually(&format!("the capacity is {capacity}"), || self.compute.set().capacity() == capacity);
    }
}

struct Drive {
    process: Process,
    http: String,
}

impl Drive {
    fn get(&self, path: &str) -> String {
        http::send(&self.http, &format!("GET {path}"), "").unwrap()
    }

    #[track_caller]
    fn shows(&self, path: &str, text: &str) {
        eventually(&format!("{path} shows {text}"), || self.get(path).contains(text));
    }

    #[track_caller]
    fn counts(&self, state: &str, vms: usize) {
        self.shows("/metrics", &format!("jobweir_fleet_vms{{fleet=\"pool\",state=\"{state}\"}} {vms}"));
    }

    /// In the log and on the status page.
    #[track_caller]
    fn reports(&self, text: &str) {
        let warned = |line: &str| line.contains("WARN") && line.contains(text);
        eventually(&format!("it warns of {text}"), || self.process.output().lines().any(warned));
        self.shows("/", text);
    }
}

impl Drop for Drive {
    /// A test's output is shown only if it fails.
    fn drop(&mut self) {
        println!("{}", self.process.output());
    }
}

/// Gives the power state of each VM as it was deleted.
fn there_and_back(mode: Mode, retire: &'static str, failing: Change) -> Vec<Option<&'static str>> {
    let stage = Stage::new(mode, retire);
    stage.compute.set().failing = vec![failing];
    stage.compute.api().throttling = vec![Method::GET, Method::PATCH, Method::POST];
    stage.app.send(0, UNEVEN);
    let first = stage.drive(&[]);
    stage.reaches(CEILING);
    // SIGKILL, while the VMs are being made.
    drop(first);

    let drive = stage.drive(&[]);
    let tasks = UNEVEN.split(' ').count();
    eventually("all but one task have ended", || stage.app.noted("end").len() == tasks - 1);
    stage.reaches(1);
    stage.app.open_gate();
    eventually("the long task has ended", || stage.app.noted("end").len() == tasks);
    stage.reaches(0);
    assert_eq!(stage.app.noted("start"), stage.app.noted("end"));
    assert_eq!(stage.redis.send("EXISTS celery unacked").split(' ').next_back(), Some("0"));
    drive.counts("running", 0);
    assert!(stage.compute.api().throttling.is_empty());
    let set = stage.compute.set();
    assert_eq!((set.peak, &set.failing), (CEILING, &vec![]));
    set.removed.clone()
}

#[test]
fn a_uniform_set_goes_to_its_ceiling_and_back_by_deleting_idle_vms() {
    assert_eq!(there_and_back(Mode::Uniform, "idle", Change::Delete), [Some("running"); CEILING]);
}

#[test]
fn a_flexible_set_goes_to_its_ceiling_and_back_by_deleting_stopped_vms() {
    assert_eq!(there_and_back(Mode::Flexible, "stopped", Change::Resize), [Some("stopped"); CEILING]);
}

#[test]
fn a_dry_run_says_what_it_would_do_and_writes_nothing() {
    let stage = Stage::new(Mode::Uniform, "idle");
    stage.app.send(0, "0 0 0 0");
    let drive = stage.drive(&["--dry-run"]);
    drive.process.wait_for("fleet pool: would grow by 3, to a capacity of 3");
    drive.shows("/metrics", "jobweir_fleet_wanted_vms{fleet=\"pool\"} 3");
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(http::status(&drive.get(probe)), 200, "{probe}");
    }
    stage.add_worker();
    drive.process.wait_for("would delete");
    assert_eq!(stage.compute.api().writes(), 0);
}

#[test]
fn a_store_outage_changes_nothing() {
    let stage = Stage::new(Mode::Uniform, "idle");
    stage.add_worker();
    stage.app.send(0, "-1");
    let drive = stage.drive(&[]);
    drive.shows("/metrics", "jobweir_fleet_wanted_vms{fleet=\"pool\"} 1");
    eventually("the task runs", || stage.app.noted("start").len() == 1);
    stage.proxy.toggle();
    stage.app.open_gate();
    eventually("the worker is idle", || stage.app.noted("end").len() == 1);
    drive.reports("the queue cannot be read");
    stage.let_it_look();
    assert_eq!(stage.compute.api().writes(), 0);
    stage.proxy.toggle();
    stage.reaches(0);
}

#[test]
fn a_vm_whose_worker_holds_only_a_future_task_stays() {
    let stage = Stage::new(Mode::Flexible, "idle");
    stage.add_worker();
    stage.app.send(3000, "0");
    eventually("the worker holds it", || stage.redis.send("HLEN unacked").ends_with(" 1"));
    let drive = stage.drive(&[]);
    drive.counts("running", 1);
    stage.let_it_look();
    assert_eq!(stage.compute.api().writes(), 0);

    // Nothing else kept it.
    stage.redis.send("DEL unacked unacked_index");
    stage.reaches(0);
}

#[test]
fn workers_that_prefetch_lose_no_task_over_two_waves_with_the_same_ids() {
    let stage = Stage::with_prefetch(Mode::Uniform, "idle", true);
    let _drive = stage.drive(&[]);
    for wave in 1..=2 {
        stage.app.send(0, "5 1 2");
        eventually("the wave has ended", || stage.app.noted("end").len() == 3 * wave);
        stage.reaches(0);
    }
    assert_eq!(stage.app.noted("start"), stage.app.noted("end"));
}

#[test]
fn it_waits_out_retry_after_and_reads_again_after_a_stale_etag() {
    let stage = Stage::new(Mode::Uniform, "idle");
    stage.compute.api().throttling = vec![Method::PATCH];
    stage.compute.api().retry_after = 3000;
    stage.app.send(0, "-1");
    let drive = stage.drive(&[]);
    drive.reports("429");
    let calls = stage.compute.api().requests.len();
    // Longer than its own first pause.
    std::thread::sleep(Duration::from_secs(5));
    assert_eq!(stage.compute.api().requests.len(), calls);
    drop(drive);

    stage.compute.api().raced = true;
    let drive = stage.drive(&[]);
    stage.reaches(1);
    drive.process.wait_for("the set changed since it was read");
}

#[test]
fn a_large_set_is_read_whole_and_its_spare_vms_go_in_one_call() {
    let mut stage = Stage::new(Mode::Uniform, "idle");
    stage.compute = Compute::start(ScaleSet::new(Mode::Uniform, |_| None), &stage.entra.token());
    stage.compute.set().resize(300);
    stage.config["workloads"]["tasks"] = json!({"kind": "celery", "startupSeconds": 0, "maxWorkers": 300});
    stage.config["fleets"]["pool"]["minWorkers"] = 2.into();
    stage.config["fleets"]["pool"]["endpoint"] = stage.compute.endpoint.clone().into();
    let drive = stage.drive(&[]);
    stage.reaches(2);
    drive.counts("running", 2);
    assert_eq!(stage.compute.api().writes(), 1);
}

#[test]
fn it_goes_on_with_a_renewed_token_and_never_shows_one() {
    let mut stage = Stage::new(Mode::Uniform, "idle");
    stage.entra = Entra::start(8);
    let drive = stage.drive(&[]);
    drive.counts("running", 0);
    stage.entra.rotate(|token| stage.compute.api().token = token.to_owned());
    stage.app.send(0, "600");
    stage.reaches(1);
    let asked = stage.entra.asked();
    assert!(
        asked.len() > 1 && asked.iter().all(|scope| scope.starts_with("https://management.azure.com")),
        "{asked:?}"
    );
    assert!(!(drive.get("/") + &drive.get("/metrics") + &drive.process.output()).contains("hunter2"));
}

#[test]
fn a_token_file_is_read_again_after_a_refusal() {
    let mut stage = Stage::new(Mode::Uniform, "idle");
    let file = stage.redis.folder.path().join("token");
    fs::write(&file, "expired\n").unwrap();
    let fleet = stage.config["fleets"]["pool"].as_object_mut().unwrap();
    fleet.remove("auth");
    fleet.extend([("tokenFile".to_owned(), json!(file)), ("minWorkers".to_owned(), json!(1))]);
    let drive = stage.drive(&[]);
    drive.reports("InvalidAuthenticationToken");
    fs::write(&file, stage.entra.token() + "\n").unwrap();
    stage.reaches(1);
    assert_eq!(stage.entra.asked(), [""; 0]);
}

#[test]
fn a_next_link_to_another_origin_is_not_followed() {
    let stage = Stage::new(Mode::Uniform, "idle");
    let other = Compute::start(ScaleSet::new(Mode::Uniform, |_| None), &stage.entra.token());
    stage.compute.api().next_origin.clone_from(&other.endpoint);
    for _ in 0..3 {
        stage.compute.set().add_failed();
    }
    let drive = stage.drive(&[]);
    drive.reports("links to another host");
    stage.let_it_look();
    let metrics = drive.get("/metrics");
    let errors = metrics.lines().find_map(|line| line.strip_prefix("jobweir_fleet_errors_total{fleet=\"pool\"} "));
    assert!(errors.is_some_and(|errors| errors != "0"), "{metrics}");
    assert_eq!(other.api().requests, []);
    assert_eq!(stage.compute.api().writes(), 0);
}

#[test]
fn failed_vms_failed_operations_and_overprovisioning_are_reported() {
    let stage = Stage::new(Mode::Uniform, "idle");
    stage.compute.set().overprovision = true;
    stage.compute.set().add_failed();
    let watching = stage.drive(&["--dry-run"]);
    watching.counts("failed", 1);
    watching.reports("overprovision");
    watching.reports("AllocationFailed");

    stage.compute.set().failing = vec![Change::Resize];
    stage.app.send(0, "600 600 600");
    stage.drive(&[]).reports("InternalExecutionError");
}

#[test]
fn a_bad_fleet_is_refused_by_its_key() {
    let mut stage = Stage::new(Mode::Uniform, "idle");
    let good = stage.config.clone();
    for (key, value) in [
        ("workload", json!("absent")),
        ("scaleSet", json!("workers")),
        ("auth", json!("password")),
        ("tokenFile", json!("beside-auth")),
        ("endpoint", json!("ftp://127.0.0.1")),
        ("minWorkers", json!(-1)),
        ("idleSeconds", json!("soon")),
        ("retire", json!("oldest")),
        ("idleSecond", json!(1)),
    ] {
        stage.config = good.clone();
        stage.config["fleets"]["pool"][key] = value;
        let mut process = Process::spawn(&mut stage.command());
        assert!(matches!(process.exit_status().code(), Some(1 | 2)), "{key}: {}", process.output());
        assert_mentions(process.output(), &["pool", key]);
    }
    assert_eq!(stage.compute.api().requests, []);
}

#[test]
fn a_protected_vm_of_a_flexible_set_stays() {
    let stage = Stage::new(Mode::Flexible, "idle");
    stage.compute.set().protects_first = true;
    stage.add_worker();
    stage.add_worker();
    let _drive = stage.drive(&[]);
    stage.reaches(1);
    stage.let_it_look();
    assert_eq!(stage.compute.set().removed.len(), 1);
}

#[test]
fn by_default_only_stopped_vms_go_and_those_that_never_stop_are_reported() {
    let mut stage = Stage::new(Mode::Uniform, "idle");
    stage.config["fleets"]["pool"].as_object_mut().unwrap().remove("retire");
    stage.add_worker();
    stage.drive(&[]).reports("idle VMs never stop");
    assert_eq!(stage.compute.api().writes(), 0);
}
