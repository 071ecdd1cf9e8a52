//! `jobweir check`, and manifests.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::{JOBS, Postgres, Redis, Scaler, assert_has, assert_mentions, free_port, jobweir, run};

/// `spec` and `trigger` are extra fields of flow mappings.
fn manifest(kind: &str, spec: &str, trigger: &str, metadata: &str) -> String {
    format!(
        "kind: {kind}\nmetadata: {{name: worker, namespace: team}}\n\
         spec: {{{spec} triggers: [{{type: cpu}}, {{type: external, {trigger} metadata: {{scalerAddress: 'jobweir:9090', {metadata}}}}}]}}\n"
    )
}

/// The exit status and the output.
fn check(command: &mut Command, manifest: &str) -> (i32, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifest).unwrap();
    let output = command.arg(file.path()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn mistakes_in_a_manifest_are_found_without_connecting() {
    let url = format!("postgres://app:hunter2@127.0.0.1:{}/jobs", free_port());
    let object = |trigger, metadata| manifest("ScaledObject", "", trigger, metadata);
    let app = "name: worker\nproperties: {template: {scale: {rules: [{name: a, custom: {type: external, metadata: \
               {scalerAddress: 'http://jobweir:80', kind: table, metricType: Value}}}]}}}";
    for (text, status, mentions) in [
        (object("", "kind: table"), 0, &["ScaledObject worker, trigger 2", "0 errors, 0 warnings"][..]),
        (object("metricType: Value,", "kind: table"), 0, &["metricType is Value and jobweir's is AverageValue"]),
        (
            object("", "kind: table, concurrency: 4, tabel: x"),
            1,
            &["`concurrency` is not a string", "did you mean table?"],
        ),
        (object("", "query: SELECT 1"), 1, &["allowSql"]),
        (object("", "kind: table, connectionFromEnv: UNSET"), 1, &["inlineHosts", "not set here"]),
        (manifest("ScaledObject", "fallback: {replicas: 0},", "", "kind: table"), 0, &["fallback.replicas is 0"]),
        (
            manifest("ScaledJob", "scalingStrategy: {strategy: accurate},", "", "kind: table"),
            0,
            &["twice", "countRunning"],
        ),
        (manifest("ScaledJob", "", "", "kind: table, countRunning: 'false'"), 0, &["remove countRunning"]),
        (app.to_owned(), 1, &["Container App worker", "has a scheme", "only has AverageValue"]),
        ("kind: Service\n---\n".to_owned(), 0, &["skipped"]),
        (format!("a: [{url}"), 2, &["line"]),
    ] {
        let (actual, output) = check(&mut jobweir(&["check", "--offline", "--connection", &url]), &text);
        assert_eq!(actual, status, "{output}");
        assert_mentions(&output, mentions);
        assert!(!output.contains("hunter2"), "{output}");
    }
    let mismatched = object("metricType: Value,", "kind: table");
    assert_eq!(check(&mut jobweir(&["check", "--offline", "--strict", "--connection", &url]), &mismatched).0, 1);
    let (status, output) = check(&mut jobweir(&["check", "--connection", &url]), &object("", "kind: table"));
    assert_eq!(status, 1);
    assert_mentions(output, &["error: connection default: cannot connect"]);
}

#[test]
fn a_missing_index_and_a_misspelt_queue_are_found_by_connecting() {
    let postgres = Postgres::start(
        "CREATE TABLE jobs (lane text, state text, run_after timestamptz); INSERT INTO jobs VALUES ('email', 'queued', now())",
    );
    let output = |url: &str, metadata| {
        check(&mut jobweir(&["check", "--allow-sql", "--connection", url]), &manifest("ScaledObject", "", "", metadata))
            .1
    };
    let misspelt = output(&postgres.url(), "kind: table, queueColumn: lane, queues: emails");
    assert_mentions(&misspelt, &["no sampled row has `emails`, while some have `email`"]);
    assert_mentions(output(&postgres.url(), "query: SELECT count(*) FROM jobs WHERE state = 'queued'"), &["no index"]);

    let advised = misspelt.lines().find_map(|line| Some(&line[line.find("CREATE INDEX")?..])).unwrap();
    postgres.sql(advised);
    assert_mentions(
        output(&postgres.url(), "kind: table, queueColumn: lane, queues: email"),
        &["needs 1 worker", "0 warnings"],
    );
    assert_mentions(output(&Redis::start().url(), "listName: mail"), &["none of the keys exists"]);
}

#[test]
fn explain_reads_a_manifest_and_resolves_its_variable() {
    let postgres = Postgres::start(JOBS);
    postgres.fill(15, 12, 0);
    let text =
        manifest("ScaledObject", "", "metricType: Value,", "kind: table, targetPerWorker: '8', connectionFromEnv: DB");
    let mut command = jobweir(&["explain", "--json", "--file", "-"]);
    let decision: Value =
        serde_json::from_str(&run(command.env("DB", postgres.url()), &format!("kind: Service\n---\n{text}"))).unwrap();
    assert_has(&decision, json!({"metric": 27, "desiredWorkers": 4}));
    assert_mentions(&decision["warnings"], &["metricType"]);
}

#[test]
fn without_kubernetes_only_the_value_metric_fails() {
    let redis = Redis::start();
    redis.send("RPUSH mail job");
    let scaler = Scaler::start(&["--connection", &redis.url()]);
    let keys = "listName=mail; metricType=Value";
    assert!(scaler.spec(keys).is_ok() && scaler.active(keys).unwrap());
    let status = scaler.metric(keys).unwrap_err();
    assert_eq!(status.code(), tonic::Code::Unavailable);
    assert_mentions(status.message(), &["readyWorkersFrom", "no Kubernetes credentials"]);
}

fn strictly(manifest: &str) -> (i32, String) {
    check(&mut jobweir(&["check", "--offline", "--strict", "--connection", "redis://127.0.0.1"]), manifest)
}

#[test]
fn the_rules_of_a_container_apps_job_are_checked() {
    for (key, status, mention) in [("concurrency", 0, "0 errors"), ("concurency", 1, "did you mean concurrency?")] {
        let (actual, output) = strictly(&format!(
            "name: nightly\nproperties:\n  template: {{containers: []}}\n  configuration:\n    eventTriggerConfig:\n      \
             scale: {{rules: [{{name: a, type: redis}}, {{name: b, type: external, metadata: \
             {{scalerAddress: 'jobweir:80', listName: jobs, {key}: 4}}}}]}}"
        ));
        assert_eq!(actual, status, "{output}");
        assert_mentions(output, &["Container Apps job nightly, trigger 2", mention]);
    }
}

#[test]
fn a_formula_over_a_capped_metric_warns_and_a_migrated_one_does_not() {
    let spec = "maxReplicaCount: 2000, advanced: {scalingModifiers: {formula: 'jobs_all / 2', target: '1'}},";
    for (name, keys, status) in [("jobs_all", "", 1), ("jobs", "", 0), ("jobs_all", "maxWorkers: '1000000'", 0)] {
        let (actual, output) =
            strictly(&manifest("ScaledObject", spec, &format!("name: {name},"), &format!("listName: a, {keys}")));
        assert_eq!((actual, output.contains("set maxWorkers")), (status, status == 1), "{output}");
    }
    let built_in = format!(
        "kind: ScaledObject\nmetadata: {{name: worker}}\nspec: {{{spec} triggers: [{{type: redis, name: jobs_all, \
         metadata: {{address: '127.0.0.1:6379', listName: a, enableTLS: 'true'}}}}]}}\n"
    );
    let migrated = run(&mut jobweir(&["migrate", "--connection", "rediss://127.0.0.1:6379", "-"]), &built_in);
    let (status, output) = strictly(&migrated);
    assert_eq!(status, 0, "{output}{migrated}");
    assert_mentions(output, &["ScaledObject worker, trigger 1"]);
}

#[test]
fn enable_tls_warns_only_where_no_certificate_could_pass() {
    for (host, trigger, keys, status) in [
        ("jobweir", "", "enableTLS: 'true'", 1),
        ("jobweir.keda", "", "enableTLS: 'true'", 1),
        ("jobweir.keda.svc.cluster.local", "", "enableTLS: 'true'", 1),
        ("jobweir", "", "enableTLS: 'false'", 0),
        ("scaler.example.com", "", "enableTLS: 'true'", 0),
        ("jobweir", "authenticationRef: {name: jobweir-tls},", "enableTLS: 'true'", 0),
        ("jobweir", "", "enableTLS: 'true', unsafeSsl: 'true'", 0),
    ] {
        let text = manifest("ScaledObject", "", trigger, &format!("listName: a, {keys}"));
        let (actual, output) = strictly(&text.replace("jobweir:9090", &format!("{host}:9090")));
        assert_eq!((actual, output.contains("enableTLS makes KEDA")), (status, status == 1), "{host}: {output}");
    }
}

#[test]
fn the_whole_object_is_checked() {
    let wait = "listName: a, targetWaitSeconds: '45', jobSeconds: '2'";
    let object =
        |spec: &str, trigger| manifest("ScaledObject", &format!("scaleTargetRef: {{name: w}}, {spec}"), trigger, wait);
    let behavior = |rules| format!("advanced: {{horizontalPodAutoscalerConfig: {{behavior: {{scaleUp: {rules}}}}}}},");
    for (text, status, mention) in [
        (object("", ""), 0, "0 warnings"),
        (object(&behavior("{stabilizationWindowSeconds: 120}"), ""), 1, "behavior.scaleUp takes 135 s"),
        (object(&behavior("{policies: [{type: Pods, value: 1, periodSeconds: 60}]}"), ""), 1, "allow larger steps"),
        (object("pollingInterval: 60,", ""), 1, "KEDA looks only every 60 s"),
        (object("", "useCachedMetrics: true,"), 1, "useCachedMetrics"),
        (
            object("", "") + "---\n" + &object("", "").replace("worker", "twin"),
            1,
            "ScaledObject worker and ScaledObject twin",
        ),
        ("# Nothing\n".to_owned(), 2, "it holds no manifest"),
    ] {
        let (actual, output) = strictly(&text);
        assert!(actual == status && output.contains(mention), "{text}{output}");
    }
    let redis = Redis::start();
    redis.send(&format!("RPUSH a{}", " job".repeat(200)));
    let small = manifest("ScaledObject", "maxReplicaCount: 2,", "", "listName: a");
    let (status, output) = check(&mut jobweir(&["check", "--strict", "--connection", &redis.url()]), &small);
    assert!(status == 1 && output.contains("maxReplicaCount is 2, and the queue now calls for 40 workers"), "{output}");
}
