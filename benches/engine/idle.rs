//! What idle streams cost the store, and how soon one of them wakes without a notification.

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::sizes;
use crate::{
    conformance::Store,
    keda, millis, quantile,
    support::{Activity, Redis, Scaler},
};

const WATCHED: Duration = Duration::from_secs(8);
const WOKEN: usize = 50;

pub fn run() {
    println!(
        "| Store | Idle streams | Statements or commands/s | Store, % of a core | jobweir, % of a core \
         | Median time to wake, ms | Longest, ms |\n|---|---|---|---|---|---|---|"
    );
    let mut postgres = keda::shared_table();
    postgres.sql("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements; CREATE EXTENSION pg_stat_statements");
    postgres.stop();
    postgres.resume();
    for (name, store) in [("Postgres", Store::Postgres(postgres)), ("Redis", Store::Redis(Redis::start()))] {
        println!("| {name} | {} | {} |", sizes()[0], measure(&store));
    }
}

fn measure(store: &Store) -> String {
    let scaler = Scaler::start(&["--connection", &store.url()]);
    let mut streams = keda::open_all(&scaler, sizes()[0], |queue| match store {
        Store::Postgres(_) => keda::table_keys(queue) + "; notifyChannel=none",
        Store::Redis(_) => format!("listName={queue}"),
    });
    scaler.expect_all(&mut streams, false);
    sleep(Duration::from_secs(1));

    let server = match store {
        Store::Postgres(postgres) => postgres.process(),
        Store::Redis(redis) => redis.process(),
    };
    // Counting statements costs the server CPU time, so that is done outside the time watched.
    let (counted, counted_at) = (statements(store), Instant::now());
    let cpu = || [server.cpu_seconds(), scaler.process.cpu_seconds()];
    let before = cpu();
    sleep(WATCHED);
    let after = cpu();
    let rate = (statements(store) - counted) / counted_at.elapsed().as_secs_f64();
    let [theirs, ours] = [0, 1].map(|at| (after[at] - before[at]) * 100.0 / WATCHED.as_secs_f64());

    let times = times_to_wake(store, &scaler, &mut streams);
    let [median, longest] = [0.5, 1.0].map(|share| quantile(times.clone(), share));
    format!("{rate:.0} | {theirs:.1} | {ours:.1} | {median:.0} | {longest:.0}")
}

/// So far. In Postgres each statement of a batch counts, and so do BEGIN and SET.
fn statements(store: &Store) -> f64 {
    let count = match store {
        Store::Postgres(postgres) => {
            postgres.sql("SELECT sum(calls) FROM pg_stat_statements WHERE userid = 'reader'::regrole")
        }
        Store::Redis(redis) => {
            let info: redis::InfoDict = redis::cmd("INFO").query(&mut redis.connect()).unwrap();
            info.get("total_commands_processed").unwrap()
        }
    };
    count.parse().unwrap()
}

/// Gives some of the queues a job each, 50 ms apart and so at every point of the probes' period, and then empties them.
fn times_to_wake(store: &Store, scaler: &Scaler, streams: &mut [Activity]) -> Vec<f64> {
    let mut enqueue: Box<dyn FnMut(usize)> = match store {
        Store::Postgres(postgres) => {
            let mut connection = scaler.runtime.block_on(PgConnection::connect(&postgres.superuser_url())).unwrap();
            Box::new(move |queue| {
                let sql = AssertSqlSafe(format!("INSERT INTO jobs VALUES ('{queue}', 'queued')"));
                scaler.runtime.block_on(sqlx::raw_sql(sql).execute(&mut connection)).unwrap();
            })
        }
        Store::Redis(redis) => {
            let mut connection = redis.connect();
            Box::new(move |queue| redis::cmd("RPUSH").arg(queue).arg(1).exec(&mut connection).unwrap())
        }
    };
    let times = thread::scope(|scope| {
        let mut waits = Vec::new();
        for (queue, stream) in streams.iter_mut().enumerate().take(WOKEN) {
            waits.push(scope.spawn(move || millis(|| scaler.expect(stream, true))));
            enqueue(queue);
            sleep(Duration::from_millis(50));
        }
        waits.into_iter().map(|wait| wait.join().unwrap()).collect()
    });
    match store {
        Store::Postgres(_) => store.sql("DELETE FROM jobs WHERE state = 'queued'; VACUUM ANALYZE jobs"),
        Store::Redis(_) => store.send("FLUSHALL"),
    }
    times
}
