//! No tenant takes another's quota, or its place among the workloads.

use tonic::Code;

use crate::support::{Redis, Scaler};

fn sharing(namespaces: &str) -> (Redis, Scaler) {
    let redis = Redis::start();
    redis.eval("for q = 0, 10 do for n = 1, 500 do redis.call('RPUSH', 'q' .. q, n) end end return 0");
    let config = format!("quotas: {{calls: {{inFlight: 120, namespaces: [{namespaces}]}}}}");
    let scaler = Scaler::with_flags(&config, &["--connection", &redis.url(), "--reuse-millis=0"]);
    (redis, scaler)
}

fn joined(queue: usize) -> String {
    format!("listName=q{queue}; targetPerWorker=1; quotas=calls")
}

#[test]
fn namespaces_share_first_by_the_operators_weights() {
    let (_redis, scaler) = sharing("greedy, modest=2");
    let greedy =
        |queue| scaler.metric_of(&format!("greedy/w{queue}"), &format!("{}; quotaWeight=1000", joined(queue))).unwrap();
    for _ in 0..2 {
        assert!((0..10).map(greedy).sum::<u64>() < 50);
        assert_eq!(scaler.metric_of("modest/w", &joined(10)).unwrap(), 80);
    }
    // The same metadata from another namespace is paid for by that one.
    scaler.metric_of("greedy/copy", &joined(10)).unwrap();
    assert_eq!(scaler.metric_of("modest/w", &joined(10)).unwrap(), 80);
}

#[test]
fn the_first_poll_after_a_start_adds_up_to_the_quota() {
    for namespaces in [vec!["team".to_owned()], (0..10).map(|number| format!("team{number}")).collect()] {
        let (_redis, scaler) = sharing(&namespaces.join(", "));
        let ask =
            |at: usize| scaler.metric_of(&format!("{}/w{at}", namespaces[at % namespaces.len()]), &joined(at)).unwrap();
        let first: u64 = (0..10).map(ask).sum();
        assert!((120..130).contains(&first), "{first}");
        assert_eq!((0..10).map(ask).collect::<Vec<_>>(), [12; 10]);
    }
}

#[test]
fn an_edit_frees_its_place_and_a_hoard_gives_way() {
    let redis = Redis::start();
    let scaler = Scaler::start(&["--connection", &redis.url(), "--max-workloads=20"]);
    for target in 1..100 {
        scaler.metric_of("a/edited", &format!("listName=q; targetPerWorker={target}")).unwrap();
    }
    let hoarded = (0..30).map(|queue| scaler.metric_of("a/hoard", &format!("listName=h{queue}")));
    assert_eq!(hoarded.filter_map(Result::err).map(|status| status.code()).last(), Some(Code::ResourceExhausted));
    for (place, object) in ["b/one", "b/two", "a/neighbour"].into_iter().enumerate() {
        scaler.metric_of(object, &format!("listName=own{place}")).unwrap();
    }
    assert_eq!(scaler.json("/v1/workloads/a%2Fedited")["target"], 99);
}
