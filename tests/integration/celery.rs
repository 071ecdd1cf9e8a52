//! `celery`, against Celery's own client and workers.

use std::{process::Command, time::Duration};

use serde_json::{Value, json};

use crate::support::{
    Process, Proxy, Redis, Scaler, assert_due_soon, assert_has, assert_mentions, eventually, explain, explain_error,
    jobweir, libraries, pairs, run,
};

/// Workers beat twice a second, so that the tests need not wait long.
const FAST: &str = "kind=celery; heartbeatSeconds=0.5";

struct App {
    redis: Redis,
    settings: Value,
}

impl App {
    fn new(settings: Value) -> Self {
        Self { redis: Redis::start(), settings }
    }

    fn driver(&self) -> Command {
        let mut command = libraries::python("celery_driver.py");
        command.arg(format!("redis://127.0.0.1:{}/0", self.redis.port)).arg(self.settings.to_string());
        command
    }

    fn send(&self, count: u32, options: &str) {
        run(self.driver().args(["send", &count.to_string(), options]), "");
    }

    fn work(&self, arguments: &str) -> Process {
        let worker = Process::spawn(self.driver().arg("work").args(arguments.split(' ')));
        worker.wait_for(" ready.");
        worker
    }

    fn explain(&self, keys: &str) -> Value {
        explain(&self.redis.url(), keys)
    }

    /// The first decision with these counts of ready, prefetched, running and deferred tasks.
    #[track_caller]
    fn settles(&self, keys: &str, counts: [u32; 4]) -> Value {
        let mut decision = Value::Null;
        eventually(&format!("{keys} reads {counts:?}"), || {
            decision = self.explain(keys);
            println!("{decision}");
            ["ready", "prefetched", "running", "deferred"].map(|name| decision["reading"][name].clone()) == counts
        });
        decision
    }

    fn check(&self, keys: &str) -> String {
        let workload: serde_json::Map<_, _> = pairs(keys).map(|(key, value)| (key.to_owned(), value.into())).collect();
        let config = json!({"connections": {"default": {"url": self.redis.url()}}, "workloads": {"tasks": workload}});
        let output = jobweir(&["check"]).env("JOBWEIR_CONFIG_YAML", config.to_string()).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }
}

#[test]
fn counts_tasks_in_lists_in_a_worker_and_after_its_death() {
    let app = App::new(json!({}));
    app.send(5, r#"{"countdown": 3000}"#);
    app.send(10, "{}");
    app.send(10, r#"{"priority": 5}"#);
    assert_has(&app.explain(FAST), json!({"reading": {"ready": 20, "deferred": 5, "running": 0}, "warnings": []}));
    assert_due_soon(&app.redis.url(), FAST, [0, 5]);

    // With every default, a process that has only just subscribed sees the running tasks.
    let worker = app.work("celery@pod-1 --concurrency=2");
    let decision = app.settles("kind=celery", [10, 8, 2, 5]);
    assert_has(&decision, json!({"reading": {"readyWorkers": 1, "busyWorkers": 1}, "idleWorkers": [], "warnings": []}));
    assert_mentions(app.check("kind=celery"), &["0 errors, 0 warnings"]);

    drop(worker);
    let decision = app.settles(FAST, [10, 8, 0, 5]);
    assert_mentions(&decision["warnings"], &["8 tasks", "visibility_timeout"]);
    app.settles(&format!("{FAST}; visibilityTimeoutSeconds=0.1"), [18, 0, 0, 5]);
    let misnamed = app.explain(&format!("{FAST}; queues=default"));
    assert_has(&misnamed, json!({"backlog": 0, "active": false}));
    assert_mentions(&misnamed["warnings"], &["default", "the store has", "celery"]);
}

#[test]
fn future_tasks_are_no_backlog_in_the_list_or_in_a_worker() {
    let app = App::new(json!({}));
    let resting = json!({"reading": {"deferred": 1000}, "backlog": 0, "active": false});
    app.send(1000, r#"{"countdown": 3000}"#);
    assert_has(&app.explain(FAST), resting.clone());

    let mut worker = app.work("celery@pod-1 --concurrency=1 --heartbeat-interval=1");
    eventually("the worker holds them", || app.redis.send("HLEN unacked").ends_with(" 1000"));
    let decision = app.explain("kind=celery");
    assert_has(&decision, resting.clone());
    assert_has(&decision, json!({"idleWorkers": [], "warnings": []}));
    worker.signal("TERM");
    worker.exit_status();
    assert_has(&app.explain(FAST), resting);

    app.send(1, r#"{"countdown": 0.1}"#);
    assert_has(
        &app.explain(&format!("{FAST}; scanLimit=100")),
        json!({"reading": {"saturated": true}, "active": true}),
    );
    app.settles(FAST, [1, 0, 0, 1000]);
}

#[test]
fn priority_lists_add_up_and_bad_input_is_named() {
    let app = App::new(json!({}));
    for (count, priority) in [(2, 0), (3, 3), (4, 9)] {
        app.send(count, &json!({"priority": priority}).to_string());
    }
    assert_has(&app.explain(FAST), json!({"reading": {"ready": 9}}));
    // With Celery's own separator in the bindings, these are no priority lists.
    app.redis.send("LPUSH celery:1 other\nSET celery:2 text");
    assert_has(&app.explain(FAST), json!({"reading": {"ready": 9}, "warnings": []}));
    assert_mentions(app.check(&format!("{FAST}; prioritySteps=0,3")), &["not counted", "prioritySteps"]);

    app.redis.send("LPUSH celery hunter2");
    let decision = app.explain(FAST);
    assert_has(&decision, json!({"reading": {"ready": 10}}));
    assert_mentions(&decision["warnings"], &["not in Celery's form"]);
    assert!(!decision.to_string().contains("hunter2"));

    let error = |keys| explain_error(&app.redis.url(), keys);
    assert_mentions(error("kind=celery; prioritySteps=high; heartbeatSeconds=301"), &["prioritySteps", "at most 300"]);
    assert_mentions(error("kind=celery; heartbeatSeconds=30"), &["running tasks are unknown"]);
    app.redis.send("ACL SETUSER reader resetchannels");
    assert_mentions(error(FAST), &["subscribe"]);
}

#[test]
fn late_acks_count_once_under_a_prefix_and_other_queues_stay_out() {
    let transport = json!({"global_keyprefix": "app:", "sep": ":", "priority_steps": [0, 1, 2]});
    let app = App::new(json!({"broker_transport_options": transport, "task_acks_late": true, "routed": true}));
    let keys = "kind=celery; prefix=app:; prioritySeparator=:; prioritySteps=0,1,2; queues=mail; acksLate=true";
    app.send(602, r#"{"queue": "mail", "priority": 2, "exchange": "shop", "routing_key": "to.mail"}"#);
    app.send(3, r#"{"queue": "video", "exchange": "shop", "routing_key": "to.video"}"#);
    let _mail = app.work("mail@pod-1 -Q mail --concurrency=2 --prefetch-multiplier=300");
    let _video = app.work("video@pod-2 -Q video --concurrency=1");

    let decision = app.settles(&format!("{keys}; workerPattern=mail@*"), [2, 598, 2, 0]);
    assert_has(&decision, json!({"backlog": 602, "reading": {"readyWorkers": 1}, "warnings": []}));
    app.redis.send("DEL app:mail:2");
    let unfiltered = app.explain(keys);
    assert_has(&unfiltered, json!({"backlog": 600, "reading": {"running": 2, "readyWorkers": 1}, "warnings": []}));
}

#[test]
fn running_tasks_outlast_a_lost_subscription_and_end_with_their_worker() {
    let app = App::new(json!({}));
    let scaler = Scaler::start(&["--connection", &app.redis.url()]);
    let reads = |running| eventually("the metric", || scaler.metric("kind=celery").is_ok_and(|seen| seen == running));
    let subscribers = || app.redis.send("PUBSUB NUMSUB /0.celeryev/worker.heartbeat").ends_with("(integer) 1");
    reads(0);
    let worker = app.work("celery@pod-1 --concurrency=2 --heartbeat-interval=1");
    app.send(2, "{}");
    eventually("both have started", || app.redis.send("EXISTS celery unacked").ends_with(" 0"));
    app.settles("kind=celery", [0, 0, 2, 0]);
    reads(2);
    assert_eq!(scaler.metric("kind=celery; workerPattern=celery@*").unwrap(), 2);
    assert!(subscribers(), "two workloads share one subscription");

    app.redis.send("CLIENT KILL USER reader");
    eventually("it subscribes again", || {
        assert_eq!(scaler.metric("kind=celery").unwrap(), 2);
        subscribers()
    });
    drop(worker);
    reads(0);

    // Silence alone would keep this one for 25 minutes.
    let mut leaving = app.work("celery@pod-2 --concurrency=1 --heartbeat-interval=300");
    let per_worker = "kind=celery; queues=unserved; metricType=Value; readyWorkersFrom=queue";
    let _staying = app.work("celery@pod-3 --concurrency=1");
    app.send(6, r#"{"queue": "unserved"}"#);
    eventually("two workers share six tasks", || scaler.milli_metric(per_worker).is_ok_and(|milli| milli == 3000));
    leaving.signal("TERM");
    leaving.exit_status();
    eventually("one is left", || scaler.milli_metric(per_worker).is_ok_and(|milli| milli == 6000));
}

#[test]
fn every_usual_priority_setting_is_read_with_no_further_key() {
    for transport in [json!({}), json!({"sep": ":"})] {
        let mut transport = transport;
        transport["priority_steps"] = (0..=9).collect();
        let app = App::new(json!({"broker_transport_options": transport}));
        for (count, priority) in [(8, 0), (5, 1), (4, 5), (3, 8)] {
            app.send(count, &json!({"priority": priority}).to_string());
        }
        assert_has(&app.explain(FAST), json!({"reading": {"ready": 20}, "warnings": []}));
    }
}

#[test]
fn workers_with_one_name_are_both_counted_and_a_monitors_call_changes_nothing() {
    let app = App::new(json!({"worker_prefetch_multiplier": 1, "task_acks_late": true}));
    let _workers = [1, 2].map(|slots| app.work(&format!("celery@twin --concurrency={slots} --heartbeat-interval=1")));
    app.send(3, "{}");
    let (scaler, keys) =
        (Scaler::start(&["--connection", &app.redis.url(), "--reuse-millis=0"]), "kind=celery; acksLate=true");
    let reading =
        || scaler.metric(keys).map(|_| scaler.json("/v1/workloads/team%2Fworkers")["reading"].clone()).unwrap();
    eventually("all three run", || reading()["running"] == 3);

    // Flower does this when it starts.
    let call = "import sys, celery; celery.Celery(broker=sys.argv[1]).control.broadcast('heartbeat', reply=True)";
    run(libraries::python("-c").args([call, &format!("redis://127.0.0.1:{}/0", app.redis.port)]), "");
    for _ in 0..20 {
        assert_has(&reading(), json!({"running": 3, "prefetched": 0, "readyWorkers": 2, "busyWorkers": 2}));
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn pickled_heartbeats_leave_the_lists_counted_and_running_unknown() {
    let app = App::new(json!({"event_serializer": "pickle"}));
    let _worker = app.work("celery@pod-1 -Q other --concurrency=1 --heartbeat-interval=1");
    app.send(4, "{}");
    let decision = app.explain("kind=celery");
    assert_has(
        &decision,
        json!({"backlog": 4, "reading": {"running": null, "readyWorkers": null}, "idleWorkers": null}),
    );
    assert_mentions(&decision["warnings"], &["running tasks are unknown", "event_serializer"]);
}

#[test]
fn tasks_that_a_killed_worker_held_are_called_stranded_beside_its_successor() {
    let app = App::new(json!({}));
    app.send(40, r#"{"countdown": 3000}"#);
    let first = app.work("celery@pod-1 --concurrency=1 --heartbeat-interval=1");
    eventually("the worker holds them", || app.redis.send("HLEN unacked").ends_with(" 40"));
    assert_has(&app.explain("kind=celery"), json!({"idleWorkers": [], "warnings": []}));

    drop(first);
    let _second = app.work("celery@pod-2 --concurrency=1 --heartbeat-interval=1");
    let decision = app.explain("kind=celery");
    assert_has(&decision, json!({"reading": {"deferred": 40, "readyWorkers": 1}, "active": false}));
    assert_mentions(&decision["warnings"], &["40 tasks", "stranded", "visibility_timeout"]);
}

/// The main job, on real input: at a distance, under the released ACL, through grpcurl.
#[test]
fn fifty_thousand_scheduled_tasks_and_a_busy_neighbour_leave_every_queue_its_own_number() {
    let app = App::new(json!({}));
    app.send(1, r#"{"countdown": 3000, "queue": "mail"}"#);
    app.redis.eval(
        r#"local task = redis.call('RPOP', 'mail')
           for n = 1, 50000 do redis.call('LPUSH', 'mail', (task:gsub('"delivery_tag": "', '"delivery_tag": "' .. n))) end
           return 0"#,
    );
    let proxy = Proxy::delayed(app.redis.port, Duration::from_millis(20));
    let scaler = Scaler::start(&["--connection", &proxy.url(&app.redis.released_url())]);
    let metric = |queue: &str| {
        let metadata = json!({"kind": "celery", "queues": queue, "workerPattern": format!("{queue}@*")});
        let request = json!({"scaledObjectRef": {"name": queue, "namespace": "team", "scalerMetadata": metadata}});
        let arguments = ["-plaintext", "-emit-defaults", "-d", &request.to_string(), &scaler.grpc];
        let reply = run(Command::new("grpcurl").args(arguments).arg("externalscaler.ExternalScaler/GetMetrics"), "");
        serde_json::from_str::<Value>(&reply).unwrap()["metricValues"][0]["metricValueFloat"].as_f64().unwrap()
    };
    let settles = |queue: &str, expected: f64| {
        eventually(&format!("{queue} reads {expected}"), || {
            let seen = metric(queue);
            assert!(seen <= expected.max(1.0) * 2.0, "{queue} asks for {seen}");
            let bounds = &scaler.json(&format!("/v1/workloads/team%2F{queue}"))["reading"]["bounds"];
            (seen - expected).abs() < 0.5 && bounds["ready"] == "exact"
        });
    };
    assert!(metric("mail") <= 1.0);
    settles("mail", 0.0);

    let _mail = app.work("mail@pod-1 -Q mail --concurrency=2");
    let held = || app.redis.eval("return redis.call('HLEN', 'unacked')");
    for share in 1..=25 {
        eventually("the worker takes the scheduled tasks", || {
            assert!(metric("empty") <= 1.0);
            held() >= share * 2_000
        });
    }
    app.send(600, r#"{"queue": "bulk", "args": [0.1]}"#);
    let _bulk = app.work("bulk@pod-2 -Q bulk --concurrency=1");
    settles("empty", 0.0);
    settles("mail", 0.0);
    app.send(30, r#"{"queue": "mail"}"#);
    settles("mail", 30.0);
    assert!(metric("bulk") > 1.0 && metric("empty") == 0.0);
    assert_has(&scaler.json("/v1/workloads/team%2Fmail")["reading"], json!({"running": 2, "deferred": 50_000}));
}

#[test]
fn another_pools_tasks_add_no_worker() {
    let app = App::new(json!({}));
    app.send(2, r#"{"queue": "video"}"#);
    let _gpu = app.work("celery@gpu-7d9f8c6b5-x2x9z --concurrency=2 --queues=video");
    let scaler = Scaler::start(&["--connection", &app.redis.url(), "--reuse-millis=0"]);
    let metric = |object: &str, queue: &str| scaler.metric_of(object, &format!("kind=celery; queues={queue}")).unwrap();
    eventually("its own pool counts", || metric("shop/gpu-scaler", "video") == 2);
    assert_eq!(metric("shop/sender", "mail"), 0);
    assert_mentions(&scaler.json("/v1/workloads/shop%2Fsender")["warnings"], &["workerPattern"]);

    let _sender = app.work("celery@sender-5f6b7c8d9-bcdfg --concurrency=1 --queues=mail");
    app.send(1, r#"{"queue": "mail"}"#);
    eventually("each has its own", || [metric("shop/sender", "mail"), metric("shop/gpu-scaler", "video")] == [1, 2]);
    let sender = scaler.json("/v1/workloads/shop%2Fsender");
    assert_has(&sender, json!({"reading": {"readyWorkers": 1}}));
    assert!(!sender["warnings"].to_string().contains("workerPattern"), "{sender:#}");
}
