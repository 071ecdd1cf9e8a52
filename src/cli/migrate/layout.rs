//! Where each value of a YAML document stands in its text.

use std::{collections::HashMap, ops::Range};

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Marker, Parser};

use crate::{
    cli::yaml::{self, Comments},
    config::{Path, printable},
};

pub(super) struct Layout<'a> {
    text: &'a str,
    nodes: HashMap<Path, Node>,
    /// Every key and plain value in order, with the key that it is or stands under.
    scalars: Vec<(Range<usize>, String)>,
}

#[derive(Clone, Default)]
pub(super) struct Node {
    range: Range<usize>,
    column: usize,
    /// Of a map: the offset and the column of its first key.
    first_key: Option<(usize, usize)>,
    /// Where the key that it stands under ends.
    key_end: Option<usize>,
}

/// A collection that is being read. A map's `next` is its key, once that has been read.
struct Open {
    node: Node,
    next: Option<Value>,
    key_end: Option<usize>,
}

type Splice = (Range<usize>, String);

impl<'a> Layout<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        // The parser counts characters.
        let offsets: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
        let offset = |mark: Marker| offsets.get(mark.index()).copied().unwrap_or(text.len());
        let (mut layout, mut open) = (Self { text, nodes: HashMap::new(), scalars: Vec::new() }, Vec::<Open>::new());
        for parsed in Parser::new_from_str(&printable(text)) {
            let (event, span) = parsed.ok()?;
            let (range, key_end) =
                (offset(span.start)..offset(span.end), open.last().and_then(|parent| parent.key_end));
            let mut node = Node { range: range.clone(), column: span.start.col(), first_key: None, key_end };
            match event {
                Event::MappingStart(..) | Event::SequenceStart(..) => {
                    let next = matches!(event, Event::SequenceStart(..)).then_some(0.into());
                    open.push(Open { node, next, key_end: None });
                    continue;
                }
                Event::MappingEnd | Event::SequenceEnd => {
                    node = open.pop()?.node;
                    node.range.end = range.start;
                }
                Event::Scalar(key, ..) if open.last().is_some_and(|parent| parent.next.is_none()) => {
                    let parent = open.last_mut()?;
                    parent.node.first_key.get_or_insert((range.start, node.column));
                    (parent.next, parent.key_end) = (Some(key.as_ref().into()), Some(range.end));
                    layout.scalars.push((range, key.into_owned()));
                    continue;
                }
                Event::Scalar(..) => {
                    layout.scalars.push((range, layout.scalars.last().map(|(_, key)| key.clone()).unwrap_or_default()));
                }
                Event::Alias(_) => {}
                _ => continue,
            }
            layout.nodes.insert(open.iter().map(|parent| parent.next.clone().unwrap_or_default()).collect(), node);
            if let Some(parent) = open.last_mut() {
                parent.next = parent.next.as_ref().and_then(Value::as_u64).map(|index| (index + 1).into());
            }
        }
        Some(layout)
    }

    pub fn find(&self, path: &Path) -> Option<&Node> {
        self.nodes.get(path)
    }

    fn is_flow(&self, node: &Node) -> bool {
        self.text[node.range.start..].starts_with('{')
    }

    /// A block ends with the last line that is indented as far as its keys.
    fn extent(&self, node: &Node) -> Range<usize> {
        let Some((from, column)) = node.first_key.filter(|_| !self.is_flow(node)) else {
            return node.range.start..node.range.end + 1;
        };
        let (indent, mut at, mut to) = (" ".repeat(column), from, from);
        for (number, line) in self.text[from..].split_inclusive('\n').enumerate() {
            at += line.len();
            if number == 0 || line.starts_with(&indent) && !line.trim().is_empty() {
                to = at;
            } else if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
                break;
            }
        }
        from..to
    }

    /// The comments inside a map, each with the key that it follows on its line, or else stands above.
    pub fn comments(&self, node: &Node) -> Vec<(&str, &'a str)> {
        let (extent, mut found) = (self.extent(node), Vec::new());
        let first = self.scalars.partition_point(|(range, _)| range.start < extent.start);
        let inside = &self.scalars[first..self.scalars.partition_point(|(range, _)| range.start < extent.end)];
        for (index, (range, key)) in inside.iter().enumerate() {
            let (end, next) = inside.get(index + 1).map_or((extent.end, key), |(next, key)| (next.start, key));
            for (number, line) in self.text.get(range.end..end).unwrap_or_default().lines().enumerate() {
                found.extend(
                    line.split_once('#').map(|(_, words)| (if number == 0 { &**key } else { &**next }, words.trim())),
                );
            }
        }
        found
    }

    pub fn replacement(&self, node: &Node, value: &Value, comments: &Comments) -> Splice {
        match node.first_key {
            Some(_) if self.is_flow(node) => {
                (self.extent(node), format!("{{{}{}", leading(node, comments), &yaml::flow(value)[1..]))
            }
            Some((_, column)) => {
                (self.extent(node), yaml::block(value, &" ".repeat(column), comments).trim_start().to_owned())
            }
            // From the key on, since a block scalar's header is no part of its span.
            None => {
                let node = &Node {
                    range: node.range.start
                        ..node.range.end + usize::from(self.text[node.range.start..].starts_with("{}")),
                    ..node.clone()
                };
                let end = node.range.start + self.text[node.range.clone()].trim_end().len();
                let (start, colon) = node.key_end.map_or((node.range.start, ""), |key| (key, ": "));
                (start..end, format!("{colon}{}", yaml::flow(value)))
            }
        }
    }

    /// New entries go before the first. `None` for an empty map.
    pub fn insertion(&self, node: &Node, entries: &Value, comments: &Comments) -> Option<Splice> {
        let (at, column) = node.first_key?;
        let (indent, flow) = (" ".repeat(column), yaml::flow(entries));
        let new = if self.is_flow(node) {
            format!("{}{}, ", leading(node, comments), &flow[1..flow.len() - 1])
        } else {
            format!("{}{indent}", yaml::block(entries, &indent, comments).trim_start())
        };
        Some((at..at, new))
    }
}

/// In a map that is written in braces, all comments come first.
fn leading(node: &Node, comments: &Comments) -> String {
    let indent = " ".repeat(node.column + 2);
    let lines = comments.lines(None, &indent);
    if lines.is_empty() { lines } else { format!("\n{lines}{indent}") }
}
