//! `/metrics`, its reference page, and the token.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use crate::support::{Redis, Scaler, Showcase, assert_mentions, eventually, http, jobweir};

/// By name: the type, and the labels.
type Families = BTreeMap<String, (String, BTreeSet<String>)>;

fn served(page: &str) -> Families {
    let (mut families, mut declared) = (Families::new(), (String::new(), String::new()));
    for line in page.lines() {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            declared = (format!("{name}{}", if kind == "counter" { "_total" } else { "" }), kind.to_owned());
            families.insert(declared.0.clone(), (format!("{kind} without a series"), BTreeSet::new()));
        } else if !line.starts_with('#') {
            assert!(line.starts_with(&declared.0), "{line}");
            let labels = line.split(['{', ',']).skip(1).filter_map(|pair| Some(pair.split_once("=\"")?.0.to_owned()));
            families.insert(declared.0.clone(), (declared.1.clone(), labels.filter(|label| label != "le").collect()));
        }
    }
    families
}

fn documented() -> Families {
    let rows = include_str!("../../docs/metrics.md").lines().filter(|line| line.starts_with("| `jobweir_"));
    let family = |row: &str| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let labels = cells[3].split('`').skip(1).step_by(2).map(str::to_owned).collect();
        (cells[1].trim_matches('`').to_owned(), (cells[2].to_owned(), labels))
    };
    rows.map(family).collect()
}

#[test]
fn the_reference_has_exactly_the_metrics_that_are_served() {
    let showcase = Showcase::start();
    let exports = |name: &str| showcase.scaler.series(&format!(r#"jobweir_{name}{{workload="exports"}}"#));
    for (name, truth) in [("job_seconds", 2.0), ("arrivals_per_second", 2.0), ("wait_p95_seconds", 20.0)] {
        let near = |value: f64| (value / truth - 1.0).abs() < 0.15;
        eventually(&format!("{name} is measured"), || exports(&format!("measured_{name}")).is_some_and(near));
    }
    assert_eq!(["target_wait_seconds", "measured_oldest_wait_seconds"].map(exports), [Some(5.0), Some(20.0)]);
    showcase.scale_up();
    let response = showcase.scaler.get("/metrics");
    assert_mentions(http::header(&response, "Content-Type").unwrap(), &["application/openmetrics-text"]);
    assert!(response.ends_with("# EOF\n"));
    assert_eq!(served(http::body(&response)), documented());

    for (series, value) in [
        (r#"jobs{workload="tickets",state="ready"}"#, Some(130.0)),
        (r#"jobs{workload="tickets",state="deferred"}"#, Some(12.0)),
        (r#"ceiling_workers{workload="tickets",kind="rate",name="rateLimit"}"#, Some(1.0)),
        (r#"limited{workload="tickets",kind="rate",name="rateLimit"}"#, Some(1.0)),
        (r#"limited{workload="mail""#, Some(0.0)),
        (r#"desired_workers{workload="tickets"}"#, Some(1.0)),
        (r#"ready_workers{workload="reports"}"#, Some(5.0)),
        (r#"admission_refusals_total{workload="tickets"}"#, Some(1.0)),
        (r#"rpc_seconds_count{rpc="GetMetrics"}"#, Some(3.0)),
        (r#"rpc_errors_total{rpc="GetMetrics",code="UNAVAILABLE"}"#, Some(1.0)),
        (r#"store_read_errors_total{connection="default",store="postgres"}"#, Some(0.0)),
        (r#"readable{workload="broken"}"#, Some(0.0)),
        (r#"health{workload="broken",state="failed",cause=""}"#, Some(1.0)),
        (r#"health{workload="tickets",state="late",cause="quota"}"#, Some(1.0)),
        (r#"max_replicas{workload="exports"}"#, Some(50.0)),
        // What is unknown or unreadable is not zero.
        (r#"jobs{workload="tickets",state="prefetched"}"#, None),
        (r#"jobs{workload="broken""#, None),
        (r#"measured_job_seconds{workload="tickets"}"#, None),
        (r#"measured_wait_p95_seconds{workload="broken"}"#, None),
        (r#"target_wait_seconds{workload="tickets"}"#, None),
    ] {
        assert_eq!(showcase.scaler.series(&format!("jobweir_{series}")), value, "{series}");
    }
    assert!(showcase.scaler.series(r#"jobweir_store_read_errors_total{connection="cache""#) > Some(0.0));
}

#[test]
fn each_trigger_has_series_of_its_own_until_it_expires() {
    let redis = Redis::start();
    let scaler = Scaler::start(&["--connection", &redis.url(), "--idle-seconds=3"]);
    let _stream = scaler.stream("listName=held").unwrap();
    let second = r#"jobweir_readable{workload="team/workers~2"}"#;
    eventually("the second trigger shows", || {
        scaler.spec("listName=passing; jobSeconds=1; deadlineSeconds=60").is_ok() && scaler.series(second).is_some()
    });
    eventually("it expires", || !scaler.get("/metrics").contains("workers~2"));
    assert_eq!(scaler.series(r#"jobweir_readable{workload="team/workers"}"#), Some(1.0));
}

#[test]
fn a_token_guards_everything_but_the_probes_and_can_be_changed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flag = format!("--http-token-file={}", file.path().display());
    let empty = jobweir(&["serve", &flag]).output().unwrap();
    assert_mentions(String::from_utf8_lossy(&empty.stderr), &["--http-token-file", "put one token"]);

    fs::write(&file, "\u{feff}hunter2\r\n").unwrap();
    let scaler = Scaler::start(&[&flag]);
    let status = |path: &str, authorization: &str| {
        let header = format!("Authorization: {authorization}\r\n");
        http::status(&http::send(&scaler.http, &format!("GET {path}"), &header).unwrap())
    };
    for path in ["/", "/workloads/w", "/metrics", "/v1/workloads", "/v1/workloads/w", "/v1/workloads/w/admission"] {
        assert_mentions(scaler.get(path), &[" 401 ", "www-authenticate: Bearer"]);
        for wrong in ["Bearer hunter", "Bearer hunter22", "Bearer ", "hunter2", "Basic hunter2"] {
            assert_eq!(status(path, wrong), 401, "{path} with {wrong}");
        }
        assert!([200, 404].contains(&status(path, "bearer hunter2")));
    }
    assert_mentions(scaler.get("/"), &["text/html", "give the token as the password"]);
    // me:hunter2, as a browser sends it.
    assert_eq!(status("/", "Basic bWU6aHVudGVyMg=="), 200);
    assert_eq!(["/healthz", "/readyz"].map(|probe| http::status(&scaler.get(probe))), [200, 200]);

    fs::write(&file, "renewed").unwrap();
    eventually("the new token works", || status("/metrics", "Bearer renewed") == 200);
    assert_eq!(status("/metrics", "Bearer hunter2"), 401);
    fs::write(&file, "not one token").unwrap();
    eventually("the old token is void", || status("/metrics", "Bearer renewed") == 401);
    scaler.process.wait_for("every HTTP request is refused");
    assert!(!scaler.process.output().contains("hunter2"));
}
