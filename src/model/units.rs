//! Numbers that cannot be wrong once parsed. A parse error says what was expected.

use std::{fmt, str::FromStr};

use super::Figure;

/// Keeps every product of two settings far from overflow.
const LARGEST: f64 = 1e12;

/// Rounds up, forgiving float error: 70/60 × 4.8 × 1.25 is 7.000000000000001, and means 7.
pub fn ceil(value: f64) -> f64 {
    let nearest = value.round();
    if (value - nearest).abs() <= nearest.abs() * 1e-12 { nearest } else { value.ceil() }
}

/// Rounds down, as forgivingly.
pub fn floor(value: f64) -> f64 {
    -ceil(-value)
}

fn number(text: &str, accept: impl Fn(f64) -> bool) -> Option<f64> {
    text.trim().parse().ok().filter(|value| *value <= LARGEST && accept(*value))
}

/// A finite number above zero.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Positive(f64);

impl Positive {
    /// Panics on a value out of range, so it is for constants.
    pub const fn of(value: f64) -> Self {
        assert!(value > 0.0);
        Self(value)
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl FromStr for Positive {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        number(text, |value| value >= 1.0 / LARGEST).map(Self).ok_or("a number above 0, such as 2 or 2.5")
    }
}

/// A finite number, zero or more.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct NonNegative(f64);

impl NonNegative {
    /// Panics on a value out of range, so it is for constants.
    pub const fn of(value: f64) -> Self {
        assert!(value >= 0.0);
        Self(value)
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl From<Positive> for NonNegative {
    fn from(value: Positive) -> Self {
        Self(value.0)
    }
}

impl FromStr for NonNegative {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        number(text, |value| value >= 0.0)
            .map(|value| Self(value.abs()))
            .ok_or("a number of 0 or more, such as 0 or 2.5")
    }
}

/// A whole number, one or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Count(u32);

impl Count {
    pub const ONE: Self = Self(1);

    /// Panics on a value out of range, so it is for constants.
    pub const fn of(value: u32) -> Self {
        assert!(value > 0);
        Self(value)
    }

    pub fn get(self) -> u32 {
        self.0
    }

    pub fn as_f64(self) -> f64 {
        self.0.into()
    }
}

impl FromStr for Count {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        number(text, |value| (1.0..=1e9).contains(&value) && value.fract() == 0.0)
            .map(|value| Self(value as u32))
            .ok_or("a whole number from 1 to 1000000000")
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Jobs per worker. Held in thousandths, as KEDA rounds it, so that both sides divide by the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    thousandths: u64,
}

impl Target {
    pub fn get(self) -> f64 {
        self.thousandths() / 1000.0
    }

    pub fn thousandths(self) -> f64 {
        self.thousandths as f64
    }

    /// What goes in the protocol's integer field.
    pub fn whole(self) -> i64 {
        self.get().ceil() as i64
    }
}

impl From<Count> for Target {
    fn from(count: Count) -> Self {
        Self { thousandths: u64::from(count.get()) * 1000 }
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        number(text, |value| (0.001..=1e9).contains(&value))
            .map(|value| Self { thousandths: (value * 1000.0).round() as u64 })
            .ok_or("a number of jobs from 0.001 to 1000000000, such as 8 or 2.5")
    }
}

/// An amount per period, such as `100/min`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    amount: Positive,
    seconds: Positive,
}

const PERIODS: [(f64, &[&str]); 4] = [
    (1.0, &["s", "sec", "second", "seconds"]),
    (60.0, &["min", "m", "minute", "minutes"]),
    (3600.0, &["h", "hr", "hour", "hours"]),
    (86400.0, &["day", "d", "days"]),
];

impl Rate {
    pub fn amount(self) -> Positive {
        self.amount
    }

    /// The period's length in seconds.
    pub fn period(self) -> Positive {
        self.seconds
    }

    pub fn per_second(self) -> f64 {
        self.amount.get() / self.seconds.get()
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (amount, period) = text.split_once('/')?;
            let (multiple, unit) = period.split_at(period.find(char::is_alphabetic)?);
            let unit = unit.trim().to_lowercase();
            let (seconds, _) = PERIODS.iter().find(|(_, names)| names.contains(&unit.as_str()))?;
            let multiple = match multiple.trim() {
                "" => 1.0,
                given => given.parse::<Positive>().ok()?.get(),
            };
            Some(Self { amount: amount.parse().ok()?, seconds: Positive(seconds * multiple) })
        };
        parse().ok_or("a rate such as 5/s, 100/min, 50/10s, 2000/h or 10000/day")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = Figure(self.amount.get());
        match PERIODS.iter().find(|(seconds, _)| Positive(*seconds) == self.seconds) {
            Some((_, names)) => write!(f, "{amount}/{}", names[0]),
            None => write!(f, "{amount}/{}s", Figure(self.seconds.get())),
        }
    }
}
