//! Kind `procrastinate`, against the library.

use serde_json::json;

use crate::{
    postgres_stores::warm,
    support::{
        Postgres, Process, assert_due_soon, assert_has, assert_mentions, eventually, explain, explain_error, libraries,
        run,
    },
};

#[test]
fn jobs_and_locks_are_followed_from_the_queue_to_a_killed_worker() {
    let postgres = Postgres::start("");
    let driver = |step: &str| {
        let mut command = libraries::python("procrastinate_driver.py");
        command.args([step, &postgres.superuser_url()]);
        command
    };
    let read = |keys| explain(&postgres.url(), &format!("kind=procrastinate; {keys}"));
    assert_mentions(explain_error(&postgres.url(), "kind=procrastinate"), &["procrastinate_jobs", "schema"]);
    run(&mut driver("install"), "");
    run(&mut driver("fill"), "");
    let decision = read("queues=default");
    assert_has(&decision, json!({"reading": {"ready": 5, "deferred": 7, "running": 0}, "warnings": []}));
    assert_due_soon(&postgres.url(), "kind=procrastinate", [4, 7]);
    assert!(decision["reading"]["oldestReadySeconds"].is_number());
    assert_has(&read("schema=public; queues=default,other")["reading"], json!({"ready": 6, "deferred": 7}));
    assert_has(&read("countLimit=4")["reading"], json!({"ready": 4, "deferred": null, "saturated": true}));
    assert_mentions(&read("queues=mail")["warnings"], &["`mail` does not exist", "`default`, `other`"]);

    let worker = Process::spawn(&mut driver("work"));
    worker.wait_for("started 2");
    assert_has(&read("")["reading"], json!({"ready": 3, "deferred": 7, "running": 2}));
    worker.signal("KILL");
    eventually("the worker is missed", || read("stalledSeconds=1")["reading"]["running"] == 0);
    let decision = read("stalledSeconds=1");
    assert_has(&decision["reading"], json!({"ready": 5, "deferred": 7}));
    assert_mentions(&decision["warnings"], &["get_stalled_jobs"]);

    postgres.sql(
        "DELETE FROM procrastinate_jobs;
         INSERT INTO procrastinate_jobs (queue_name, task_name, status) VALUES ('default', 'hang', 'succeeded');
         INSERT INTO procrastinate_jobs (queue_name, task_name, scheduled_at)
           SELECT 'mail', 'hang', CASE WHEN n <= 50000 THEN now() + '1 day' END FROM generate_series(1, 50005) n",
    );
    assert_has(&read(""), json!({"backlog": 0}));
    assert_mentions(&read("")["warnings"], &["`mail`", "set queues"]);
    let reading = json!({"ready": 5, "bounds": {"ready": "exact", "deferred": "atLeast"}});
    assert_has(&read("queues=mail"), json!({"reading": reading, "warnings": []}));
    warm(&postgres, "kind=procrastinate; queues=mail", 5);

    postgres.sql("DROP TABLE procrastinate_workers CASCADE");
    assert_mentions(explain_error(&postgres.url(), "kind=procrastinate"), &["procrastinate_workers", "upgrade"]);
}
