//! Numbers, times and names as they stand in messages and in SQL.

use std::fmt;

/// A number as a person writes it: at most three decimals, no trailing zeros.
#[derive(Clone, Copy)]
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:.3}", self.0 + 0.0);
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// "1 worker", "2 workers".
pub fn plural(count: impl Into<f64>, noun: &str) -> String {
    let count = Figure(count.into()).to_string();
    let ending = if count == "1" { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// To one decimal, or to three below 1.
pub fn rough(value: f64) -> Figure {
    let scale = if value < 1.0 { 1000.0 } else { 10.0 };
    Figure((value * scale).round() / scale)
}

/// A time as a person says it.
pub fn span(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{} s", Figure((seconds * 10.0).round() / 10.0)),
        ..600.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{} h", rough(seconds / 3600.0)),
        _ => format!("{} days", rough(seconds / 86_400.0)),
    }
}

/// A whole number with its thousands set apart: "26,790".
pub fn grouped(value: f64) -> String {
    let whole = value.round() as u64;
    if whole < 1000 { whole.to_string() } else { format!("{},{:03}", grouped((whole / 1000) as f64), whole % 1000) }
}

/// So many seconds in hours, to three digits or more.
pub fn hours(seconds: f64) -> String {
    match seconds / 3600.0 {
        hours @ ..10.0 => format!("{hours:.2}"),
        hours @ ..100.0 => format!("{hours:.1}"),
        hours => grouped(hours),
    }
}

/// A quoted SQL identifier.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
