//! The folders of `src/` import one way, as docs/architecture.md lists them.

use std::{fs, path::Path};

/// Each may import only those after it.
const FOLDERS: [&str; 9] = ["cli", "api", "sim", "engine", "sources", "platforms", "config", "control", "model"];
const IN_ENGINE: [&str; 7] = ["drive", "service", "marks", "publish", "scheduler", "catalog", "meters"];

/// Every path from `crate::` or `super::` in a file of this module, from the crate's root and with braces spelt out.
fn paths(text: &str, module: &[String]) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    for (at, _) in text.match_indices("crate::").chain(text.match_indices("super::")) {
        if text[..at].ends_with("::") {
            continue;
        }
        let (mut path, mut open, mut word) = (module.to_vec(), Vec::new(), String::new());
        for c in text[at..].chars() {
            if c.is_alphanumeric() || c == '_' {
                word.push(c);
                continue;
            }
            match std::mem::take(&mut word).as_str() {
                "" => {}
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                name => path.push(name.to_owned()),
            }
            match c {
                ':' => {}
                '{' => open.push(path.clone()),
                _ if c.is_whitespace() && !open.is_empty() => {}
                _ => {
                    found.push(path.clone());
                    open.truncate(open.len().saturating_sub(usize::from(c == '}')));
                    let Some(outer) = open.last() else { break };
                    path.clone_from(outer);
                }
            }
        }
    }
    found
}

fn imports_upward(from: &[String], to: &[String]) -> bool {
    let above = |order: &[&str], depth: usize| {
        let rank = |path: &[String]| order.iter().position(|name| path.get(depth).is_some_and(|own| own == name));
        rank(to).zip(rank(from)).is_some_and(|(to, from)| to < from)
    };
    let in_engine = |path: &[String]| path.first().is_some_and(|folder| folder == "engine");
    above(&FOLDERS, 0) || (in_engine(from) && in_engine(to) && above(&IN_ENGINE, 1))
}

fn faults(place: &Path, module: &[String]) -> Vec<String> {
    let Ok(entries) = fs::read_dir(place) else {
        let text = fs::read_to_string(place).unwrap();
        let upward = paths(&text, module).into_iter().filter(|path| imports_upward(module, path));
        return upward.map(|path| format!("{} imports {}", place.display(), path.join("::"))).collect();
    };
    let within = |entry: fs::DirEntry| {
        let name = entry.path().file_stem().unwrap().to_string_lossy().into_owned();
        faults(&entry.path(), &[module, &Vec::from_iter((name != "mod").then_some(name))].concat())
    };
    entries.map(Result::unwrap).flat_map(within).collect()
}

#[test]
fn no_folder_imports_one_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in fs::read_dir(&source).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(FOLDERS.contains(&&*name) || ["lib.rs", "main.rs"].contains(&&*name), "src/{name} has no layer");
    }
    assert_eq!(faults(&source, &[]), [""; 0]);
}

#[test]
fn an_upward_import_is_seen_however_it_is_written() {
    let module = ["engine", "publish", "feed"].map(str::to_owned);
    let is_seen = |text| paths(text, &module).iter().any(|path| imports_upward(&module, path));
    assert!(is_seen("use crate::{\n    model::{A, B},\n    api::C,\n};"));
    assert!(is_seen("use crate::engine::{catalog::Spec, service::Service};"));
    assert!(is_seen("let x = super::super::service::make();"));
    assert!(!is_seen("use crate::{config::Keys, engine::catalog::Spec};\nuse super::Status;"));
}
