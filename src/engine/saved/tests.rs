use super::{
    Entry, Snapshot,
    snapshot::{MOST_BYTES, Unreadable},
};
use crate::{control::totals::Day, engine::catalog::QueueId};

const VERSION_1: &str = include_str!("../../../tests/fixtures/state-1.json");
const SAVED_AT: f64 = 1_798_600_000.0;

#[test]
fn a_file_of_version_1_opens_whole() {
    let mut state = Snapshot::parse(VERSION_1).unwrap();
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(json(&state.fit(SAVED_AT)), json(VERSION_1));
}

#[test]
fn any_part_of_a_file_is_torn_and_a_newer_one_is_known_even_so() {
    let text = Snapshot::parse(VERSION_1).unwrap().fit(SAVED_AT);
    assert!((0..text.len()).all(|length| Snapshot::parse(&text[..length]) == Err(Unreadable::Torn)));
    let newer = text.replacen(":1,", ":2,", 1);
    for text in [&newer, &newer[..40], r#"{"workloads": [], "version": 2}"#] {
        assert_eq!(Snapshot::parse(text), Err(Unreadable::Newer(2)));
    }
}

#[test]
fn the_oldest_days_go_first_and_then_the_idlest_workloads() {
    let known = Snapshot::parse(VERSION_1).unwrap().workloads.into_values().next().unwrap();
    let fitted = |count: u32| {
        let mut state = Snapshot::default();
        for number in 0..count {
            let mut entry = known.clone();
            entry.days.all = (0..35).map(|ago| Day(20_783 + ago, 123_456.7, 1234.5, 765_432.1, 60.0)).collect();
            entry.memory.iter_mut().for_each(|memory| memory.at -= f64::from(number));
            state.workloads.insert(QueueId::digest(&[number.to_string()]), entry);
        }
        assert!(state.fit(SAVED_AT).len() <= MOST_BYTES);
        let Entry { days, memory } = &state.workloads[&QueueId::digest(&["0".to_owned()])];
        assert!(memory.is_some() && days.all.last().is_none_or(|last| last.0 == 20_817));
        (state.workloads.len(), days.all.len())
    };
    assert_eq!(fitted(500), (500, 35));
    assert!(matches!(fitted(2000), (2000, 1..35)) && matches!(fitted(4000), (2500..4000, 0)));
}
