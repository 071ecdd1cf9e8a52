//! The kinds that exist, and the choice of one from a workload's keys.

use std::sync::LazyLock;

use super::{
    AnyQueue,
    command::Recognise,
    listing::{Find, Finder},
};
use crate::{
    config::Keys,
    sources::{postgres::client::Postgres, redis::client::Redis},
};

/// Each kind's own file hands one in, with `inventory::submit!`.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    /// A key that says that this kind is meant, as it does on KEDA's built-in triggers.
    implied_by: Option<&'static str>,
    /// Leaves problems in `Keys`; what it returns is then unused. It asks for each of its keys whatever is given,
    /// since that is how they are listed.
    parse: fn(&mut Keys) -> AnyQueue,
    pub finder: Option<Finder>,
    /// Tells its library's workers by their command lines.
    pub worker: Option<Recognise>,
    /// The key that takes the name of what `discover` finds, and the keys that may hold patterns.
    pub name_key: &'static str,
    pub list_keys: &'static [&'static str],
}

inventory::collect!(Kind);

/// By name, each with its own keys.
static KINDS: LazyLock<Vec<(Kind, Vec<&'static str>)>> = LazyLock::new(|| {
    let with_keys = |kind: &Kind| {
        let mut keys = Keys::default();
        (kind.parse)(&mut keys);
        (*kind, keys.asked_for().to_vec())
    };
    let mut kinds: Vec<_> = inventory::iter::<Kind>.into_iter().map(with_keys).collect();
    kinds.sort_by_key(|(kind, _)| kind.name);
    kinds
});

impl Kind {
    pub const fn new(name: &'static str, parse: fn(&mut Keys) -> AnyQueue) -> Self {
        Self { name, implied_by: None, parse, finder: None, worker: None, name_key: "queues", list_keys: &["queues"] }
    }

    pub const fn implied_by(self, key: &'static str) -> Self {
        Self { implied_by: Some(key), ..self }
    }

    pub const fn in_postgres(self, find: Find<Postgres>) -> Self {
        Self { finder: Some(Finder::Postgres(find)), ..self }
    }

    pub const fn in_redis(self, find: Find<Redis>) -> Self {
        Self { finder: Some(Finder::Redis(find)), ..self }
    }

    pub const fn run_by(self, worker: Recognise) -> Self {
        Self { worker: Some(worker), ..self }
    }

    pub const fn named_by(self, name_key: &'static str, list_keys: &'static [&'static str]) -> Self {
        Self { name_key, list_keys, ..self }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        KINDS.iter().map(|(kind, _)| *kind)
    }

    /// Takes `kind` from `keys`.
    pub fn of(keys: &mut Keys) -> Option<Self> {
        if keys.given("kind") {
            return keys.choice("kind", &Self::all().map(|kind| (kind.name, kind)).collect::<Vec<_>>());
        }
        Self::all().find(|kind| kind.implied_by.is_some_and(|key| keys.given(key)))
    }

    /// Takes `kind` from `keys`, and then that kind's own.
    pub fn parse(keys: &mut Keys) -> Option<(&'static str, AnyQueue)> {
        let kind = Self::of(keys);
        if kind.is_none() {
            let names: Vec<_> = Self::all().map(|kind| kind.name).collect();
            keys.require("kind", &format!("one of {}", names.join(", ")));
            for (_, own) in KINDS.iter() {
                keys.suggest(own);
            }
        }
        keys.suggest(&["kind"]);
        let parsed = kind.map(|kind| (kind.name, (kind.parse)(keys)));

        for key in keys.left_over().map(str::to_owned).collect::<Vec<_>>() {
            let owners = KINDS.iter().filter(|(_, own)| own.contains(&key.as_str()));
            let owners: Vec<_> = owners.map(|(kind, _)| kind.name).collect();
            if owners.is_empty() {
                continue;
            }
            keys.discard(&key);
            if let Some(Self { name, .. }) = kind {
                keys.problem(format!(
                    "{key} is a key of kind {}, not {name}: remove it, or change kind",
                    owners.join(", ")
                ));
            }
        }
        parsed
    }
}

#[test]
fn every_key_of_a_kind_is_on_its_page() {
    for (kind, keys) in KINDS.iter() {
        let page = std::fs::read_to_string(format!("docs/kinds/{}.md", kind.name)).unwrap();
        assert!(!keys.is_empty());
        for key in keys {
            assert!(page.contains(&format!("`{key}`")), "the page of {} lacks {key}", kind.name);
        }
    }
}
