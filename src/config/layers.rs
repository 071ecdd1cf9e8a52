//! A scenario file: top-level keys, and under `workloads` the keys that differ for each.

use std::path::Path;

use super::{Metadata, document};
use crate::model::Problems;

pub struct Layers {
    pub top: Metadata,
    pub workloads: Vec<(String, Metadata)>,
}

impl Layers {
    pub fn from_yaml(text: &str) -> Result<Self, Problems> {
        Self::from_table(document::parse(text, document::Syntax::Yaml)?)
    }

    pub fn from_file(path: &Path) -> Result<Self, Problems> {
        Self::from_table(document::read(path)?)
    }

    fn from_table(mut root: document::Table) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let mut workloads = Vec::new();
        for (name, table) in document::section(&mut root, "workloads", &mut problems) {
            workloads.push((name, document::keys(table).into_metadata(&mut problems)));
        }
        let top = document::keys(root).into_metadata(&mut problems);
        problems.or(Self { top, workloads })
    }

    /// For every workload. An empty value removes the key.
    pub fn set(&mut self, key: &str, value: &str) {
        let (key, value) = (key.trim(), value.trim());
        for keys in self.workloads.iter_mut().map(|(_, keys)| keys).chain([&mut self.top]) {
            keys.remove(key);
        }
        if !value.is_empty() {
            self.top.insert(key.to_owned(), value.to_owned());
        }
    }
}
