//! The alert rules, the dashboard and the manual's queries, under promtool and a real Prometheus.

use std::{fs, process::Command};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::support::{
    Process, Scaler, Showcase, assert_has, assert_mentions, code_blocks, eventually, free_port, http, run,
};

const RULES: &str = include_str!("../../deploy/chart/files/alerts.yaml");

/// Each alert's name and expression.
fn alerts() -> Vec<[String; 2]> {
    let rules = &serde_saphyr::from_multiple::<serde_json::Value>(RULES).unwrap()[0]["groups"][0]["rules"];
    rules
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| ["alert", "expr"].map(|key| rule[key].as_str().unwrap().to_owned()))
        .collect()
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(include_str!("../../deploy/monitoring/dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let filled =
        |target: &Value| target["expr"].as_str().unwrap().replace("$workload", ".*").replace("$__rate_interval", "1m");
    let variable = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    let (series, label) = variable.trim_start_matches("label_values(").split_once(", ").unwrap();
    targets.map(filled).chain([format!("{series}{{{}!=''}}", label.trim_end_matches(')'))]).collect()
}

#[test]
fn every_alert_is_tested_and_documented() {
    let tests = "deploy/monitoring/alerts_test.yaml";
    assert_mentions(run(Command::new("promtool").args(["test", "rules", tests]), ""), &["SUCCESS"]);
    for [name, _] in alerts() {
        assert_mentions(fs::read_to_string(tests).unwrap(), &[&name]);
        assert_mentions(include_str!("../../docs/monitoring.md"), &[&name]);
    }
}

#[test]
fn every_expression_finds_series_in_a_prometheus_that_scrapes_the_service() {
    let showcase = Showcase::start();
    let (scaler, folder) = (&showcase.scaler, tempfile::tempdir().unwrap());
    // A second replica, whose config file goes bad.
    let file = folder.path().join("jobweir.yaml");
    fs::write(&file, "workloads: {}").unwrap();
    let misconfigured = Scaler::start(&["--config", file.to_str().unwrap()]);
    fs::write(&file, "workloads: [").unwrap();
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["alerts.yaml"],
        "scrape_configs": [{"job_name": "jobweir", "static_configs": [{"targets": [scaler.http, misconfigured.http]}]}],
    });
    fs::write(folder.path().join("prometheus.yaml"), config.to_string()).unwrap();
    fs::write(folder.path().join("alerts.yaml"), RULES).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let arguments = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address", &address];
    let prometheus = Process::spawn(Command::new("prometheus").current_dir(&folder).args(arguments));
    prometheus.wait_for("Server is ready");
    // A name that would break the page if it were not escaped.
    let mut object = Scaler::object("kind=table");
    object.name = "a\"b\\c\n".to_owned();
    scaler.runtime.block_on(scaler.client.clone().is_active(object)).unwrap();

    // Four times the workers finish no more jobs, which one alert needs.
    let reports = || scaler.json("/v1/workloads/reports");
    eventually("the small fleet is measured", || reports()["forecast"]["measuredOverSeconds"].as_f64() > Some(13.0));
    assert_has(&reports(), json!({"moreWorkersWouldHelp": true, "forecast": {"bottleneckElsewhere": false}}));
    showcase.postgres.sql("UPDATE fleet SET workers = 20");
    eventually("the plateau shows", || reports()["forecast"]["bottleneckElsewhere"] == true);
    assert_has(&reports(), json!({"moreWorkersWouldHelp": false}));
    assert_mentions(
        &reports()["forecast"]["summary"],
        &["Workers are not the bottleneck: running jobs went from 5 to 20"],
    );

    let documented: Vec<_> = code_blocks("promql").into_iter().map(|(_, query)| query).collect();
    assert!(documented.len() >= 3);
    let alerts =
        alerts().into_iter().flat_map(|[name, expression]| [expression, format!("ALERTS{{alertname='{name}'}}")]);
    for query in alerts.chain(dashboard_queries()).chain(documented) {
        let request = format!("GET /api/v1/query?query={}", utf8_percent_encode(&query, NON_ALPHANUMERIC));
        eventually(&format!("{query} gives a number"), || {
            showcase.call();
            let answer = http::json(&http::send(&address, &request, "").unwrap());
            assert_eq!(answer["status"], "success", "{query}: {answer}");
            answer["data"]["result"].as_array().unwrap().iter().any(|series| series["value"][1] != "NaN")
        });
    }
}
