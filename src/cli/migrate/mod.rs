//! Moves KEDA's built-in Postgres and Redis triggers to jobweir, and leaves the rest of each file as it was written.

pub mod command;
mod connections;
mod file;
mod layout;
mod secrets;
mod source;
#[cfg(test)]
mod tests;
mod trigger;

use std::collections::BTreeSet;

use connections::Connections;
pub use file::File;
use file::{Change, Document, Edit};
use layout::Layout;
use serde_json::{Value, json};
use trigger::BuiltIn;

use crate::{
    cli::{
        ManifestOptions, recommended,
        yaml::{self, Comments},
    },
    config::{Owner, Path, Scaled, label, objects},
    engine::service::Service,
};

/// Gives the manifests, and the config that they need with what is left to do as its comments.
pub async fn run(files: &[File], service: &Service, options: &ManifestOptions) -> (String, String) {
    let documents: Vec<_> = files.iter().flat_map(|file| &file.documents).collect();
    let all: Vec<_> = documents.iter().flat_map(|document| objects(&document.tree)).map(|(_, object)| object).collect();
    let triggers: Vec<Vec<_>> = documents.iter().map(|document| BuiltIn::all_in(&document.tree, &all)).collect();
    let connections = Connections::of(triggers.iter().flatten().filter(|trigger| trigger.keys().is_ok()), service);

    let (mut texts, mut notes, mut any_moved) = (Vec::new(), Vec::new(), false);
    for (document, triggers) in documents.iter().zip(&triggers) {
        let (name, edits) = (label(&document.tree), edits(document, triggers, &connections, options, &mut notes).await);
        let edited = document.with(&edits);
        if edited.is_none() {
            notes.push(format!("{name} is not moved, since its triggers use YAML anchors: write them out"));
        }
        let (is_moved, edited) = (edited.is_some() && !edits.is_empty(), edited.as_ref().unwrap_or(document));
        let hiding = secrets::hiding(&edited.tree);
        let is_shown = !secrets::holds_a_secret_object(&edited.tree) && (is_moved || hiding.is_empty());
        let Some(shown) = edited.with(&hiding).filter(|_| is_shown) else {
            notes.push(format!("{name} is left out, since it holds a secret: keep your own copy of it"));
            continue;
        };
        if hiding.iter().any(|edit| !matches!(&edit.change, Change::Replace(record) if record == "{}")) {
            notes.push(format!("{name} held another password, which is now ***: put it back, or in a Secret"));
        }
        any_moved |= is_moved;
        texts.push(shown.text);
    }
    notes.extend((!any_moved).then(|| "No trigger was moved.".to_owned()));
    let mut seen = BTreeSet::new();
    let notes = notes.iter().filter(|note| seen.insert(*note)).map(|note| yaml::comment(note) + "\n");
    (file::joined(&texts), connections.config() + &notes.collect::<String>())
}

async fn edits(
    document: &Document,
    triggers: &[BuiltIn<'_>],
    connections: &Connections,
    options: &ManifestOptions,
    notes: &mut Vec<String>,
) -> Vec<Edit> {
    let (layout, mut edits) = (triggers.first().and_then(|_| Layout::of(&document.text)), Vec::new());
    let mut sized = Vec::new();
    for trigger in triggers {
        let mut moved = match trigger.moved(connections, options).await {
            Ok(moved) => moved,
            Err(why) => {
                notes.push(format!("{} is not moved: {why}", trigger.label));
                continue;
            }
        };
        for (key, words) in
            layout.iter().filter_map(|layout| layout.find(&trigger.path).map(|node| layout.comments(node))).flatten()
        {
            moved.keep_comment(key, words);
        }
        notes.extend(moved.remarks.iter().map(|remark| format!("{}: {remark}", trigger.label)));
        let has_wait = moved.entry["metadata"]["targetWaitSeconds"].is_string();
        if has_wait && trigger.scaled.owner == Owner::ScaledObject && !sized.contains(&&trigger.scaled.path) {
            sized.push(&trigger.scaled.path);
            edits.extend(scaling(&trigger.scaled));
        }
        edits.push(Edit { path: trigger.path.clone(), change: Change::Replace(moved.entry), comments: moved.comments });
    }
    edits
}

/// Adds the recommended fields that the object does not set itself, each to the deepest map that it has.
fn scaling(scaled: &Scaled<'_>) -> Vec<Edit> {
    let (mut comments, mut added) = (Comments::default(), Vec::<(Path, Value)>::new());
    for (keys, value) in recommended::scaling(&mut comments) {
        let at = |depth: usize| keys[..depth].iter().try_fold(scaled.spec, |at, key| at.get(key));
        let Some(depth) = (0..keys.len()).find(|depth| at(depth + 1).is_none()) else { continue };
        let path: Path = scaled.path.iter().cloned().chain(keys[..depth].iter().map(|key| json!(key))).collect();
        let index = added.iter().position(|(known, _)| *known == path).unwrap_or(added.len());
        added.extend((index == added.len()).then_some((path, json!({}))));
        *keys[depth..].iter().fold(&mut added[index].1, |at, key| &mut at[*key]) = value;
    }
    let edit = |(path, entries): (Path, Value)| {
        let old = path[scaled.path.len()..].iter().fold(scaled.spec, |at, key| &at[key.as_str().unwrap_or_default()]);
        let is_empty = old.as_object().is_none_or(serde_json::Map::is_empty);
        let change = if is_empty { Change::Replace(entries) } else { Change::Add(entries) };
        Edit { path, change, comments: comments.clone() }
    };
    added.into_iter().map(edit).collect()
}
