//! The status pages, as headless Chromium makes of them.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use crate::support::{Redis, Scaler, Showcase, assert_mentions, eventually, http, run};

const HOSTILE: &str = "<img src=x onerror=alert(1)><script>document.title='owned'</script>";

/// The document, once Chromium has drawn it.
fn load(scaler: &Scaler, path: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut chromium = Command::new("chromium");
    chromium.current_dir(&folder).args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    chromium.args(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=profile"]);
    // Chromium refuses to start as root without it.
    chromium.args((folder.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let dom = run(chromium.args(["--screenshot=page.png", "--dump-dom", &format!("http://{}{path}", scaler.http)]), "");
    assert!(fs::read(folder.path().join("page.png")).unwrap().starts_with(b"\x89PNG"));
    dom
}

#[test]
fn it_shows_every_workload_with_its_counts_chart_and_reason_and_escapes_names() {
    let showcase = Showcase::start();
    let scaler = &showcase.scaler;
    let mut object = Scaler::object("connectionName=cache; stream=<b>bold</b>; consumerGroup=pool");
    object.name = HOSTILE.to_owned();
    scaler.runtime.block_on(scaler.client.clone().is_active(object)).unwrap();
    eventually("there is a history", || scaler.json("/v1/workloads/tickets")["forecast"]["drains"] == false);

    let dom = load(scaler, "/");
    let cards: Vec<_> = dom.split("<section").skip(1).collect();
    let [broken, exports, tickets, mail, reports, hostile] = cards[..] else { panic!("{dom}") };
    assert_mentions(broken, &["<h2>broken</h2>", "unreadable", "is a string"]);
    assert_mentions(exports, &[r#"<a href="workloads/exports">"#, "<dt>target wait</dt><dd>5 s</dd>"]);
    assert_mentions(tickets, &["<h2>tickets</h2>", "<dt>ready</dt><dd>130</dd>", "<dt>deferred</dt><dd>12</dd>"]);
    assert_mentions(tickets, &["A backlog of 134 is held to 1 worker by the quota rateLimit", "refused 1 of 1"]);
    assert_mentions(
        tickets,
        &["Backlog 134 against a ceiling of 4 jobs", r#"<dt>prefetched</dt><dd title="not known">"#],
    );
    let line = tickets.split(r#"<polyline class="backlog" points=""#).nth(1).unwrap().split('"').next().unwrap();
    assert!(line.split_whitespace().count() >= 2 && line.ends_with("340.0,0.0 "), "{line}");
    assert_mentions(format!("{mail}{reports}"), &["<h2>mail</h2>", "(off scale)", "<h2>reports</h2>"]);
    assert_mentions(hostile, &["<h2>team/&lt;img src=x", "&lt;b&gt;bold"]);

    assert_mentions(&dom, &["<title>jobweir</title>"]);
    for unwanted in ["<script", "<img", "<b>", "<form", "http://", "https://", "url(", "hunter2"] {
        assert!(!dom.contains(unwanted), "{unwanted} in {dom}");
    }
    assert_mentions(http::header(&scaler.get("/"), "Content-Security-Policy").unwrap(), &["default-src 'none'"]);
    assert_eq!(http::status(&scaler.send("POST /")), 405);
}

#[test]
fn a_workloads_page_has_its_wait_against_the_target_and_its_steps() {
    let showcase = Showcase::start();
    let scaler = &showcase.scaler;
    eventually("the job time is measured", || scaler.get("/workloads/exports").contains("<dt>job time</dt>"));
    let dom = load(scaler, "/workloads/exports");
    let [wait, workers, backlog] = dom.split("<figure").skip(1).collect::<Vec<_>>()[..] else { panic!("{dom}") };
    assert_mentions(wait, &[">p95 ", ">oldest job 20 s<", ">target 5 s<", r#"<path class="target" d="M"#]);
    assert_mentions(workers, &[">desired 4<"]);
    // 44 on a scale of 60.
    assert_mentions(backlog, &[">jobs 44<", "<span>60</span>", ",26.7H"]);
    assert_mentions(&dom, &["workers for the queue", "A wait of 5 s cannot be met"]);

    assert_mentions(scaler.get("/workloads/broken"), &[" 200 ", "unreadable", "is a string", "not known"]);
    assert_mentions(scaler.get("/workloads/exports?period=day"), &[r#"aria-current="page">Last 24 hours"#]);
}

#[test]
fn the_list_links_to_a_name_with_a_slash_and_markup_whose_page_gives_each_change() {
    let redis = Redis::start();
    let scaler = Scaler::start(&["--connection", &redis.url()]);
    let mut object = Scaler::object("listName=<b>jobs</b>; targetPerWorker=1");
    object.name = format!("</title>\"?#%2F é{HOSTILE}");
    scaler.runtime.block_on(scaler.client.clone().is_active(object)).unwrap();
    let link = |page: &str, start: &str| {
        let rest = page.split(&format!(r#"href="{start}"#)).nth(1).unwrap();
        rest.split('"').next().unwrap().to_owned()
    };
    let path = format!("/workloads/{}", link(&scaler.get("/"), "workloads/"));
    for (command, change) in [("RPUSH <b>jobs</b> a b c", "0 → 3 workers"), ("LPOP <b>jobs</b>", "3 → 2 workers")] {
        redis.send(command);
        eventually(change, || scaler.get(&path).contains(change));
    }

    let dom = load(&scaler, &path);
    assert_mentions(&dom, &["<title>team/&lt;/title&gt;", "<h2>team/&lt;/title&gt;\"?#%2F é&lt;img src=x"]);
    let history = scaler.get(&format!("/{}", link(&dom, "../v1").replacen('/', "v1/", 1)));
    let rows: Vec<_> = dom.split(r#"<table class="changes">"#).nth(1).unwrap().split("<tr>").skip(1).collect();
    assert_eq!((rows.len(), http::body(&history).lines().count()), (3, 3));
    for (row, line) in rows.iter().zip(http::body(&history).lines().rev()) {
        assert_mentions(*row, &[serde_json::from_str::<serde_json::Value>(line).unwrap()["reason"].as_str().unwrap()]);
    }
    let unknown = scaler.get("/workloads/%3Cb%3Egone");
    assert_mentions(&unknown, &[" 404 ", "<h2>&lt;b&gt;gone</h2>", "default-src 'none'"]);
    for unwanted in ["<script", "<img", "<b>"] {
        assert!(!dom.contains(unwanted) && !unknown.contains(unwanted), "{unwanted} in {dom} or {unknown}");
    }
}
