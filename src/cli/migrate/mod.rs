//! Moves KEDA's built-in Postgres and Redis triggers to jobweir, and leaves the rest of each file as it was written.

pub mod command;
mod connections;
mod file;
mod secrets;
mod trigger;

use std::collections::BTreeSet;

use connections::Connections;
pub use file::File;
use trigger::BuiltIn;

use crate::{cli::yaml, engine::service::Service};

/// Gives the manifests, and the config that they need with what is left to do as its comments.
pub async fn run(files: &[File], service: &Service, scaler_address: &str) -> (String, String) {
    let documents: Vec<_> = files.iter().flat_map(|file| &file.documents).collect();
    let built_in: Vec<Vec<_>> = documents.iter().map(|document| BuiltIn::all_in(&document.tree)).collect();
    let connections = Connections::of(built_in.iter().flatten().filter(|trigger| trigger.keys().is_ok()), service);

    let (mut texts, mut notes, mut moved) = (Vec::new(), Vec::new(), 0);
    for (document, triggers) in documents.iter().zip(&built_in) {
        let mut edits = Vec::new();
        for trigger in triggers {
            match trigger.moved(&connections, scaler_address).await {
                Ok((entry, remarks)) => {
                    notes.extend(remarks.iter().map(|remark| format!("{}: {remark}", trigger.label)));
                    edits.push((trigger.path.as_slice(), entry));
                }
                Err(why) => notes.push(format!("{} is not moved: {why}", trigger.label)),
            }
        }
        let edited = document.with(&edits);
        if edited.is_none() {
            notes.push(format!(
                "{} is not moved, since its triggers use YAML anchors: write them out",
                document.label()
            ));
        }
        let changed = edited.is_some() && !edits.is_empty();
        let text = edited.unwrap_or_else(|| document.text.clone());
        let hidden = secrets::hidden(&text);
        if secrets::holds_a_secret_object(&document.tree) || hidden != text && !changed {
            notes.push(format!("{} is left out, since it holds a secret: keep your own copy of it", document.label()));
            continue;
        } else if hidden != text {
            notes.push(format!(
                "{} held another password, which is now ***: put it back, or in a Secret",
                document.label()
            ));
        }
        moved += if changed { edits.len() } else { 0 };
        texts.push(hidden);
    }
    if moved == 0 {
        notes.push("No trigger was moved.".to_owned());
    }
    let mut seen = BTreeSet::new();
    let notes = notes.iter().filter(|note| seen.insert(*note)).map(|note| yaml::comment(note) + "\n");
    (file::joined(&texts), connections.config() + &notes.collect::<String>())
}
