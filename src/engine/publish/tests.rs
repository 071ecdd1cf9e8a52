//! A field that is renamed or dropped shows as a changed snapshot.

use std::{sync::Arc, time::Duration};

use crate::{
    config::{Keys, KindTraits, WorkloadSettings},
    engine::{
        catalog::{Error, Spec},
        publish::{Divisor, Feed, Status, *},
    },
    model::{Bound, Bounds, Cause, Completed, ReadError, Reading},
};

async fn feed(keys: &[(&str, &str)], reading: Reading) -> (Feed, Status) {
    let settings =
        WorkloadSettings::parse(&mut Keys::new(Keys::normalize(keys.iter().copied())), KindTraits::default());
    let feed =
        Feed::new("tickets".into(), Arc::new(Spec::without_store("tickets", settings)), None, &Arc::default(), None);
    feed.take(Ok(reading), crate::sources::store::Lag::None).await;
    let status = feed.status(&feed.spec.settings.policy, Duration::MAX, Divisor::Queue).unwrap();
    (feed, status)
}

fn undated(json: &str) -> String {
    regex_lite::Regex::new(r#"("since": ?)\d{10}"#).unwrap().replace(json, "${1}1800000000").into_owned()
}

#[tokio::test(start_paused = true)]
async fn a_decision_with_all_that_a_store_can_tell() {
    let keys = [("concurrency", "4"), ("jobSeconds", "2.2"), ("rateLimit", "100/min"), ("deadlineSeconds", "120")];
    let reading = Reading {
        ready: 130.0,
        prefetched: Some(2.0),
        running: Some(4.0),
        deferred: Some(12.0),
        due_soon: Some(1.0),
        oldest_ready_seconds: Some(20.12345),
        ready_workers: Some(2),
        busy_workers: Some(1),
        idle_names: Some(vec!["pod-2".to_owned()]),
        completed: Some(Completed::LastMinute(90.0)),
        bounds: Bounds { deferred: Bound::AtLeast, ..Bounds::default() },
        warnings: vec!["a warning".to_owned()],
        ..Reading::default()
    };
    let (feed, status) = feed(&keys, reading).await;
    insta::assert_snapshot!("decision", undated(&DecisionJson::new(&status).pretty()));
    let verdict = feed.admit(Ok(status), feed.spec.settings.policy.deadline.unwrap(), 100.0, 1);
    insta::assert_snapshot!("verdict", serde_json::to_string_pretty(&VerdictJson::new(&verdict)).unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_line_of_a_series_with_nothing_known_and_one_that_failed() {
    let (_, status) = feed(&[], Reading::default()).await;
    let error = Error::from(ReadError::new(Cause::Locked, "the table is locked"));
    let lines =
        [DecisionJson::new(&status).at(1.8e9).line(), FailureJson::new(Some("tickets"), Some(1.8e9), &error).line()];
    insta::assert_snapshot!("series", undated(&lines.join("\n")));
}
