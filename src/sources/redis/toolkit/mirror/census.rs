//! A mirror's jobs by route and due time, from which each workload takes its own counts.

use std::{collections::BTreeMap, sync::Arc};

use super::job::Job;
use crate::{
    model::{Bound, Reading},
    sources::redis::toolkit::Window,
};

#[derive(Clone, Copy)]
pub struct Seen {
    pub due: f64,
    /// When it joined the collection, where an index tells.
    pub added: f64,
}

/// Jobs that have not been examined, and a sample that is spread over them.
pub(super) struct Unexamined {
    pub jobs: usize,
    pub sample: Vec<Job>,
    /// False where their place in the collection shows that they are not.
    pub may_be_due: bool,
}

#[derive(Default)]
pub struct Census {
    /// Each route's jobs, in the order of their due times.
    routes: BTreeMap<Arc<String>, Vec<Seen>>,
    unreadable: Vec<Seen>,
    unexamined: Vec<Unexamined>,
    /// A pass has found jobs gone, and not yet which.
    pub(super) outdated: bool,
}

/// Some routes' part of a census. Jobs that cannot be read are part of every one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub due: f64,
    pub future: f64,
    pub soon: f64,
    /// The part of `due` that could not be read.
    pub unreadable: f64,
    /// Jobs that might be due. `due` and `future` hold an estimate of them.
    pub unexamined: f64,
    pub earliest_due: Option<f64>,
    pub due_bound: Bound,
    pub future_bound: Bound,
}

impl Census {
    pub(super) fn new<'a>(jobs: impl Iterator<Item = (&'a Job, f64)>, mut unexamined: Vec<Unexamined>) -> Self {
        unexamined.retain(|part| part.jobs > 0);
        let mut census = Self { unexamined, ..Self::default() };
        for (job, added) in jobs {
            let seen = Seen { due: job.due, added };
            match &job.route {
                Some(route) => census.routes.entry(Arc::clone(route)).or_default().push(seen),
                None => census.unreadable.push(seen),
            }
        }
        for jobs in census.routes.values_mut().chain([&mut census.unreadable]) {
            jobs.sort_by(|a, b| a.due.total_cmp(&b.due));
        }
        census
    }

    /// The routes' names, sorted.
    pub fn routes(&self) -> impl Iterator<Item = &str> {
        self.routes.keys().map(|route| route.as_str())
    }

    pub fn jobs(&self, route: &String) -> &[Seen] {
        self.routes.get(route).map_or(&[], Vec::as_slice)
    }

    /// For a collection that belongs to one queue.
    pub fn whole(&self, window: Window) -> Tally {
        self.tally(&[String::new()], window)
    }

    pub fn tally(&self, routes: &[String], window: Window) -> Tally {
        let bound = Bound::estimate_if(self.outdated);
        let mut tally = Tally { due_bound: bound, future_bound: bound, ..Tally::default() };
        let until = |jobs: &[Seen], time: f64| jobs.partition_point(|job| job.due <= time) as f64;
        for jobs in routes.iter().map(|route| self.jobs(route)).chain([&self.unreadable[..]]) {
            let due = until(jobs, window.now);
            tally.due += due;
            tally.future += jobs.len() as f64 - due;
            tally.soon += until(jobs, window.soon) - due;
            let earliest = jobs.get(until(jobs, 0.0) as usize).map(|job| job.due).filter(|due| *due <= window.now);
            tally.earliest_due = earliest.into_iter().chain(tally.earliest_due).reduce(f64::min);
        }
        tally.unreadable = until(&self.unreadable, window.now);
        for part in &self.unexamined {
            part.estimate(routes, window, &mut tally);
        }
        tally
    }
}

impl Unexamined {
    fn estimate(&self, routes: &[String], window: Window, tally: &mut Tally) {
        let (jobs, sampled) = (self.jobs as f64, self.sample.len() as f64);
        tally.future_bound = Bound::Estimate;
        if self.may_be_due {
            tally.due_bound = Bound::Estimate;
            tally.unexamined += jobs;
        }
        if self.sample.is_empty() {
            tally.future += if self.may_be_due { 0.0 } else { jobs };
            return;
        }
        let ours = self.sample.iter().filter(|job| job.route.as_ref().is_none_or(|route| routes.contains(route)));
        let until = |time: f64| ours.clone().filter(|job| job.due <= time).count() as f64;
        let (all, soon, due) = (until(f64::INFINITY), until(window.soon), until(window.now));
        // One ready job among 500,000 future ones may be drawn by chance, and must not stand for 10,000.
        let share = if sampled > 1.0 { (due - 1.0).max(0.0) / (sampled - 1.0) } else { due };
        let ready = if self.may_be_due { (jobs * share).round() } else { 0.0 };
        tally.due += ready;
        tally.future +=
            if all > due || !self.may_be_due { ((jobs * all / sampled).round() - ready).max(0.0) } else { 0.0 };
        tally.soon += (jobs * (soon - due) / sampled).round();
    }
}

impl Tally {
    pub fn may_have_due(self) -> bool {
        self.due + self.unexamined > 0.0
    }

    /// Adds all but the due jobs themselves, which a kind may count in more than one way.
    pub fn add_rest_to(self, reading: &mut Reading) {
        reading.defer(self.future, self.soon);
        reading.unexamined += self.unexamined;
        reading.bounds.ready |= self.due_bound;
        reading.bounds.deferred |= self.future_bound;
        reading.bounds.due_soon |= self.future_bound;
    }

    /// Due jobs are ready, and the rest deferred.
    pub fn add_to(self, reading: &mut Reading) {
        reading.ready += self.due;
        self.add_rest_to(reading);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 10,000 unexamined jobs, with a sample of 51.
    fn estimate(due: usize, route: &str) -> Tally {
        let job = |n| Job {
            route: Some(Arc::new("mail".to_owned())),
            due: if n < due { 0.0 } else { 9.0 },
            ..Job::UNREADABLE
        };
        let part = Unexamined { jobs: 10_000, sample: (0..51).map(job).collect(), may_be_due: true };
        Census::new(std::iter::empty(), vec![part]).tally(&[route.to_owned()], Window { now: 1.0, soon: 1.0 })
    }

    #[test]
    fn a_sample_stands_for_the_rest_but_one_ready_job_does_not() {
        let counts = [0, 1, 26, 51].map(|due| estimate(due, "mail")).map(|tally| (tally.due, tally.future));
        assert_eq!(counts, [(0.0, 10_000.0), (0.0, 10_000.0), (5000.0, 5000.0), (10_000.0, 0.0)]);
    }

    #[test]
    fn another_queues_jobs_count_for_nothing_and_leave_a_doubt() {
        let tally = estimate(51, "video");
        assert_eq!((tally.due, tally.future, tally.unexamined), (0.0, 0.0, 10_000.0));
        assert_eq!(tally.due_bound, Bound::Estimate);
    }
}
