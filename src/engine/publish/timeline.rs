//! A workload's workers, backlog and wait over the last hour and the last day, for its page.

use std::{collections::VecDeque, sync::Arc};

use super::Status;

/// For all live workloads together, out of the history's budget.
pub(super) const MOST_BYTES: usize = 1 << 20;
/// The points of one period. With over 100 workloads, each keeps fewer than the most.
const FEWEST_POINTS: usize = 2;
const MOST_POINTS: usize = 160;
const SHORTEST_STEP: u32 = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    Hour,
    Day,
}

impl Period {
    pub fn seconds(self) -> u32 {
        match self {
            Self::Hour => 3600,
            Self::Day => 86_400,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Series {
    DesiredWorkers,
    ReadyWorkers,
    Backlog,
    WaitP95,
    OldestWait,
    TargetWait,
}

impl Series {
    const ALL: [Self; 6] =
        [Self::DesiredWorkers, Self::ReadyWorkers, Self::Backlog, Self::WaitP95, Self::OldestWait, Self::TargetWait];

    pub fn of(self, status: &Status) -> Option<f64> {
        let (reading, measured) = (&status.reading, &status.estimate);
        match self {
            Self::DesiredWorkers => Some(status.decision.desired_workers.into()),
            Self::ReadyWorkers => reading.ready_workers.map(f64::from),
            Self::Backlog => Some(status.decision.backlog),
            Self::WaitP95 => measured.wait_p95_seconds,
            Self::OldestWait => measured.oldest_wait_seconds.or((reading.waiting() == 0.0).then_some(0.0)),
            Self::TargetWait => status.policy.wait.map(|wait| wait.seconds.get()),
        }
    }
}

/// The highest of each series over some readings.
#[derive(Clone, Copy)]
pub struct Point {
    /// The first and the last reading, in Unix seconds.
    pub from: u32,
    pub until: u32,
    /// NaN where unknown, which takes half the room of an `Option`.
    values: [f32; Series::ALL.len()],
}

impl Point {
    pub fn get(&self, series: Series) -> Option<f64> {
        Some(f64::from(self.values[series as usize])).filter(|value| !value.is_nan())
    }
}

/// Clones share the budget equally.
#[derive(Clone, Default)]
pub(super) struct Timeline {
    periods: [Points; 2],
    sharers: Arc<()>,
}

impl Timeline {
    /// A stale status leaves a gap.
    pub fn record(&mut self, status: &Status, unix_seconds: f64) {
        if !status.is_stale() {
            let values = Series::ALL.map(|series| series.of(status).map_or(f32::NAN, |value| value as f32));
            self.add(Point { from: unix_seconds as u32, until: unix_seconds as u32, values });
        }
    }

    fn add(&mut self, point: Point) {
        let share = MOST_BYTES / Arc::strong_count(&self.sharers) / self.periods.len() / size_of::<Point>();
        for period in [Period::Hour, Period::Day] {
            self.periods[period as usize].add(point, period.seconds(), share.clamp(FEWEST_POINTS, MOST_POINTS));
        }
    }

    /// Oldest first.
    pub fn points(&self, period: Period) -> Vec<Point> {
        self.periods[period as usize].kept.iter().copied().collect()
    }
}

#[derive(Clone, Default)]
struct Points {
    kept: VecDeque<Point>,
    /// How often the step has been doubled.
    doublings: u32,
}

impl Points {
    fn add(&mut self, point: Point, seconds: u32, most: usize) {
        // The clock may have been set back.
        while self.kept.pop_back_if(|last| last.from > point.from).is_some() {}
        while self.kept.pop_front_if(|first| point.from.saturating_sub(first.until) > seconds).is_some() {}
        if self.kept.len() < most / 4 {
            self.doublings = self.doublings.saturating_sub(1);
        }
        self.push(point);
        while self.kept.len() > most {
            self.doublings += 1;
            for point in std::mem::take(&mut self.kept) {
                self.push(point);
            }
        }
    }

    fn push(&mut self, point: Point) {
        let step = SHORTEST_STEP << self.doublings;
        if let Some(last) = self.kept.back_mut().filter(|last| last.from / step == point.from / step) {
            last.until = point.until;
            last.values = std::array::from_fn(|index| last.values[index].max(point.values[index]));
        } else {
            self.kept.reserve_exact(1);
            self.kept.push_back(point);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u32 = 1_800_000_000;

    fn point(second: u32, backlog: f32) -> Point {
        let mut values = [f32::NAN; 6];
        values[Series::Backlog as usize] = backlog;
        Point { from: START + second, until: START + second, values }
    }

    #[test]
    fn a_peak_of_one_reading_stays_for_its_period_and_the_unknown_stays_unknown() {
        let mut timeline = Timeline::default();
        for second in (0..172_800).step_by(5) {
            let backlog = [(1000, 900.0), (100_000, 70.0)].iter().find(|(at, _)| *at == second).map_or(1.0, |at| at.1);
            timeline.add(point(second, backlog));
        }
        for (period, peak) in [(Period::Hour, 1.0), (Period::Day, 70.0)] {
            let points = timeline.points(period);
            assert!((80..=160).contains(&points.len()));
            assert_eq!(points.iter().filter_map(|point| point.get(Series::Backlog)).reduce(f64::max), Some(peak));
            assert!(points.iter().all(|point| point.get(Series::WaitP95).is_none()));
        }
    }

    #[test]
    fn many_workloads_keep_fewer_points_each() {
        let mut all = vec![Timeline::default(); 1000];
        for second in (0..7200).step_by(60) {
            for timeline in &mut all {
                timeline.add(point(second, 1.0));
            }
        }
        let room: usize = all.iter().flat_map(|timeline| &timeline.periods).map(|each| each.kept.capacity()).sum();
        assert!((MOST_BYTES / 3..=MOST_BYTES).contains(&(room * size_of::<Point>())));
    }
}
