//! Finds the passwords in a document's text.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

/// In a URL; after a key or in a connection string; and as the value of a variable. `$(NAME)` only names one.
static PASSWORDS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let value = r#"(?:\\?"[^"$][^"]*"|'[^'$][^']*'|[^\s"'\\$,{}&|>#][^\s"'\\,}&]*)"#;
    let forms = [
        r#"(://[^\s/:@"']*:)[^\s/"'$][^\s/"']*(@)"#.to_owned(),
        format!(r#"(?i)((?:password|pwd)\\?"?[ \t]*[:=][ \t]*){value}()"#),
        format!(r#"(?i)(pass(?:word)?"?,?\s+"?value"?:[ \t]*){value}()"#),
    ];
    forms.iter().filter_map(|form| Regex::new(form).ok()).collect()
});

/// The text with its passwords hidden, which is still valid YAML.
pub fn hidden(text: &str) -> String {
    PASSWORDS.iter().fold(text.to_owned(), |text, form| {
        let hide = |found: &regex_lite::Captures<'_>| {
            let value = &found[0][found[1].len()..];
            let is_whole_value = found[2].is_empty() && found[1].trim_end().ends_with(':');
            let quote = ["\\\"", "\"", "'"].into_iter().find(|quote| value.starts_with(quote));
            let quote = quote.unwrap_or(if is_whole_value { "'" } else { "" });
            format!("{}{quote}***{quote}{}", &found[1], &found[2])
        };
        form.replace_all(&text, hide).into_owned()
    })
}

pub fn holds_a_secret_object(document: &Value) -> bool {
    let items = document["items"].as_array().into_iter().flatten();
    items.chain([document]).any(|object| object["kind"].as_str() == Some("Secret"))
}

#[test]
fn passwords_go_and_their_names_stay() {
    for text in [
        "host: amqp://app:hunter2@mq/",
        "host: 'amqp://:hun@hunter2@mq/'",
        "sentinelPassword: hunter2",
        "password: \"x hunter2\" # a comment",
        "connection: host=db password=hunter2 dbname=x",
        r#"{"password":"hunter2","a":"b"}"#,
        r#"last: "{\"password\":\"hunter2\"}""#,
        "- name: DB_PASSWORD\n  value: hunter2",
    ] {
        let hidden = hidden(text);
        assert!(!hidden.contains("hunter2") && crate::config::load_yaml(&hidden).is_ok(), "{hidden}");
    }
    let names = "passwordFromEnv: PASSWORD\nparameter: password\nkey: password\nurl: redis://u:$(PASSWORD)@h\n\
                 name: PASSWORD\nvalueFrom: {}\npassword: \"\"\nother: \"x\"";
    assert_eq!(hidden(names), names);
}
