//! The commands in a container's `command` and `args`, as Kubernetes and then any shell would expand them.

use std::{iter::Peekable, str::Chars};

use crate::sources::queue::command::{CommandLine, UNKNOWN, Variables};

const SHELLS: [&str; 7] = ["sh", "bash", "ash", "dash", "zsh", "su", "runuser"];
/// Commands that may name a worker's program without running it.
const BYSTANDERS: [&str; 14] =
    ["echo", "printf", "cd", "mkdir", "chown", "chmod", "rm", "cp", "ln", "cat", "grep", "pgrep", "pkill", "which"];
const DEEPEST: usize = 3;
/// Variables that are made of one another could otherwise grow without end.
const LONGEST_TEXT: usize = 64 << 10;

/// Fills in Kubernetes' `$(NAME)`.
pub fn expand(text: &str, variables: &Variables) -> String {
    let mut parts = text.split("$(");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_name = |(name, _): &(&str, &str)| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        match part.split_once(')').filter(is_name) {
            Some((name, rest)) if expanded.len() < LONGEST_TEXT => expanded.extend([&value(variables, name), rest]),
            _ => expanded.extend(["$(", part]),
        }
    }
    expanded
}

fn value(variables: &Variables, name: &str) -> String {
    variables.get(name).cloned().unwrap_or(UNKNOWN.into())
}

pub fn commands(words: Vec<String>, variables: Variables) -> Vec<CommandLine> {
    within(CommandLine { words, variables }, DEEPEST)
}

fn within(mut line: CommandLine, depth: usize) -> Vec<CommandLine> {
    let is_dash_c = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let after_shell = line.after(&SHELLS).and_then(|rest| rest.iter().skip_while(|word| !is_dash_c(word)).nth(1));
    // An image's entrypoint may be the shell.
    let script = after_shell.or(match &line.words[..] {
        [option, script, ..] if is_dash_c(option) => Some(script),
        [script] if script.contains(' ') => Some(script),
        _ => None,
    });
    if let Some(script) = script.filter(|_| depth > 0).cloned() {
        let mut shell =
            Shell { chars: script.chars().peekable(), variables: &mut line.variables, words: Vec::new(), word: None };
        return std::iter::from_fn(|| shell.command()).take(200).flat_map(|line| within(line, depth - 1)).collect();
    }
    let installs = line.words.iter().take(4).any(|word| ["install", "add"].contains(&word.as_str()));
    let runs = line.words.first().is_some_and(|program| !BYSTANDERS.contains(&program.as_str())) && !installs;
    Vec::from_iter(runs.then_some(line))
}

struct Shell<'a> {
    chars: Peekable<Chars<'a>>,
    variables: &'a mut Variables,
    words: Vec<String>,
    word: Option<String>,
}

impl Shell<'_> {
    /// The next command, up to an operator or the end of its line.
    fn command(&mut self) -> Option<CommandLine> {
        self.chars.peek()?;
        let (mut quote, mut redirected) = (None, None);
        while let Some(c) = self.chars.next() {
            match (quote, c) {
                (Some(open), _) if c == open => quote = None,
                (None, '"' | '\'') => (quote, _) = (Some(c), self.word.get_or_insert_default()),
                (None | Some('"'), '\\') => {
                    self.chars.next().filter(|c| *c != '\n').into_iter().for_each(|c| self.push(c));
                }
                (None | Some('"'), '$' | '`') => {
                    for c in self.substitution(c).chars() {
                        if quote.is_none() && c.is_whitespace() { self.end_word() } else { self.push(c) }
                    }
                }
                (None, '#') if self.word.is_none() => while self.chars.next_if(|c| *c != '\n').is_some() {},
                (None, '>' | '<') => {
                    // As in `2>&1`.
                    self.word.take_if(|word| word.len() == 1);
                    self.end_word();
                    self.chars.next_if_eq(&'&');
                    redirected.get_or_insert(self.words.len());
                }
                (None, ';' | '&' | '|' | '\n' | '(' | ')') => break,
                (None, _) if c.is_whitespace() => self.end_word(),
                _ => self.push(c),
            }
        }
        self.end_word();
        let mut words = std::mem::take(&mut self.words);
        words.truncate(redirected.unwrap_or(usize::MAX));
        let is_prefix =
            |word: &&String| ["export", "env", "exec", "then", "do"].contains(&word.as_str()) || word.contains('=');
        let assignments = words.iter().take_while(is_prefix).count();
        for (name, value) in
            words.drain(..assignments).collect::<Vec<_>>().iter().filter_map(|word| word.split_once('='))
        {
            self.variables.insert(name.to_owned(), value.to_owned());
        }
        Some(CommandLine { words, variables: self.variables.clone() })
    }

    fn push(&mut self, c: char) {
        let word = self.word.get_or_insert_default();
        word.extend((word.len() < LONGEST_TEXT).then_some(c));
    }

    fn end_word(&mut self) {
        self.words.extend(self.word.take().filter(|_| self.words.len() < 1000));
    }

    /// What `$NAME`, `${NAME:-default}` or a command in brackets or backticks gives.
    fn substitution(&mut self, opening: char) -> String {
        let closing = if opening == '`' {
            Some('`')
        } else {
            self.chars.next_if(|c| "{(".contains(*c)).map(|c| if c == '{' { '}' } else { ')' })
        };
        let inner: String = match closing {
            Some(closing) => self.chars.by_ref().take_while(|c| *c != closing).collect(),
            None => std::iter::from_fn(|| self.chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '_')).collect(),
        };
        match inner.split_once(":-").or(inner.split_once(":=")) {
            _ if matches!(closing, Some('`' | ')')) => UNKNOWN.into(),
            // A source that the manifest does not show may set it.
            Some((name, default)) if !self.variables.contains_key(name) && !self.variables.contains_key("") => {
                default.to_owned()
            }
            named => value(self.variables, named.map_or(&inner, |(name, _)| name)),
        }
    }
}
