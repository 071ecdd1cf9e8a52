//! How CPU, memory and connections grow with the number of workloads, on a table next to jobweir.

use std::time::Duration;

use super::{sizes, yes_or_no};
use crate::{
    crowd::{Crowd, Plan},
    support::{http, jobweir},
};

const SPREAD: Duration = Duration::from_secs(4);

pub fn run() {
    println!(
        "| Workloads | One quota | Failed polls | CPU of a round of polls, s | Of a scrape, s \
         | Of `/v1/workloads`, s | Peak MiB after the polls | After all | Connections |\n\
         |---|---|---|---|---|---|---|---|---|"
    );
    for quota in [false, true] {
        for triggers in sizes() {
            let cells = measure(Plan { kind: "table", triggers, round_trip_millis: 0, quota });
            println!("| {triggers} | {} | {cells} |", yes_or_no(quota));
        }
    }
}

/// Each CPU time includes what the open streams cost meanwhile.
fn measure(plan: Plan) -> String {
    let mut crowd = Crowd::start(plan, jobweir(&["serve"]));
    crowd.open_streams();
    let process = &crowd.scaler.process;
    let opened = process.cpu_seconds();
    let failed = crowd.poll(SPREAD).failures.len();
    let (polls, polled_peak) = (process.cpu_seconds() - opened, process.mebibytes("VmHWM"));
    let [scrape, list] = ["/metrics", "/v1/workloads"].map(|path| {
        let before = process.cpu_seconds();
        assert_eq!(http::status(&crowd.scaler.get(path)), 200);
        process.cpu_seconds() - before
    });
    let (peak, connections) = (process.mebibytes("VmHWM"), crowd.store.postgres().connections("true"));
    format!("{failed} | {polls:.2} | {scrape:.2} | {list:.2} | {polled_peak:.1} | {peak:.1} | {connections}")
}
