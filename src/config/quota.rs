//! Named quotas, and a workload's use of them.

use std::sync::Arc;

use super::{Keys, document};
use crate::{
    config::{Limiter, Window},
    control::{RateLimit, Size, Tenants, Use},
    model::{Positive, Problems, quote},
};

#[derive(Clone, Debug)]
pub struct QuotaSettings {
    pub size: Size,
    pub live: Option<LiveSettings>,
    /// Whose triggers may join it, each with its weight.
    pub namespaces: Tenants,
}

#[derive(Clone, Debug)]
pub struct LiveSettings {
    pub connection: String,
    pub source: LiveSource,
}

#[derive(Clone, Debug, Hash)]
pub enum LiveSource {
    Keys { units: Option<Units>, throttled: Option<String> },
    Query(String),
}

/// The Redis key that counts a quota's units.
#[derive(Clone, Debug, Hash)]
pub enum Units {
    Remaining(String),
    /// Without a limiter, it is a plain counter.
    Used(Option<Limiter>, String),
}

impl Units {
    /// The setting that names the key, and the key.
    pub fn setting(&self) -> (&'static str, &str) {
        match self {
            Self::Remaining(key) => ("remainingKey", key),
            Self::Used(None, key) => ("usedKey", key),
            Self::Used(Some(_), key) => ("key", key),
        }
    }
}

impl QuotaSettings {
    /// An entry under `quotas`. `None` comes with a problem.
    pub(super) fn parse(mut table: document::Table) -> (Option<Self>, Problems) {
        let mut nested = Problems::default();
        let live = table.remove("live").map(|value| document::keys(document::table(Some(value), "live", &mut nested)));
        let live = live.and_then(|mut keys| {
            let live = live_settings(&mut keys);
            nested.nest("live", keys.finish());
            live
        });

        let mut keys = document::keys(table);
        keys.suggest(&["live"]);
        let sizes = [
            keys.parse("rate").map(Size::Rate),
            keys.parse("inFlight").map(Size::InFlight),
            keys.parse("budget").map(Size::Budget),
        ];
        if ["rate", "inFlight", "budget"].iter().filter(|key| keys.given(key)).count() != 1 {
            keys.problem("set exactly one of rate, inFlight and budget; for requests and tokens, define two quotas");
        }
        let size = sizes.into_iter().flatten().next();
        let source = live.as_ref().map(|live| &live.source);
        match (size, source) {
            (Some(Size::InFlight(_) | Size::Budget(_)), Some(LiveSource::Keys { units: Some(units), .. })) => {
                keys.problem(format!("live.{} is for a rate: remove it", units.setting().0));
            }
            (Some(Size::Rate(RateLimit::Auto)), Some(LiveSource::Keys { units: Some(Units::Used(..)), .. })) => {
                keys.problem(
                    "what is used says what is left only of a known limit: set rate to the limiter's, as in 100/min",
                );
            }
            (Some(Size::Rate(RateLimit::Auto)), None | Some(LiveSource::Keys { throttled: None, .. }))
                if nested.is_empty() =>
            {
                keys.problem("rate auto learns from throttles: add live, with throttledKey or query");
            }
            _ => {}
        }
        let weighted = numbered(&mut keys, "namespaces", "name=weight with a weight above 0, as in team-a=3, team-b");
        let namespaces = Arc::new(weighted.into_iter().collect());
        if keys.given("namespaces") && keys.given("budget") {
            keys.problem("namespaces lets triggers join, and a budget's split must not move: remove it");
        }
        let mut problems = keys.finish();
        problems.extend(nested);
        (size.filter(|_| problems.is_empty()).map(|size| Self { size, live, namespaces }), problems)
    }
}

fn live_settings(keys: &mut Keys) -> Option<LiveSettings> {
    let connection = keys.text_or("connectionName", "default");
    let mut limiter = keys.choice("limiter", &Limiter::NAMES);
    match (keys.choice("window", &[("fixed", Window::Fixed), ("sliding", Window::Sliding)]), &mut limiter) {
        (Some(given), Some(Limiter::Pyrate(window))) => *window = given,
        (Some(_), _) => keys.problem("window is for pyrate-limiter, whose key does not show it: remove it"),
        (None, _) => {}
    }
    if keys.given("limiter") || keys.given("key") {
        keys.require("limiter", &format!("one of {}", Limiter::NAMES.map(|(name, _)| name).join(", ")));
        keys.require("key", "the Redis key that the limiter writes, as jobweir discover lists it");
    }
    let key = keys.text("key");
    if let Some((key, form)) = key.as_ref().and_then(|key| Some((key, limiter?.misfit(key)?))) {
        keys.reject("key", key, form);
    }
    let units = [
        keys.text("remainingKey").map(Units::Remaining),
        keys.text("usedKey").map(|key| Units::Used(None, key)),
        key.map(|key| Units::Used(limiter, key)),
    ];
    let mut units: Vec<_> = units.into_iter().flatten().collect();
    let source = match (keys.text("query"), units.len(), keys.text("throttledKey")) {
        (Some(query), 0, None) => LiveSource::Query(query),
        (None, 1, throttled) | (None, 0, throttled @ Some(_)) => LiveSource::Keys { units: units.pop(), throttled },
        _ => {
            keys.problem("set one of limiter, usedKey and remainingKey, or throttledKey, or both (Redis); or else query (Postgres)");
            return None;
        }
    };
    Some(LiveSettings { connection, source })
}

/// `quotas: provider=2, database=5`. A name alone costs 1.
pub(super) fn uses(keys: &mut Keys) -> Vec<Use> {
    let costs = numbered(keys, "quotas", "name=cost with a cost above 0, as in provider=2, database=5");
    costs.into_iter().map(|(quota, cost)| Use { quota, cost }).collect()
}

/// A list of names, each with a number that is 1 if left out.
fn numbered(keys: &mut Keys, key: &'static str, form: &str) -> Vec<(Arc<str>, Positive)> {
    let mut all: Vec<(Arc<str>, Positive)> = Vec::new();
    for entry in keys.list(key) {
        let (name, number) = entry.split_once('=').unwrap_or((&entry, "1"));
        match number.trim().parse() {
            Ok(_) if all.iter().any(|(known, _)| **known == *name.trim()) => {
                keys.problem(format!("{key} names {} twice: keep one", quote(name.trim())));
            }
            Ok(number) => all.push((name.trim().into(), number)),
            Err(_) => keys.reject(key, &entry, form),
        }
    }
    all
}
