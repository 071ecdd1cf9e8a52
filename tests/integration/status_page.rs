//! The status pages, as headless Chromium makes of them.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::MetadataExt,
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::support::{Postgres, Redis, Scaler, Showcase, assert_mentions, eventually, http, jobweir};

const HOSTILE: &str = "<img src=x onerror=alert(1)><script>document.title='owned'</script>";
const NAMES: &str = "[...document.querySelectorAll('.list tbody th a')].map(link => link.textContent)";

/// One tab of Chromium, driven through its debugging pipe.
struct Browser {
    chromium: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    _profile: TempDir,
}

impl Browser {
    fn open(scaler: &Scaler, path: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // The pipe is on descriptors 3 and 4.
        command.current_dir(&folder).args(["-c", r#"exec chromium "$@" 3<&0 4>&1 >/dev/null"#, "sh"]);
        command.args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run"]);
        command.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
        command.args(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=profile"]);
        // Chromium refuses to start as root without it.
        command.args((folder.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let mut chromium = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let answers = BufReader::new(chromium.stdout.take().unwrap());
        let mut browser = Self { chromium, answers, session: None, _profile: folder };
        let tab = browser.call("Target.createTarget", &json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", &json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        browser.go(&format!("location = {}", json!(format!("http://{}{path}", scaler.http))));
        browser
    }

    fn call(&mut self, method: &str, parameters: &Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.chromium.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        loop {
            let mut message = Vec::new();
            self.answers.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "Chromium has ended. Run the tests through scripts/test.");
            let mut answer: Value = serde_json::from_slice(&message).unwrap();
            if answer["id"] == 1 {
                return answer["result"].take();
            }
        }
    }

    fn run(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", &json!({"expression": script, "returnByValue": true}))["result"]["value"].take()
    }

    /// Runs a script that leads to another page, and waits for that.
    #[track_caller]
    fn go(&mut self, script: &str) {
        self.run(&format!("window.left = true; {script}"));
        eventually(script, || self.run("!window.left && document.readyState == 'complete'") == true);
    }

    #[track_caller]
    fn click(&mut self, text: &str) {
        self.go(&format!("[...document.links].find(link => link.textContent == {}).click()", json!(text)));
    }

    fn text(&mut self, selector: &str) -> String {
        let text = self.run(&format!("document.querySelector('{selector}').innerText"));
        text.as_str().unwrap_or_else(|| panic!("no {selector} in {}", self.html())).to_owned()
    }

    fn html(&mut self) -> String {
        self.run("document.body.outerHTML").as_str().unwrap().to_owned()
    }

    /// Users' text has made no element, and the page has asked no other server for anything.
    #[track_caller]
    fn assert_inert(&mut self) {
        let html = self.html();
        assert_eq!(html.matches("<script").count(), 1, "{html}");
        for unwanted in ["<img", "<i>", "http://", "https://", "url(", "hunter2"] {
            assert!(!html.contains(unwanted), "{unwanted} in {html}");
        }
        assert_eq!(self.run("performance.getEntriesByType('resource').every(each => each.name == location)"), true);
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes, which `wait` does first.
    fn drop(&mut self) {
        let _ = self.chromium.wait();
    }
}

fn call(scaler: &Scaler, name: &str, keys: &str) -> bool {
    let mut object = Scaler::object(keys);
    name.clone_into(&mut object.name);
    scaler.runtime.block_on(scaler.client.clone().is_active(object)).is_ok()
}

/// Idle workloads `w0000` and on, beside `others`.
fn many(redis: &Redis, count: usize, others: &str) -> Scaler {
    let idle: Vec<_> = (0..count).map(|index| format!("w{index:04}: {{listName: l}}")).collect();
    Scaler::with_flags(&format!("workloads: {{{}, {others}}}", idle.join(", ")), &["--connection", &redis.url()])
}

#[test]
fn what_needs_a_person_comes_first_with_its_cause_and_names_are_escaped() {
    let showcase = Showcase::start();
    let scaler = &showcase.scaler;
    assert!(call(scaler, HOSTILE, "connectionName=cache; stream=<i>slanted</i>; consumerGroup=pool"));
    eventually("the cause is known", || scaler.json("/v1/workloads/exports")["health"]["cause"] == "maxWorkers");

    let mut browser = Browser::open(scaler, "/");
    let names = browser.run(NAMES);
    assert_eq!(names.as_array().unwrap()[..3], ["broken", "exports", "tickets"]);
    assert_mentions(&names, &["mail", "reports", HOSTILE]);
    assert_mentions(browser.text("tbody.failed"), &["is a string"]);
    assert_mentions(browser.text("tbody.late"), &["late", "20 s of 5 s", " of 4 asked", "maxWorkers allows 4 workers"]);
    assert_eq!(browser.text("tbody.late .cause"), "maxWorkers");
    assert_mentions(browser.run("document.title"), &["of 6 need attention"]);
    browser.assert_inert();
    browser.click(&format!("team/{HOSTILE}"));
    browser.assert_inert();

    let policy = http::header(&scaler.get("/"), "Content-Security-Policy").unwrap().to_owned();
    assert_mentions(policy, &["default-src 'none'; script-src 'sha256-"]);
    assert_eq!(http::status(&scaler.send("POST /")), 405);
}

#[test]
fn the_latest_of_thirteen_is_first() {
    let postgres = Postgres::start("");
    let workload = |wait| format!("{{query: 'SELECT 9 ready, {wait} oldest_ready_seconds', targetWaitSeconds: 60}}");
    let waits = [1, 1, 1, 130, 1, 1, 1, 1, 1, 600, 1, 1, 1];
    let all: Vec<_> = waits.iter().zip('a'..).map(|(wait, name)| format!("{name}: {}", workload(wait))).collect();
    let scaler = Scaler::with_flags(&format!("workloads: {{{}}}", all.join(", ")), &["--connection", &postgres.url()]);
    eventually("all are read", || scaler.series("jobweir_readable") == Some(13.0));
    let page = scaler.get("/");
    let rows: Vec<_> = page.split("<tbody").skip(1).collect();
    assert_mentions(rows[0], &[">j</a>", ">late<", "has waited 10 min, against a target of 60 s"]);
    assert_mentions(rows[1], &[">d</a>", ">late<"]);
    assert_mentions(rows[2], &[">a</a>", ">ok<"]);
}

#[test]
fn two_hundred_get_a_row_each_with_counts_and_a_filter_and_a_renewal_keeps_the_readers_place() {
    let redis = Redis::start();
    let scaler = many(&redis, 199, "mail: {listName: mail}");
    eventually("all are read", || scaler.series("jobweir_readable") == Some(200.0));
    let mut browser = Browser::open(&scaler, "/");
    assert_eq!(browser.run(NAMES).as_array().unwrap().len(), 200);
    assert!(browser.run("document.body.scrollHeight").as_u64().unwrap() < 200 * 55);

    browser.run("window.same = true; document.querySelector('[type=search]').focus()");
    browser.call("Input.insertText", &json!({"text": "W012"}));
    let place = "[window.same, document.activeElement.value ?? document.activeElement.textContent, scrollY]";
    browser.run("scrollTo(0, 900)");
    redis.send("RPUSH mail a");
    eventually("the page is renewed", || browser.text("#states").contains("1 ok"));
    assert_eq!(browser.run(place), json!([true, "W012", 900]));
    browser.run("document.querySelector('[href$=w0030]').focus(); scrollTo(0, 800)");
    redis.send("RPUSH mail b");
    eventually("it is renewed again", || browser.text("tbody.ok td:nth-child(5)") == "2");
    assert_eq!(browser.run(place), json!([true, "w0030", 800]));

    browser.go("document.querySelector('button').click()");
    assert_eq!(browser.run(NAMES), json!((120..130).map(|index| format!("w0{index}")).collect::<Vec<_>>()));
    browser.click("Workloads");
    browser.click("1 ok");
    assert_eq!(browser.run(NAMES), json!(["mail"]));
    drop(scaler);
    eventually("the page says that it is old", || browser.run("document.getElementById('offline').hidden") == false);
}

#[test]
fn two_thousand_come_in_small_pages() {
    let redis = Redis::start();
    let scaler = many(&redis, 2000, "");
    eventually("all are read", || scaler.series("jobweir_readable") == Some(2000.0));
    let page = scaler.get("/");
    assert!(page.len() < 150_000 && page.matches("<tbody").count() == 250, "{} bytes", page.len());
    assert_mentions(page, &["<b>2000</b> in all", r#"href="?page=8""#]);
    for query in ["page=8", "page=99", "name=w1999&state=odd&page=x"] {
        assert_mentions(scaler.get(&format!("/?{query}")), &[">w1999</a>"]);
    }
    assert_mentions(scaler.get("/?name=%22%3E%3Ci%3E"), &["No workload matches", r#"value="&quot;&gt;&lt;i&gt;""#]);
}

#[test]
fn a_refused_trigger_and_a_refused_config_are_shown() {
    let (redis, file) = (Redis::start(), NamedTempFile::new().unwrap());
    fs::write(&file, "workloads: {w: {listName: l}}").unwrap();
    let scaler = Scaler::start(&["--connection", &redis.url(), "--config", file.path().to_str().unwrap()]);
    for _ in 0..2 {
        assert!(!call(&scaler, "typo", "listName=l; targetPerWroker=1; <i>=1"));
    }
    for path in ["/", "/?state=refused", "/workloads/team/typo"] {
        let page = scaler.get(path);
        assert_mentions(&page, &[" 200 ", "team/typo", ">refused<", "did you mean targetPerWorker?"]);
        assert!(!page.contains("<i>"));
    }
    assert!(!scaler.get("/workloads/w").contains("targetPerWorker?"));
    assert_eq!(scaler.events("trigger refused").len(), 1);

    fs::write(&file, "workloads: {w: {listName: l, maxWrokers: 1}}").unwrap();
    for path in ["/", "/workloads/w", "/workloads/team/typo", "/nowhere"] {
        eventually(path, || scaler.get(path).contains("did you mean maxWorkers?"));
    }
}

#[test]
fn a_workloads_page_has_its_health_its_graphs_and_its_plan() {
    let showcase = Showcase::start();
    let scaler = &showcase.scaler;
    for figure in ["<dt>job time</dt>", "<dt>replicas</dt>"] {
        eventually(figure, || scaler.get("/workloads/exports").contains(figure));
    }
    let mut browser = Browser::open(scaler, "/workloads/exports");
    assert_mentions(browser.text("#workload section"), &["late", "maxWorkers", "against a target of 5 s"]);
    let html = browser.html();
    let [wait, workers, backlog, plan] = html.split("<figure").skip(1).collect::<Vec<_>>()[..] else {
        panic!("{html}")
    };
    assert_mentions(wait, &[">p95 ", ">oldest job 20 s<", ">target 5 s<", r#"<path class="target" d="M"#]);
    assert_mentions(workers, &[">asked for 4<", ">replicas 1<", ">came 1<"]);
    assert_mentions(plan, &[">workers for the queue ", ">ceiling 4<"]);
    // 44 on a scale of 60.
    assert_mentions(backlog, &[">jobs 44<", "<span>60</span>", ",53H"]);
    assert_mentions(&html, &["workers for the queue", "A wait of 5 s cannot be met"]);
    assert_mentions(browser.text(".changes"), &["late", "against a target of 5 s"]);

    for period in ["10 minutes", "24 hours", "1 hour"] {
        browser.click(period);
        assert_eq!(browser.text("[aria-current]"), period);
        let time = browser.text(".times span");
        assert!(regex_lite::Regex::new(r"^\d\d? [A-Z][a-z]{2} \d\d:\d\d").unwrap().is_match(&time), "{time}");
    }
    assert_mentions(scaler.get("/workloads/exports?period=day"), &[r#"aria-current="page">24 hours"#]);
    assert_mentions(scaler.get("/workloads/broken"), &[" 200 ", ">failed<", "is a string", "not known"]);
    let tickets = scaler.get("/workloads/tickets");
    assert_mentions(&tickets, &["<dt>ready</dt><dd>130</dd>", r#"<dt>prefetched</dt><dd title="not known">"#]);
    assert_mentions(&tickets, &["A backlog of 134 is held to 1 worker by the quota rateLimit", "refused 1 of 1"]);
}

#[test]
fn advice_names_no_flag_that_serve_lacks() {
    let postgres = Postgres::start("");
    let config = "workloads: {w: {query: 'SELECT 9 ready, 0 running, 0 completed', targetWaitSeconds: 60}}";
    let page = Scaler::with_flags(config, &["--connection", &postgres.url()]).get("/workloads/w");
    assert_mentions(&page, &["<th scope=\"row\">job time"]);
    assert!(!page.contains("--sample-seconds"), "{page}");
}

#[test]
fn an_outage_is_a_gap_on_both_pages() {
    let postgres = Postgres::start("CREATE TABLE line AS SELECT 9 ready");
    let config = "workloads: {w: {query: SELECT ready FROM line, maxStaleSeconds: 600}}";
    let scaler = Scaler::with_flags(config, &["--connection", &postgres.url()]);
    let becomes = |state| eventually(state, || scaler.json("/v1/workloads/w")["health"]["state"] == state);
    becomes("ok");
    postgres.sql("REVOKE SELECT ON line FROM reader");
    becomes("stale");
    std::thread::sleep(std::time::Duration::from_secs(2));
    postgres.sql("GRANT SELECT ON line TO reader");
    becomes("ok");
    for path in ["/", "/workloads/w?period=10min"] {
        let page = scaler.get(path);
        let line = page.rsplit(" d=\"").next().unwrap().split('"').next().unwrap();
        assert_eq!(line.matches('M').count(), 2, "{line}");
    }
    assert_mentions(scaler.get("/workloads/w"), &[">not read<", r#""badge stale""#]);
}

#[test]
fn a_burst_stays_in_view_among_small_changes() {
    let redis = Redis::start();
    let config = "workloads: {w: {listName: l, targetPerWorker: 1}}";
    let scaler = Scaler::with_flags(config, &["--connection", &redis.url(), "--reuse-millis=0"]);
    for jobs in [vec![0, 1, 0, 30], [0, 1].repeat(60)].concat() {
        redis.send(&if jobs == 0 { "DEL l".to_owned() } else { format!("RPUSH l{}", " job".repeat(jobs)) });
        assert_eq!(scaler.metric("workload=w").unwrap(), jobs as u64);
    }
    let page = scaler.get("/workloads/w");
    let rows: Vec<_> = page.split(r#"<table class="changes">"#).nth(1).unwrap().split("<tr>").skip(1).collect();
    assert_mentions(rows[0], &["0 ⇄ 1 worker", "118 changes", "ending at 1 worker"]);
    assert_mentions(rows[3], &["0 → 30 workers", "A backlog of 30 at 1 per worker needs 30 workers."]);

    let history = scaler.history("w");
    assert!(history.len() < 12 && history[3]["desiredWorkers"] == 30, "{history:#?}");
    let changes = history.iter().map(|line| line["folded"]["changes"].as_u64().unwrap_or(1));
    assert_eq!(changes.sum::<u64>(), 124);
}

#[test]
fn every_name_that_a_trigger_can_claim_has_a_page_whose_links_work() {
    let redis = Redis::start();
    let scaler = Scaler::start(&["--connection", &redis.url()]);
    let hostile = format!("</title>\"?#%2F é\\{HOSTILE}");
    let mut browser = Browser::open(&scaler, "/");
    for (index, name) in ["worker", ".", "..", "", "a/../b", "history", &hostile].into_iter().enumerate() {
        assert!(call(&scaler, name, &format!("listName=<i>{index}")));
        let name = format!("team/{name}");
        browser.click("Workloads");
        browser.click(&name);
        assert_eq!((browser.text("h1"), browser.text(".badge")), (name.clone(), "idle".to_owned()));
        assert_eq!(browser.run("document.title"), format!("{name} – jobweir"));
        browser.assert_inert();
        let history = browser.run("[...document.links].pop().pathname");
        assert_eq!(scaler.json(history.as_str().unwrap())["workload"], name);
    }
    for name in ["team/worker", "team%2Fworker"] {
        assert_mentions(scaler.get(&format!("/workloads/{name}")), &[" 200 ", "<h1>team/worker</h1>"]);
        assert_eq!(scaler.json(&format!("/v1/workloads/{name}"))["workload"], "team/worker");
        assert_eq!(scaler.history(name).len(), 1);
        for method in ["GET", "POST"] {
            assert_mentions(scaler.send(&format!("{method} /v1/workloads/{name}/admission")), &["no deadlineSeconds"]);
        }
    }
}

#[test]
fn the_config_refuses_names_that_a_url_cannot_hold() {
    for name in [".", ".."] {
        let config = format!("workloads: {{'{name}': {{listName: l}}}}");
        let output = jobweir(&["check"]).env("JOBWEIR_CONFIG_YAML", config).output().unwrap();
        assert!(!output.status.success());
        assert_mentions(
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()),
            &["a URL cannot hold the name"],
        );
    }
}

#[test]
fn a_missing_token_and_an_unknown_page_get_words_and_programs_get_json() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, "hunter2").unwrap();
    let scaler = Scaler::start(&["--http-token-file", file.path().to_str().unwrap()]);
    let get = |path: &str, header: &str| http::send(&scaler.http, &format!("GET {path}"), header).unwrap();
    for (path, header) in [("/", ""), ("/workloads/shop/worker", ""), ("/metrics", "Accept: text/html\r\n")] {
        assert_mentions(get(path, header), &[" 401 ", "Basic realm", "text/html", "give the token as the password"]);
    }
    assert_mentions(&scaler.json("/v1/workloads")["error"], &["Bearer TOKEN"]);

    let get = |path| get(path, "Authorization: Bearer hunter2\r\n");
    assert_mentions(get("/a/b/c"), &[" 404 ", "There is no such page", r#"<a href="../../">all workloads"#]);
    assert_mentions(get("/workloads/%FF"), &[" 404 ", "no such workload"]);
    let unknown = get("/workloads/%3Ci%3Egone");
    assert_mentions(&unknown, &[" 404 ", "<h1>&lt;i&gt;gone</h1>", "default-src 'none'"]);
    assert!(!unknown.contains("<i>"));
    assert_mentions(&http::json(&get("/v1/nothing"))["error"], &["no such route"]);
}
