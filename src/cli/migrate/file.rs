//! A file's documents as text, in which a trigger can be replaced with every other byte kept.

use serde_json::Value;

use super::layout::Layout;
use crate::{
    cli::yaml::Comments,
    config::{Path, load_yaml},
};

pub struct File {
    pub(super) documents: Vec<Document>,
}

pub(super) struct Document {
    pub text: String,
    pub tree: Value,
}

pub(super) struct Edit {
    pub path: Path,
    pub change: Change,
    pub comments: Comments,
}

pub(super) enum Change {
    Replace(Value),
    /// These entries join the map.
    Add(Value),
}

impl File {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // The limits hold for the whole file, and an error names its line there.
        load_yaml(&text)?;
        let mut texts = vec![String::new()];
        for line in text.split_inclusive('\n') {
            if line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
                texts.push(String::new());
            }
            texts.last_mut().into_iter().for_each(|text| text.push_str(line));
        }
        let document = |own: String| {
            let tree = load_yaml(&own)?.into_iter().next();
            Ok(Document { text: own, tree: tree.unwrap_or_default() })
        };
        let documents = texts.into_iter().filter(|text| !text.trim().is_empty()).map(document);
        Ok(Self { documents: documents.collect::<Result<_, String>>()? })
    }
}

/// Documents in one stream.
pub(super) fn joined(texts: &[String]) -> String {
    let mut stream = String::new();
    for text in texts {
        if !stream.is_empty() && !text.starts_with("---") {
            stream.push_str("---\n");
        }
        stream.push_str(text);
        stream.push_str(if text.ends_with('\n') { "" } else { "\n" });
    }
    stream
}

impl Document {
    /// After the edits, with every other byte kept. `None` unless it then says exactly what they meant, as where an
    /// alias is involved.
    pub fn with(&self, edits: &[Edit]) -> Option<Self> {
        if edits.is_empty() {
            return Some(Self { text: self.text.clone(), tree: self.tree.clone() });
        }
        let (layout, mut expected, mut splices) = (Layout::of(&self.text)?, self.tree.clone(), Vec::new());
        // JSON has no comments.
        let (is_json, no_comments) = (serde_json::from_str::<Value>(&self.text).is_ok(), Comments::default());
        for Edit { path, change, comments } in edits {
            let (node, comments) = (layout.find(path)?, if is_json { &no_comments } else { comments });
            let target = path.iter().try_fold(&mut expected, |node, step| match step.as_str() {
                Some(key) => node.get_mut(key),
                None => node.get_mut(step.as_u64()? as usize),
            })?;
            match change {
                Change::Replace(value) => {
                    splices.push(layout.replacement(node, value, comments));
                    *target = value.clone();
                }
                Change::Add(entries) => {
                    splices.push(layout.insertion(node, entries, comments)?);
                    target.as_object_mut()?.extend(entries.as_object()?.clone());
                }
            }
        }
        splices.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        let mut text = self.text.clone();
        for (range, new) in splices {
            text.get(range.clone())?;
            text.replace_range(range, &new);
        }
        (load_yaml(&text).ok()?.first() == Some(&expected)).then_some(Self { text, tree: expected })
    }
}
