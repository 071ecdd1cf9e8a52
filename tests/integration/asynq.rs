//! Kind `asynq`, against fixtures of the keys that version 0.26.0 writes.

use serde_json::{Value, json};

use crate::{
    conformance::{Driver, Store, When},
    support::{assert_has, assert_mentions, explain},
};

fn start() -> (&'static Driver, Store) {
    (Driver::all().into_iter().find(|driver| driver.kind == "asynq").unwrap(), Store::start_redis())
}

fn read(store: &Store, queues: &str) -> Value {
    explain(&store.url(), &format!("kind=asynq; queues={queues}"))
}

#[test]
fn a_group_is_one_ready_task_unless_the_queue_is_paused() {
    let (driver, store) = start();
    let now = store.redis().now();
    store.send(&format!(
        "SADD asynq:queues mail
         SADD asynq:{{mail}}:groups ann bob
         ZADD asynq:{{mail}}:g:ann {now} a {now} b {now} c
         ZADD asynq:{{mail}}:g:bob {now} d"
    ));
    assert_has(&read(&store, "mail"), json!({"reading": {"ready": 2, "deferred": 0}, "active": true, "warnings": []}));

    store.send(&format!("ZADD asynq:{{mail}}:retry {} e {} f", now - 60, now + 600));
    assert_has(&read(&store, "mail")["reading"], json!({"ready": 3, "deferred": 1}));
    driver.pause.unwrap()(&store, "mail", true);
    assert_has(&read(&store, "mail"), json!({"reading": {"ready": 0, "deferred": 4}, "active": false}));
    (driver.add)(&store, "bulk", When::Now, 1);
    let decision = read(&store, "mail,bulk");
    assert_has(&decision["reading"], json!({"ready": 1, "deferred": 4}));
    assert!(decision["reading"]["oldestReadySeconds"].as_f64().unwrap() < 60.0, "{decision}");
}

#[test]
fn completions_are_each_queues_processed_tasks() {
    let (_, store) = start();
    store.send(
        "SADD asynq:queues mail bulk later
         MSET asynq:{mail}:processed 40 asynq:{mail}:failed 3 asynq:{bulk}:processed 2 asynq:{later}:processed 9",
    );
    assert_has(&read(&store, "mail,bulk"), json!({"reading": {"completed": 42}, "active": false, "warnings": []}));
    assert_mentions(&read(&store, "male")["warnings"], &["does not exist yet", "mail"]);
}

#[test]
fn only_the_live_servers_of_a_queue_count() {
    let (driver, store) = start();
    for queue in ["mail", "bulk"] {
        (driver.add)(&store, queue, When::Now, 3);
        (driver.work)(&store, queue);
    }
    let later = store.redis().now() + 600;
    store.send(&format!("ZADD asynq:servers {later} gone {later} garbled\nSET garbled nonsense"));
    assert_has(&read(&store, "mail")["reading"], json!({"running": 2, "readyWorkers": 1, "busyWorkers": 1}));
    assert_has(&read(&store, "mail,bulk")["reading"], json!({"running": 4, "readyWorkers": 2, "busyWorkers": 2}));

    // In protobuf the last value wins: this makes field 7, the status, "stopped".
    store.send(r#"APPEND asynq:servers:{bulk-pod:7:id} "\x3a\x07stopped""#);
    assert_has(&read(&store, "bulk")["reading"], json!({"readyWorkers": 0, "busyWorkers": 1}));
    (driver.expire)(&store, "mail");
    assert_has(&read(&store, "mail")["reading"], json!({"ready": 3, "readyWorkers": 0, "busyWorkers": 0}));
}

#[test]
fn the_wait_is_the_oldest_pending_tasks() {
    let (driver, store) = start();
    (driver.add)(&store, "mail", When::Now, 2);
    let since = store.redis().now() - 300;
    store.send(&format!("RPUSH asynq:{{mail}}:pending old\nHSET asynq:{{mail}}:t:old pending_since {since}000000000"));
    let wait = read(&store, "mail")["reading"]["oldestReadySeconds"].as_f64().unwrap();
    assert!((300.0..400.0).contains(&wait), "{wait}");
}

#[test]
fn active_tasks_without_a_lease_or_a_server_are_not_running() {
    let (_, store) = start();
    store.send(&format!("SADD asynq:queues mail\nRPUSH asynq:{{mail}}:active{}", " id".repeat(1000)));
    let decision = read(&store, "mail");
    assert_has(&decision, json!({"reading": {"running": 0}, "desiredWorkers": 0}));
    assert_mentions(&decision["warnings"], &["1000 tasks", "no lease"]);
}
