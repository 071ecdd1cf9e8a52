//! Kind `laravel`, against version 8 of the library. Horizon's keys and Laravel 12's payloads are fixtures.

use serde_json::{Value, json};

use crate::support::{Redis, assert_has, assert_mentions, explain, explain_error, jobweir, libraries, run};

fn laravel(redis: &Redis, arguments: &str) {
    run(&mut redis.driven_by(libraries::php("laravel_driver.php"), arguments), "");
}

fn read(redis: &Redis, keys: &str) -> Value {
    explain(&redis.url(), &format!("kind=laravel; {keys}"))
}

#[test]
fn a_prefix_is_followed_and_suggested() {
    let redis = Redis::start();
    for step in ["default push 5", "default release 1 600", "default finish 1", "{mail} push 2"] {
        laravel(&redis, &format!("laravel_database_ {step}"));
    }
    let reading = json!({"ready": 3, "running": 0, "deferred": 1, "oldestReadySeconds": null, "completed": null});
    assert_has(&read(&redis, "prefix=laravel_database_"), json!({"reading": reading, "warnings": []}));
    assert_has(&read(&redis, "prefix=laravel_database_; queues=default,{mail}"), json!({"backlog": 5}));

    assert_has(&read(&redis, "prefix=laravel_database_; queues=mail"), json!({"backlog": 2}));
    assert_has(&read(&redis, "prefix=laravel_database_; queues=ma*"), json!({"backlog": 2}));
    assert_mentions(explain_error(&redis.url(), "kind=laravel"), &["laravel_database_queues:default", "set prefix"]);
    for keys in ["prefix=none", "queues=idle"] {
        assert_has(&read(&redis, keys), json!({"backlog": 0}));
    }

    let check = |prefix: &str| {
        let config = format!("workloads: {{jobs: {{kind: laravel, prefix: {prefix}}}}}");
        let output =
            jobweir(&["check", "--connection", &redis.url()]).env("JOBWEIR_CONFIG_YAML", config).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_mentions(check("wrong_"), &["set prefix"]);
    assert!(!check("laravel_database_").contains("set prefix"));
}

#[test]
fn horizon_gives_completions_and_their_time() {
    let redis = Redis::start();
    redis.send(
        "HSET app_horizon:queue:mail throughput 10 runtime 1500
         HSET app_horizon:queue:texts throughput 4 runtime 250.0
         HSET app_horizon:queue:other throughput 99 runtime 1",
    );
    let keys = "queues=mail,texts,new; horizonPrefix=app_horizon:; targetWaitSeconds=30";
    assert_has(&read(&redis, keys)["reading"], json!({"completed": 14, "workedSeconds": 16}));
    assert_has(&read(&redis, "queues={mail}; horizonPrefix=app_horizon:")["reading"], json!({"completed": 10}));
}

#[test]
fn the_wait_is_known_where_payloads_have_a_time() {
    let redis = Redis::start();
    let since = redis.now() - 300;
    let payloads = [
        ("twelve", json!({"createdAt": since, "delay": null})),
        ("delayed", json!({"createdAt": since - 600, "delay": 600})),
        ("horizon", json!({"pushedAt": format!("{since}.0000")})),
    ];
    for (queue, payload) in payloads {
        redis.send(&format!("RPUSH queues:{queue} '{payload}'"));
        let wait = read(&redis, &format!("queues={queue}"))["reading"]["oldestReadySeconds"].as_f64();
        assert!(wait.is_some_and(|wait| (300.0..400.0).contains(&wait)), "{queue}: {wait:?}");
    }
    redis.send("RPUSH queues:eight {}");
    assert_has(&read(&redis, "queues=twelve,eight")["reading"], json!({"ready": 2, "oldestReadySeconds": null}));
}

#[test]
fn a_queue_that_is_paused_in_the_cache_is_deferred() {
    let redis = Redis::start();
    redis.send("RPUSH app-database-queues:mail {} {}\nRPUSH app-database-queues:texts {}");
    let counts = |ready: u32, deferred: u32| {
        assert_has(
            &read(&redis, "prefix=app-database-; queues=mail,texts")["reading"],
            json!({"ready": ready, "deferred": deferred}),
        );
    };
    counts(3, 0);
    redis.send("SELECT 1\nSET app-database-app-cache-illuminate:queue:paused:redis:mail b:1;");
    counts(1, 2);
    redis.send("SET app-database-app-cache-illuminate:queues:paused b:1;");
    counts(0, 3);
}
