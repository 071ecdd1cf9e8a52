//! Every shipped example, and every YAML block in the docs, goes through `check`; each trigger through `explain`.

use std::{fs, path::Path, process::Command};

use crate::support::{Postgres, Redis, code_blocks, files, free_port, jobweir};

const EXAMPLE_CONFIG: &str = "deploy/examples/config.yaml";

/// Each with the name of its file.
fn yaml_texts() -> Vec<(String, String)> {
    let paths = ["deploy/examples", "deploy/azure"].iter().flat_map(|root| files(Path::new(root), "yaml"));
    paths
        .map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap()))
        .chain(code_blocks("yaml"))
        .collect()
}

/// Gives every variable that `text` or the example config names a URL of the right kind.
fn with_variables(mut command: Command, text: &str, postgres: &str, redis: &str) -> Command {
    let config = fs::read_to_string(EXAMPLE_CONFIG).unwrap();
    for rest in [text, &config].iter().flat_map(|text| text.split("FromEnv: ").skip(1)) {
        let name: String = rest.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
        command.env(&name, if name.contains("REDIS") { redis } else { postgres });
    }
    command
}

fn is_config(text: &str) -> bool {
    ["connections:", "workloads:", "quotas:", "inlineHosts:"]
        .iter()
        .any(|key| text.lines().any(|line| line.starts_with(key)))
}

/// A fragment of a config borrows the example's connections.
fn whole_config(text: &str) -> String {
    if text.lines().any(|line| line.starts_with("connections:")) {
        return text.to_owned();
    }
    format!("connections: {{default: {{urlFromEnv: DATABASE_URL}}, cache: {{urlFromEnv: REDIS_URL}}}}\n{text}")
}

#[test]
fn every_example_and_yaml_block_passes_check_without_a_warning() {
    let unused = |scheme| format!("{scheme}://app@127.0.0.1:{}/0", free_port());
    let (postgres, redis) = (unused("postgres"), unused("redis"));
    let (mut configs, mut triggers) = (0, 0);
    for (name, text) in yaml_texts() {
        serde_saphyr::from_multiple::<serde_json::Value>(&text)
            .unwrap_or_else(|error| panic!("{name}: {error}\n{text}"));
        let mut command = with_variables(jobweir(&["check", "--offline", "--strict"]), &text, &postgres, &redis);
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &text).unwrap();
        if is_config(&text) {
            configs += 1;
            command.env("JOBWEIR_CONFIG_YAML", whole_config(&text));
        } else {
            command.args(["--allow-sql", "--config", EXAMPLE_CONFIG]).arg(file.path());
        }
        let output = command.output().unwrap();
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{name}:\n{text}\n{report}");
        let found = report.matches(", trigger ").count();
        assert_eq!(
            found,
            text.matches("scalerAddress:").count(),
            "{name} has a trigger that check did not find:\n{text}"
        );
        triggers += found;
    }
    assert!(configs >= 2 && triggers >= 8, "{configs} configs, {triggers} triggers");
}

#[test]
fn every_example_trigger_is_explained_from_real_stores() {
    let (postgres, redis) = (Postgres::start(crate::support::JOBS), Redis::start());
    postgres.fill(20, 0, 0);
    let mut explained = 0;
    for (name, text) in yaml_texts().into_iter().filter(|(_, text)| text.contains("scalerAddress:")) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &text).unwrap();
        let command = jobweir(&["explain", "--config", EXAMPLE_CONFIG, "--file"]);
        let output = with_variables(command, &text, &postgres.url(), &redis.url()).arg(file.path()).output().unwrap();
        let failure = String::from_utf8_lossy(&output.stderr);
        if text.contains("readyWorkersFrom: kubernetes") {
            // There is no cluster here. Pods are counted last, so the queue has been read.
            assert!(failure.contains("no Kubernetes credentials"), "{name}: {failure}");
        } else {
            assert!(output.status.success(), "{name}: {failure}");
            explained += 1;
        }
    }
    assert!(explained >= 6, "{explained} explained");
}
