//! Text as YAML that every reader takes for that text, whatever a store or a user put in it.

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
