//! How many entries lie between two ids, from samples that are spread over them.

use std::fmt;

use redis::{FromRedisValue, ParsingError, Value};

pub const SAMPLES: usize = 4;

/// Milliseconds, and a sequence number within them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u64, u64);

impl Id {
    /// In seconds since 1970. Hand-made ids such as 5-0 say nothing.
    pub fn added_at(self) -> Option<f64> {
        Some(self.0 as f64 / 1000.0).filter(|seconds| *seconds > 1e9)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.0, self.1)
    }
}

/// From an id, or from an entry, which starts with one.
impl FromRedisValue for Id {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let text = String::from_redis_value_ref(value.as_sequence().and_then(<[_]>::first).unwrap_or(&value))?;
        let id =
            text.split_once('-').and_then(|(millis, number)| Some(Self(millis.parse().ok()?, number.parse().ok()?)));
        id.ok_or_else(|| "not a stream id".into())
    }
}

/// The ids after `from` and up to `to`, on a line where each millisecond has room for `per_milli` entries.
pub struct Span {
    from: Id,
    to: Id,
    per_milli: u128,
}

impl Span {
    /// From the last of the ids that were `counted`.
    pub fn new(counted: &[Id], to: Id) -> Self {
        let highest = counted.iter().fold(to.1, |highest, id| highest.max(id.1));
        Self { from: counted.last().copied().unwrap_or_default(), to, per_milli: u128::from(highest) + 1 }
    }

    fn place(&self, id: Id) -> u128 {
        u128::from(id.0) * self.per_milli + u128::from(id.1).min(self.per_milli - 1)
    }

    fn distance(&self, from: Id, to: Id) -> f64 {
        self.place(to).saturating_sub(self.place(from)) as f64
    }

    /// Each sample is of the entries after one of these.
    pub fn starts(&self) -> [Id; SAMPLES] {
        std::array::from_fn(|index| {
            let part = (index as f64 + 0.5) / SAMPLES as f64;
            let place = self.place(self.from).saturating_add((self.distance(self.from, self.to) * part) as u128);
            Id((place / self.per_milli) as u64, (place % self.per_milli) as u64)
        })
    }

    /// The samples' mean density, times the span.
    pub fn entries(&self, samples: &[Vec<Id>]) -> f64 {
        let density = |(start, ids): (Id, &Vec<Id>)| {
            let reach = ids.last().map_or(0.0, |last| self.distance(start, *last));
            ids.len() as f64 / reach.max(ids.len() as f64).max(1.0)
        };
        let sum: f64 = self.starts().into_iter().zip(samples).map(density).sum();
        (sum / SAMPLES as f64 * self.distance(self.from, self.to)).round()
    }
}
