//! `jobweir migrate`.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::{JOBS, Postgres, Redis, assert_mentions, jobweir, libraries, run};

/// The manifests, and standard error.
fn migrate(flags: &[&str], input: &str) -> (String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let output = jobweir(&["migrate", "-"]).args(flags).stdin(file.reopen().unwrap()).output().unwrap();
    let [manifests, config] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success() && !format!("{manifests}{config}").contains("hunter2"), "{manifests}{config}");
    (manifests, config)
}

fn object(trigger: &str) -> String {
    format!("kind: ScaledObject\nmetadata:\n  name: w\nspec:\n  triggers:\n    - {trigger}\n")
}

fn decisions(command: &mut Command, manifests: &str) -> Vec<Value> {
    let output = run(command.args(["explain", "--json", "--file", "-"]), manifests);
    serde_json::Deserializer::from_str(&output).into_iter().map(Result::unwrap).collect()
}

#[test]
fn every_built_in_trigger_moves_with_its_replica_count_and_the_rest_stays_as_written() {
    let input = fs::read_to_string("tests/fixtures/built-in.yaml").unwrap();
    let (manifests, config) = migrate(&[], &input);
    let kept = |line: &&str| {
        ["# The", "# as it was", "0644", "timezone", "maxReplica", "accurate"].iter().any(|part| line.contains(part))
    };
    assert_eq!(manifests.lines().filter(kept).collect::<Vec<_>>(), input.lines().filter(kept).collect::<Vec<_>>());
    assert_mentions(
        &config,
        &[
            "Secret cache is left out",
            "rediss://:PASSWORD@cache:6379/2",
            "url: \"redis+sentinel://s1:26379,s2:26379/main/0\"",
            "redis+cluster://:PASSWORD@n1:7000,n2:7001",
            "ScaledObject mailer, trigger 1 is not moved: its type is `cron`",
            "ScaledJob reports, trigger 2: jobweir also counts unread entries",
        ],
    );
    let objects = serde_saphyr::from_multiple::<serde_json::Value>(&manifests).unwrap();
    let types = |at: usize| {
        objects[at]["spec"]["triggers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["type"].as_str().unwrap().to_owned())
    };
    assert!(types(1).eq(["cron", "external-push", "external-push", "external-push"]) && types(2).eq(["external"; 4]));
    assert_eq!(objects[1]["spec"]["triggers"][1]["name"].as_str(), Some("mail"));

    let mut check = jobweir(&["check", "--offline", "--strict", "-"]);
    check.env("JOBWEIR_CONFIG_YAML", &config).env("POSTGRES_URL", "postgres://db/x");
    run(check.envs([("REDIS_URL", "redis://a"), ("REDIS_3_URL", "redis://b")]), &manifests);

    let (postgres, redis) = (Postgres::start(JOBS), Redis::start());
    postgres.fill(11, 3, 0);
    redis.eval("for n = 1, 22 do for _, list in ipairs{'mail', 'on', 'reports'} do redis.call('RPUSH', list, n) end redis.call('XADD', 'events', '*', 'n', n) end return 0");
    redis.send("XGROUP CREATE events pool 0");
    let cache = json!({"url": redis.url()});
    let connections = json!({"postgres": {"url": postgres.url()}, "redis": cache, "redis-2": cache, "redis-3": cache, "redis-4": cache});
    let decisions =
        decisions(jobweir(&[]).env("JOBWEIR_CONFIG_YAML", json!({"connections": connections}).to_string()), &manifests);
    let workers: Vec<_> = decisions.iter().map(|decision| decision["desiredWorkers"].as_u64().unwrap()).collect();
    // 22 over 5, 11 over 2.5, and 22 over 7, 5, 5, 4 and 9.
    assert_eq!(workers, [5, 5, 4, 5, 5, 6, 3]);
    assert!(decisions.iter().all(|decision| decision["warnings"] == json!([])), "{decisions:?}");
}

#[test]
fn a_celery_list_becomes_kind_celery_where_the_store_can_be_seen_and_check_advises_it() {
    let redis = Redis::start();
    for (count, options) in [("30", r#"{"queue":"ingest"}"#), ("10", r#"{"queue":"ingest","priority":6}"#)] {
        let broker = format!("redis://127.0.0.1:{}/0", redis.port);
        run(libraries::python("celery_driver.py").args([&broker, "{}", "send", count, options]), "");
    }
    let (input, url) =
        (object("{type: redis, metadata: {address: 'broker:6379', listName: ingest}}"), redis.released_url());
    let (seen, notes) = migrate(&["--connection", &url], &input);
    assert_mentions(notes, &["  default:\n    url: redis://broker:6379/0", "it is a Celery queue"]);
    assert_eq!(decisions(jobweir(&[]).env("JOBWEIR_CONNECTION", &url), &seen)[0]["backlog"], 40);
    run(&mut jobweir(&["check", "--strict", "--connection", &url, "-"]), &seen);

    let unseen = migrate(&[], &input).0;
    assert_mentions(run(&mut jobweir(&["check", "--connection", &url, "-"]), &unseen), &["write kind celery"]);
}

#[test]
fn what_cannot_move_is_kept_with_the_reason_and_without_its_password() {
    let aliased =
        object("{type: redis, metadata: &m {address: 'a:1', listName: q}}\n    - {type: other, metadata: *m}");
    for (input, why) in [
        (object("{type: redis, metadata: {address: 'a:1', listName: 'a,b'}}"), "would take the , or *"),
        (
            object("{type: postgresql, metadata: {query: SELECT 1, targetQueryValue: many}}"),
            "targetPerWorker is `many`",
        ),
        (aliased, "use YAML anchors"),
    ] {
        let (manifests, notes) = migrate(&[], &input);
        assert_eq!(manifests, input);
        assert_mentions(notes, &[why, "No trigger was moved"]);
    }
    let beside = "{type: redis, metadata: {address: 'a:1', listName: q}}\n    - {type: rabbitmq, metadata: {host: 'amqp://u:hunter2@mq'}}";
    let (manifests, notes) = migrate(&[], &object(beside));
    assert_mentions(manifests + &notes, &["amqp://u:***@mq", "held another password"]);
}

#[test]
fn a_list_in_json_stays_json() {
    let trigger = json!({"type": "redis", "metadata": {"address": "a:1", "listName": "é"}, "useCachedMetrics": true});
    let list = json!({"kind": "List", "items": [{"kind": "ScaledObject", "spec": {"triggers": [trigger]}}]});
    let moved: Value = serde_json::from_str(&migrate(&[], &format!("{list:#}")).0).unwrap();
    let trigger = &moved["items"][0]["spec"]["triggers"][0];
    assert_eq!(
        [&trigger["metadata"]["connectionName"], &trigger["useCachedMetrics"]],
        [&json!("default"), &json!(true)]
    );
}

fn scaled(name: &str, more: &str, triggers: &[String]) -> String {
    format!(
        "---\nkind: ScaledObject\nmetadata: {{name: {name}}}\nspec:\n  scaleTargetRef: {{name: {name}}}\n  {more}\n  triggers: [{}]\n",
        triggers.join(", ")
    )
}

fn workers(url: &str, manifests: &str, field: &str) -> Vec<Value> {
    decisions(jobweir(&[]).env("JOBWEIR_CONNECTION", url), manifests).iter().map(|it| it[field].clone()).collect()
}

#[test]
fn stores_that_may_differ_are_never_one_connection() {
    let trigger =
        ["{type: postgresql, metadata: {connectionFromEnv: DB_URI, query: SELECT 1, targetQueryValue: '1'}}"
            .to_owned()];
    let (manifests, config) = migrate(&[], &(scaled("a", "", &trigger) + &scaled("b", "", &trigger)));
    assert_mentions(manifests + &config, &["\"connectionName\": \"postgres-2\"", "`DB_URI` of `a`", "`DB_URI` of `b`"]);

    let on_one = object("{type: redis, metadata: {address: 'cache:6379', databaseIndex: '1', listName: q}}");
    let (manifests, config) = migrate(&["--connection", "redis://127.0.0.1:1/0"], &on_one);
    assert_mentions(manifests + &config, &["\"connectionName\": \"redis\"", "  redis:\n    url: redis://cache:6379/1"]);
}

#[test]
fn a_query_counts_as_keda_counts_it() {
    let postgres = Postgres::start("");
    let trigger = |query| {
        format!("{{type: postgresql, metadata: {{connectionFromEnv: DB, query: '{query}', targetQueryValue: '2'}}}}")
    };
    let queries = ["SELECT 9 AS deferred", "SELECT * FROM (VALUES (6), (50)) counts; -- the first"].map(trigger);
    assert_eq!(workers(&postgres.url(), &migrate(&[], &scaled("w", "", &queries)).0, "desiredWorkers"), [5, 3]);
    let zero = scaled("w", "", &[trigger("SELECT 1").replace("'2'", "'0'")]);
    assert_mentions(migrate(&[], &zero).1, &["is not moved: its targetQueryValue is 0"]);
}

#[test]
fn a_formula_gets_the_counts_that_it_had() {
    let redis = Redis::start();
    redis.send(
        "SADD _kombu.binding.celery celery::celery\nRPUSH celery a b c\nRPUSH celery:3 d\nXGROUP CREATE s g 0 MKSTREAM",
    );
    redis.send("XADD s * a 1\nXADD s * a 2\nXADD s * a 3\nXREADGROUP GROUP g c COUNT 1 STREAMS s >");
    let triggers =
        ["redis, metadata: {listName: celery", "redis, metadata: {listName: 'celery:3'"].into_iter().chain([
            "redis-streams, metadata: {stream: s, consumerGroup: g, lagCount: '5'",
            "redis-streams, metadata: {stream: s, consumerGroup: g",
        ]);
    let triggers: Vec<_> = triggers.map(|start| format!("{{type: {start}, address: 'cache:6379'}}}}")).collect();
    let input = scaled("w", "advanced: {scalingModifiers: {formula: 'a + b', target: '1'}}", &triggers);
    let (manifests, notes) = migrate(&["--wait=60", "--connection", &redis.url()], &input);
    assert_eq!(workers(&redis.url(), &manifests, "metric"), [3, 1, 2]);
    assert_mentions(manifests + &notes, &[&triggers[3], "trigger 4 is not moved", "it gets no wait"]);
}

#[test]
fn comments_authentications_and_container_apps_come_along() {
    let input = "kind: TriggerAuthentication\nmetadata: {name: cache}\nspec:\n  secretTargetRef:\n  \
                 - {parameter: tls, name: s, key: a}\n  - {parameter: sentinelPassword, name: s, key: b}\n---\n"
        .to_owned()
        + &object(
            "type: redis-sentinel\n      authenticationRef: {name: cache}\n      metadata:\n        addresses: s:26379 # in the EU\n        \
             sentinelMaster: main\n        listName: a#b\n        # Tuned in May.\n        listLength: '20'",
        )
        + "---\nname: app\nproperties:\n  template:\n    scale:\n      rules:\n      - name: q\n        custom:\n          type: redis\n          \
           metadata: {address: 'cache:6379', listName: q}\n          auth: [{secretRef: pw, triggerParameter: password}]\n";
    let (manifests, config) = migrate(&["--wait", "1min"], &input);
    assert_mentions(
        config,
        &["rediss+sentinel://s:26379/main/0?sentinel_password=PASSWORD", "redis://:PASSWORD@cache:6379/0"],
    );
    assert_mentions(
        &manifests,
        &[
            "kind: TriggerAuthentication",
            "# in the EU",
            "# Tuned in May.\n        targetPerWorker: \"20\"",
            "      # Moved to jobweir: the wait sizes the fleet now",
            "jobSeconds: \"3\"",
            "stabilizationWindowSeconds: ",
            "          type: external\n",
            "platform: containerApps",
        ],
    );
    let mut check =
        jobweir(&["check", "--strict", "--offline", "--connection=redis://a", "--connection=redis://b", "-"]);
    assert_mentions(run(&mut check, &manifests), &["Container App app", "0 errors, 0 warnings"]);
}
