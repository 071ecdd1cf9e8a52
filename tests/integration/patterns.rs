//! `*` in `queues` and `listName`. The conformance suite tries a pattern on each kind.

use std::{process::Command, time::Duration};

use serde_json::json;

use crate::support::{
    Proxy, Redis, Scaler, assert_has, assert_mentions, eventually, explain, explain_error, jobweir, run,
};

#[test]
fn a_pattern_follows_queues_as_they_come_and_go_20_ms_away() {
    let redis = Redis::start();
    redis.eval("for n = 1, 50000 do redis.call('SET', 'session:' .. n, n) end return 0");
    let proxy = Proxy::delayed(redis.port, Duration::from_millis(20));
    let scaler = Scaler::start(&["--connection", &proxy.url(&redis.released_url()), "--allow-key-patterns"]);
    let keys = "listName=work:*:wait; runningKeys=work:*:active";
    let mut stream = scaler.stream(keys).unwrap();
    scaler.expect(&mut stream, false);

    redis.eval("for n = 1, 150 do redis.call('RPUSH', 'work:' .. n % 30 .. ':wait', n) end return 0");
    redis.send("RPUSH work:new:active a b\nRPUSH work:done a\nSET work:flag:wait 1\nRPUSH work:a,b:wait a");
    scaler.expect(&mut stream, true);
    eventually("every queue counts", || scaler.metric(keys).unwrap() == 153);
    redis.send("FLUSHDB");
    scaler.expect(&mut stream, false);
}

#[test]
fn a_queue_that_joins_does_not_bring_its_past_completions() {
    let redis = Redis::start();
    redis.send("SADD asynq:queues t-1\nSET asynq:{t-1}:processed 10");
    let config = format!(
        "{{connections: {{default: {{url: '{}'}}}}, workloads: {{w: {{kind: asynq, queues: 't-*'}}}}}}",
        redis.url()
    );
    let scaler = Scaler::with_flags(&config, &["--reuse-millis=0"]);
    let reading = || scaler.json("/v1/workloads/w")["reading"].clone();
    assert_eq!(reading()["completed"], 10);
    redis.send("SET asynq:{t-2}:processed 9000\nRPUSH asynq:{t-2}:pending a\nSADD asynq:queues t-2");
    eventually("it has joined", || reading()["ready"] == 1);
    redis.send("INCR asynq:{t-2}:processed");
    assert_eq!(reading()["completed"], 11);
}

#[test]
fn only_the_star_is_special_and_a_list_that_is_not_whole_is_no_count() {
    let redis = Redis::start();
    redis.send("RPUSH a?[1]x 1 2\nRPUSH ab1x 1");
    assert_has(&explain(&redis.url(), "listName=a?[1]*, ab1x, ab*"), json!({"reading": {"ready": 3}, "warnings": []}));

    redis.eval("for n = 1, 1001 do redis.call('RPUSH', 'q' .. n, n) end return 0");
    assert_mentions(explain_error(&redis.url(), "listName=q*"), &["more than 1000 queues"]);
    redis.send("ACL SETUSER reader -scan");
    assert_mentions(explain_error(&redis.url(), "listName=a*"), &["SCAN was refused"]);
}

#[test]
fn a_pattern_is_never_a_zero_through_a_clusters_failover() {
    let options = "+cluster|slots --cluster-enabled yes --cluster-node-timeout 1500 --repl-diskless-sync-delay 0";
    let mut nodes = [(); 6].map(|()| Redis::launch("redis-server", options));
    let addresses = nodes.each_ref().map(|node| format!("127.0.0.1:{}", node.port));
    run(
        Command::new("redis-cli")
            .args(["--cluster", "create", "--cluster-yes", "--cluster-replicas", "1"])
            .args(&addresses),
        "",
    );
    eventually("the cluster is up", || nodes.iter().all(|node| node.send("CLUSTER INFO").contains("cluster_state:ok")));
    // The slot of {a} lies on the third node.
    nodes[2].send(&format!("RPUSH q-{{a}}{}", " job".repeat(500)));
    eventually("its replica has the jobs", || nodes[3..].iter().any(|node| node.send("DBSIZE").ends_with(" 1")));

    let url = nodes[0].url().replace("redis://", "redis+cluster://");
    let scaler = Scaler::start(&["--connection", &url, "--allow-key-patterns", "--reuse-millis=0"]);
    let keys = "listName=q-*; maxStaleSeconds=0";
    assert_eq!(scaler.metric(keys).unwrap(), 500);
    nodes[2].stop();
    let (mut failed, mut recovered) = (false, None);
    eventually("it has read the new primary for a while", || {
        let read = scaler.metric(keys).ok();
        assert!(read.is_none_or(|jobs| jobs == 500), "{read:?}");
        if read.is_none() {
            (failed, recovered) = (true, None);
        }
        failed && recovered.get_or_insert_with(std::time::Instant::now).elapsed() > Duration::from_secs(4)
    });
}

#[test]
fn a_large_registry_is_read_whole_and_a_name_that_is_no_text_is_noted() {
    let redis = Redis::start();
    redis.send("SADD rq:queues rq:queue:mail \"rq:queue:\\xff\"\nRPUSH rq:queue:mail a b");
    let found = run(&mut jobweir(&["discover", "--json", "--connection", &redis.url()]), "");
    assert_mentions(found, &["\"queues\": \"mail\"", "not UTF-8"]);
    redis.eval("for n = 1, 20000 do redis.call('SADD', 'rq:queues', 'rq:queue:t' .. n) end return 0");
    assert_has(&explain(&redis.url(), "kind=rq; queues=ma*"), json!({"reading": {"ready": 2}}));
}
