//! A file's documents as text, in which a trigger can be replaced with every other byte kept.

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Marker, Parser};

use crate::{
    cli::yaml,
    config::{load_yaml, printable},
};

pub struct File {
    pub(super) documents: Vec<Document>,
}

pub(super) struct Document {
    pub text: String,
    pub tree: Value,
}

/// The way from a document's root to one of its maps: keys, and places in lists.
pub(super) type Path = [Value];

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

pub(super) fn label(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(Value::as_str);
    format!("{} {}", kind.unwrap_or("A document"), name.unwrap_or("with no name"))
}

impl Document {
    pub fn label(&self) -> String {
        label(&self.tree)
    }

    /// The text with these maps replaced. `None` unless it then says exactly that, as where an alias is involved.
    pub fn with(&self, edits: &[(&Path, Value)]) -> Option<String> {
        let (mut text, mut expected) = (self.text.clone(), self.tree.clone());
        for (path, map) in edits {
            let mut finder = Finder { wanted: path, open: Vec::new(), marks: Vec::new() };
            for parsed in Parser::new_from_str(&printable(&text)) {
                let (event, span) = parsed.ok()?;
                finder.take(event, span.start);
            }
            text = replaced(&text, &finder.marks, map)?;
            *path.iter().try_fold(&mut expected, |node, step| match (node, step) {
                (Value::Array(items), index) => items.get_mut(index.as_u64()? as usize),
                (Value::Object(entries), key) => entries.get_mut(key.as_str()?),
                _ => None,
            })? = map.clone();
        }
        (edits.is_empty() || load_yaml(&text).ok()?.first() == Some(&expected)).then_some(text)
    }
}

/// `marks` are of the map's start, of its first key and of its end.
fn replaced(text: &str, marks: &[Marker], map: &Value) -> Option<String> {
    let offset = |mark: &Marker| {
        let line: usize = text.split_inclusive('\n').take(mark.line() - 1).map(str::len).sum();
        text[line..].char_indices().nth(mark.col()).map_or(text.len(), |(at, _)| line + at)
    };
    let [start, key, end] = marks else { return None };
    if text[offset(start)..].starts_with('{') {
        return Some(format!("{}{}{}", &text[..offset(start)], flow(map), text.get(offset(end) + 1..)?));
    }
    // A block ends with the last line that is indented as far as its keys.
    let (from, indent) = (offset(key), " ".repeat(key.col()));
    let (mut at, mut to) = (from, from);
    for (number, line) in text[from..].split_inclusive('\n').enumerate() {
        at += line.len();
        if number == 0 || line.starts_with(&indent) && !line.trim().is_empty() {
            to = at;
        } else if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
            break;
        }
    }
    Some(format!("{}{}{}", &text[..from], &block(map, &indent)[indent.len()..], &text[to..]))
}

fn entries(map: &Value) -> impl Iterator<Item = (&str, &Value)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn flow(value: &Value) -> String {
    match value {
        Value::Object(_) => {
            let entries = entries(value).map(|(key, value)| format!("{}: {}", yaml::quoted(key), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Bool(flag) => flag.to_string(),
        other => other.as_str().map_or("null".to_owned(), yaml::quoted),
    }
}

fn block(map: &Value, indent: &str) -> String {
    let line = |(key, value): (&str, &Value)| match value {
        Value::Object(_) => format!("{indent}{key}:\n{}", block(value, &format!("{indent}  "))),
        Value::String(text)
            if text.contains('\n')
                && !text.starts_with(char::is_whitespace)
                && !text.contains(|c: char| c.is_control() && c != '\n') =>
        {
            let lines = text.lines().map(|line| format!("\n{indent}  {line}"));
            format!("{indent}{key}: |-{}\n", lines.collect::<Vec<_>>().concat())
        }
        Value::String(text) => format!("{indent}{key}: {}\n", yaml::text(text)),
        other => format!("{indent}{key}: {}\n", flow(other)),
    };
    entries(map).map(line).collect()
}

struct Finder<'a> {
    wanted: &'a Path,
    open: Vec<Open>,
    marks: Vec<Marker>,
}

/// A collection, and the child that is being read: a place, or a key once that has been read.
enum Open {
    List(i64),
    Map(Option<Value>),
}

impl Finder<'_> {
    fn is_there(&self, depth: usize) -> bool {
        let agrees = |(open, step): (&Open, &Value)| match open {
            Open::List(index) => step.as_i64() == Some(*index),
            Open::Map(key) => key.as_ref() == Some(step),
        };
        depth == self.wanted.len() && self.open.iter().zip(self.wanted).all(agrees)
    }

    fn child_read(&mut self, child: Value) {
        match self.open.last_mut() {
            Some(Open::List(index)) => *index += 1,
            Some(Open::Map(key)) => *key = key.is_none().then_some(child),
            None => {}
        }
    }

    fn take(&mut self, event: Event<'_>, mark: Marker) {
        match event {
            Event::MappingStart(..) => {
                self.marks.extend(self.is_there(self.open.len()).then_some(mark));
                self.open.push(Open::Map(None));
            }
            Event::SequenceStart(..) => self.open.push(Open::List(0)),
            Event::MappingEnd | Event::SequenceEnd => {
                self.open.pop();
                self.marks.extend(self.is_there(self.open.len()).then_some(mark));
                self.child_read(Value::Null);
            }
            Event::Scalar(text, ..) => {
                self.marks.extend((self.marks.len() == 1).then_some(mark));
                self.child_read(text.as_ref().into());
            }
            Event::Alias(_) => self.child_read(Value::Null),
            _ => {}
        }
    }
}
