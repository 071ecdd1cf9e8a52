//! The column that holds each job's own time.

use super::Row;
use crate::model::quote;

/// A column is found by a name made of these words and a unit, so that `wait_seconds` is not taken for one.
const WORDS: [&str; 10] =
    ["job", "task", "duration", "runtime", "run", "time", "elapsed", "processing", "execution", "in"];
const UNITS: [(&str, f64); 7] = [
    ("milliseconds", 0.001),
    ("millis", 0.001),
    ("seconds", 1.0),
    ("secs", 1.0),
    ("sec", 1.0),
    ("ms", 0.001),
    ("s", 1.0),
];

#[derive(Clone, Copy)]
pub enum Durations<'a> {
    Unused,
    /// If a column's name says that it holds them.
    ByName,
    /// `traceSecondsColumn`: a name or a number.
    Column(&'a str),
}

#[derive(Clone, Copy)]
pub(super) struct Column {
    at: usize,
    unit_seconds: f64,
}

impl Durations<'_> {
    pub(super) fn column(self, header: Option<&Row>, first: &Row, arrival: usize) -> Result<Option<Column>, String> {
        let name =
            |at: usize| header.and_then(|row| row.cells.get(at)).map_or(String::new(), |name| name.to_lowercase());
        let mut others = (0..header.unwrap_or(first).cells.len()).filter(|at| *at != arrival);
        match self {
            Self::Unused => Ok(None),
            Self::ByName => {
                let mut named = others.filter_map(|at| Some(Column { at, unit_seconds: unit(&name(at))? }));
                match (named.next(), named.next()) {
                    (Some(one), Some(two)) => Err(format!(
                        "several columns may hold a job's time: set traceSecondsColumn to {} or {}",
                        quote(&name(one.at)),
                        quote(&name(two.at))
                    )),
                    (only, _) => Ok(only),
                }
            }
            Self::Column(wanted) => {
                let at = others
                    .find(|at| name(*at) == wanted.to_lowercase() || wanted.parse() == Ok(at + 1))
                    .ok_or_else(|| {
                        format!(
                            "traceSecondsColumn is {}: write the name or number of a column beside the arrival time",
                            quote(wanted)
                        )
                    })?;
                let in_millis = name(at).rsplit(|letter: char| !letter.is_alphabetic()).any(|word| word == "ms");
                Ok(Some(Column { at, unit_seconds: unit(&name(at)).unwrap_or(if in_millis { 0.001 } else { 1.0 }) }))
            }
        }
    }
}

/// The seconds in the unit of a name such as `duration (ms)`.
fn unit(name: &str) -> Option<f64> {
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
    let mut rest = letters.as_str();
    while let Some(shorter) = WORDS.iter().find_map(|word| rest.strip_prefix(word)) {
        rest = shorter;
    }
    // `jobs` and `runs` are counts.
    let plural = rest == "s" && name.strip_suffix('s').is_some_and(|stem| stem.ends_with(char::is_alphabetic));
    UNITS.iter().find(|(unit, _)| *unit == rest && !plural).map(|(_, seconds)| *seconds)
}

impl Column {
    pub fn seconds(self, row: &Row) -> Result<f64, String> {
        let cell = row.cell(self.at);
        let problem = |what: &str| format!("line {}: {} {what}", row.line, quote(cell));
        if self.unit_seconds < 1.0 && cell.split_once(',').is_some_and(|(_, digits)| digits.len() == 3) {
            return Err(problem("may have a thousands separator or a decimal comma: save the column without commas"));
        }
        let number = cell.replace(',', ".").parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
        let seconds = number.map(|number| number * self.unit_seconds);
        seconds.ok_or_else(|| problem("is not a job's time: write a plain number of 0 or more, or remove the row"))
    }
}
