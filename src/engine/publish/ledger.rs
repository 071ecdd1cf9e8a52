//! Admission, from memory: the latest status, and the jobs that this replica has admitted since its reading began.

use super::{Feed, Status};
use crate::{
    control::{Admission, Deadline, Line},
    model::ReadError,
};

/// Running totals. A reading notes `jobs` as it begins, so the difference is what it may not have seen.
#[derive(Clone, Copy, Default)]
pub struct Admitted {
    pub jobs: f64,
    pub requests: u64,
    pub refusals: u64,
}

pub struct Verdict {
    pub admission: Admission,
    pub deadline: Deadline,
    /// `None` without a reading.
    pub line: Option<Line>,
    pub stale: bool,
}

impl Feed {
    pub fn admitted(&self) -> Admitted {
        *self.admitted.lock()
    }

    /// If it admits, `jobs` count as waiting until the next reading. Each of the other `replicas` may be admitting
    /// as many, so each job that was admitted counts once for every replica.
    pub fn admit(&self, status: Result<Status, ReadError>, deadline: Deadline, jobs: f64, replicas: u32) -> Verdict {
        let replicas = f64::from(replicas);
        // Decided and counted under one lock, or a rush would all see the same room.
        let mut totals = self.admitted.lock();
        let verdict = match status {
            Ok(status) => {
                let mut line = status.line();
                line.waiting += (totals.jobs - status.reading.admitted_before) * replicas;
                let admission = Admission::decide(deadline, &line, jobs.max(1.0));
                Verdict { admission, deadline, line: Some(line), stale: status.is_stale() }
            }
            Err(error) => Verdict {
                admission: Admission::unknown(deadline, &error.to_string()),
                deadline,
                line: None,
                stale: false,
            },
        };
        totals.requests += 1;
        if verdict.admission.admits() {
            totals.jobs += jobs;
        } else {
            totals.refusals += 1;
        }
        verdict
    }
}
