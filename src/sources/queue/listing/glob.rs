//! Redis's globs, as far as workloads use them: text, and `*` for any.

use std::collections::BTreeSet;

#[derive(PartialEq, Eq)]
pub(super) struct Glob {
    text: String,
    /// What stands before, between and after the stars.
    parts: Vec<Vec<u8>>,
}

impl Glob {
    pub fn new(text: &str) -> Self {
        let (mut parts, mut part, mut bytes) = (Vec::new(), Vec::new(), text.bytes());
        while let Some(byte) = bytes.next() {
            match byte {
                b'*' => parts.push(std::mem::take(&mut part)),
                b'\\' => part.extend(bytes.next()),
                _ => part.push(byte),
            }
        }
        parts.push(part);
        Self { text: text.to_owned(), parts }
    }

    pub fn matches(&self, key: &[u8]) -> bool {
        let [first, between @ .., last] = &self.parts[..] else { return self.parts[0] == key };
        let inner = key.strip_prefix(&first[..]).and_then(|rest| rest.strip_suffix(&last[..]));
        let after = |rest: &[u8], part: &Vec<u8>| (0..=rest.len()).find(|at| rest[*at..].starts_with(part));
        let rest = between.iter().fold(inner, |rest, part| Some(&rest?[after(rest?, part)? + part.len()..]));
        rest.is_some()
    }

    /// One glob for Redis that matches all that these do, so that it sends few other names.
    pub fn covering(globs: &[&Self]) -> String {
        let all = globs.iter().copied();
        if let Some(only) = all.clone().next().filter(|first| all.clone().all(|glob| glob == *first)) {
            return only.text.clone();
        }
        let class = |at: usize| {
            let bytes: BTreeSet<_> = all.clone().map(|glob| glob.parts[0][at]).collect();
            let letters = bytes.iter().map(|byte| byte.is_ascii_alphanumeric().then_some(char::from(*byte)));
            letters.collect::<Option<String>>().map_or("?".to_owned(), |letters| format!("[{letters}]"))
        };
        let shortest = all.clone().map(|glob| glob.parts[0].len()).min().unwrap_or(0);
        (0..shortest).map(class).collect::<String>() + "*"
    }
}

#[test]
fn a_glob_matches_as_in_redis_and_several_have_a_cover() {
    let cases = [("a*b*c", "abc"), ("a*b*c", "axbxbxc"), ("*", ""), (r"a\*", "a*"), ("a**", "a")];
    assert!(cases.iter().all(|(glob, key)| Glob::new(glob).matches(key.as_bytes())));
    let cases = [("a*a", "a"), ("a*b*c", "acb"), (r"a\*", "ab"), ("a*bc*c", "abc")];
    assert!(!cases.iter().any(|(glob, key)| Glob::new(glob).matches(key.as_bytes())));
    assert_eq!(Glob::covering(&[&Glob::new("q1-*"), &Glob::new("q2:wait*")]), "[q][12]?*");
}
