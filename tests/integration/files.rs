//! Files that are too large, too deep or not what they seem.

use std::{fs, process::Command};

use crate::support::{assert_mentions, jobweir};

/// The exit status and the output, with the file's path as the last argument.
fn open(arguments: &[&str], name: &str, text: &str) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    outcome(jobweir(arguments).current_dir(&folder).arg(name))
}

fn outcome(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[track_caller]
fn assert_refused((status, output): (Option<i32>, String), problem: &str) {
    assert_eq!(status, Some(2), "{output}");
    assert_mentions(&output, &[problem]);
    assert!(!output.contains("hunter2"), "{output}");
}

const CONFIG: &[&str] = &["check", "--offline", "--config"];

#[test]
fn yaml_that_would_exhaust_memory_is_refused_wherever_it_is_given() {
    let level = |at: usize| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9));
    let anchor = |at: usize| format!("&a{at} [");
    for (text, problem) in [
        (format!("a0: &a0 [hunter2]\n{}", (1..10).map(level).collect::<String>()), "aliases are over the limit"),
        (format!("a: &a {}\nb: [{}]", "hunter2".repeat(9000), "*a,".repeat(9000)), "aliases are over the limit"),
        (
            format!("a: {}{}{}", (0..60).map(anchor).collect::<String>(), "1,".repeat(10_000), "]".repeat(60)),
            "aliases are over the limit",
        ),
        ("- ".repeat(60_000), "line 1: it is over the limit of 64 levels"),
        ("[".repeat(120_000), "line 1: it is over the limit of 64 levels"),
    ] {
        for arguments in [CONFIG, &["simulate"], &["check", "--offline"], &["explain", "--file"], &["migrate"]] {
            assert_refused(open(arguments, "file.yaml", &text), problem);
        }
        assert_refused(outcome(jobweir(&["check", "--offline"]).env("JOBWEIR_CONFIG_YAML", &text)), problem);
    }
}

#[test]
fn toml_that_would_exhaust_memory_is_refused() {
    for (text, problem) in [
        (format!("a={}1{}", format!("{{{}a=", "a.".repeat(60)).repeat(60), "}".repeat(60)), "64 levels"),
        (format!("a={}", "[".repeat(100_000)), "64 levels"),
        (format!("a=[{}]", "{a.a.a.a=1},".repeat(300_000)), "50000 brackets and dots"),
        (format!("a=[{}]", "1,".repeat(2_000_000)), "200000 keys and values"),
    ] {
        assert_refused(open(CONFIG, "file.toml", &text), problem);
        assert_refused(open(&["simulate"], "file.toml", &text), problem);
    }
}

#[test]
fn an_oversized_or_endless_file_is_refused() {
    let text = "#".repeat((16 << 20) + 1);
    assert_refused(open(CONFIG, "file.yaml", &text), "over the limit of 4 MiB");
    assert_refused(open(&["migrate"], "file.yaml", &text), "over the limit of 16 MiB");
    assert_refused(outcome(jobweir(CONFIG).arg("/dev/zero")), "over the limit of 4 MiB");
    let config = "connections: {default: {urlFile: /dev/zero}}";
    assert_refused(open(CONFIG, "file.yaml", config), "over the limit of 1 MiB");
}

#[test]
fn a_config_with_anchors_tags_and_many_workloads_opens() {
    let copy = |at: usize| format!("  w{at}: *same\n");
    let yaml = format!(
        "%YAML 1.2\n---\nconnections:\n  default: {{url: !!str 'redis://127.0.0.1'}}\n\
         workloads:\n  first: &same\n    listName: [a,\n      b]\n    concurrency: !!int 4\n{}...\n",
        (1..200).map(copy).collect::<String>()
    );
    let table = |at: usize| format!("[workloads.w{at}]\nlistName = ['a.b', 'c']\njobSeconds = 1.5\n");
    let toml = format!("connections.default.url = 'redis://127.0.0.1'\n{}", (0..200).map(table).collect::<String>());
    for (name, text) in [("file.yaml", yaml), ("file.toml", toml)] {
        assert_mentions(open(CONFIG, name, &text).1, &["201 checked: 0 errors"]);
    }
}

#[test]
fn a_wrapped_recording_gets_a_recordings_error() {
    let line = r#"{"at":1769860800,"reading":{"ready":1,"running":1}}"#;
    for text in [
        format!("# Monday\n{line}\n"),
        format!("```json\n{line}\n```\n"),
        format!("[{line},\n{line}]\n"),
        "[\n  {\n    \"at\": 1769860800\n  }\n]\n".to_owned(),
    ] {
        let (status, output) = open(&["simulate"], "recording.json", &text);
        assert_mentions(&output, &["line 1: "]);
        assert_refused((status, output), "give one line of explain --watch --json on each line");
    }
}
