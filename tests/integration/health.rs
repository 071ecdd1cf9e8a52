//! The watch on the HPAs, and what a change of health leaves in the log and on the `ScaledObject`.

use std::{thread::sleep, time::Duration};

use serde_json::json;

use crate::{
    crowd::{Crowd, Plan},
    support::{ApiServer, JOBS, Postgres, Redis, Scaler, assert_has, assert_mentions, eventually, jobweir, keda},
};

const KEYS: &str = "kind=table; targetWaitSeconds=30; jobSeconds=2; concurrency=2; scaleDownSeconds=100";
const ROUTE: &str = "/v1/workloads/team%2Fworkers";

fn serve(api: &ApiServer, postgres: &Postgres) -> Scaler {
    Scaler::spawn(jobweir(&["serve", "--connection", &postgres.url()]).env("KUBECONFIG", api.kubeconfig.path()))
}

#[track_caller]
fn sees(scaler: &Scaler, field: &str, value: Option<u32>) {
    eventually(&format!("{field} is {value:?}"), || {
        scaler.metric(KEYS).is_ok() && scaler.json(ROUTE)["platform"][field] == json!(value)
    });
}

#[test]
fn the_hpa_fills_the_platform_and_the_keys_stand_in_while_the_api_is_silent() {
    let (api, postgres) = (ApiServer::start(), Postgres::start(JOBS));
    api.objects.lock().namespaces = vec!["team"];
    api.set_hpa("team/workers", 3, 12);
    let scaler = serve(&api, &postgres);
    sees(&scaler, "replicas", Some(3));
    assert_has(&scaler.json(ROUTE)["platform"], json!({"minReplicas": 1, "maxReplicas": 12, "scaleDownSeconds": 60}));
    api.set_hpa("team/workers", 5, 12);
    sees(&scaler, "replicas", Some(5));

    api.objects.lock().silent = true;
    sees(&scaler, "replicas", None);
    assert_has(&scaler.json(ROUTE)["platform"], json!({"scaleDownSeconds": 100}));
    scaler.process.wait_for("the fleets are not in view");
    api.objects.lock().silent = false;
    sees(&scaler, "replicas", Some(5));
    assert_eq!(api.writes(), 0);
}

#[test]
fn a_caller_without_an_hpa_is_a_scaled_job_and_gets_the_plain_backlog() {
    let (api, postgres) = (ApiServer::start(), Postgres::start(JOBS));
    postgres.fill(40, 0, 0);
    let scaler = serve(&api, &postgres);
    eventually("every job gets a pod", || {
        scaler.metric("kind=table; targetWaitSeconds=120; jobSeconds=2").unwrap() == 40
    });
}

#[test]
fn two_replicas_write_one_event_for_each_change_of_health() {
    let (api, postgres) = (ApiServer::start(), Postgres::start(JOBS));
    api.set_hpa("team/workers", 2, 2);
    let scalers = [(); 2].map(|()| serve(&api, &postgres));
    for scaler in &scalers {
        sees(scaler, "replicas", Some(2));
    }
    postgres.fill(900, 4, 0);
    postgres.sql("UPDATE jobs SET run_after = now() - interval '13 min'");
    eventually("the cause is announced", || api.reasons() == ["MaxReplicas"]);
    assert_has(&scalers[0].json(ROUTE)["health"], json!({"state": "late", "cause": "maxReplicas"}));
    let event = api.objects.lock().events[0].clone();
    assert_has(&event, json!({"type": "Warning", "involvedObject": {"kind": "ScaledObject", "uid": "uid-workers"}}));
    assert_mentions(&event["message"], &["900 jobs has waited 13 min", "at most 2 replicas", "raise maxReplicaCount"]);

    postgres.sql("DELETE FROM jobs");
    eventually("the recovery is announced", || scalers.iter().all(|it| it.events("health changed").len() == 2));
    eventually("it has an Event", || api.reasons() == ["MaxReplicas", "Healthy"]);
    assert_has(&scalers[1].events("health changed")[0], json!({"level": "WARN", "cause": "maxReplicas"}));
}

#[test]
fn a_refused_trigger_is_logged_once_and_shows_in_an_event_and_on_the_pages() {
    let (api, postgres) = (ApiServer::start(), Postgres::start(JOBS));
    let scaler = serve(&api, &postgres);
    for _ in 0..5 {
        scaler.spec("kind=table; targetWaitSecond=30").unwrap_err();
    }
    eventually("it has an Event", || api.reasons() == ["TriggerRefused"]);
    assert_mentions(&api.objects.lock().events[0]["message"], &["targetWaitSeconds"]);
    assert_eq!((scaler.events("trigger refused").len(), scaler.series("jobweir_refused_triggers")), (1, Some(1.0)));
    for page in ["/", "/workloads/team/workers"] {
        assert_mentions(scaler.get(page), &["badge refused", "team/workers", "targetWaitSeconds"]);
    }
    sleep(Duration::from_secs(2));
    scaler.spec(KEYS).unwrap();
    assert!(!scaler.get("/").contains("badge refused"));
}

#[test]
fn two_thousand_triggers_with_a_wait_fit_the_charts_memory_and_write_nothing_while_idle() {
    let (api, triggers) = (ApiServer::start(), 2000);
    for number in 0..triggers {
        let object = keda::object(number, "");
        api.set_hpa(&format!("{}/{}", object.namespace, object.name), 1, 10);
    }
    let mut serve = jobweir(&["serve", "--state=configmap:kept"]);
    serve.env("KUBECONFIG", api.kubeconfig.path());
    let crowd = Crowd::start(Plan { kind: "sidekiq", triggers: 1, round_trip_millis: 0, quota: false }, serve);
    let scaler = &crowd.scaler;
    let _streams = keda::open_all(scaler, triggers, |n| {
        format!("kind=sidekiq; queues=idle{n}; targetWaitSeconds=60; jobSeconds=1")
    });
    eventually("every fleet is in view", || scaler.series("jobweir_replicas") == Some(triggers.into()));
    assert_mentions(scaler.get("/"), &["<b>2000</b> in all"]);
    let peak = scaler.process.mebibytes("VmHWM");
    println!("{triggers} triggers: {peak:.0} MiB");
    assert!(peak < 200.0 && api.writes() == 0, "{peak} MiB, {} writes", api.writes());
}

#[test]
fn two_thousand_workloads_with_their_bursts_and_days_fit_the_charts_memory() {
    let (api, redis) = (ApiServer::start(), Redis::start());
    redis.eval("for n = 0, 1999 do redis.call('RPUSH', 'q' .. n, 1) end return 0");
    let start = || {
        let scaler = Scaler::spawn(
            jobweir(&["serve", "--state=configmap:kept", "--connection", &redis.url()])
                .env("KUBECONFIG", api.kubeconfig.path()),
        );
        drop(keda::open_all(&scaler, 2000, |n| format!("listName=q{n}; targetWaitSeconds=60; jobSeconds=1")));
        eventually("all are read", || scaler.series("jobweir_readable") == Some(2000.0));
        scaler
    };
    start().process.terminate();
    let mut state: serde_json::Value = serde_json::from_str(api.objects.lock().state.0.as_ref().unwrap()).unwrap();
    let now = state["savedAt"].as_f64().unwrap() as i64;
    for entry in state["workloads"].as_object_mut().unwrap().values_mut() {
        entry["memory"]["bursts"] = (1..=16).rev().map(|count| json!([now - 600 * count, 2, 400])).collect();
        entry["days"]["all"] =
            (0..35).rev().map(|ago| json!([now / 86_400 - ago, 90_000.5, 12.5, 80_000.5, 60])).collect();
    }
    api.objects.lock().state.0 = Some(state.to_string());
    let mut scaler = start();
    let listed = scaler.json("/v1/workloads");
    assert!(
        listed["workloads"].as_array().unwrap().iter().all(|it| it["expected"]["periodSeconds"] == 600),
        "{}",
        listed["workloads"][0]
    );
    let peak = scaler.process.mebibytes("VmHWM");
    scaler.process.terminate();
    let bytes = api.objects.lock().state.0.as_ref().unwrap().len();
    println!("2000 workloads with state: {peak:.0} MiB, {bytes} bytes");
    assert!(peak < 200.0 && bytes < 1 << 20, "{peak} MiB, {bytes} bytes");
}
