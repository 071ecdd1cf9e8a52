//! `jobweir discover`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    conformance::Everything,
    support::{JOBS, Postgres, Proxy, Redis, assert_has, assert_mentions, jobweir, run},
};

fn discover(url: &str) -> Value {
    serde_json::from_str(&run(&mut jobweir(&["discover", "--json", "--connection", url]), "")).unwrap()
}

fn keys(found: &Value) -> Vec<Value> {
    found["queues"].as_array().unwrap().iter().map(|queue| queue["keys"].clone()).collect()
}

#[test]
fn every_queue_with_a_job_is_found_20_ms_away_and_its_manifest_passes_check() {
    let stores = Everything::start(20_000);
    // As Graphile Worker's page advises, or check would warn.
    stores.postgres.sql("ALTER ROLE reader BYPASSRLS");
    let proxies =
        [&stores.redis, &stores.postgres].map(|store| Proxy::delayed(store.port(), Duration::from_millis(20)));
    let (cache, default) = (proxies[0].url(&stores.redis.url()), proxies[1].url(&stores.postgres.url()));
    let config = json!({"connections": {"cache": {"url": cache}, "default": {"url": default}}}).to_string();
    let ask = |arguments: &[&str], input| run(jobweir(arguments).env("JOBWEIR_CONFIG_YAML", &config), input);

    let found: Value = serde_json::from_str(&ask(&["discover", "--json"], "")).unwrap();
    assert!(stores.assert_found(found["queues"].as_array().unwrap()) >= 36);
    assert_eq!(found["complete"], true, "{}", found["notes"]);
    assert_mentions(&found["notes"], &["no known library owns 2 lists", "`recent:logins` (3)"]);
    assert!(!stores.redis.redis().send("INFO commandstats").contains("cmdstat_keys"));

    let manifests = ask(&["discover", "--manifests"], "");
    assert_mentions(ask(&["check", "--strict", "-"], &manifests), &["0 errors, 0 warnings"]);
}

#[test]
fn prefixes_and_other_databases_are_found_and_a_name_stays_text() {
    let redis = Redis::start();
    let hostile = "a\"b: {c}\n- #d é";
    let mut writer = redis.connect();
    for name in [hostile, "on", "x,y"] {
        redis::cmd("SADD").arg("app:rq:queues").arg(format!("app:rq:queue:{name}")).exec(&mut writer).unwrap();
        redis::cmd("RPUSH").arg(format!("app:rq:queue:{name}")).arg("job").exec(&mut writer).unwrap();
    }
    redis.send("HSET {n8n}:jobs:meta opts.maxLenEvents 10000\nSELECT 3\nSET other 1");
    let url = redis.released_url();

    let found = discover(&url);
    let rq = |name| json!({"kind": "rq", "queues": name, "prefix": "app:rq"});
    assert_eq!(
        keys(&found),
        [json!({"kind": "bullmq", "queues": "jobs", "prefix": "{n8n}"}), rq(hostile), rq("on"), rq("x*y")]
    );
    assert_has(&found["queues"][3], json!({"reading": {"ready": 1}}));
    assert_mentions(&found["notes"], &["database 3 (1 key)"]);

    let manifests = run(&mut jobweir(&["discover", "--manifests", "--connection", &url]), "");
    let objects = serde_saphyr::from_multiple::<serde_json::Value>(&manifests).unwrap();
    let names: Vec<_> =
        objects.iter().map(|object| object["spec"]["triggers"][0]["metadata"]["queues"].as_str().unwrap()).collect();
    assert_eq!(names, ["jobs", hostile, "on", "x*y"]);
    assert_eq!(objects[1]["metadata"]["name"].as_str(), Some("rq-a-b-c-d"));
    assert_eq!(run(&mut jobweir(&["discover", "--connection", &url]), "").lines().count(), 5);
}

#[test]
fn it_says_when_it_stopped_early_or_lacked_a_permission() {
    let redis = Redis::start();
    redis.send("SADD rq:queues rq:queue:mail\nACL SETUSER reader -scan");
    let refused = discover(&redis.url());
    assert_eq!((keys(&refused), &refused["complete"]), (vec![json!({"kind": "rq", "queues": "mail"})], &json!(false)));
    assert_mentions(&refused["notes"], &["SCAN was refused"]);
    let stopped =
        run(&mut jobweir(&["discover", "--json", "--scan-seconds=0", "--connection", &redis.released_url()]), "");
    assert_mentions(stopped, &["stopped early, at --scan-seconds", "\"mail\""]);

    let postgres = Postgres::start(&format!(
        "CREATE DATABASE queue; CREATE SCHEMA \"Team A\"; SET search_path = \"Team A\"; {JOBS}
         INSERT INTO jobs (state) VALUES ('queued'); RESET search_path; CREATE TABLE tasks (status text);
         CREATE TABLE procrastinate_jobs (queue_name text); REVOKE ALL ON procrastinate_jobs FROM reader"
    ));
    let found = discover(&postgres.url());
    assert_eq!(keys(&found), [json!({"kind": "table", "table": "jobs", "schema": "Team A"})]);
    assert_mentions(
        &found["notes"],
        &["`queue`", "`public.tasks`", "`public.procrastinate_jobs` cannot all be listed", "permission denied"],
    );
}
