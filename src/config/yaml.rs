//! The one YAML parser, with its limits: for the `config` crate, and for manifests.

use config::{Format, Map, Value, ValueKind};
use serde::de::DeserializeOwned;
use serde_saphyr::{Error, NonFiniteFloatPolicy, budget::BudgetBreach};

use super::nesting::{DEEPEST, MOST_IN_CONFIG, MOST_IN_MANIFESTS, too_deep, too_many};
use crate::model::redact;

/// What aliases may add.
const MOST_ALIASED: usize = 100_000;
const MOST_ALIASED_MIB: usize = 4;

/// A config or a scenario.
pub(super) struct YamlFormat;

impl Format for YamlFormat {
    fn parse(
        &self,
        _: Option<&String>,
        text: &str,
    ) -> Result<Map<String, Value>, Box<dyn std::error::Error + Send + Sync>> {
        let mut documents = load::<Value>(text, MOST_IN_CONFIG)?.into_iter().map(|document| document.kind);
        match (documents.next(), documents.next()) {
            (None | Some(ValueKind::Nil), None) => Ok(Map::new()),
            (Some(ValueKind::Table(table)), None) => Ok(table),
            (_, None) => Err("it is not a map: write it as keys with values".into()),
            (_, Some(_)) => Err("it holds several YAML documents: remove the --- between them".into()),
        }
    }
}

/// Each document of a file of manifests.
pub fn load_yaml(text: &str) -> Result<Vec<serde_json::Value>, String> {
    load(text, MOST_IN_MANIFESTS)
}

/// YAML forbids control characters, which comments pasted from other encodings often hold.
pub fn printable(text: &str) -> String {
    let forbidden = |c: char| (c.is_control() && !"\t\n\r".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.trim_end_matches('\0').replace(forbidden, "\u{fffd}")
}

fn load<T: DeserializeOwned>(text: &str, most: usize) -> Result<Vec<T>, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            // Past the scanner's look-ahead of 1,024 characters, so that the depth limit above is met first.
            flow_nesting_limit: 2048,
            max_nodes: most,
            max_events: 4 * most,
            max_documents: most,
            max_aliases: most,
            max_anchors: most,
            max_merge_keys: most,
            max_recorded_anchor_events: most,
            max_total_scalar_bytes: text.len() + (MOST_ALIASED_MIB << 20),
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED },
        // `off`, `007` and `1_000` may be names.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        null_as_string: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        bom_inside_document_as_content: true,
        strict_indentation: false,
        emit_comments: false,
        // A snippet of the text could hold a password.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(&printable(text), options).map_err(|error| {
        match (limit_passed(&error, most), error.location()) {
            (Some(problem), Some(at)) => format!("line {}: {problem}", at.line()),
            (problem, _) => problem.unwrap_or_else(|| redact(&error.to_string())),
        }
    })
}

fn limit_passed(error: &Error, most: usize) -> Option<String> {
    use BudgetBreach::{Depth, RecordedAnchorBytes, RecordedAnchorEvents, ScalarBytes};
    match error {
        Error::AliasError { error, .. } => limit_passed(error, most),
        Error::Budget { breach: Depth { .. }, .. } => Some(too_deep()),
        Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. }
        | Error::Budget {
            breach: ScalarBytes { .. } | RecordedAnchorEvents { .. } | RecordedAnchorBytes { .. }, ..
        } => Some(format!(
            "its anchors and aliases are over the limit of {MOST_ALIASED} values or {MOST_ALIASED_MIB} MiB: use fewer"
        )),
        Error::Budget { .. } => Some(too_many(most)),
        _ => None,
    }
}

#[test]
fn odd_but_harmless_yaml_opens() {
    use serde_json::json;
    for (text, last) in [
        ("x: [.inf, off, 007, 1_000]", json!({"x": [".inf", "off", "007", "1_000"]})),
        ("x: [!!binary zz$, 2026-01-31, !Ref b]", json!({"x": ["zz$", "2026-01-31", "b"]})),
        ("# \u{1}\u{92}\nx: a\n\0", json!({"x": "a"})),
        ("a: &a {b: c}\nd: {<<: *a}", json!({"a": {"b": "c"}, "d": {"b": "c"}})),
        ("a: b\n---\n---\nx: {1: 1,\n}", json!({"x": {"1": 1}})),
    ] {
        assert_eq!(load_yaml(text).unwrap().last(), Some(&last), "{text}");
    }
}
