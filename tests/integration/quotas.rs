//! Quotas that are shared, live and learned.

use serde_json::{Value, json};

use crate::support::{JOBS, Postgres, Redis, Scaler, assert_has, assert_mentions, eventually, jobweir, libraries, run};

fn start(config: &str) -> Scaler {
    Scaler::start(&["--config-yaml", config, "--reuse-millis=0"])
}

fn decision(scaler: &Scaler, name: &str) -> Value {
    scaler.json(&format!("/v1/workloads/{name}"))
}

fn fill(redis: &Redis, list: &str, count: usize) {
    redis.send(&format!("DEL {list}\nRPUSH {list}{}", " job".repeat(count)));
}

#[test]
fn the_lowest_of_several_quotas_binds_and_explain_names_it() {
    let redis = Redis::start();
    fill(&redis, "jobs", 10_000);
    let explain = |quotas: &str| {
        let config = format!(
            "quotas: {{calls: {{rate: 20/min}}, tokens: {{rate: 6000/min}}, slots: {{inFlight: 5}}, db: {{budget: 0.3}}}}\n\
             workloads: {{w: {{listName: jobs, jobSeconds: 12, headroom: 1, quotas: '{quotas}'}}}}"
        );
        run(&mut jobweir(&["explain", "--connection", &redis.url(), "--config-yaml", &config, "--workload", "w"]), "")
    };
    assert_mentions(
        explain("calls, tokens=100, slots"),
        &["held to 4 workers by the quota calls: more workers would not help"],
    );
    assert_mentions(explain("calls, tokens=1000"), &["held to 2 workers by the quota tokens", "ceiling: calls"]);
    assert_mentions(explain("calls, slots=2"), &["held to 3 workers by the quota slots"]);
    assert_mentions(explain("calls, db=0.1"), &["held to 3 workers by the budget db: more workers would help"]);
}

#[test]
fn workloads_on_two_stores_split_a_quota_alike_on_two_replicas() {
    let (mut postgres, redis) = (Postgres::start(JOBS), Redis::start());
    let config = format!(
        "connections: {{default: {{url: '{}'}}, cache: {{url: '{}'}}}}\nquotas: {{tokens: {{rate: 100000/min}}}}\nworkloads:\n  \
         a: {{kind: table, jobSeconds: 6, headroom: 1, quotas: tokens=500, quotaWeight: 3, maxStaleSeconds: 0}}\n  \
         b: {{listName: b, connectionName: cache, jobSeconds: 6, headroom: 1, quotas: tokens=100}}",
        postgres.url(),
        redis.url()
    );
    let replicas = [start(&config), start(&config)];
    let share = |name| {
        let [one, other] = replicas.each_ref().map(|scaler| decision(scaler, name)["ceilings"][0].clone());
        assert_eq!(one, other);
        (one["share"].as_u64().unwrap(), one["workers"].as_u64().unwrap())
    };
    postgres.fill(900, 0, 0);
    fill(&redis, "b", 900);
    assert_eq!([share("a"), share("b")], [(75_000, 15), (25_000, 25)]);
    assert_eq!(replicas[0].metric("workload=a").unwrap(), 15);

    postgres.fill(2, 0, 0);
    assert_eq!([share("a"), share("b")], [(10_000, 2), (90_000, 90)]);
    postgres.fill(0, 0, 0);
    assert_eq!(share("b"), (100_000, 100));

    postgres.stop();
    assert_eq!(share("b"), (25_000, 25));
    assert_mentions(&decision(&replicas[0], "b")["warnings"], &["a cannot be read"]);
}

#[test]
fn a_budget_is_split_once_whatever_the_backlogs() {
    let redis = Redis::start();
    fill(&redis, "a", 900);
    let scaler = start(&format!(
        "connections: {{default: {{url: '{}'}}}}\nquotas: {{db: {{budget: 80}}}}\n\
         workloads: {{a: {{listName: a, quotas: db=5}}, b: {{listName: b, quotas: db=5}}}}",
        redis.url()
    ));
    assert_has(&decision(&scaler, "a"), json!({"desiredWorkers": 8, "limitedBy": {"kind": "budget", "name": "db"}}));
    assert_has(&decision(&scaler, "b"), json!({"desiredWorkers": 0, "ceiling": 8}));
}

#[test]
fn what_a_worker_publishes_of_a_provider_lifts_and_then_stops_the_fleet() {
    let redis = Redis::start();
    fill(&redis, "jobs", 1000);
    let scaler = start(&format!(
        "connections: {{default: {{url: '{}'}}}}\n\
         quotas: {{daily: {{rate: 10000/day, live: {{remainingKey: 'rl:left', throttledKey: 'rl:blocked'}}}}}}\n\
         workloads: {{w: {{listName: jobs, targetPerWorker: 1, jobSeconds: 10, quotas: daily}}}}",
        redis.url()
    ));
    let work = |allowed: &str, calls: &str| {
        run(libraries::python("provider_driver.py").args([&redis.port.to_string(), allowed, calls]), "")
    };

    let unpublished = decision(&scaler, "w");
    assert_has(&unpublished, json!({"desiredWorkers": 2, "moreWorkersWouldHelp": false}));
    assert_mentions(&unpublished["warnings"], &["`rl:left` is missing"]);
    work("10001", "1");
    assert_has(
        &decision(&scaler, "w"),
        json!({"desiredWorkers": 1000, "limitedBy": null, "warnings": [], "moreWorkersWouldHelp": true}),
    );

    work("2", "3");
    assert_has(
        &decision(&scaler, "w"),
        json!({"metric": 0, "active": false, "limitedBy": {"kind": "throttled", "name": "daily"}}),
    );
    redis.send("EXPIRE rl:blocked 59\nSET rl:left 10000");
    assert_has(&decision(&scaler, "w"), json!({"desiredWorkers": 2, "active": true}));

    redis.send("PERSIST rl:blocked\nSET rl:left soon");
    assert_mentions(&decision(&scaler, "w")["warnings"], &["never expires", "holds no number"]);
}

#[test]
fn live_state_comes_from_a_query_and_falls_back_when_that_fails() {
    let postgres = Postgres::start(&format!(
        "{JOBS} CREATE TABLE limits AS SELECT 600 AS remaining, NULL::timestamptz AS throttled_until"
    ));
    postgres.fill(500, 0, 0);
    let scaler = start(&format!(
        "connections: {{default: {{url: '{}'}}}}\nquotas: {{q: {{rate: 2/s, live: {{query: TABLE limits}}}}}}\n\
         workloads: {{w: {{kind: table, jobSeconds: 1, headroom: 1, quotas: q}}}}",
        postgres.url()
    ));
    assert_eq!(scaler.metric("workload=w").unwrap(), 12);
    postgres.sql("UPDATE limits SET throttled_until = now() + '8h'");
    assert!(!scaler.active("workload=w").unwrap());
    postgres.sql("DROP TABLE limits");
    assert_eq!(scaler.metric("workload=w").unwrap(), 2);
    assert_mentions(&decision(&scaler, "w")["warnings"], &["quota q", "cannot be read"]);
}

#[test]
fn a_running_scaler_learns_the_rate_between_two_throttles() {
    let postgres =
        Postgres::start("CREATE TABLE state AS SELECT 900 ready, 0 completed, now() + '2s' AS throttled_until");
    let scaler = Scaler::start(&["--connection", &postgres.url(), "--allow-sql", "--reuse-millis=0"]);
    let keys = "query=TABLE state; rateLimit=auto; jobSeconds=2; headroom=1";
    let reads = || postgres.log().matches("TABLE state\n").count();
    postgres.sql("UPDATE state SET throttled_until = now() + '3s'");
    assert_eq!(scaler.metric(keys).unwrap(), 900);
    eventually("the learner has sampled past the first throttle", || reads() >= 6);
    assert_eq!(scaler.metric(keys).unwrap(), 900);

    // 300 jobs in the minute between the two throttles' ends are 5 a second, or 10 workers.
    postgres.sql("UPDATE state SET completed = 300, throttled_until = throttled_until + '60s'");
    eventually("the rate is learned", || scaler.metric(keys).unwrap() == 10);
    assert_has(&scaler.json("/v1/workloads/team%2Fworkers"), json!({"learned": {"jobsPerSecond": 5}}));
}

#[test]
fn bad_quotas_stop_the_start() {
    let config = "connections: {default: {url: 'postgres://db/jobs'}}\nquotas:\n  two: {rate: 5/s, budget: 3}\n  \
         blind: {rate: auto}\n  keys: {rate: 5/s, live: {remainingKey: left}}\n  db: {budget: 9}\n  calls: {rate: 5/s}\nworkloads:\n  \
         a: {kind: table, quotas: 'db=5, calls, cals'}\n  b: {kind: table, quotas: db=1}\n  c: {kind: table, quotas: db=0}";
    let output = jobweir(&["serve", "--config-yaml", config]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    let mentions = [
        "quotas.two: set exactly one",
        "quotas.blind: rate auto learns",
        "quotas.keys: live: remainingKey and throttledKey need Redis",
        "workloads.a: jobSeconds is missing",
        "did you mean calls?",
        "workloads.a: its part of the budget db pays for no worker",
        "workloads.c: quotas is `db=0`",
    ];
    assert_mentions(String::from_utf8_lossy(&output.stderr), &mentions);
}

#[test]
fn triggers_of_a_listed_namespace_join_a_quota_and_leave_when_they_stop_calling() {
    let redis = Redis::start();
    let proxy = crate::support::Proxy::delayed(redis.port, std::time::Duration::from_millis(20));
    let config = format!(
        "connections: {{default: {{url: '{}'}}}}
quotas: {{calls: {{inFlight: 120, namespaces: [team=2]}}, closed: {{inFlight: 5}}, db: {{budget: 9}}}}
workloads: {{own: {{listName: own, targetPerWorker: 1, quotas: calls}}}}",
        proxy.url(&redis.url())
    );
    let scaler = Scaler::with_flags(&config, &["--idle-seconds=3"]);
    let tenant = |name: &str| format!("listName={name}; targetPerWorker=1; quotas=calls; quotaWeight=2");
    fill(&redis, "own", 500);
    fill(&redis, "new", 500);
    assert_eq!(scaler.metric("workload=own").unwrap(), 120);
    assert_eq!((scaler.metric(&tenant("new")).unwrap(), scaler.metric("workload=own").unwrap()), (80, 40));

    let mut elsewhere = Scaler::object(&tenant("new"));
    elsewhere.namespace = "other".to_owned();
    let refusal = scaler.runtime.block_on(scaler.client.clone().is_active(elsewhere)).unwrap_err();
    assert_mentions(refusal.message(), &["`other` may not join the quota calls", "quotas.calls.namespaces"]);
    for (quota, why) in [("closed", "may not join"), ("db", "is a budget"), ("cals", "did you mean calls?")] {
        assert_mentions(scaler.metric(&format!("listName=new; quotas={quota}")).unwrap_err().message(), &[why]);
    }

    let mut streams: Vec<_> =
        (0..200).map(|number| scaler.stream(&tenant(&format!("idle-{number}"))).unwrap()).collect();
    scaler.expect_all(&mut streams, false);
    eventually("the silent one has left", || scaler.metric("workload=own").unwrap() == 120);
    let explained = run(jobweir(&["explain", "--config-yaml", &config]).args(tenant("new").split("; ")), "");
    assert_mentions(explained, &["held to 80 workers by the quota calls"]);
}

#[test]
fn a_new_replica_asks_for_no_more_than_the_fleet_that_it_finds_throttled() {
    let postgres = Postgres::start("");
    let query = "SELECT 9000 ready, 60 running, 7000 completed, now() + interval '2 s' throttled_until";
    let scaler = Scaler::start(&["--connection", &postgres.url(), "--allow-sql"]);
    assert_eq!(scaler.metric(&format!("query={query}; concurrency=4; rateLimit=auto")).unwrap(), 60);
}
