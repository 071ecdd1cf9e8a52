//! Following and marking pods, against a mock API server. The end-to-end suite makes the same calls to a real one.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    net::TcpStream,
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{
    Redis, Scaler,
    api_server::{Request, failure, serve_api},
    assert_has, assert_mentions, eventually, jobweir,
};

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Each Ready pod does one job a second.
const COUNTING: &str = "listName: l, jobSeconds: 1, deadlineSeconds: 180, namespace: team, podSelector: app=worker";
const ROUTE: &str = "/v1/workloads/w/admission";

#[derive(Default)]
struct Cluster {
    pods: BTreeMap<String, Value>,
    /// The event at index n has the resource version n + 1.
    events: Vec<Value>,
    /// The verb and the first line of each.
    requests: Vec<(&'static str, String)>,
    /// Status codes, by verb.
    refusals: BTreeMap<&'static str, u16>,
    /// Watches pass on no event.
    lagging: bool,
    /// Requests get no answer.
    silent: bool,
}

impl Cluster {
    fn record(&mut self, kind: &str, mut pod: Value) -> Value {
        pod["metadata"]["resourceVersion"] = json!((self.events.len() + 1).to_string());
        self.events.push(json!({"type": kind, "object": pod}));
        self.pods.insert(pod["metadata"]["name"].as_str().unwrap().to_owned(), pod.clone());
        pod
    }

    fn set(&mut self, name: &str, ready: &str) {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        self.record("MODIFIED", json!({"metadata": {"name": name, "annotations": {}}, "status": status}));
    }

    fn delete(&mut self, name: &str) {
        self.record("DELETED", self.pods[name].clone());
        self.pods.remove(name);
    }

    fn patch(&mut self, name: &str, patch: &Value) -> Value {
        let (mut pod, cost) = (self.pods[name].clone(), &patch["metadata"]["annotations"][COST]);
        pod["metadata"]["annotations"] = if cost.is_null() { json!({}) } else { json!({COST: cost}) };
        self.record("MODIFIED", pod)
    }

    fn count(&self, verb: &str) -> usize {
        self.requests.iter().filter(|(each, _)| *each == verb).count()
    }
}

fn answer(cluster: &Mutex<Cluster>, request: &Request, mut socket: &TcpStream) -> io::Result<()> {
    let Request { line, target, body } = request;
    let reading = if target.contains("watch=true") { "watch" } else { "list" };
    let verb = if line.starts_with("PATCH") { "patch" } else { reading };

    cluster.lock().requests.push((verb, line.clone()));
    while cluster.lock().silent {
        sleep(Duration::from_millis(20));
    }
    let refusal = cluster.lock().refusals.get(verb).copied();
    write!(socket, "HTTP/1.1 {} -\r\nConnection: close\r\n\r\n", refusal.unwrap_or(200))?;
    if let Some(code) = refusal {
        return writeln!(socket, "{}", failure(code));
    }
    if verb == "watch" {
        let (mut sent, began) = (request.number("resourceVersion").unwrap(), Instant::now());
        while began.elapsed().as_secs() < request.number("timeoutSeconds").unwrap() as u64 {
            sleep(Duration::from_millis(20));
            let cluster = cluster.lock();
            if cluster.refusals.contains_key(verb) {
                break;
            }
            for event in cluster.events.iter().skip(sent).filter(|_| !cluster.lagging) {
                writeln!(socket, "{event}")?;
                sent += 1;
            }
        }
        return Ok(());
    }
    let mut cluster = cluster.lock();
    let reply = if verb == "patch" {
        cluster.patch(target.split(['/', '?']).nth(6).unwrap(), &serde_json::from_str(body)?)
    } else {
        let items: Vec<_> = cluster.pods.values().collect();
        json!({"metadata": {"resourceVersion": cluster.events.len().to_string()}, "items": items})
    };
    socket.write_all(reply.to_string().as_bytes())
}

/// Starts with `web-1` and `web-2` Ready, and `web-3` not.
fn serve(workloads: &str, refusals: &[(&'static str, u16)]) -> (Scaler, Arc<Mutex<Cluster>>, Redis) {
    let redis = Redis::start();
    let cluster = Arc::new(Mutex::new(Cluster { refusals: refusals.iter().copied().collect(), ..Cluster::default() }));
    for (name, ready) in [("web-1", "True"), ("web-2", "True"), ("web-3", "False")] {
        cluster.lock().set(name, ready);
    }
    let served = Arc::clone(&cluster);
    let path = redis.folder.path().join("kubeconfig");
    fs::copy(serve_api(move |request, socket| answer(&served, &request, socket)), &path).unwrap();
    let config = format!("workloads: {{{workloads}}}");
    let mut command =
        jobweir(&["serve", "--watch-fleet=false", "--connection", &redis.url(), "--config-yaml", &config]);
    (Scaler::spawn(command.env("KUBECONFIG", path)), cluster, redis)
}

#[track_caller]
fn counts(scaler: &Scaler, pods: u32) {
    eventually(&format!("{pods} pods are counted"), || scaler.json(ROUTE)["capacityPerSecond"] == pods);
}

#[track_caller]
fn cannot_count(scaler: &Scaler, workload: &str, cause: &str) {
    let route = format!("/v1/workloads/{workload}");
    eventually(&format!("a warning says {cause:?}"), || scaler.json(&route)["warnings"].to_string().contains(cause));
    assert_has(&scaler.json(&format!("{route}/admission")), json!({"cause": "unknown"}));
}

#[test]
fn ready_pods_are_the_workers_and_one_list_serves_every_workload_that_selects_them() {
    let (scaler, cluster, _redis) = serve(&format!("w: {{{COUNTING}}}, v: {{{COUNTING}}}"), &[]);
    counts(&scaler, 2);
    assert_mentions(
        &cluster.lock().requests[0].1,
        &["GET /api/v1/namespaces/team/pods?", "labelSelector=app%3Dworker"],
    );
    cluster.lock().set("web-3", "True");
    counts(&scaler, 3);
    cluster.lock().delete("web-1");
    cluster.lock().set("web-2", "False");
    counts(&scaler, 1);
    eventually("the other workload counts", || scaler.json("/v1/workloads/v/admission")["capacityPerSecond"] == 1);
    assert_eq!(cluster.lock().count("list"), 1);
}

#[test]
fn a_forbidden_watch_gives_way_to_lists_with_one_log_line() {
    let (scaler, cluster, _redis) = serve(&format!("w: {{{COUNTING}, maxStaleSeconds: 0}}"), &[("watch", 403)]);
    counts(&scaler, 2);
    eventually("it lists again and again", || cluster.lock().count("list") >= 3);
    cluster.lock().set("web-3", "True");
    counts(&scaler, 3);
    assert_eq!(scaler.process.output().matches("may not watch pods in the namespace team").count(), 1);
    assert_eq!(cluster.lock().count("watch"), 1);
}

#[test]
fn a_forbidden_list_is_named_and_is_not_zero_pods() {
    let (scaler, cluster, _redis) = serve(&format!("w: {{{COUNTING}}}"), &[("list", 403)]);
    cannot_count(&scaler, "w", "may not list pods in the namespace team");
    cluster.lock().refusals.clear();
    counts(&scaler, 2);
}

#[test]
fn the_last_count_outlasts_the_api_server_by_max_stale_seconds() {
    let workloads = format!("w: {{{COUNTING}, maxStaleSeconds: 600}}, v: {{{COUNTING}, maxStaleSeconds: 0}}");
    let (scaler, cluster, _redis) = serve(&workloads, &[]);
    counts(&scaler, 2);
    cluster.lock().refusals.extend([("list", 500), ("watch", 500)]);
    cannot_count(&scaler, "v", "etcd is away");
    assert_has(&scaler.json(ROUTE), json!({"capacityPerSecond": 2}));
    cluster.lock().delete("web-1");
    cluster.lock().refusals.clear();
    counts(&scaler, 1);
}

#[test]
fn a_quiet_watch_is_current_and_a_silent_server_is_lost() {
    let (scaler, cluster, _redis) = serve(&format!("w: {{{COUNTING}, maxStaleSeconds: 0}}"), &[]);
    counts(&scaler, 2);
    eventually("the watch is renewed twice", || {
        assert_has(&scaler.json(ROUTE), json!({"capacityPerSecond": 2}));
        cluster.lock().count("watch") >= 3
    });
    assert_eq!(cluster.lock().count("list"), 1);
    cluster.lock().silent = true;
    cannot_count(&scaler, "w", "the API server has given no answer");
    cluster.lock().silent = false;
    counts(&scaler, 2);
}

#[test]
fn a_mark_is_written_once_while_the_watch_lags() {
    let keys = "stream: work, consumerGroup: pool, markBusyPods: true, namespace: team, podSelector: app=worker";
    let (_scaler, cluster, redis) = serve(&format!("w: {{{keys}}}"), &[]);
    let marked = |name: &str| cluster.lock().pods[name]["metadata"]["annotations"][COST] == "1000";
    cluster.lock().lagging = true;
    redis.send("XGROUP CREATE work pool 0 MKSTREAM");
    for (id, pod) in [(1, "web-1"), (2, "web-2")] {
        redis.send(&format!("XADD work {id}-0 job x"));
        redis.send(&format!("XREADGROUP GROUP pool {pod} STREAMS work >"));
        eventually("the busy pod is marked", || marked(pod));
    }
    redis.send("XACK work pool 1-0");
    eventually("the idle pod loses its mark", || !marked("web-1"));
    assert_eq!(cluster.lock().count("patch"), 3);

    // Once the watch has caught up, a mark that somebody removed is set again.
    cluster.lock().set("web-2", "True");
    cluster.lock().lagging = false;
    eventually("the mark is restored", || marked("web-2"));
    assert_eq!(cluster.lock().count("patch"), 4);
}
