//! What no command shows by itself, on a real server: probes run together, the statements of a reading, and causes.

#[allow(dead_code, reason = "shared with the integration tests")]
#[path = "../../../tests/integration/support/process.rs"]
mod process;
#[allow(dead_code, reason = "shared with the integration tests")]
#[path = "../../../tests/integration/support/postgres.rs"]
mod server;

#[allow(dead_code, reason = "shared with the integration tests")]
#[path = "../../../tests/integration/support/proxy.rs"]
mod proxy;

#[allow(dead_code, reason = "shared with the integration tests")]
#[path = "../../../tests/integration/support/redis.rs"]
mod redis_server;

mod batches;

use std::sync::Arc;

use process::{Process, free_port, run};
use server::{JOBS, Postgres as Server};

use super::{Probe, Queue};
use crate::{
    config::{Connection, Keys},
    model::Cause,
    sources::{
        postgres::client::Postgres,
        queue::{AnyQueue, Depth, Kind},
        store::{Store, in_time},
    },
};

const DEPTH: Depth = Depth { count: 100, head: None, scan: 1, horizon: None };

fn store(url: &str) -> Arc<Postgres> {
    let Store::Postgres(store) = Store::new(&Connection::new(url).unwrap()) else { panic!("{url}") };
    store
}

fn queue(keys: &str) -> Box<dyn Queue> {
    let mut keys = Keys::new(Keys::normalize(keys.split("; ").map(|pair| pair.split_once('=').unwrap())));
    let Some((_, AnyQueue::Postgres(queue))) = Kind::parse(&mut keys) else { panic!("no Postgres kind") };
    queue
}

/// The places of the queues that have a job.
async fn with_jobs(store: &Postgres, queues: &[Box<dyn Queue>]) -> Vec<usize> {
    let mut probes = Vec::new();
    for queue in queues {
        probes.push(queue.probe(store).await.unwrap().unwrap());
    }
    let found = Probe::run(store, &probes.iter().collect::<Vec<_>>()).await.unwrap();
    (0..queues.len()).filter(|place| found[*place]).collect()
}

fn statements(server: &Server) -> usize {
    server.log().matches("statement: BEGIN READ ONLY").count()
}

#[tokio::test]
async fn two_thousand_probes_of_a_column_of_any_type_are_one_short_statement_on_the_partial_indexes() {
    let labels: Vec<_> = (0..2000).map(|number| format!("'{number}'")).collect();
    let server = Server::start(&format!(
        "CREATE TYPE lane AS ENUM ({}); CREATE TYPE status AS ENUM ('queued', 'running', 'done')",
        labels.join(",")
    ));
    let store = store(&server.url());
    for sql_type in ["text", "varchar", "lane", "int2", "numeric", "uuid"] {
        let name = |number: usize| if sql_type == "uuid" { format!("{number:032}") } else { number.to_string() };
        let table = format!("\"$1 {sql_type}\"");
        server.sql(&format!(
            "CREATE TABLE {table} (queue {sql_type}, state status, run_after timestamptz DEFAULT now());
             CREATE INDEX ON {table} (queue, run_after) WHERE state = 'queued';
             CREATE INDEX ON {table} (queue) WHERE state = 'running';
             INSERT INTO {table} VALUES ('{}', 'queued', now()), ('{}', 'running', now()), ('{}', 'queued', 'infinity');
             INSERT INTO {table} SELECT '{}', 'done' FROM generate_series(1, 5000); ANALYZE {table}",
            name(7),
            name(1999),
            name(8),
            name(9),
        ));
        let keys = |number| format!("kind=table; table=$1 {sql_type}; queueColumn=queue; queues={}", name(number));
        let mut queues: Vec<_> = (0..2000).map(|number| queue(&keys(number))).collect();
        queues.push(queue(&format!("{},{}", keys(3), name(7))));
        queues.push(queue(&format!("{}; readyStates=done", keys(9))));
        let before = statements(&server);
        assert_eq!(with_jobs(&store, &queues[..2001]).await, [7, 1999, 2000], "{sql_type}");
        assert_eq!(statements(&server) - before, 2, "one for the layout");
        assert_eq!(server.log().matches(&format!("FROM public.{table}")).count(), 3);
        server.disconnect();
        let scans =
            format!("SELECT seq_tup_read, idx_scan > 4000 FROM pg_stat_user_tables WHERE relid = '{table}'::regclass");
        assert_eq!(server.sql(&scans), "0|t", "{sql_type}");
        assert_eq!(with_jobs(&store, &queues[1998..]).await, [1, 2, 3], "{sql_type}");
        assert_eq!(with_jobs(&store, &queues[7..8]).await, [0], "{sql_type}");
    }
}

#[tokio::test]
async fn probes_that_share_nothing_are_answered_in_order_however_many() {
    let server = Server::start(&format!(
        "{JOBS} ALTER TABLE jobs ADD urgent bool; INSERT INTO jobs (state, urgent) VALUES ('599', true), ('queued', false)"
    ));
    let store = store(&server.url());
    let mut queues: Vec<_> = (0..600).map(|state| queue(&format!("kind=table; readyStates={state}"))).collect();
    queues.extend([true, false].map(|flag| queue(&format!("kind=table; queueColumn=urgent; queues={flag}"))));
    assert_eq!(with_jobs(&store, &queues).await, [599, 601]);
    assert_eq!(queues[0].probe(&store).await.unwrap().unwrap().relations(), ["public.jobs"]);
    assert!(with_jobs(&store, &[]).await.is_empty());
}

#[tokio::test]
async fn a_layout_is_shared_outlasts_other_failures_and_follows_a_migration() {
    let server = Server::start(JOBS);
    server.fill(3, 0, 0);
    let (store, one, other) = (store(&server.url()), queue("kind=table"), queue("kind=table; runningStates=none"));
    let ready = async |queue: &dyn Queue| queue.read(&store, DEPTH).await.map(|reading| reading.ready as u32);
    assert_eq!(ready(&*one).await, Ok(3));
    server.sql("REVOKE ALL ON jobs FROM reader");
    assert_eq!(ready(&*one).await.unwrap_err().cause, Cause::Denied);
    server.sql("GRANT SELECT ON jobs TO reader");
    assert_eq!([ready(&*one).await, ready(&*other).await], [Ok(3), Ok(3)]);
    assert_eq!(statements(&server), 5, "one for the layout, and one for each reading");

    server.sql("CREATE SCHEMA reader; ALTER TABLE jobs SET SCHEMA reader");
    assert_eq!(ready(&*other).await, Ok(3));
}

#[tokio::test]
async fn each_failure_has_its_cause() {
    let server =
        Server::start(&format!("{JOBS} CREATE ROLE crowded LOGIN CONNECTION LIMIT 0 PASSWORD '{}'", Server::PASSWORD));
    let url = server.url();
    let mut holder = std::process::Command::new("psql");
    let _holder = Process::spawn(holder.args([&server.superuser_url(), "-c", "BEGIN; LOCK jobs; SELECT pg_sleep(60)"]));
    process::eventually("the lock is held", || {
        server.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
    });
    for (url, keys, cause) in [
        (url.replace(&server.port.to_string(), &free_port().to_string()), "kind=table", Cause::Unreachable),
        (url.replace(Server::PASSWORD, "wrong"), "kind=table", Cause::Denied),
        (url.replace("reader", "crowded"), "kind=table", Cause::Overloaded),
        (format!("{url}x"), "kind=table", Cause::Mismatch),
        (url.clone(), "query=SELECT count(*) FROM pg_authid", Cause::Denied),
        (url.clone(), "kind=table", Cause::Locked),
        (url.clone(), "query=SELECT 1 FROM pg_sleep(60)", Cause::Timeout),
        (url.clone(), "query=SELECT length(repeat('xx', 2000000000))", Cause::TooLarge),
        (url.clone(), "query=SELECT 'many'", Cause::Mismatch),
        (url.clone(), "kind=table; table=nowhere", Cause::Mismatch),
        (url.clone(), "kind=pgmq; queues=q", Cause::Mismatch),
    ] {
        let error = in_time(queue(keys).read(&store(&url), DEPTH)).await.unwrap_err();
        assert_eq!(error.cause, cause, "{keys}: {error}");
    }
}
