//! The server's own time for one reading, beside that for the `count(*)` that a built-in trigger is usually given.

use std::{process::Command, thread::sleep, time::Duration};

use crate::{
    keda::QUIET,
    quantile,
    support::{self, JOBS, Postgres, Scaler},
};

const USUAL: &str = "SELECT count(*) FROM jobs WHERE (state = 'queued' AND run_after <= now()) OR state = 'running'";
const SIZES: [u32; 2] = [1_000_000, 5_000_000];
const ROUNDS: usize = 21;

pub fn run() {
    let stores = SIZES.map(|ready| {
        Postgres::start(&format!(
            "{QUIET} {JOBS} ALTER ROLE reader SET log_duration = on;
             INSERT INTO jobs (state, run_after)
               SELECT CASE WHEN n <= 1000000 THEN 'done' WHEN n <= 1000100 THEN 'running' ELSE 'queued' END,
                      now() - interval '1 day' + n * interval '10 ms'
               FROM generate_series(1, 1000100 + {ready}) n;
             VACUUM ANALYZE jobs; CHECKPOINT"
        ))
    });
    let scalers = stores.each_ref().map(|store| Scaler::start(&["--connection", &store.url(), "--reuse-millis=0"]));
    let mut samples = SIZES.map(|_| [Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        for ((store, scaler), [usual, ours]) in stores.iter().zip(&scalers).zip(&mut samples) {
            usual.push(server_millis(store, || {
                drop(support::run(Command::new("psql").args(["-X", &store.url()]), USUAL));
            }));
            ours.push(server_millis(store, || {
                assert_eq!(scaler.metric("kind=table; maxStaleSeconds=0").unwrap(), 1000);
            }));
        }
    }
    let medians = samples.map(|pair| pair.map(|samples| quantile(samples, 0.5)));
    println!("| Ready jobs | `count(*)`, ms | jobweir, ms | Times less | Against 1M |\n|---|---|---|---|---|");
    for (ready, [usual, ours]) in SIZES.iter().zip(medians) {
        println!(
            "| {}M | {usual:.1} | {ours:.2} | {:.0} | {:.2} |",
            ready / 1_000_000,
            usual / ours,
            ours / medians[0][1]
        );
    }
    under_a_wait(&stores[0]);
}

/// Half a minute from a cold start, in which KEDA polls once and the HPA syncs twice.
fn under_a_wait(store: &Postgres) {
    let keys = "kind=table; targetWaitSeconds=300; jobSeconds=0.1; concurrency=4";
    let exact = support::explain(&store.url(), &format!("{keys}; countLimit=2000000"))["desiredWorkers"].take();
    let count = || drop(support::run(Command::new("psql").args(["-X", &store.url()]), USUAL));
    let usual = server_millis(store, || (0..3).for_each(|_| count()));
    let (scaler, mut first) = (Scaler::start(&["--connection", &store.url()]), None);
    let ours = server_millis(store, || {
        for _ in 0..3 {
            first.get_or_insert(scaler.metric(keys).unwrap() / 4);
            sleep(Duration::from_secs(10));
        }
    });
    println!("\n| 30 s under a wait target | Built-in, ms | jobweir, ms | Ratio | Workers | From an exact count |");
    println!("|---|---|---|---|---|---|");
    println!("| 1M ready jobs | {usual:.0} | {ours:.0} | {:.2} | {} | {exact} |", ours / usual, first.unwrap());
}

/// The sum of every step that the server logs: BEGIN, parsing, planning, execution and ROLLBACK.
fn server_millis(store: &Postgres, work: impl FnOnce()) -> f64 {
    let before = store.log().len();
    work();
    let log = store.log();
    log[before..].split("duration: ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
