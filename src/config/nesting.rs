//! Limits on the depth and growth of YAML and TOML, checked before any tree is built.

use serde::de::IgnoredAny;
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy, NonFiniteFloatPolicy};
use toml_parser::{Source, lexer::TokenKind};
use yaml_rust2::{Event, Yaml, YamlLoader, parser::Parser};

use crate::model::redact;

/// Keys count as values too. A config's tree takes more memory for each than a manifest's.
pub(super) const MOST_IN_CONFIG: usize = 200_000;
const MOST_IN_MANIFESTS: usize = 400_000;
const MOST_TOML_TABLES: usize = 50_000;
const DEEPEST: usize = 64;
/// What aliases may add.
const MOST_ALIASED: usize = 100_000;
const MOST_ALIASED_MIB: usize = 4;
const DEEPEST_ANCHORS: usize = 6;

pub fn load_yaml(text: &str) -> Result<Vec<Yaml>, String> {
    check_yaml(text, MOST_IN_MANIFESTS)?;
    YamlLoader::load_from_str(text).map_err(|error| redact(&error.to_string()))
}

/// The loader, which fixes what each value means, has no limits of its own. This parser has, and builds nothing.
pub(super) fn check_yaml(text: &str, most: usize) -> Result<(), String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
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
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_indentation: false,
        emit_comments: false,
        // A snippet of the text could hold a password.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options::<IgnoredAny>(&same_shape(text), options).map_err(|error| {
        let message = redact(&error.to_string());
        let has = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let problem = if has(&["breached: Depth", "recursion limit"]) {
            too_deep()
        } else if has(&["breached: ScalarBytes", "breached: RecordedAnchor", "replay"]) {
            format!(
                "its anchors and aliases are over the limit of {MOST_ALIASED} values or {MOST_ALIASED_MIB} MiB: use fewer"
            )
        } else if has(&["budget breached"]) {
            too_many(most)
        } else {
            return message;
        };
        error.location().map_or(problem.clone(), |at| format!("line {}: {problem}", at.line()))
    })?;
    if text.contains('&') { check_anchors(text) } else { Ok(()) }
}

/// Without the characters and tags that the loader takes, and the stricter parser would refuse.
fn same_shape(text: &str) -> String {
    let unprintable = |c: char| {
        (c.is_control() && !matches!(c, '\0' | '\t' | '\n' | '\r')) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    text.trim_end_matches('\0').replace(unprintable, "_").replace("!!", "!_")
}

/// The loader copies a value once for every anchor around it, which the other parser does not count.
fn check_anchors(text: &str) -> Result<(), String> {
    let (mut parser, mut open) = (Parser::new_from_str(text), Vec::new());
    while let Ok((event, at)) = parser.next_token() {
        match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let around = open.last().unwrap_or(&0) + usize::from(anchor > 0);
                if around > DEEPEST_ANCHORS {
                    return Err(format!(
                        "line {}: it is over the limit of {DEEPEST_ANCHORS} anchors within each other: use fewer",
                        at.line()
                    ));
                }
                open.push(around);
            }
            Event::SequenceEnd | Event::MappingEnd => drop(open.pop()),
            Event::StreamEnd => break,
            _ => {}
        }
    }
    Ok(())
}

/// The parser has no options, and limits brackets and the dots of a key apart, though their depths multiply.
pub(super) fn check_toml(text: &str) -> Result<(), String> {
    let (mut values, mut tables, mut depth, mut open) = (0, 0, 0, Vec::new());
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot => (tables, depth) = (tables + 1, depth + 1),
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                (tables, depth) = (tables + 1, depth + 1);
                open.push(depth);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => drop(open.pop()),
            TokenKind::Comma => depth = open.last().copied().unwrap_or(0),
            TokenKind::Newline if open.is_empty() => depth = 0,
            TokenKind::Whitespace | TokenKind::Comment | TokenKind::Newline | TokenKind::Equals => {}
            _ => values += 1,
        }
        if depth > DEEPEST {
            return Err(too_deep());
        } else if values > MOST_IN_CONFIG {
            return Err(too_many(MOST_IN_CONFIG));
        } else if tables > MOST_TOML_TABLES {
            return Err(format!(
                "it is over the limit of {MOST_TOML_TABLES} brackets and dots: split it, or write YAML"
            ));
        }
    }
    Ok(())
}

fn too_deep() -> String {
    format!("it is over the limit of {DEEPEST} levels: flatten it")
}

fn too_many(most: usize) -> String {
    format!("it is over the limit of {most} keys and values: split it")
}

#[test]
fn the_limits_refuse_nothing_small_that_the_loader_takes() {
    for text in [
        "x: [.inf, .nan, 12e4567]",
        "x: [!!binary zz$, !!timestamp 2026-01-31, !!str [a], !Ref b]",
        "# \u{1}\u{92}\nx: a\u{1b}\u{7f}\u{feff}\u{fffe}\n",
        "x: a\n\0",
        "a: &a {b: c}\nd: {<<: *a}\n---\n---\nx: {a: 1,\n}",
    ] {
        assert_eq!(load_yaml(text), Ok(YamlLoader::load_from_str(text).unwrap()), "{text}");
    }
}
