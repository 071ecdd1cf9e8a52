//! Finished jobs with their times: a sorted set of ids, and a hash for each job. No payload is read.

use std::collections::HashSet;

use redis::cmd;

use crate::{
    model::ReadError,
    sources::{
        queue::{KeptJob, Record},
        redis::client::{Batch, Redis},
    },
};

const IDS_PER_PAGE: usize = 500;

pub struct Kept {
    pub set: String,
    pub succeeded: bool,
    /// What stands before an id in the key of its job's hash.
    pub job_prefix: String,
    pub fields: &'static [&'static str],
    /// Takes the values of `fields`.
    pub parse: fn(&[Option<String>]) -> Option<KeptJob>,
}

impl Kept {
    /// The next cursor, and the jobs that have not been `seen`. A scan misses none while the set changes, and may
    /// give one twice.
    async fn page(
        &self,
        store: &Redis,
        cursor: u64,
        seen: &mut HashSet<String>,
    ) -> Result<(u64, Vec<KeptJob>), ReadError> {
        let (next, ids_and_scores): (u64, Vec<String>) =
            store.one(cmd("ZSCAN").arg(&self.set).arg(cursor).arg("COUNT").arg(IDS_PER_PAGE)).await?;
        let mut batch = Batch::default();
        let new = ids_and_scores.into_iter().step_by(2).filter(|id| seen.insert(id.clone()));
        let slots: Vec<_> = new
            .map(|id| {
                batch.add::<Vec<Option<String>>>(cmd("HMGET").arg(format!("{}{id}", self.job_prefix)).arg(self.fields))
            })
            .collect();
        let replies = store.send(batch).await?;
        let jobs =
            slots.into_iter().filter_map(|slot| replies.get(slot).map(|values| (self.parse)(&values)).transpose());
        Ok((next, jobs.collect::<Result<_, _>>()?))
    }
}

/// Gives false for a kind that keeps none.
pub async fn read_kept(all: &[Kept], store: &Redis, record: &mut Record) -> Result<bool, ReadError> {
    for kept in all {
        let (mut cursor, mut seen) = (Some(0), HashSet::new());
        while let Some(from) = cursor {
            let seen = &mut seen;
            let (next, jobs) =
                Record::paced(|budget| async move { kept.page(&store.within(&budget), from, seen).await }).await?;
            let success = jobs.iter().map(|job| job.ended).reduce(f64::min).filter(|_| kept.succeeded);
            record.add(jobs, success);
            cursor = Some(next).filter(|next| *next != 0);
        }
    }
    Ok(!all.is_empty())
}
