//! `jobweir discover --manifests --file`.

use std::{fs, process::Output};

use serde_json::{Value, json};

use crate::{
    conformance::Everything,
    support::{ApiServer, Redis, assert_has, assert_mentions, jobweir, run},
};

/// A string is a line for `sh -c`.
fn deployment(name: &str, command: &Value, env: &str) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("shop", name));
    let pairs = env.split_whitespace().chain(["API_KEY=hunter2"]).filter_map(|pair| pair.split_once('='));
    let env: Vec<_> = pairs.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let command = if command.is_string() { json!(["/bin/sh", "-ec", command]) } else { command.clone() };
    let pod = json!({"containers": [{"name": "proxy", "args": ["--port=1"]}, {"command": command, "env": env}]});
    json!({"kind": "Deployment", "metadata": {"name": name, "namespace": namespace}, "spec": {"template": {"spec": pod}}})
}

/// The objects, their text, and standard error.
fn discover(flags: &[&str], items: &[Value], api: Option<&ApiServer>) -> (Vec<Value>, String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"kind": "List", "items": items}).to_string()).unwrap();
    let mut command = jobweir(&["discover", "--manifests", "--file", "-", "--wait", "60"]);
    command.envs(api.map(|api| ("KUBECONFIG", api.kubeconfig.path())));
    let Output { status, stdout, stderr } = command.args(flags).stdin(file.reopen().unwrap()).output().unwrap();
    let [text, notes] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success() && !format!("{text}{notes}").contains("hunter2"), "{text}{notes}");
    (serde_saphyr::from_multiple(&text).unwrap(), text, notes)
}

#[test]
fn each_librarys_real_spellings_give_its_queues_and_concurrency() {
    let stores = Everything::start(20);
    stores.postgres.sql("ALTER ROLE reader BYPASSRLS");
    let cases = [
        (json!(["celery", "-A", "worker", "worker", "-Qa,b", "-Ec4", "-l", "info"]), "", "celery a,b 4"),
        (
            json!(["python", "-m", "celery", "--app=x", "worker", "--queues", "$(Q)", "--autoscale=10,3"]),
            "Q=a",
            "celery a 10",
        ),
        (
            json!("echo celery worker; exec celery worker -A x \\\n -Q \"${Q:-a}\" -P solo -c 9 2>&1 | tee log"),
            "",
            "celery a 1",
        ),
        (json!(["/venv/bin/celery", "-A", "x", "worker"]), "", "celery celery "),
        (
            json!("pip install rq && rq worker -ds random --with-scheduler high -w x.Y low > /dev/null"),
            "",
            "rq high,low 1",
        ),
        (json!(["python", "manage.py", "rqworker-pool", "a", "--num-workers", "3"]), "", "rq a 3"),
        (
            json!(["bundle", "exec", "sidekiq", "-q", "a,2", "--queue=b", "-C", "x.yml", "-c", "25"]),
            "",
            "sidekiq a,b 25",
        ),
        (json!("export RAILS_MAX_THREADS=7; bin/sidekiq $QUEUES"), "QUEUES=-qa", "sidekiq a 7"),
        (json!(["dramatiq", "app:broker", "-Q", "a", "b", "-p", "2"]), "", "dramatiq a,b 16"),
        (json!(["python", "manage.py", "rundramatiq", "--processes=1", "--threads=3"]), "", "dramatiq * 3"),
        (json!(["php", "/app/artisan", "queue:work", "redis", "--queue=a,b", "--tries=3"]), "", "laravel a,b 1"),
        (
            json!(["procrastinate", "-v", "--app", "x.app", "worker", "-q", "a,b"]),
            "PROCRASTINATE_WORKER_CONCURRENCY=6",
            "procrastinate a,b 6",
        ),
        (
            json!(["bundle", "exec", "good_job", "start", "--queues=+a,b:2;c", "--max-threads=4"]),
            "",
            "good-job a,b,c 6",
        ),
        (json!(["bundle", "exec", "good_job"]), "", "good-job * 5"),
        (json!(["n8n", "worker", "--concurrency=5"]), "N8N_CONCURRENCY_PRODUCTION_LIMIT=-1", "bull jobs 5"),
    ];
    let items: Vec<_> =
        cases.iter().zip(0..).map(|((command, env, _), n)| deployment(&format!("w{n}"), command, env)).collect();
    let (redis, postgres) = (stores.redis.url(), stores.postgres.url());
    let connections = ["--connection", &redis, "--connection", &postgres];
    let (objects, text, notes) = discover(&connections, &items, None);
    let read = |object: &Value| {
        let keys = &object["spec"]["triggers"][0]["metadata"];
        ["kind", "queues", "concurrency"].map(|key| keys[key].as_str().unwrap_or_default()).join(" ")
    };
    assert_eq!(objects.iter().map(read).collect::<Vec<_>>(), cases.map(|(.., expected)| expected), "{notes}");
    assert_has(
        &objects[0],
        json!({"metadata": {"name": "w0", "namespace": "shop"}, "spec": {"scaleTargetRef": {"name": "w0"}}}),
    );
    assert_mentions(&text, &["stabilizationWindowSeconds: ", "connectionName: postgres", "cannot measure it"]);
    assert_mentions(
        &notes,
        &["  redis:\n    urlFromEnv: REDIS_URL", "no pool that could be read serves the pgmq queue"],
    );

    let mut check = jobweir(&["check", "--strict", "--offline", "-"]);
    run(check.env("JOBWEIR_CONFIG_YAML", &notes).envs([("REDIS_URL", redis), ("POSTGRES_URL", postgres)]), &text);
}

#[test]
fn what_would_be_wrong_to_apply_is_named_and_left_out() {
    let (redis, api) = (Redis::start(), ApiServer::start());
    redis.send("SADD rq:queues rq:queue:mail rq:queue:lost\nSADD queues bulk\nSADD processes pdf-7d9f8c-x2x9z:1:a");
    redis.eval(r#"return redis.call('HSET', 'pdf-7d9f8c-x2x9z:1:a', 'busy', 0, 'info', '{"queues":["bulk"]}')"#);
    api.set_hpa("shop/taken", 1, 5);
    let mut items = [
        ("mail", "rq worker mail -u redis://:hunter2@cache:6379/0", ""),
        ("pdf", "sidekiq -C config/sidekiq.yml", ""),
        ("new", "dramatiq tasks -Q new", ""),
        ("cron", "php artisan schedule:work & php artisan queue:work", ""),
        ("taken", "rq worker mail", ""),
        ("other-database", "rq worker mail --url redis://cache/3", ""),
        ("rabbit", "celery worker", "CELERY_BROKER_URL=amqp://u:hunter2@mq//"),
        ("beat", "celery worker -B", ""),
        ("hidden", "celery worker -Q $FROM_A_SECRET", ""),
        ("stopped", "sidekiq -C config/sidekiq.yml", ""),
        ("script", "./start-worker.sh", ""),
        ("flower", "celery -A x flower", ""),
        ("web", "gunicorn app", ""),
    ]
    .map(|(name, line, env)| deployment(name, &json!(line), env));
    items[0]["metadata"]["uid"] = json!("from-a-cluster");
    let (objects, text, notes) = discover(&["--connection", &redis.url()], &items, Some(&api));
    assert_mentions(text, &["also run the scheduler"]);
    let found = |object: &Value| {
        format!(
            "{} {} {}",
            object["metadata"]["name"],
            object["spec"]["triggers"][0]["metadata"]["queues"],
            object["spec"]["minReplicaCount"]
        )
    };
    assert_eq!(
        objects.iter().map(found).collect::<Vec<_>>(),
        [r#""mail" "mail" 0"#, r#""pdf" "bulk" 0"#, r#""new" "new" 1"#, r#""cron" "default" 1"#],
        "{notes}"
    );
    assert_mentions(
        &notes,
        &[
            "shop/taken is left out, since the HorizontalPodAutoscaler",
            "shop/other-database is left out, since no connection",
            "shop/rabbit is left out, since its broker is not Redis",
            "shop/beat is left out, since each copy would run the scheduler",
            "shop/hidden is left out, since its queues come from a variable",
            "shop/stopped is left out, since its queues are in a file",
            "shop/script is left out, since its command shows no worker",
            "no pool that could be read serves the rq queue `lost`",
        ],
    );

    // `cache` is another server in each namespace.
    let twins =
        ["prod/mail", "staging/mail"].map(|name| deployment(name, &json!("rq worker mail -u redis://cache"), ""));
    let (objects, _, notes) = discover(&["--connection", &redis.url()], &twins, None);
    assert!(objects.is_empty() && notes.contains("give only the Deployments of one store"), "{notes}");
}
