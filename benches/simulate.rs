//! How long `simulate` and `report` take on weeks of jobs. `OTHER_BIN` names another build to time beside this one.

use std::{env, f64::consts::TAU, fmt::Write, fs, process::Command};

use crate::{
    conformance::Driver,
    keda::QUIET,
    millis,
    support::{jobweir, run as output},
};

const DAY: f64 = 86_400.0;

/// Poisson arrivals that rise and fall with the day, and exponential job times.
fn trace(jobs: u32, days: f64, job_seconds: f64) -> String {
    let (mut random, mut at, mut text) = (fastrand::Rng::with_seed(1), 0.0, "arrival,duration_seconds\n".to_owned());
    let mut exponential = |mean: f64| -mean * (1.0 - random.f64()).ln();
    for _ in 0..jobs {
        at += exponential(days * DAY / f64::from(jobs) / (1.0 + 0.8 * (TAU * at / DAY).sin()));
        writeln!(text, "{at:.3},{:.3}", 0.001 + exponential(job_seconds)).unwrap();
    }
    text
}

pub fn run() {
    let (folder, other) = (tempfile::tempdir().unwrap(), env::var_os("OTHER_BIN"));
    println!("| Jobs | Days | `simulate`, s | µs a job | The other build, s |\n|---|---|---|---|---|");
    for (jobs, days, job_seconds) in
        [(26_790, 24.0, 29.0), (100_000, 1.0, 2.0), (1_000_000, 10.0, 2.0), (1_000_000, 1.0, 2.0)]
    {
        let path = folder.path().join("jobs.csv");
        fs::write(&path, trace(jobs, days, job_seconds)).unwrap();
        let seconds = |mut command: Command| {
            command.arg("simulate").arg(&path).args(["targetWaitSeconds=120", "concurrency=4", "minReplicas=0"]);
            millis(|| assert!(output(&mut command, "").contains("best fixed target"))) / 1000.0
        };
        let own = seconds(jobweir(&[]));
        let theirs = other
            .as_ref()
            .filter(|_| jobs < 1_000_000)
            .map_or("-".to_owned(), |other| format!("{:.1}", seconds(Command::new(other))));
        println!("| {jobs} | {days} | {own:.1} | {:.1} | {theirs} |", own * 1e6 / f64::from(jobs));
    }

    let store = (Driver::all().into_iter().find(|driver| driver.kind == "river").unwrap().start)();
    store.sql(&format!(
        "{QUIET} INSERT INTO river_job (queue, state, scheduled_at, attempted_at, finalized_at) \
         SELECT 'mail', 'completed', ready, ready + interval '3 s', ready + (3 - 5 * ln(1 - random())) * interval '1 s' \
         FROM (SELECT now() - interval '1 min' - (n / 1e6 + sin(n * 14 * pi() / 1e6) / 55) * interval '7 days' AS ready \
           FROM generate_series(1, 1000000) n) jobs; VACUUM ANALYZE river_job"
    ));
    let mut report = jobweir(&["report", "--connection", &store.url(), "concurrency=4", "--html"]);
    let seconds = millis(|| drop(output(report.arg(folder.path().join("report.html")), ""))) / 1000.0;
    println!("\n`report --html` on a week of 1,000,000 jobs in River's table took {seconds:.1} s.");
}
