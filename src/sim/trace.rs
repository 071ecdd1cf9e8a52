//! Jobs from a CSV, as people and spreadsheets save them. Where a file can be read two ways, it stops.

mod duration;
mod rows;
mod time;

pub(super) use duration::Durations;
use rows::{Row, filled};
pub(super) use time::{DateOrder, Options};
use time::{Form, Time};

use super::{
    arrivals::{Arrival, LONGEST, MOST_JOBS},
    millis,
};
use crate::model::quote;

/// The header and the first time are looked for in so many rows, or cells. The others are not kept.
const HEAD_ROWS: usize = 1000;
const HEAD_CELLS: usize = 1_000_000;

/// From the first arrival, in order.
pub(super) fn parse(
    text: &str,
    column: Option<&str>,
    durations: Durations<'_>,
    options: Options,
) -> Result<Vec<Arrival>, String> {
    let text = rows::with_line_feeds(text);
    let mut rest = rows::rows(&text)?;
    let (mut rows, mut cells) = (Vec::new(), 0);
    while rows.len() < HEAD_ROWS
        && cells < HEAD_CELLS
        && let Some(row) = rest.next().transpose()?
    {
        cells += row.cells.len();
        rows.push(row);
    }
    let is_time = |cell: &String| Time::parse(cell).is_some();
    // The header is the last row before the first that has a time; a title above it may hold a date of its own.
    let width = commonest(rows.iter().map(filled)).unwrap_or(1);
    let starts_data = |at: &usize| {
        rows[*at..].iter().take(3).all(|row| row.cells.iter().any(is_time)) && filled(&rows[*at]) * 2 > width
    };
    let first = (0..rows.len()).find(starts_data).or_else(|| rows.iter().position(|row| row.cells.iter().any(is_time)));
    let first = first.ok_or("no row holds a time: give ISO times such as 2026-01-31T12:00:00Z, or seconds")?;
    if let [.., above, units] = &rows[..first]
        && filled(above) * 2 > width
        && is_units(units)
    {
        return Err(format!(
            "line {} holds units, not a job: remove it, and put any unit in its column's name",
            units.line
        ));
    }
    let header_of = |first: usize| rows[..first].last().filter(|header| filled(header) * 2 > width);
    let column_from = |first: usize| arrival_column(header_of(first), &rows[first..], column);
    // A first row without any time passes for the header, until the true one above it proves to fit better.
    let fits_better = |above| header_of(above).is_some() && column_from(first).is_err() && column_from(above).is_ok();
    let above = first.checked_sub(1).filter(|_| header_of(first).is_some());
    let first = above.filter(|above| is_corrupt(&rows[*above], &rows[first]) || fits_better(*above)).unwrap_or(first);
    let (header, at) = (header_of(first), column_from(first)?);
    // A date in an unknown form must not leave the jobs' seconds to pass for their arrivals.
    let is_unread =
        |cell: &&String| cell.contains(':') && cell.chars().filter(char::is_ascii_digit).count() > 8 && !is_time(cell);
    let is_offset =
        Time::parse(rows[first].cell(at)).is_some_and(|time| time.form() == Form::Number && !time.is_epoch());
    if let Some(cell) = rows[first].cells.iter().find(is_unread).filter(|_| is_offset && column.is_none()) {
        return Err(format!(
            "line {}: {} is not a time: write it as 2026-01-31 12:00:00",
            rows[first].line,
            quote(cell)
        ));
    }
    let duration = durations.column(header, &rows[first], at)?;

    let (header, mut times, mut takes) = (header.map(|header| header.cells.clone()), Vec::new(), Vec::new());
    for row in rows.into_iter().skip(first).map(Ok).chain(rest) {
        let row = row?;
        if header.as_ref() == Some(&row.cells) {
            continue;
        }
        if times.len() == MOST_JOBS {
            return Err(format!("line {}: there are over {MOST_JOBS} rows: cut the trace", row.line));
        }
        let time = Time::parse(row.cell(at)).ok_or_else(|| {
            format!("line {}: {} is not a time: mend or remove the row", row.line, quote(row.cell(at)))
        })?;
        times.push((row.line, time));
        takes.extend(duration.map(|column| column.seconds(&row)).transpose()?);
    }
    let resolved = time::resolve(&times, options)?;
    drop(times);
    let mut takes = takes.into_iter();
    let mut seconds: Vec<_> = resolved.into_iter().map(|time| (time, takes.next())).collect();
    seconds.sort_by(|((_, a), _), ((_, b), _)| a.total_cmp(b));
    let [((first_line, start), _), ((last_line, end), _)] = [seconds[0], seconds[seconds.len() - 1]];
    if millis(end - start) > LONGEST {
        return Err(format!(
            "line {first_line} and line {last_line} are over 32 days apart: cut the trace, or mend the stray time"
        ));
    }
    Ok(seconds
        .iter()
        .map(|&((_, time), seconds)| Arrival { at: millis(time - start), seconds, waited: None })
        .collect())
}

fn commonest(values: impl Iterator<Item = usize>) -> Option<usize> {
    let values: Vec<_> = values.take(200).collect();
    values.iter().copied().max_by_key(|value| (values.iter().filter(|other| *other == value).count(), *value))
}

/// Such as `UTC, s` below the header.
fn is_units(row: &Row) -> bool {
    const UNITS: [&str; 12] =
        ["s", "sec", "secs", "seconds", "ms", "milliseconds", "us", "min", "minutes", "h", "utc", "iso 8601"];
    row.cells
        .iter()
        .any(|cell| UNITS.contains(&cell.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().as_str()))
        && row.cells.iter().all(|cell| !cell.contains('_'))
}

/// A row that was meant to hold a time, such as one that starts `2026-01-3I 12:00`, is no header.
fn is_corrupt(row: &Row, next: &Row) -> bool {
    let like_time = |cell: &str| {
        cell.starts_with(|c: char| c.is_ascii_digit()) && cell.chars().filter(char::is_ascii_digit).count() > 8
    };
    row.cells.iter().zip(&next.cells).any(|(cell, below)| like_time(cell) && Time::parse(below).is_some())
}

/// By the first row, unless the next ones show that its time is corrupt.
fn arrival_column(header: Option<&Row>, data: &[Row], wanted: Option<&str>) -> Result<usize, String> {
    let by_first = pick_column(header, &data[0], wanted);
    let corrupt = |at: &usize| match data[0].cell(*at) {
        "" => by_first.is_err(),
        cell => Time::parse(cell).is_none(),
    };
    let by_next = data.iter().skip(1).take(2).find_map(|row| pick_column(header, row, wanted).ok());
    by_next.filter(corrupt).map_or(by_first, Ok)
}

fn pick_column(header: Option<&Row>, first: &Row, wanted: Option<&str>) -> Result<usize, String> {
    let name =
        |at: usize| header.and_then(|header| header.cells.get(at)).map_or(String::new(), |name| name.to_lowercase());
    let label = |at: &usize| if name(*at).is_empty() { (at + 1).to_string() } else { quote(&name(*at)) };
    let all = 0..first.cells.len();
    if let Some(wanted) = wanted {
        let found = all.clone().find(|at| name(*at) == wanted.to_lowercase() || wanted.parse() == Ok(at + 1));
        let known: Vec<_> = all.map(|at| label(&at)).collect();
        return found.ok_or_else(|| format!("traceColumn is {}: write one of {}", quote(wanted), known.join(", ")));
    }

    let times: Vec<_> = all.filter_map(|at| Some((at, Time::parse(&first.cells[at])?))).collect();
    let among = |keep: &dyn Fn(usize, &Time) -> bool| {
        times.iter().filter(|(at, time)| keep(*at, time)).map(|(at, _)| *at).collect::<Vec<_>>()
    };
    let named = |at, words: &[&str]| words.iter().any(|word| name(at).contains(word));
    let dated = among(&|_, time| time.form() != Form::Number || time.is_epoch());
    // Small numbers may be ids or sizes, so beside other columns only a name can vouch for them.
    let candidates = match &dated[..] {
        [] if filled(first) == 1 => among(&|_, _| true),
        [] => among(&|at, _| {
            named(at, &["arriv", "timestamp", "offset"])
                || ["time", "t", "ts", "at", "seconds"].contains(&name(at).as_str())
        }),
        _ => dated,
    };
    let arrivals: Vec<_> = candidates
        .iter()
        .copied()
        .filter(|at| named(*at, &["arriv", "enqueue", "created"]) || name(*at) == "at")
        .collect();
    match (&candidates[..], &arrivals[..]) {
        ([only], _) | (_, [only]) => Ok(*only),
        _ => {
            let listed = if candidates.is_empty() { among(&|_, _| true) } else { candidates };
            let listed: Vec<_> = listed.iter().map(label).collect();
            Err(format!(
                "line {}: cannot tell which column holds the arrival time: set traceColumn to one of {}",
                first.line,
                listed.join(", ")
            ))
        }
    }
}

#[cfg(test)]
mod tests;
