//! One cell as a time, and a column of them as seconds.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// What the user has said of a file that could be read two ways.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub date_order: Option<DateOrder>,
    /// The unit of a time that is written as a plain number.
    pub unit_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Number,
    Zoned,
    Plain,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Time {
    /// `rounded` is for the likes of 1.7E+09, which a spreadsheet makes of an epoch time.
    Number {
        value: f64,
        rounded: bool,
    },
    Zoned(f64),
    /// Read day first and month first. They differ only for the likes of 01/02/2026.
    Plain(Option<f64>, Option<f64>),
}

impl Time {
    pub fn parse(cell: &str) -> Option<Self> {
        let cell = cell.replace(['\u{a0}', '\u{202f}'], " ").replace(',', ".").to_uppercase();
        if let Some(value) = cell.parse::<f64>().ok().filter(|value| value.is_finite()) {
            let digits = cell.split_once('E').map(|(mantissa, _)| mantissa.len());
            return Some(Self::Number { value, rounded: value >= 1e8 && digits.is_some_and(|digits| digits < 11) });
        }
        let cell = cell.replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
        if let Ok(time) = cell.parse::<Timestamp>() {
            return Some(Self::Zoned(time.as_duration().as_secs_f64()));
        }
        let cell = with_month_number(&cell).unwrap_or(cell);
        if let Ok(time) = cell.parse::<Timestamp>() {
            return Some(Self::Zoned(time.as_duration().as_secs_f64()));
        }
        let (date, clock) = cell.split_once([' ', 'T'])?;
        let clock = clock_time(clock.trim())?;
        let fields: Vec<i16> =
            date.trim_end_matches('.').split(['-', '/', '.']).map(|field| field.parse().ok()).collect::<Option<_>>()?;
        let at = |year: i16, month: i16, day: i16| {
            let year = if year < 100 { year + 2000 } else { year };
            let midnight = DateTime::new(year, month.try_into().ok()?, day.try_into().ok()?, 0, 0, 0, 0).ok()?;
            Some(TimeZone::UTC.to_timestamp(midnight).ok()?.as_second() as f64 + clock)
        };
        let (day_first, month_first) = match fields[..] {
            [year, month, day] if year > 31 => (at(year, month, day), at(year, month, day)),
            // Nobody writes the month first with dots.
            [day, month, year] if date.contains('.') => (at(year, month, day), at(year, month, day)),
            [one, two, year] => (at(year, two, one), at(year, one, two)),
            _ => return None,
        };
        day_first.or(month_first).map(|_| Self::Plain(day_first, month_first))
    }

    pub fn form(self) -> Form {
        match self {
            Self::Number { .. } => Form::Number,
            Self::Zoned(_) => Form::Zoned,
            Self::Plain(..) => Form::Plain,
        }
    }

    pub fn is_epoch(self) -> bool {
        matches!(self, Self::Number { value, .. } if epoch_unit(value).is_some())
    }
}

/// `2026-01-31 12:00` for `31-JAN-26 12:00` or `SAT. JANUARY 31. 2026 12:00`.
fn with_month_number(cell: &str) -> Option<String> {
    let (date, clock) = cell.split_at(cell[..cell.find(':')?].rfind([' ', 'T'])?);
    let date = date.split([' ', '-', '/', '.', '@']).filter(|word| !["", "AT"].contains(word)).collect::<Vec<_>>();
    let date = date[date.len().checked_sub(3)?..].join(" ");
    let forms = ["%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d"];
    let date = forms.iter().find_map(|form| jiff::civil::Date::strptime(form, &date).ok())?;
    Some(format!("{date} {}", clock[1..].replace(" GMT", "Z")))
}

/// Seconds since midnight.
fn clock_time(text: &str) -> Option<f64> {
    let half = text.strip_suffix("AM").map(|rest| (rest, 0.0)).or(text.strip_suffix("PM").map(|rest| (rest, 12.0)));
    let fields: Vec<f64> =
        half.map_or(text, |(rest, _)| rest).trim().split(':').map(|field| field.parse().ok()).collect::<Option<_>>()?;
    let (hour, minute, second) = match fields[..] {
        [hour, minute] => (hour, minute, 0.0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let valid = (0.0..24.0).contains(&hour) && (0.0..60.0).contains(&minute) && (0.0..61.0).contains(&second);
    valid.then(|| half.map_or(hour, |(_, offset)| hour % 12.0 + offset) * 3600.0 + minute * 60.0 + second)
}

/// The unit in which `value` is a time between 2001 and 2096.
fn epoch_unit(value: f64) -> Option<f64> {
    [1.0, 1e-3, 1e-6, 1e-9].into_iter().find(|unit| (1e9..4e9).contains(&(value * unit)))
}

/// Lines with their times, as lines with seconds.
pub(super) fn resolve(times: &[(u64, Time)], options: Options) -> Result<Vec<(u64, f64)>, String> {
    let Some(&(first_line, first)) = times.first() else { return Err("it has no rows".to_owned()) };
    if let Some((line, _)) =
        times.iter().find(|(_, time)| time.form() != first.form() || time.is_epoch() != first.is_epoch())
    {
        return Err(format!(
            "line {line} is not in the form of line {first_line}: write every time the same way, all with a zone or all without"
        ));
    }
    let order = date_order(times, options)?;
    // Days since 1900, between 2009 and 2064, if they are not seconds.
    let like_days =
        |(_, time): &(u64, Time)| matches!(time, Time::Number { value, .. } if (40_000.0..60_000.0).contains(value));
    if options.unit_seconds.is_none() && times.iter().all(like_days) {
        return Err(format!(
            "line {first_line}: the numbers may be seconds or a spreadsheet's days: set traceUnit to s or days"
        ));
    }
    let seconds = |&(line, time): &(u64, Time)| match time {
        Time::Number { rounded: true, .. } => {
            Err(format!("line {line}: a spreadsheet has rounded this time: save the column as whole numbers"))
        }
        Time::Number { value, .. } => Ok((line, value * options.unit_seconds.or(epoch_unit(value)).unwrap_or(1.0))),
        Time::Zoned(seconds) => Ok((line, seconds)),
        Time::Plain(day_first, month_first) => {
            let seconds = if order == DateOrder::DayFirst { day_first } else { month_first };
            seconds
                .map(|seconds| (line, seconds))
                .ok_or(format!("line {line}: this date has day and month in the other order: mend it, or traceDates"))
        }
    };
    times.iter().map(seconds).collect()
}

fn date_order(times: &[(u64, Time)], options: Options) -> Result<DateOrder, String> {
    let shown = times.iter().find_map(|(_, time)| match time {
        Time::Plain(Some(_), None) => Some(DateOrder::DayFirst),
        Time::Plain(None, Some(_)) => Some(DateOrder::MonthFirst),
        _ => None,
    });
    // Only the gaps between times matter, and within one day the order does not change them.
    let mut shifts = times.iter().filter_map(|(line, time)| match time {
        Time::Plain(Some(day_first), Some(month_first)) => Some((line, day_first - month_first)),
        _ => None,
    });
    let first_shift = shifts.next().map_or(0.0, |(_, shift)| shift);
    match (options.date_order.or(shown), shifts.find(|(_, shift)| (shift - first_shift).abs() > 1.0)) {
        (None, Some((line, _))) => {
            Err(format!("line {line}: the date may have the day or the month first: set traceDates to dmy or mdy"))
        }
        (order, _) => Ok(order.unwrap_or(DateOrder::DayFirst)),
    }
}
