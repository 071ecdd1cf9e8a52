//! The keys that show whether a queue may have a job ready or running.

use redis::cmd;

use super::{DueSet, Group, group::GroupSlots};
use crate::{
    model::ReadError,
    sources::redis::client::{Batch, Redis},
};

#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// Redis deletes a collection when it empties, so these show a job by existing.
    pub present: Vec<String>,
    /// These show one by a member whose time has come.
    pub due: Vec<DueSet>,
    /// A stream keeps its history, so it shows one by what a group has not read, or not acknowledged.
    pub group: Option<Group>,
}

impl Probe {
    pub fn keys(self) -> Vec<String> {
        let stream = self.group.map(|group| group.stream);
        self.present.into_iter().chain(stream).chain(self.due.into_iter().map(|set| set.key)).collect()
    }

    /// Whether each probe finds a job, in one round trip for all. A key that one may not read fails only that one.
    pub async fn run(store: &Redis, probes: &[&Self]) -> Result<Vec<Result<bool, ReadError>>, ReadError> {
        let timed = probes.iter().any(|probe| !probe.due.is_empty());
        let now = if timed { store.time().await?.seconds } else { 0.0 };
        let mut batch = Batch::default();
        let mut asked = Vec::new();
        for probe in probes {
            let mut counts: Vec<_> = probe.due.iter().map(|set| set.ask_due(&mut batch, now)).collect();
            counts.extend((!probe.present.is_empty()).then(|| batch.add(cmd("EXISTS").arg(&probe.present))));
            asked.push((counts, probe.group.as_ref().map(|group| group.ask(&mut batch))));
        }
        let replies = store.send(batch).await?;
        let found = |(counts, group): (Vec<_>, Option<GroupSlots>)| {
            let in_group = group.map_or(Ok(false), |group| group.may_have_job(&replies))?;
            counts.into_iter().try_fold(in_group, |found, slot| Ok(found | (replies.count(slot)? > 0.0)))
        };
        Ok(asked.into_iter().map(found).collect())
    }
}
