//! Kind `pgmq`, against the library.

use std::process::Command;

use serde_json::json;

use crate::{
    postgres_stores::warm,
    support::{
        Postgres, Process, assert_due_soon, assert_has, assert_mentions, explain, explain_error, libraries, run,
    },
};

fn driver(postgres: &Postgres, step: &str) -> Command {
    let mut command = libraries::python("pgmq_driver.py");
    command.args([step, &postgres.superuser_url()]);
    command
}

#[test]
fn messages_are_followed_from_the_queue_to_a_killed_reader() {
    let postgres = Postgres::start("");
    let read = |queues| explain(&postgres.url(), &format!("kind=pgmq; queues={queues}"));
    run(&mut driver(&postgres, "install"), "");
    run(&mut driver(&postgres, "fill"), "");
    assert_has(
        &read("Mail,mail,bench"),
        json!({"reading": {"ready": 6, "running": 0, "deferred": 10}, "warnings": []}),
    );

    let worker = Process::spawn(&mut driver(&postgres, "work"));
    worker.wait_for("started");
    worker.signal("KILL");
    assert_has(&read("Mail")["reading"], json!({"ready": 4, "running": 2, "deferred": 10}));
    assert_due_soon(&postgres.url(), "kind=pgmq; queues=mail", [0, 10]);
    // Ends the visibility timeout, rather than race a short one.
    postgres.sql("SELECT pgmq.set_vt('Mail', msg_id, 0) FROM pgmq.q_mail WHERE read_ct > 0");
    assert_has(&read("Mail")["reading"], json!({"ready": 6, "running": 0}));

    let decision = read("default");
    assert_has(&decision, json!({"backlog": 0}));
    assert_mentions(&decision["warnings"], &["`default` does not exist", "`mail`"]);
    postgres.sql("ALTER TABLE pgmq.q_mail DROP COLUMN read_ct");
    assert_mentions(explain_error(&postgres.url(), "kind=pgmq; queues=mail"), &["layout", "read_ct"]);
}

#[test]
fn a_group_offers_one_message_at_a_time() {
    let postgres = Postgres::start("");
    let read = || explain(&postgres.url(), "kind=pgmq; queues=bench; grouped=true");
    run(&mut driver(&postgres, "install"), "");
    run(&mut driver(&postgres, "fill-groups"), "");
    assert_has(&read()["reading"], json!({"ready": 3, "deferred": 4}));
    run(&mut driver(&postgres, "read-head"), "");
    assert_has(&read()["reading"], json!({"ready": 2, "running": 1, "deferred": 4}));
}

#[test]
fn a_group_waits_for_its_hidden_message_behind_any_number_of_others() {
    let postgres = Postgres::start("");
    run(&mut driver(&postgres, "install"), "");
    postgres.sql(
        r#"INSERT INTO pgmq.q_bench (vt) SELECT now() + '1 hour' FROM generate_series(1, 50000);
           INSERT INTO pgmq.q_bench (vt, headers) VALUES (now() + '1 day', '{"x-pgmq-group": "a"}'),
             (now(), '{"x-pgmq-group": "a"}'), (now(), '{"x-pgmq-group": "b"}')"#,
    );
    let reading = json!({"ready": 1, "bounds": {"ready": "exact", "deferred": "atLeast"}});
    assert_has(&explain(&postgres.url(), "kind=pgmq; queues=bench; grouped=true")["reading"], reading);
}

#[test]
fn a_queue_is_seen_as_soon_as_it_is_created_or_dropped() {
    let postgres = Postgres::start("");
    run(&mut driver(&postgres, "install"), "");
    let scaler = warm(&postgres, "kind=pgmq; queues=bench", 0);
    let keys = "kind=pgmq; queues=late; maxStaleSeconds=0";
    let mut stream = scaler.stream(keys).unwrap();
    scaler.expect(&mut stream, false);
    postgres.sql("SELECT pgmq.create('late'); SELECT pgmq.send('late', '{}')");
    scaler.expect(&mut stream, true);
    postgres.sql("SELECT pgmq.drop_queue('late')");
    assert_eq!(scaler.metric(keys).unwrap(), 0);
}
