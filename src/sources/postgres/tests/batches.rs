//! Many reads at once over one pool: what they share, what keeps them apart, and what each is charged.

use std::{process::Command, time::Duration};

use futures_util::future::join_all;
use proptest::{
    collection::vec,
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use tokio::time::{Instant, sleep};

use super::{DEPTH, JOBS, Process, Server, process::eventually, proxy::Proxy, queue, statements, store};
use crate::{
    model::{Cause, ReadError},
    sources::{
        postgres::client::{Bind, Postgres, Statement},
        store::{Budget, Urgency},
    },
};

const FAR: Duration = Duration::from_millis(20);

async fn ready(store: &Postgres, urgency: Urgency, keys: String) -> (Result<u32, Cause>, Duration) {
    let budget = Budget::start(urgency);
    let reading = budget.limit(queue(&keys).read(&store.within(&budget), DEPTH)).await;
    (reading.map(|reading| reading.ready as u32).map_err(|error| error.cause), budget.spent())
}

fn lock(server: &Server, table: &str, seconds: f64) -> Process {
    let sql = format!("BEGIN; LOCK {table}; SELECT pg_sleep({seconds})");
    let holder = Process::spawn(Command::new("psql").args(["-X", "-c", &sql, &server.superuser_url()]));
    eventually("it is locked", || {
        server.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
    });
    holder
}

#[tokio::test]
async fn any_text_comes_back_as_it_was_sent() {
    let server = Server::start("");
    let texts = vec(r#"('|\\|\$1|\$\$|"|;|--|/\*|\\x27|\\u0027|E'|\n|[^\x00]){0,12}"#, 300);
    let texts = texts.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    for setting in ["on", "off"] {
        server.sql(&format!(
            "ALTER ROLE reader SET standard_conforming_strings = {setting}; ALTER ROLE reader SET backslash_quote = {setting}"
        ));
        let store = &store(&server.url());
        let echo = async |text: &String| {
            let mut values = Statement::default();
            let places = [values.text(text), values.bind(Bind::Label(text.clone())), values.texts(&[text, text])];
            let sql = format!("SELECT json_build_array({})::text", places.join(", "));
            store.row::<(String, String, [String; 2])>(&values.with_sql(sql)).await
        };
        for (text, echoed) in texts.iter().zip(join_all(texts.iter().map(echo)).await) {
            assert_eq!(echoed, Ok((text.clone(), text.clone(), [text.clone(), text.clone()])));
        }
        assert_eq!(echo(&"a\0b".to_owned()).await.unwrap_err().cause, Cause::Mismatch);
    }
}

#[tokio::test]
async fn a_statement_that_fails_takes_no_other_with_it() {
    let server = Server::start("CREATE SEQUENCE counter; GRANT ALL ON counter TO reader");
    let store = &store(&server.url());
    let run = async |number: u32| -> Result<u32, ReadError> {
        let value = match number {
            10 => "1 / 0".to_owned(),
            20 => "(not parsed".to_owned(),
            30 => "nextval('counter')".to_owned(),
            40 => "(SELECT 40 FROM pg_sleep(0.3))".to_owned(),
            _ => number.to_string(),
        };
        store.row(&Statement::default().with_sql(format!("SELECT ({value})::text"))).await
    };
    for numbers in [(0..20).collect::<Vec<_>>(), (15..25).collect(), (25..50).collect()] {
        for (number, outcome) in numbers.iter().zip(join_all(numbers.iter().copied().map(run)).await) {
            assert_eq!(outcome.ok(), (![10, 20, 30].contains(number)).then_some(*number));
        }
    }
    assert_eq!(server.connections("state <> 'idle'"), 0);
}

#[tokio::test]
async fn two_thousand_readings_share_their_round_trips() {
    let server = Server::start(&format!(
        "{JOBS} ALTER TABLE jobs ADD queue text; CREATE INDEX ON jobs (queue, state, run_after);
         INSERT INTO jobs (state, queue) SELECT 'queued', n FROM generate_series(0, 1999) n, generate_series(1, n % 3)"
    ));
    let proxy = Proxy::delayed(server.port, FAR);
    let (store, began) = (store(&proxy.url(&server.url())), Instant::now());
    let mut work = Duration::ZERO;
    for numbers in (0..2000).collect::<Vec<_>>().chunks(500) {
        let read = |number| ready(&store, Urgency::Call, format!("kind=table; queueColumn=queue; queues={number}"));
        for (number, (jobs, cost)) in numbers.iter().zip(join_all(numbers.iter().map(read)).await) {
            assert_eq!(jobs, Ok(number % 3));
            work += cost;
        }
    }
    println!("{:?} in all, {work:?} on the server, {} transactions", began.elapsed(), statements(&server));
    assert!(statements(&server) < 400, "{}", statements(&server));
}

#[tokio::test]
async fn a_read_is_charged_the_servers_work_alone() {
    let server = Server::start(&format!("{JOBS} CREATE VIEW slow AS SELECT jobs.* FROM jobs, pg_sleep(60)"));
    server.fill(1, 0, 0);
    let proxy = Proxy::delayed(server.port, Duration::from_millis(200));
    let store = store(&proxy.url(&server.url()));
    let read = async |keys: &str| ready(&store, Urgency::Call, keys.to_owned()).await;
    let (jobs, cost) = read("kind=table").await;
    assert!(jobs == Ok(1) && !cost.is_zero() && cost < Duration::from_millis(400), "{jobs:?} {cost:?}");
    let (jobs, cost) = read("query=SELECT 1 FROM pg_sleep(0.3)").await;
    assert!(jobs == Ok(1) && (300..600).contains(&cost.as_millis()), "{jobs:?} {cost:?}");
    let (jobs, cost) = read("kind=table; table=slow").await;
    assert!(jobs == Err(Cause::Timeout) && cost > Duration::from_secs(2), "{jobs:?} {cost:?}");
    let _holder = lock(&server, "jobs", 60.0);
    let (jobs, cost) = read("kind=table").await;
    assert!(jobs == Err(Cause::Locked) && cost < Duration::from_millis(400), "{jobs:?} {cost:?}");
}

#[tokio::test]
async fn a_call_is_answered_beside_hundreds_of_locked_or_slow_reads() {
    let server = Server::start(&format!(
        "{JOBS} CREATE TABLE locked (LIKE jobs); CREATE VIEW slow AS SELECT 'x' state, now() run_after FROM pg_sleep(60) OFFSET 0"
    ));
    server.fill(9, 0, 0);
    let _holder = lock(&server, "locked", 600.0);
    let proxy = Proxy::delayed(server.port, FAR);
    let store = &store(&proxy.url(&server.url()));
    for (urgency, keys, cause) in [
        (Urgency::Call, "kind=table; table=locked; readyStates=s#", Some(Cause::Locked)),
        (Urgency::Call, "kind=table; table=slow; readyStates=x,s#", Some(Cause::Timeout)),
        (Urgency::Background, "query=SELECT # FROM pg_sleep(0.1)", None),
    ] {
        let troubled = join_all((0..400).map(|number| ready(store, urgency, keys.replace('#', &number.to_string()))));
        let neighbour = async {
            for _ in 0..5 {
                sleep(Duration::from_millis(100)).await;
                let began = Instant::now();
                assert_eq!(ready(store, Urgency::Call, "kind=table".to_owned()).await.0, Ok(9), "{keys}");
                println!("{keys}: {:?}", began.elapsed());
            }
        };
        let (outcomes, ()) = tokio::join!(troubled, neighbour);
        let other = outcomes.iter().find(|(outcome, _)| cause.is_some_and(|cause| *outcome != Err(cause)));
        assert_eq!(other, None, "{keys}");
    }
}

#[tokio::test]
async fn the_advice_gives_the_index_and_then_the_table_to_vacuum() {
    let server = Server::start(
        "CREATE TABLE jobs (state text, run_after timestamptz) WITH (autovacuum_enabled = off);
         INSERT INTO jobs SELECT 'queued', now() FROM generate_series(1, 20000)",
    );
    let (store, table) = (store(&server.url()), queue("kind=table"));
    let advice = async || crate::sources::postgres::index_advice(&*table, &store, DEPTH).await.unwrap();
    server.sql(advice().await.unwrap().split_once(": ").unwrap().1);
    assert_eq!(advice().await, None);
    server.sql("DELETE FROM jobs");
    eventually("they are counted", || server.sql("SELECT pg_stat_get_dead_tuples('jobs'::regclass)") == "20000");
    assert!(advice().await.unwrap().contains("VACUUM public.jobs"));
}

/// Together their replies are twice what one reply may be.
#[tokio::test]
async fn two_thousand_batches_at_once_pass_on_one_redis_client() {
    let server = super::redis_server::Redis::start();
    server.send("SETRANGE value 16383 x");
    let proxy = Proxy::delayed(server.port, FAR);
    let connection = crate::config::Connection::new(&proxy.url(&server.url())).unwrap();
    let crate::sources::store::Store::Redis(store) = crate::sources::store::Store::new(&connection) else {
        panic!("not Redis")
    };
    let get = async || {
        let budget = Budget::start(Urgency::Call);
        let value = store.within(&budget).one::<String>(redis::cmd("GET").arg("value")).await;
        (value.map(|value| value.len()), budget.spent())
    };
    let reads: futures_util::stream::FuturesUnordered<_> = (0..2000).map(|_| get()).collect();
    for (length, cost) in futures_util::StreamExt::collect::<Vec<_>>(reads).await {
        assert_eq!(length, Ok(16384));
        assert!(!cost.is_zero());
    }
}
