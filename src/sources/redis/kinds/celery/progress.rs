//! The tasks that a worker has finished, from the counts in its heartbeats.

#[derive(Clone, Copy)]
pub struct Progress {
    /// Tells this worker from any other, even of the same name and process id.
    pub serial: u64,
    /// Since it was first heard. Failures and retries count.
    pub finished: u64,
    /// The tasks started and ended since it booted, once a heartbeat has told.
    counts: Option<(u64, u64)>,
}

impl Progress {
    pub fn new(serial: u64) -> Self {
        Self { serial, finished: 0, counts: None }
    }

    /// Celery's `processed` counts starts: with 10 of them and 3 `active`, 7 tasks have ended.
    pub fn after(self, processed: Option<u64>, active: Option<u32>) -> Self {
        let Some((started, active)) = processed.zip(active) else { return self };
        let ended = started.saturating_sub(active.into());
        // Fewer starts than before mean a restart under the same name and process id, as in a container.
        let before = self.counts.filter(|(earlier, _)| *earlier <= started).map_or(ended, |(_, ended)| ended);
        let finished = self.finished.saturating_add(ended.saturating_sub(before));
        Self { finished, counts: Some((started, ended.max(before))), ..self }
    }
}

#[test]
fn neither_a_workers_past_nor_its_restart_counts() {
    let mut progress = Progress::new(0);
    let finished = [(500, 2), (503, 1), (503, 2), (504, 1), (0, 0), (3, 1)].map(|(processed, active)| {
        progress = progress.after(Some(processed), Some(active)).after(None, None);
        progress.finished
    });
    assert_eq!(finished, [0, 4, 4, 5, 5, 7]);
}
