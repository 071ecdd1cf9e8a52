//! Limits on the depth and size of YAML and TOML files, and the check that holds TOML to them.

use toml_parser::{Source, lexer::TokenKind};

/// Keys count as values too. A config's tree takes more memory for each than a manifest's.
pub(super) const MOST_IN_CONFIG: usize = 200_000;
pub(super) const MOST_IN_MANIFESTS: usize = 400_000;
pub(super) const DEEPEST: usize = 64;
const MOST_TOML_TABLES: usize = 50_000;

/// The TOML parser has no options, and limits brackets and the dots of a key apart, though their depths multiply.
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

pub(super) fn too_deep() -> String {
    format!("it is over the limit of {DEEPEST} levels: flatten it")
}

pub(super) fn too_many(most: usize) -> String {
    format!("it is over the limit of {most} keys and values: split it")
}
