use super::*;
use crate::{config::read_text, sim::Millis};

fn times(bytes: &[u8], column: Option<&str>, options: Options) -> Result<Vec<Millis>, String> {
    Ok(parse(&read_text(bytes, 4)?, column, Durations::Unused, options)?.iter().map(|job| job.at).collect())
}

fn read(text: &str) -> Result<Vec<Millis>, String> {
    times(text.as_bytes(), None, Options::default())
}

#[test]
fn files_as_people_save_them_give_the_same_arrivals() {
    for text in [
        "2026-01-31T12:00:00Z\n2026-01-31T12:00:01.5Z\n2026-01-31T13:01:00+01:00\n",
        "\u{feff}Export of 2026-02-01 09:00;;\r\n\r\nid;Time;tokens\r\n3;31.01.2026 12:01:00;9\r\n1;31.01.2026 12:00:00;7\r\n;;\r\n2;31.01.2026 12:00:01,5;8\r\n",
        "sep=;\nid;ts\n1;1769860800\n2;1769860801,5\n3;1769860860\n",
        "id\tfinished_at\tcreated_at\n1\t1769860900000\t1769860800000\n2\t1769860900000\t1769860801500\n3\t1769860900000\t1769860860000",
        "# a comment\nsize,arrival\n500,\"0\"\n20, 1.5\n7,60\n",
        "when\r1/2/2026 11:59:00 AM\r1/2/2026 11:59:01.5 AM\r1/2/2026 12:00 PM",
        "10\n11.5\n70",
    ] {
        assert_eq!(read(text), Ok(vec![0, 1500, 60_000]), "{text}");
    }
    let utf16: Vec<_> = "\u{feff}time\r\n0\r\n2".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(times(&utf16, None, Options::default()), Ok(vec![0, 2000]));
}

#[test]
fn an_ambiguous_or_broken_file_is_refused_with_its_line() {
    for (text, expected) in [
        ("at\n01/02/2026 23:59\n02/02/2026 00:01", "line 3: the date may have the day or the month first"),
        ("a,b\n2026-01-31 12:00,2026-01-31 12:05", "line 2: cannot tell which column"),
        ("1,5\n2,5\n", "line 1: cannot tell which column"),
        ("2026-01-31 12:00Z\n2026-01-31 12:01", "line 2 is not in the form of line 1"),
        ("time\n1\n2\n3\n\n\nsoon\n", "line 7: `soon` is not a time"),
        ("time\n46053.5\n46053.51", "line 2: the numbers may be"),
        ("1.76986E+09\n1.76986E+09", "line 1: a spreadsheet has rounded"),
        ("2026-01-31 12:00\n2016-01-31 12:00", "line 2 and line 1 are over 32 days apart"),
        ("time\r\n1\r\n2\r\n3\r\n\r\n# note\r\nsoon\r\n", "line 7: `soon` is not a time"),
        ("time\r\n1\r\n2\r\n3\r\nsoon\r\n", "line 5: `soon` is not a time"),
        ("arrival,seconds\nsoon,1\n1,2\n2,3", "line 2: `soon` is not a time"),
        ("arrival,name\nsoon,a\n1,b\n2,c", "line 2: `soon` is not a time"),
        ("created,done\nsoon,1769860809\n1769860801,1769860810", "line 2: `soon` is not a time"),
        ("at\n2026-01-3I 12:00\n2026-01-31 12:01", "line 2: `2026-01-3I 12:00` is not a time"),
        ("2026-13-31 12:00\n2026-01-31 12:01", "line 1: `2026-13-31 12:00` is not a time"),
        (&format!("time\n{}soon", "1\n".repeat(3000)), "line 3002: `soon` is not a time"),
        (&"1,".repeat(1 << 20), "line 1 is over the limit of 1 MiB"),
        ("title\n", "no row holds a time"),
        ("", "no row holds a time"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.starts_with(expected), "{text}: {error}");
    }
    let told = Options { date_order: Some(DateOrder::DayFirst), unit_seconds: None };
    assert_eq!(times(b"01/02/2026 23:59,x\n02/02/2026 00:01,y", Some("1"), told), Ok(vec![0, 120_000]));
}

#[test]
fn a_job_keeps_its_own_time_in_any_order_and_unit() {
    let read = |text, durations| {
        let jobs = parse(text, None, durations, Options::default())?;
        Ok::<Vec<_>, String>(jobs.iter().map(|job| (job.at, job.seconds)).collect())
    };
    for (text, durations) in [
        ("arrival,seconds\n2,0.5\n0,1.25", Durations::ByName),
        ("Duration (ms);Arrival\n1250;0\n500;2", Durations::ByName),
        ("arrival;jobSeconds\n0;1,25\n2;0,5", Durations::ByName),
        ("arrival,took\n0,1.25\n2,0.5", Durations::Column("took")),
    ] {
        assert_eq!(read(text, durations), Ok(vec![(0, Some(1.25)), (2000, Some(0.5))]), "{text}");
    }
    assert_eq!(read("arrival,items,wait_seconds\n0,7,9", Durations::ByName), Ok(vec![(0, None)]));
    for (text, durations, expected) in [
        ("arrival,seconds\n0,1\n2,\n", Durations::ByName, "line 3: `` is not a job's time"),
        ("arrival,seconds\n0,-1", Durations::ByName, "line 2: `-1` is not a job's time"),
        ("arrival,seconds,duration_ms\n0,1,2", Durations::ByName, "several columns"),
        ("arrival,duration_ms\n0,\"1,250\"", Durations::ByName, "line 2: `1,250` may have a thousands"),
        ("arrival,took\n0,1", Durations::Column("tok"), "traceSecondsColumn is `tok`"),
    ] {
        let error = read(text, durations).unwrap_err();
        assert!(error.starts_with(expected), "{text}: {error}");
    }
}

#[test]
fn a_spreadsheets_error_is_no_comment() {
    assert!(read("arrival\n0\n#N/A\n2").unwrap_err().starts_with("line 3 starts with a spreadsheet's error"));
}

#[test]
fn month_names_are_read_and_a_row_of_units_is_named() {
    let read = |text: &str| parse(text, None, Durations::ByName, Options::default());
    let clean = read("time,seconds\n2026-01-31 23:59:50,2\n2026-02-01 00:00:10,3\n").unwrap();
    for rows in [
        "31-Jan-26 23:59:50,2\n1-Feb-26 0:00:10,3",
        "\"January 31, 2026 11:59:50 PM\",2\n\"February 1, 2026 12:00:10 AM\",3",
        "\"Sat, 31 Jan 2026 23:59:50 GMT\",2\n\"Sun, 01 Feb 2026 00:00:10 GMT\",3",
    ] {
        assert_eq!(read(&format!("time,seconds\n{rows}\n")).as_ref(), Ok(&clean), "{rows}");
    }
    for (rows, cause) in
        [("UTC,(s)\n2026-01-31 23:59:50,2", "line 2 holds units"), ("31. Januar 2026 23:59:50,2", "is not a time")]
    {
        assert!(read(&format!("time,seconds\n{rows}\n")).unwrap_err().contains(cause), "{rows}");
    }
}
