//! Whether a workload has any job, as data, so that one statement can ask for thousands.
//!
//! 2,000 workloads on one table ask the same few questions of different queues. Each question is planned once, and run
//! over an array of the queues. All its other values stay constants, so a partial index on a state still applies.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Branch, Bucket};
use crate::{
    model::{Cause, ReadError},
    sources::postgres::client::{Bind, Postgres, Statement},
};

/// Questions in one statement. Each may lock a table and its indexes, and by default the whole server has room for
/// some 6,400 locks.
const MOST_QUESTIONS: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    relations: Arc<[String]>,
    /// Each with the queue that it is asked of, if it names one.
    questions: Arc<[(Question, Option<String>)]>,
}

/// Whether these rows have a first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Question(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Sql(String),
    Value(Bind),
    /// Stands for the queue's name, as this SQL type.
    Queue(String),
}

impl Probe {
    /// Asks whether any branch has a job that is ready or held. A branch may name one queue by `Statement::queue`.
    pub(in crate::sources::postgres) fn new(relations: Vec<String>, values: &Statement, branches: &[Branch]) -> Self {
        let live = |branch: &&Branch| matches!(branch.bucket, Bucket::Ready | Bucket::Prefetched | Bucket::Running);
        let questions = branches.iter().filter(live).map(|branch| Question::new(values, &branch.rows));
        Self { relations: relations.into(), questions: questions.collect() }
    }

    #[cfg(test)]
    pub fn of_table(table: &str) -> Self {
        Self::new(vec![table.to_owned()], &Statement::default(), &[])
    }

    /// The tables that it reads, quoted. A lock on any of them holds up every probe that is run with it.
    pub fn relations(&self) -> &[String] {
        &self.relations
    }

    /// For each probe, `false` only if no job is ready or held. It takes one statement, and one more for each further
    /// `MOST_QUESTIONS` that differ in more than their queue.
    ///
    /// A `Mismatch` may mean that a table has changed: a reading renews its layout, and with that the next probe.
    pub async fn run(store: &Postgres, probes: &[&Self]) -> Result<Vec<bool>, ReadError> {
        // For each question and queue, the probes that ask.
        let mut asked: BTreeMap<&Question, BTreeMap<&str, BTreeSet<usize>>> = BTreeMap::new();
        for (index, probe) in probes.iter().enumerate() {
            for (question, queue) in probe.questions.iter() {
                asked.entry(question).or_default().entry(queue.as_deref().unwrap_or("")).or_default().insert(index);
            }
        }
        let mut found = vec![false; probes.len()];
        for chunk in Vec::from_iter(asked).chunks(MOST_QUESTIONS) {
            let askers = chunk.iter().flat_map(|(_, queues)| queues.values().flatten());
            let relations: BTreeSet<_> = askers.flat_map(|asker| probes[*asker].relations()).collect();
            let mut values = Statement::indexed().reading(relations.into_iter().cloned().collect());
            let arrays: Vec<_> = chunk
                .iter()
                .map(|(question, queues)| question.sql(&mut values, &queues.keys().copied().collect::<Vec<_>>()))
                .collect();
            let statement = values.with_sql(format!("SELECT to_json(ARRAY[{}])::text", arrays.join(",\n")));
            let answers: Vec<BTreeSet<usize>> = store.row(&statement).await?;
            if answers.len() != chunk.len() {
                return Err(ReadError::new(Cause::Internal, "unexpected reply from Postgres: a probe has no answer"));
            }
            for ((_, queues), with_jobs) in chunk.iter().zip(answers) {
                for (askers, _) in queues.values().zip(1..).filter(|(_, place)| with_jobs.contains(place)) {
                    for asker in askers {
                        found[*asker] = true;
                    }
                }
            }
        }
        Ok(found)
    }
}

impl Question {
    /// Takes the placeholders out of `rows`, so that it no longer depends on their numbers.
    fn new(values: &Statement, rows: &str) -> (Self, Option<String>) {
        let (mut parts, mut queue) = (Vec::new(), None::<String>);
        for (sql, value) in values.pieces(rows) {
            parts.push(Part::Sql(sql.to_owned()));
            parts.extend(value.map(|(value, queue_type)| match queue_type {
                Some(queue_type) if *queue.get_or_insert_with(|| value.text()) == value.text() => {
                    Part::Queue(queue_type.to_owned())
                }
                _ => Part::Value(value.clone()),
            }));
        }
        (Self(parts), queue)
    }

    /// SQL for a JSON array of the places, from 1, of those `queues` that have such a row.
    fn sql(&self, values: &mut Statement, queues: &[&str]) -> String {
        let (from, name) = match queues {
            // The planner sees the name, and so can leave out other queues' partitions without locking them.
            [only] => ("(SELECT 1) jobweir_asked (asked_place)".to_owned(), values.text(only)),
            _ => (
                format!("unnest({}) WITH ORDINALITY jobweir_asked (asked_queue, asked_place)", values.texts(queues)),
                "jobweir_asked.asked_queue".to_owned(),
            ),
        };
        let sql = |part: &Part| match part {
            Part::Sql(sql) => sql.clone(),
            Part::Value(value) => values.bind(value.clone()),
            Part::Queue(queue_type) => format!("({name}::{queue_type})"),
        };
        let rows: String = self.0.iter().map(sql).collect();
        format!("to_json(ARRAY(SELECT asked_place FROM {from} WHERE (SELECT true FROM {rows} LIMIT 1)))")
    }
}
