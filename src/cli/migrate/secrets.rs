//! Finds the passwords in a document by the fields that hold them. A queue may well be named `reset-password`.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::file::{Change, Edit};
use crate::config::{Path, objects};

const HIDDEN: &str = "***";
/// Fields that name or count jobs.
const NAMES: [&str; 7] = ["name", "listName", "stream", "consumerGroup", "queues", "queueName", "query"];
/// Words that mark a variable as secret.
const SECRET_WORDS: [&str; 6] = ["PASSWORD", "PGPASSWORD", "PASSWD", "PASS", "PWD", "SECRET"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// In a URL, and in a connection string. `$(NAME)` only names one.
static INSIDE: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let forms = [
        r"(://[^\s/:@]*:)[^\s/$][^\s/]*(@)",
        r"(?i)((?:^|[\s;,?&_-])(?:password|pwd) *= *)(?:'[^']*'|[^\s;,&$][^\s;,&]*)()",
    ];
    forms.iter().filter_map(|form| Regex::new(form).ok()).collect()
});

/// The edits that hide a document's passwords.
pub fn hiding(document: &Value) -> Vec<Edit> {
    let mut edits = Vec::new();
    visit(document, &Value::Null, &mut Path::new(), &mut edits);
    edits
}

fn visit(value: &Value, parent: &Value, path: &mut Path, edits: &mut Vec<Edit>) {
    let children: Vec<(Value, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.as_str().into(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.into(), child)).collect(),
        Value::String(_) | Value::Number(_) => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let hidden = Some(hidden(&text, parent, path)).filter(|hidden| *hidden != text);
            let edit = |hidden: String| Edit {
                path: path.clone(),
                change: Change::Replace(hidden.into()),
                comments: <_>::default(),
            };
            return edits.extend(hidden.map(edit));
        }
        _ => return,
    };
    for (step, child) in children {
        path.push(step);
        visit(child, value, path, edits);
        path.pop();
    }
}

fn hidden(text: &str, parent: &Value, path: &Path) -> String {
    let key = path.last().and_then(Value::as_str).unwrap_or_default();
    let variable = parent["name"].as_str().filter(|_| key == "value").map(str::to_uppercase);
    let is_secret = |name: &str| name.rsplit(['_', '-']).next().is_some_and(|last| SECRET_WORDS.contains(&last));
    let is_whole = key.to_lowercase().ends_with("password")
        || variable.as_deref().is_some_and(is_secret)
        || key == "value" && path.iter().rev().nth(2).is_some_and(|list| list == "secrets");
    if key == LAST_APPLIED {
        // An empty record only makes kubectl keep fields that it would have removed.
        let has_secret = serde_json::from_str(text).is_ok_and(|applied: Value| !hiding(&applied).is_empty());
        return if has_secret { "{}" } else { text }.to_owned();
    }
    match text {
        _ if NAMES.contains(&key) || ["", "true", "false"].contains(&text) || text.starts_with("$(") => text.to_owned(),
        _ if is_whole => HIDDEN.to_owned(),
        _ => INSIDE
            .iter()
            .fold(text.to_owned(), |text, form| form.replace_all(&text, format!("${{1}}{HIDDEN}${{2}}")).into_owned()),
    }
}

pub fn holds_a_secret_object(document: &Value) -> bool {
    objects(document).iter().any(|(_, object)| object["kind"] == "Secret")
}

#[test]
fn passwords_go_and_names_stay() {
    let hide = |text: &str| {
        let document = super::File::parse(text).unwrap().documents.remove(0);
        document.with(&hiding(&document.tree)).unwrap().text
    };
    for text in [
        "host: amqp://app:hunter2@mq/",
        "host: 'amqp://:hun@hunter2@mq/'",
        "sentinelPassword: hunter2",
        "password: \"x hunter2\" # a comment",
        "connection: >\n  host=db password=hunter2 dbname=x\nnext: 1",
        r#"{"password":"hunter2","a":"b"}"#,
        "args: [--db-password=hunter2]",
        &format!("{LAST_APPLIED}: |\n  {{\"password\":\"hunter2\"}}\n"),
        "- name: DB_PASSWORD\n  value: hunter2",
    ] {
        assert!(!hide(text).contains("hunter2"), "{text}");
    }
    let names = "passwordFromEnv: PASSWORD\nparameter: password\nurl: redis://u:$(PASSWORD)@h\npassword: \"\"\n\
                 listName: bull:reset-password:wait\nenv: [{name: CACHE_BYPASS, value: \"true\"}, {name: COMPASS, value: n}]";
    assert_eq!(hide(names), names);
}
