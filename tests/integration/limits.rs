//! Past a limit there is a clear refusal, and what is already known keeps working.

use std::thread;

use tonic::{Code, Status};

use crate::support::{Postgres, Redis, Scaler, assert_mentions, eventually};

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Status>, flag: &str) {
    let status = outcome.err().expect("it was let through");
    assert_eq!(status.code(), Code::ResourceExhausted, "{status}");
    assert_mentions(status.message(), &[flag]);
}

#[test]
fn each_limit_refuses_by_the_name_of_its_flag() {
    let redis = Redis::start();
    redis.send("RPUSH known 1 2");
    let url = redis.url();
    let config = format!(
        "{{inlineHosts: ['127.0.0.1:{}'], connections: {{main: {{url: '{url}'}}}}, workloads: {{named: {{connectionName: main, listName: known}}}}}}",
        redis.port
    );
    let flags = [
        "--max-workloads=3",
        "--max-inline-pools=1",
        "--max-streams=2",
        "--max-metadata-bytes=500",
        "--max-message-bytes=2000",
    ];
    let scaler = Scaler::with_flags(&config, &flags);
    let list = |name: &str| format!("connectionName=main; listName={name}");
    let inline = |url: &str| format!("listName=known; connectionFromEnv={url}");

    assert_refused(scaler.metric(&list(&"x".repeat(600))), "--max-metadata-bytes");
    assert_refused(scaler.metric(&list(&"x".repeat(3000))), "--max-message-bytes");
    assert_refused(scaler.stream(&list(&"x".repeat(3000))), "--max-message-bytes");
    // An object of its own, or the triggers below could be taken for edits that free its place.
    let polled = |url: &str| scaler.metric_of("team/polled", &inline(url));
    assert_eq!(polled(&url).unwrap(), 2);
    assert_refused(polled(&url.replace("/0", "/1")), "--max-inline-pools");

    let mut streams = [list("known"), list("other")].map(|keys| scaler.stream(&keys).unwrap());
    assert_refused(scaler.stream(&list("known")), "--max-streams");
    assert_refused(scaler.metric(&list("fourth")), "--max-workloads");

    for keys in [inline(&url), list("known"), "workload=named".to_owned()] {
        assert_eq!(scaler.metric(&keys).unwrap(), 2);
    }
    scaler.expect(&mut streams[0], true);
    drop(streams);
    eventually("a closed stream frees its place", || scaler.stream(&list("known")).is_ok());
}

#[test]
fn by_default_megabytes_are_refused_and_a_long_query_is_not() {
    let scaler = Scaler::start(&["--connection", &Postgres::start("").url(), "--allow-sql"]);
    let padded = |bytes| scaler.spec(&format!("query=SELECT 1 /* {} */", "x".repeat(bytes)));
    assert!(padded(20_000).is_ok());
    assert_refused(padded(8 << 20), "--max-message-bytes");
    assert!(padded(20_000).is_ok());
}

#[test]
fn payloads_of_many_megabytes_count_as_ready_without_being_held_in_memory() {
    let redis = Redis::start();
    // Small tasks come first, so that the scan has grown its pages when it meets 300 MB.
    let fill = "for i = 1, 100 do redis.call('LPUSH', 'celery', '{}') end \
         for i = 1, 30 do redis.call('LPUSH', 'celery', string.rep('x', 1e7)) end \
         local huge = string.rep('x', 1e8) \
         redis.call('LPUSH', 'queue:default', huge) redis.call('ZADD', 'later', 1, huge) \
         redis.call('XADD', 'work', '*', 'job', huge) redis.call('XGROUP', 'CREATE', 'work', 'pool', 0) \
         redis.call('RPUSH', 'dramatiq:default', 'a') redis.call('HSET', 'dramatiq:default.msgs', 'a', huge) \
         redis.call('RPUSH', 'small', 1)";
    redis::cmd("EVAL").arg(fill).arg(0).exec(&mut redis.connect()).unwrap();
    let scaler = &Scaler::start(&["--connection", &redis.url()]);
    thread::scope(|scope| {
        for (keys, jobs) in [
            ("kind=celery; heartbeatSeconds=0.1", 130),
            ("kind=sidekiq", 1),
            ("kind=keys; delayedKeys=later", 1),
            ("stream=work; consumerGroup=pool", 1),
            ("kind=dramatiq", 1),
            ("listName=small", 1),
        ] {
            // Redis itself may stall for seconds while it builds such replies.
            scope
                .spawn(move || eventually(keys, || scaler.metric(keys).map(|metric| assert_eq!(metric, jobs)).is_ok()));
        }
    });
    let peak = scaler.process.mebibytes("VmHWM");
    assert!(peak < 200.0, "{peak} MiB");

    // Where no payload is expected, it is an error.
    redis::cmd("EVAL")
        .arg("redis.call('SET', 'bull:q:limiter', string.rep('9', 1e8))")
        .arg(0)
        .exec(&mut redis.connect())
        .unwrap();
    eventually("the reply is refused", || {
        scaler.metric("kind=bullmq; queues=q").unwrap_err().message().contains("over 16 MiB")
    });
    eventually("the others go on", || scaler.metric("listName=small; maxStaleSeconds=0").is_ok());
}

#[test]
fn a_query_cannot_send_back_megabytes() {
    let postgres = Postgres::start("");
    let scaler = Scaler::start(&["--connection", &postgres.url(), "--allow-sql"]);
    let before = scaler.process.mebibytes("VmHWM");
    for (query, cause) in [
        ("SELECT repeat('x', 30000000)", "gave text"),
        ("SELECT generate_series(1, 100000000)", "several rows"),
        ("SELECT 1) jobweir_row UNION ALL SELECT repeat('x', 90000000) FROM (SELECT 1", "missing FROM-clause"),
    ] {
        // On a busy machine the query may run out of time first, which shows nothing.
        eventually(cause, || {
            let status = scaler.metric(&format!("query={query}")).unwrap_err();
            assert!(status.message().contains(cause) || status.message().contains("too slow"), "{status}");
            status.message().contains(cause)
        });
    }
    assert!(scaler.process.mebibytes("VmHWM") - before < 20.0);
}
