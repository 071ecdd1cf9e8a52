//! Reads a quota's live state, as workers or a limiter publish it.

mod limiters;
mod remaining;

use std::sync::Arc;

use limiters::Usage;
use redis::cmd;
use remaining::Remaining;

use crate::{
    config::{Limiter, LiveSource, StoreKind, Units},
    control::Live,
    model::{Cause, Figure, Rate, ReadError, quote},
    sources::{
        postgres::client::{Postgres, UserQuery},
        redis::client::Redis,
        store::{Budget, Lag, Store},
    },
};

/// Rates that differ by less than this part are the same.
const SAME_RATE: f64 = 0.01;

pub enum LiveReader {
    Keys {
        store: Arc<Redis>,
        units: Option<Units>,
        throttled: Option<String>,
        rate: Option<Rate>,
        remaining: Remaining,
    },
    Query(Arc<Postgres>, UserQuery),
}

/// Parts that were missing or wrong are unknown, with a warning each.
#[derive(Default)]
pub struct LiveReading {
    pub live: Live,
    pub warnings: Vec<String>,
    /// The setting and the key of a limiter that shows no use at all, as a misspelt one does.
    pub unused: Option<String>,
}

impl LiveReader {
    pub fn check(source: &LiveSource, store: StoreKind) -> Result<(), &'static str> {
        match (source, store) {
            (LiveSource::Keys { units: Some(Units::Used(..)), .. }, StoreKind::Postgres) => {
                Err("usedKey and limiter need Redis: set connectionName to a Redis connection")
            }
            (LiveSource::Keys { .. }, StoreKind::Postgres) => {
                Err("remainingKey and throttledKey need Redis: set connectionName to a Redis connection")
            }
            (LiveSource::Query(_), StoreKind::Redis) => {
                Err("query needs Postgres: set connectionName to a Postgres connection")
            }
            _ => Ok(()),
        }
    }

    /// `rate` is the declared one. `None` for a store that `check` refuses.
    pub fn new(source: LiveSource, rate: Option<Rate>, store: Store) -> Option<Self> {
        match (source, store) {
            (LiveSource::Keys { units, throttled }, Store::Redis(store)) => {
                Some(Self::Keys { store, units, throttled, rate, remaining: Remaining::default() })
            }
            (LiveSource::Query(query), Store::Postgres(store)) => {
                Some(Self::Query(store, UserQuery::new(&query, false)))
            }
            _ => None,
        }
    }

    pub async fn read(&self, budget: &Budget) -> Result<LiveReading, ReadError> {
        let mut reading = LiveReading::default();
        match self {
            Self::Query(store, query) => {
                let row = query.row(&store.within(budget)).await?;
                row.check_names(&["remaining", "throttled_until"])?;
                reading.live = Live {
                    remaining: row.number("remaining")?,
                    throttled_seconds: row.seconds_until("throttled_until")?,
                };
            }
            Self::Keys { store, units, throttled, rate, remaining } => {
                let store = &store.within(budget);
                if let Some(units) = units {
                    reading.read_units(store, units, *rate, remaining).await?;
                }
                if let Some(key) = throttled {
                    reading.read_throttle(store, key).await?;
                }
            }
        }
        let lag = match self {
            Self::Query(store, _) => store.lag(),
            Self::Keys { store, .. } => store.lag(),
        };
        if let Lag::Behind(behind) = lag { Err(behind.error) } else { Ok(reading) }
    }
}

impl LiveReading {
    async fn read_units(
        &mut self,
        store: &Redis,
        units: &Units,
        rate: Option<Rate>,
        remaining: &Remaining,
    ) -> Result<(), ReadError> {
        let (setting, key) = units.setting();
        let subject = format!("{setting} {}", quote(key));
        let outcome = match (units, rate) {
            (Units::Used(limiter, _), Some(rate)) => {
                Limiter::read(*limiter, store, key, rate).await.map(|usage| Ok(self.take(&usage, rate, &subject)))
            }
            _ => remaining.read(store, key).await.map(|units| units.map(Some)),
        };
        let fault = match outcome {
            Ok(Ok(units)) => {
                self.live.remaining = units;
                return Ok(());
            }
            Ok(Err(fault)) => fault,
            Err(error) if error.cause == Cause::Mismatch => {
                let held: String = store.one(cmd("TYPE").arg(key)).await?;
                let given = if let Units::Used(limiter, _) = units { *limiter } else { None };
                match Limiter::resembled_by(key, &held)
                    .map(Limiter::name)
                    .filter(|name| Some(*name) != given.map(Limiter::name))
                {
                    Some(name) => {
                        format!("is a {held}, and looks like the limiter {name}'s: write limiter: {name}, and key")
                    }
                    None if held == "string" && given.is_none() => "holds no number".to_owned(),
                    None => format!("is a {held} that cannot be read so: check the key"),
                }
            }
            Err(error) => return Err(error),
        };
        self.warnings.push(match fault.split_once(": ") {
            Some((fault, mend)) => format!("{subject} {fault}, so the rate alone applies: {mend}"),
            None => format!("{subject} {fault}, so the rate alone applies"),
        });
        Ok(())
    }

    /// Gives the units left.
    fn take(&mut self, usage: &Usage, rate: Rate, subject: &str) -> Option<f64> {
        let limit = usage.stored.map_or(rate.amount().get(), |(units, _)| units);
        self.unused = usage.left.filter(|left| *left >= limit).map(|_| subject.to_owned());
        let is_spent = usage.left.is_some_and(|left| left < 1.0);
        self.live.throttled_seconds = usage.reset_seconds.filter(|seconds| is_spent && *seconds > 0.0);
        self.warnings.extend(usage.warning.map(|warning| format!("{subject} {warning}")));
        let differs = |(units, seconds): &(f64, f64)| (units / seconds / rate.per_second() - 1.0).abs() > SAME_RATE;
        if let Some((units, seconds)) = usage.stored.filter(differs) {
            let [units, seconds, own, period] = [units, seconds, rate.amount().get(), rate.period().get()].map(Figure);
            self.warnings.push(format!(
                "the limiter allows {units} in {seconds} s, which differs from the declared {own} in {period} s: correct rate"
            ));
        }
        usage.left.map(|left| left.max(0.0))
    }

    async fn read_throttle(&mut self, store: &Redis, key: &str) -> Result<(), ReadError> {
        match store.one::<i64>(cmd("PTTL").arg(key)).await? {
            -1 => self
                .warnings
                .push(format!("throttledKey {} never expires, so it is ignored: set it with EX or PX", quote(key))),
            millis @ 1.. => {
                self.live.throttled_seconds =
                    Some(self.live.throttled_seconds.unwrap_or(0.0).max(millis as f64 / 1000.0));
            }
            _ => {}
        }
        Ok(())
    }
}
