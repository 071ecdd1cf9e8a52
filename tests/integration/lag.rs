//! A standby or a replica that has fallen behind gives no fresh reading.

use std::{thread::sleep, time::Duration};

use tonic::Code;

use crate::support::{JOBS, Postgres, Proxy, Redis, Scaler, assert_mentions, eventually, explain, explain_error};

/// A primary and its standby, with the URL of the released role on the standby.
fn pair() -> (Postgres, Postgres, String) {
    let primary = Postgres::start(JOBS);
    primary.sql(include_str!("../../deploy/examples/postgres-role.sql"));
    primary.sql(&format!("ALTER ROLE jobweir PASSWORD '{}'", Postgres::PASSWORD));
    let standby = primary.standby();
    standby.process().wait_for("started streaming");
    let url = standby.url().replace("reader", "jobweir");
    (primary, standby, url)
}

/// `fall_behind` leaves 3 jobs on the primary alone, until `catch_up`.
fn assert_stale_then_unavailable(url: &str, keys: &str, why: &str, fall_behind: impl Fn(), catch_up: impl Fn()) {
    let config = format!("workloads: {{w: {{{}, maxStaleSeconds: 600}}}}", keys.replace('=', ": "));
    let scaler = Scaler::with_flags(&config, &["--connection", url, "--reuse-millis=0"]);
    let brief = format!("{keys}; maxStaleSeconds=2");
    assert_eq!([scaler.metric("workload=w").unwrap(), scaler.metric(&brief).unwrap()], [0, 0]);
    fall_behind();
    eventually("it is unavailable", || scaler.metric(&brief).is_err());
    let refusal = scaler.metric(&brief).unwrap_err();
    assert_eq!(refusal.code(), Code::Unavailable);
    assert_mentions(refusal.message(), &[why]);
    let decision = scaler.json("/v1/workloads/w");
    assert_eq!(decision["stale"], true);
    assert_mentions(&decision["warnings"], &[" s old", why]);
    assert_mentions(explain_error(url, keys), &[why]);

    let mut stream = scaler.stream(keys).unwrap();
    assert_eq!(scaler.next_within(&mut stream, Duration::from_secs(2)), None);
    catch_up();
    scaler.expect(&mut stream, true);
    assert_eq!(scaler.metric(&brief).unwrap(), 3);
}

#[test]
fn a_paused_standby_is_stale() {
    let (primary, standby, url) = pair();
    let pause = || {
        standby.sql("SELECT pg_wal_replay_pause()");
        eventually("it has paused", || standby.sql("SELECT pg_get_wal_replay_pause_state()") == "paused");
        primary.fill(3, 0, 0);
    };
    let resume = || drop(standby.sql("SELECT pg_wal_replay_resume()"));
    assert_stale_then_unavailable(&url, "kind=table", "replay paused", pause, resume);
}

fn set(server: &Postgres, setting: &str) {
    server.sql(&format!("ALTER SYSTEM SET {setting}; SELECT pg_reload_conf()"));
}

#[test]
fn a_standby_that_is_far_behind_is_stale() {
    let (primary, standby, url) = pair();
    let delay = || {
        set(&standby, "recovery_min_apply_delay = '1h'");
        standby.process().wait_for("\"recovery_min_apply_delay\" changed");
        primary.fill(3, 0, 0);
    };
    let hurry = || set(&standby, "recovery_min_apply_delay = 0");
    assert_stale_then_unavailable(&url, "kind=table", "behind its primary", delay, hurry);
}

#[test]
fn a_standby_that_is_cut_off_is_stale() {
    let (primary, standby, url) = pair();
    let cut = || {
        set(&standby, "primary_conninfo = ''");
        eventually("it is cut off", || standby.sql("SELECT count(*) FROM pg_stat_wal_receiver") == "0");
        primary.fill(3, 0, 0);
        assert_mentions(explain_error(&url, "kind=sql; query=SELECT 0"), &["cut off"]);
    };
    let mend = || set(&standby, &format!("primary_conninfo = '{}'", primary.superuser_url()));
    assert_stale_then_unavailable(&url, "kind=table", "cut off", cut, mend);
}

#[test]
fn a_standby_of_a_quiet_primary_is_fresh_in_one_round_trip_and_one_that_will_not_tell_is_not_read() {
    let (primary, standby, url) = pair();
    primary.fill(3, 0, 0);
    sleep(Duration::from_secs(6));
    let proxy = Proxy::delayed(standby.port, Duration::from_millis(20));
    let scaler = Scaler::start(&["--connection", &proxy.url(&url), "--reuse-millis=0"]);
    let read = || assert_eq!(scaler.metric("kind=table; maxStaleSeconds=0").unwrap(), 3);
    read();
    assert_eq!(proxy.round_trips(read), 1);

    primary.sql("REVOKE SELECT ON pg_stat_wal_receiver FROM PUBLIC");
    let refusal = || scaler.metric("kind=table; maxStaleSeconds=0").err().map(|status| status.to_string());
    eventually("it fails", || refusal().is_some_and(|why| why.contains("does not tell its lag")));
}

#[test]
fn a_replica_whose_link_is_down_is_stale_and_one_that_may_not_be_asked_is_not_read() {
    let primary = Redis::launch("redis-server", "--repl-diskless-sync-delay 0");
    let replica = Redis::launch("redis-server", &format!("--replicaof 127.0.0.1 {}", primary.port));
    let link = |state| eventually(state, || replica.send("INFO replication").contains(state));
    link("master_link_status:up");
    let url = replica.released_url();

    let cut = || {
        primary.send("ACL SETUSER default -psync -sync\nCLIENT KILL TYPE replica\nRPUSH mail 1 2 3");
        link("master_link_status:down");
    };
    let mend = || drop(primary.send("ACL SETUSER default +@all"));
    assert_stale_then_unavailable(&url, "listName=mail", "cut off", cut, mend);

    replica.send("ACL SETUSER jobweir -info");
    assert_mentions(explain_error(&url, "listName=mail"), &["is a replica", "+info"]);
    let url = primary.released_url();
    primary.send("ACL SETUSER jobweir -info");
    assert_eq!(explain(&url, "listName=mail")["backlog"], 3);
}
