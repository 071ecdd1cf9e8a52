//! `jobweir demo`.

use std::process::Command;

use crate::support::{Process, assert_mentions, jobweir, run};

#[test]
fn the_demo_meets_a_wait_and_floods_no_dependency_and_then_answers_the_grpcurl_line_that_it_prints() {
    let mut demo = Process::spawn(&mut jobweir(&["demo", "--speed", "100000", "--keep-serving"]));
    demo.wait_for("GetMetrics\n");
    let output = demo.output();
    // The most workers, the worker-hours, and the p95 of the seconds to start and to finish.
    let figures = |line: &str| line.split_whitespace().filter_map(|word| word.parse().ok()).collect::<Vec<f64>>();
    let rows: Vec<_> = output.lines().filter(|line| line.contains("worker-hours")).map(figures).collect();
    let [waits, keda_waits, shares, keda_shares] = &rows[..] else { panic!("{output}") };
    assert!(waits[2] <= 120.0 && waits[1] < 0.6 * keda_waits[1], "{output}");
    assert!(shares[0] * 5.0 < keda_shares[0] && shares[3] < 1.1 * keda_shares[3], "{output}");
    assert!(output.lines().count() <= 40, "{output}");

    let line = output.lines().last().unwrap();
    let ask = |line: &str| run(Command::new("sh").args(["-c", line]), "");
    assert_mentions(ask(line), &["\"metricValue\": \"29\""]);
    assert_mentions(ask(&line.replace("burst", "burst-quota")), &["\"metricValue\": \"8\""]);
    demo.signal("TERM");
    assert!(demo.exit_status().success());
}
