//! Quotas that follow a rate limiter, against the limiters' own libraries and under the released ACL.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{Proxy, Redis, Scaler, assert_has, assert_mentions, eventually, jobweir, libraries, run};

/// One way to use a library: its driver's name for it, jobweir's `limiter`, and the key at 10 an hour.
#[derive(Clone, Copy)]
struct Limiter {
    strategy: &'static str,
    name: &'static str,
    key: &'static str,
}

const FIXED: Limiter = Limiter { strategy: "fixed-window", name: "limits", key: "LIMITS:LIMITER/api/10/1/hour" };
const MOVING: Limiter = Limiter { strategy: "moving-window", ..FIXED };
const SLIDING: Limiter = Limiter { strategy: "sliding-window-counter", ..FIXED };
const BRACED: Limiter = Limiter { key: "LIMITS:{LIMITER/api/10/1/hour}", ..SLIDING };
const BUCKET: Limiter = Limiter { strategy: "bucket", name: "pyrate-limiter", key: "api" };
const GCRA: Limiter = Limiter { strategy: "gcra", ..BUCKET };
const FLEXIBLE: Limiter = Limiter { strategy: "flexible", name: "rate-limiter-flexible", key: "rlflx:api" };
const BOTTLENECK: Limiter = Limiter { strategy: "bottleneck", name: "bottleneck", key: "b_api_settings" };

impl Limiter {
    /// Takes the limit, the window's seconds and the driver's steps, and gives what the library then reports.
    fn drive(self, redis: &Redis, arguments: &str) -> Value {
        let driver = match self.name {
            "limits" | "pyrate-limiter" => libraries::python_with_limiters("limiter_driver.py"),
            _ => libraries::node("limiter_driver.mjs"),
        };
        let mut driver = redis.driven_by(driver, &format!("{} {arguments}", self.strategy));
        serde_json::from_str(&run(&mut driver, "")).unwrap()
    }

    fn live(self) -> Value {
        let mut live = json!({"limiter": self.name, "key": self.key});
        if self.strategy == "bucket" {
            live["window"] = "sliding".into();
        }
        live
    }
}

fn redis_with_jobs() -> Redis {
    let redis = Redis::start();
    redis.send(&format!("RPUSH jobs{}", " job".repeat(1000)));
    redis
}

fn config(url: &str, rate: &str, live: &Value) -> String {
    json!({
        "connections": {"default": {"url": url}},
        "quotas": {"api": {"rate": rate, "live": live}},
        "workloads": {"w": {"listName": "jobs", "targetPerWorker": 1, "jobSeconds": 60, "headroom": 1, "quotas": "api"}},
    })
    .to_string()
}

fn follow(url: &str, rate: &str, live: &Value) -> impl Fn() -> Value + use<> {
    let scaler = Scaler::start(&["--config-yaml", &config(url, rate, live), "--reuse-millis=0"]);
    move || scaler.json("/v1/workloads/w")
}

#[track_caller]
fn assert_remaining(decision: &Value, units: u32) {
    assert_eq!(decision["live"].as_array().unwrap().len(), 1, "{decision}");
    assert_eq!(decision["live"][0]["quota"], "api");
    // GCRA gives units back continuously.
    assert_eq!(decision["live"][0]["remaining"].as_f64().map(f64::floor), Some(units.into()), "{decision}");
}

/// At 10 an hour, so that nothing is given back while the test runs.
fn agrees_with_its_library(limiter: Limiter, redis: &Redis, url: &str) {
    let decide = follow(url, "10/hour", &limiter.live());
    assert_remaining(&decide(), 10);
    for (steps, remaining) in [("", 10), ("1 2 1", 6)] {
        assert_eq!(limiter.drive(redis, format!("10 3600 {steps}").trim())["remaining"], remaining);
        let decision = decide();
        assert_remaining(&decision, remaining);
        assert_eq!(decision["live"][0]["throttledSeconds"], Value::Null);
        // The rate keeps a sixth of a worker busy, and each unit that remains one more.
        assert_has(&decision, json!({"desiredWorkers": remaining + 1, "warnings": []}));
    }

    let began = Instant::now();
    // Counters count a refused call too. Bottleneck would queue it.
    let own = limiter.drive(redis, if limiter.name == "bottleneck" { "10 3600 6" } else { "10 3600 6 1" });
    let spent = decide();
    assert_eq!(own["remaining"], 0);
    assert_remaining(&spent, 0);
    let apart = own["waitSeconds"].as_f64().unwrap() - spent["live"][0]["throttledSeconds"].as_f64().unwrap();
    assert!(apart.abs() <= 1.0 + began.elapsed().as_secs_f64(), "{own} against {spent}");
    assert_has(&spent, json!({"desiredWorkers": 0, "limitedBy": {"kind": "throttled", "name": "api"}, "warnings": []}));
}

fn agrees_nearby(limiter: Limiter) {
    let redis = redis_with_jobs();
    agrees_with_its_library(limiter, &redis, &redis.released_url());
}

#[test]
fn a_fixed_window_of_limits_is_followed() {
    agrees_nearby(FIXED);
}

#[test]
fn a_moving_window_of_limits_is_followed_20_ms_away() {
    let redis = redis_with_jobs();
    let proxy = Proxy::delayed(redis.port, Duration::from_millis(20));
    agrees_with_its_library(MOVING, &redis, &proxy.url(&redis.released_url()));
}

#[test]
fn a_sliding_window_of_limits_is_followed_with_or_without_its_braces() {
    agrees_nearby(SLIDING);
    agrees_nearby(BRACED);
}

#[test]
fn a_bucket_of_pyrate_limiter_is_followed() {
    agrees_nearby(BUCKET);
}

#[test]
fn the_gcra_of_pyrate_limiter_is_followed() {
    agrees_nearby(GCRA);
}

#[test]
fn rate_limiter_flexible_is_followed() {
    agrees_nearby(FLEXIBLE);
}

#[test]
fn bottleneck_is_followed() {
    agrees_nearby(BOTTLENECK);
}

#[test]
fn units_come_back_while_no_worker_calls_the_limiter() {
    for limiter in [Limiter { key: "LIMITS:LIMITER/api/10/1/second", ..MOVING }, BUCKET, GCRA, BOTTLENECK] {
        let redis = redis_with_jobs();
        limiter.drive(&redis, "10 1 8");
        // Or the key's expiry alone would pass the test.
        assert_mentions(redis.send(&format!("PERSIST {0}\nEXISTS {0}", limiter.key)), &["1"]);
        let decide = follow(&redis.released_url(), "10/s", &limiter.live());
        sleep(Duration::from_millis(1100));
        assert_remaining(&decide(), 10);
    }
}

#[test]
fn a_sliding_window_weighs_the_one_before_it() {
    let redis = redis_with_jobs();
    let limiter = Limiter { key: "LIMITS:LIMITER/api/100/1/hour", ..SLIDING };
    let decide = follow(&redis.released_url(), "100/hour", &limiter.live());
    limiter.drive(&redis, "100 3600 80");
    // As if 80 minutes had passed: two thirds of the 80 still count. The library moves the key on its next call.
    redis.send("EXPIRE LIMITS:{LIMITER/api/100/1/hour} 2420");
    let unmoved = decide();
    assert_eq!(limiter.drive(&redis, "100 3600")["remaining"], 47);
    assert_remaining(&unmoved, 47);
    assert_eq!(limiter.drive(&redis, "100 3600 7")["remaining"], 40);
    assert_remaining(&decide(), 40);
}

#[test]
fn a_moving_window_of_100_000_entries_is_searched_rather_than_read() {
    let redis = redis_with_jobs();
    let limiter = Limiter { key: "LIMITS:LIMITER/api/100000/1/hour", ..MOVING };
    let key = limiter.key;
    // The library writes 70,000. Behind them go 30,000 in its format, from two hours ago.
    limiter.drive(&redis, &format!("100000 3600{}", " 5000".repeat(14)));
    let length = redis.eval(&format!(
        "local old = redis.call('LINDEX', '{key}', 0) - 7200 \
         for i = 1, 30000 do redis.call('RPUSH', '{key}', old - i / 1000) end return redis.call('LLEN', '{key}')"
    ));
    assert_eq!(length, 100_000);
    assert_eq!(limiter.drive(&redis, "100000 3600")["remaining"], 30_000);

    let proxy = Proxy::delayed(redis.port, Duration::from_millis(20));
    let decide = follow(&proxy.url(&redis.released_url()), "100000/hour", &limiter.live());
    assert_remaining(&decide(), 30_000);
    let before = proxy.bytes_from_server();
    assert_remaining(&decide(), 30_000);
    let bytes = proxy.bytes_from_server() - before;
    assert!(bytes < 20_000, "{bytes} bytes");
}

#[test]
fn a_stored_limit_that_differs_from_the_rate_is_a_warning() {
    for limiter in [FIXED, BOTTLENECK] {
        let redis = redis_with_jobs();
        limiter.drive(&redis, "10 3600 4");
        let decision = follow(&redis.released_url(), "50/hour", &limiter.live())();
        assert_mentions(&decision["warnings"], &["differs"]);
        assert_remaining(&decision, 6);
    }
}

#[test]
fn explain_shows_the_live_values() {
    let redis = redis_with_jobs();
    let config = config(&redis.released_url(), "100/hour", &FLEXIBLE.live());
    let explain = || run(&mut jobweir(&["explain", "--config-yaml", &config, "--workload", "w"]), "");
    FLEXIBLE.drive(&redis, "100 3600 27");
    assert_mentions(explain(), &["api", "73"]);
    FLEXIBLE.drive(&redis, "100 3600 73");
    assert_mentions(explain(), &["api", "throttled"]);
}

fn discovered(redis: &Redis) -> Value {
    let found = run(&mut jobweir(&["discover", "--json", "--connection", &redis.released_url()]), "");
    serde_json::from_str::<Value>(&found).unwrap()["limiters"].take()
}

#[test]
fn discover_lists_each_limiter_once_with_a_key_that_can_be_followed() {
    for limiter in [FIXED, MOVING, SLIDING, BUCKET, GCRA, FLEXIBLE, BOTTLENECK] {
        let redis = redis_with_jobs();
        limiter.drive(&redis, "10 3600 4");
        let found = discovered(&redis);
        assert_eq!(found.as_array().unwrap().len(), 1, "{}: {found}", limiter.strategy);
        assert_eq!(found[0]["limiter"], limiter.name);
        let live = json!({"limiter": limiter.name, "key": found[0]["key"]});
        assert_remaining(&follow(&redis.released_url(), "10/hour", &live)(), 6);
    }
}

#[test]
fn discover_invents_no_limiter() {
    let redis = redis_with_jobs();
    redis.send(&format!(
        "SET visits 5 EX 60\nSET LIMITS:plan gold\nRPUSH LIMITER/notes a\nHSET b_user_settings theme dark\n\
         HSET profile tattoo 1\nZADD scores 10 ann\nZADD seen {}000 user:1\nSADD rlflx:admins ann",
        redis.now()
    ));
    assert_eq!(discovered(&redis), json!([]));
}

#[test]
fn used_key_counts_down_from_the_rate_and_throttles_for_its_ttl() {
    let redis = redis_with_jobs();
    let decide = follow(&redis.released_url(), "10/hour", &json!({"usedKey": "calls"}));
    assert_remaining(&decide(), 10);
    redis.send("SET calls 4 EX 900");
    assert_remaining(&decide(), 6);
    assert_has(&decide(), json!({"desiredWorkers": 7, "warnings": []}));
    redis.send("INCRBY calls 9");
    let spent = decide();
    assert_remaining(&spent, 0);
    assert!((800.0..=901.0).contains(&spent["live"][0]["throttledSeconds"].as_f64().unwrap()), "{spent}");
    assert_has(&spent, json!({"desiredWorkers": 0, "limitedBy": {"kind": "throttled", "name": "api"}}));
}

#[test]
fn remaining_key_on_a_counter_that_rises_points_to_used_key() {
    let redis = redis_with_jobs();
    let decide = follow(&redis.released_url(), "10/hour", &json!({"remainingKey": "calls"}));
    redis.send("SET calls 5 EX 600");
    assert_has(&decide(), json!({"warnings": []}));
    eventually("a warning names usedKey", || {
        redis.send("INCR calls");
        decide()["warnings"].to_string().contains("usedKey")
    });
    assert_has(&decide(), json!({"desiredWorkers": 1}));
}

#[test]
fn remaining_key_may_be_refilled_and_may_rise_by_a_late_write() {
    let redis = redis_with_jobs();
    let decide = follow(&redis.released_url(), "10/hour", &json!({"remainingKey": "left"}));
    for (command, units) in [("SET left 5 EX 600", 5), ("SET left 9 EX 3600", 9), ("DECR left", 8), ("INCR left", 9)] {
        redis.send(command);
        let decision = decide();
        assert_remaining(&decision, units);
        assert_has(&decision, json!({"warnings": []}));
    }
}

#[test]
fn remaining_key_on_a_limiter_names_the_key_and_the_limiter() {
    for limiter in [FIXED, MOVING, BRACED, BUCKET, GCRA, FLEXIBLE, BOTTLENECK] {
        let redis = redis_with_jobs();
        limiter.drive(&redis, "10 3600 5");
        let decision = follow(&redis.released_url(), "10/hour", &json!({"remainingKey": limiter.key}))();
        assert_mentions(&decision["warnings"], &[&format!("`{}`", limiter.key), "limiter", limiter.name]);
        assert!(!decision["warnings"].to_string().contains("WRONGTYPE"), "{decision}");
    }
}

#[test]
fn a_fixed_window_of_pyrate_limiter_resets_on_the_clock() {
    let (redis, fixed) = (redis_with_jobs(), Limiter { strategy: "fixed-bucket", ..BUCKET });
    let told = json!({"limiter": "pyrate-limiter", "key": "api", "window": "fixed"});
    let [either, told] = [fixed.live(), told].map(|live| follow(&redis.url(), "10/20s", &live));
    eventually("a window is half over", || (8..12).contains(&(redis.now() % 20)));
    fixed.drive(&redis, "10 20 10");
    let spent_in = redis.now() / 20;
    assert!(told()["live"][0]["throttledSeconds"].as_f64().is_some_and(|seconds| seconds <= 12.0));
    eventually("the next one has begun", || redis.now() / 20 > spent_in);
    assert_eq!(either()["live"][0]["throttledSeconds"], Value::Null);
    assert_remaining(&told(), 10);
}

#[test]
fn a_key_that_shows_no_use_while_jobs_run_is_no_unused_quota() {
    let redis = redis_with_jobs();
    let config = config(&redis.url(), "10/hour", &FLEXIBLE.live())
        .replace(r#""listName""#, r#""runningKeys":"busy","listName""#);
    let scaler = Scaler::start(&["--config-yaml", &config, "--reuse-millis=0"]);
    redis.send("RPUSH busy job");
    let decision = scaler.json("/v1/workloads/w");
    assert_has(&decision, json!({"desiredWorkers": 1}));
    assert_mentions(&decision["warnings"], &["rlflx:api", "shows no use"]);
}
