//! Writes YAML that every reader takes the same way, whatever a store or a user put in its text.

use std::collections::BTreeMap;

use serde_json::Value;

/// Lines of comment, by the key that they stand above.
#[derive(Clone, Default)]
pub struct Comments(BTreeMap<String, Vec<String>>);

impl Comments {
    pub fn add(&mut self, key: &str, words: impl Into<String>) {
        self.0.entry(key.to_owned()).or_default().push(words.into());
    }

    /// All of them, or those of one key.
    pub fn lines(&self, key: Option<&str>, indent: &str) -> String {
        let chosen = self.0.iter().filter(|(own, _)| key.is_none_or(|key| key == *own)).flat_map(|(_, lines)| lines);
        chosen.flat_map(|words| [indent.to_owned(), comment(words), "\n".to_owned()]).collect()
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&str, &Value)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// On one line, which is valid JSON too.
pub fn flow(value: &Value) -> String {
    match value {
        Value::Object(_) => {
            let entries = entries(value).map(|(key, value)| format!("{}: {}", quoted(key), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::String(value) => quoted(value),
        other => other.to_string(),
    }
}

/// A map, with a line for each key.
pub fn block(map: &Value, indent: &str, comments: &Comments) -> String {
    let line = |(name, value): (&str, &Value)| {
        let key = format!("{}{indent}{}:", comments.lines(Some(name), indent), text(name));
        match value {
            Value::Object(own) if !own.is_empty() => {
                format!("{key}\n{}", block(value, &format!("{indent}  "), comments))
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                format!("{key}\n{}", items.iter().map(|each| item(each, indent, comments)).collect::<String>())
            }
            Value::String(lines)
                if lines.contains('\n')
                    && lines.trim() == lines
                    && !lines.contains(|c: char| c.is_control() && c != '\n') =>
            {
                format!("{key} |-{}\n", lines.lines().flat_map(|line| ["\n", indent, "  ", line]).collect::<String>())
            }
            Value::String(value) => format!("{key} {}\n", text(value)),
            other => format!("{key} {}\n", flow(other)),
        }
    };
    entries(map).map(line).collect()
}

/// A map as an item of a list, whose own key has this `indent`.
pub fn item(map: &Value, indent: &str, comments: &Comments) -> String {
    format!("{indent}  - {}", block(map, &format!("{indent}    "), comments).trim_start())
}

/// Bare where no YAML version could read it as anything else, and otherwise in double quotes.
pub fn text(value: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let bare = value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.ends_with(|c: char| c.is_ascii_alphanumeric())
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/".contains(c))
        && !KEYWORDS.iter().chain(&["inf", "infinity", "nan"]).any(|word| word.eq_ignore_ascii_case(value));
    if bare { value.to_owned() } else { quoted(value) }
}

/// Text in double quotes, which is valid JSON too.
pub fn quoted(value: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", value.chars().map(escaped).collect::<String>())
}

/// One line of comment.
pub fn comment(words: &str) -> String {
    format!("# {}", words.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " "))
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn any_text_is_read_back_as_it_was(value in "(?s).{0,12}|[a-z0-9:#{}\\- ]{1,6}|on|1e3|null|inf") {
        let documents = crate::config::load_yaml(&format!("key: {}\n", text(&value))).unwrap();
        proptest::prop_assert_eq!(documents[0]["key"].as_str(), Some(value.as_str()));
    }
}
