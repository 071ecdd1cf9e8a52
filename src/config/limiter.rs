//! The rate limiters that a quota may name, and the form of their keys.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limiter {
    Limits,
    Pyrate(Window),
    Flexible,
    Bottleneck,
}

/// Whether a log of units is counted from the clock's last boundary, or over the time just past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Window {
    Fixed,
    Sliding,
    Either,
}

impl Limiter {
    pub const NAMES: [(&str, Self); 4] = [
        ("limits", Self::Limits),
        ("pyrate-limiter", Self::Pyrate(Window::Either)),
        ("rate-limiter-flexible", Self::Flexible),
        ("bottleneck", Self::Bottleneck),
    ];

    pub fn name(self) -> &'static str {
        let is_it = |(_, limiter): &&(_, Self)| std::mem::discriminant(limiter) == std::mem::discriminant(&self);
        Self::NAMES.iter().find(is_it).map_or("", |(name, _)| name)
    }

    /// What its keys look like, if this one does not.
    pub fn misfit(self, key: &str) -> Option<&'static str> {
        (self == Self::Limits && limits_key::limit(key).is_none())
            .then_some("the whole key, which ends in its limit, as in LIMITS:LIMITER/openai/10/1/minute")
    }
}

/// The keys of Python's `limits`, which end in their limit.
pub mod limits_key {
    const DAY: f64 = 86_400.0;
    const PERIODS: [(&str, f64); 6] = [
        ("second", 1.0),
        ("minute", 60.0),
        ("hour", 3600.0),
        ("day", DAY),
        ("month", 30.0 * DAY),
        ("year", 360.0 * DAY),
    ];

    /// The key of the fixed and the moving window, from that or from either of the sliding window's.
    pub fn plain(key: &str) -> String {
        let braced = key.strip_suffix("/-1").unwrap_or(key).strip_suffix('}').and_then(|key| key.split_once('{'));
        braced.map_or(key.to_owned(), |(prefix, rest)| format!("{prefix}{rest}"))
    }

    /// The units, and the window in seconds.
    pub fn limit(key: &str) -> Option<(f64, f64)> {
        let key = plain(key);
        let [period, multiple, units, _] = key.rsplitn(4, '/').collect::<Vec<_>>()[..] else { return None };
        let (_, seconds) = PERIODS.into_iter().find(|(name, _)| *name == period)?;
        let whole = |text: &str| text.parse::<u64>().ok().filter(|number| *number > 0).map(|number| number as f64);
        Some((whole(units)?, whole(multiple)? * seconds))
    }
}
