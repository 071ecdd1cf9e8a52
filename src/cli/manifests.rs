//! Manifest files, as the commands take them.

use std::{env, io, path::Path};

use serde_json::Value;

use super::Failure;
use crate::{
    config::{LARGEST_MANIFESTS, Metadata, load_yaml, read_file, read_text},
    model::redact,
};

pub fn read(path: &Path) -> Result<Vec<Value>, Failure> {
    parse(path, |text| {
        let documents = Some(load_yaml(text)?).filter(|documents| documents.iter().any(Value::is_object));
        documents.ok_or_else(|| "it holds no manifest: check the command that was to write it".to_owned())
    })
}

/// `-` is standard input.
pub fn parse<T>(path: &Path, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Failure> {
    let text = if path == Path::new("-") {
        read_text(io::stdin(), LARGEST_MANIFESTS)
    } else {
        read_file(path, LARGEST_MANIFESTS)
    };
    let parsed = text.and_then(|text| parse(&text));
    parsed.map_err(|problem| Failure::input(format!("{}: {problem}", redact(&path.display().to_string()))))
}

/// Puts this process's variable in place of its name, as KEDA does with the worker's. False if it is not set.
pub fn resolve_connection(metadata: &mut Metadata) -> bool {
    let Some(value) = metadata.get_mut("connectionFromEnv") else { return true };
    env::var(&*value).map(|resolved| *value = resolved).is_ok()
}
