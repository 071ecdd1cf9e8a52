//! A workload's workers, backlog, wait and plan over the last ten minutes, hour and day, for the pages.

use std::{collections::VecDeque, sync::Arc};

use super::Status;

/// For all live workloads together.
const MOST_BYTES: usize = 12 << 20;
/// The points of one period. With over 500 workloads each keeps fewer than the most: 20 with 4,000.
const FEWEST_POINTS: usize = 2;
const MOST_POINTS: usize = 160;
const SHORTEST_STEP: u32 = 5;
/// Three of KEDA's default polls. Readings further apart than this have a gap between them.
const GAP_SECONDS: u32 = 90;

#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    TenMinutes,
    Hour,
    Day,
}

impl Period {
    const ALL: [Self; 3] = [Self::TenMinutes, Self::Hour, Self::Day];

    pub fn seconds(self) -> u32 {
        [600, 3600, 86_400][self as usize]
    }
}

#[derive(Clone, Copy)]
pub enum Series {
    DesiredWorkers,
    Replicas,
    WorkersUp,
    Backlog,
    WaitP95,
    OldestWait,
    TargetWait,
    ForLoad,
    ForQueue,
    Ceiling,
}

impl Series {
    const ALL: [Self; 10] = [
        Self::DesiredWorkers,
        Self::Replicas,
        Self::WorkersUp,
        Self::Backlog,
        Self::WaitP95,
        Self::OldestWait,
        Self::TargetWait,
        Self::ForLoad,
        Self::ForQueue,
        Self::Ceiling,
    ];

    pub fn of(self, status: &Status) -> Option<f64> {
        let (reading, measured, decision) = (&status.reading, &status.estimate, &status.decision);
        let oldest = measured.oldest_wait_seconds.or(reading.oldest_ready_seconds);
        match self {
            Self::DesiredWorkers => Some(decision.desired_workers.into()),
            Self::Replicas => status.platform.replicas.map(f64::from),
            Self::WorkersUp => status.workers_up().or_else(|| workers_by_plan(status)),
            Self::Backlog => Some(decision.backlog),
            Self::WaitP95 => measured.wait_p95_seconds,
            Self::OldestWait => oldest.or((reading.waiting() == 0.0).then_some(0.0)),
            Self::TargetWait => status.policy.longest_wait(),
            Self::ForLoad => status.plan.map(|plan| plan.for_load),
            Self::ForQueue => status.plan.map(|plan| plan.for_deadline),
            Self::Ceiling => decision.limited_by.as_ref().map(|by| by.workers.into()),
        }
    }
}

/// Until a worker's slots are measured or declared, the plan's guess serves, up to the replicas that exist.
fn workers_by_plan(status: &Status) -> Option<f64> {
    let running = status.reading.running.filter(|_| status.reading.ready > 0.0)?;
    let workers = if running == 0.0 { 0.0 } else { (running / status.plan?.slots).ceil() };
    Some(workers.min(status.platform.replicas.map_or(f64::MAX, f64::from)))
}

/// The highest of each series over some readings.
#[derive(Clone, Copy)]
pub struct Point {
    /// The first and the last reading, in Unix seconds.
    pub from: u32,
    pub until: u32,
    /// Reads failed after it, or none was made for long.
    pub is_before_gap: bool,
    /// NaN where unknown, which takes half the room of an `Option`.
    values: [f32; Series::ALL.len()],
}

impl Point {
    /// For the last point, since `is_before_gap` tells it of the others.
    pub fn has_gap_until(&self, unix_seconds: u32) -> bool {
        self.is_before_gap || unix_seconds.saturating_sub(self.until) > GAP_SECONDS
    }

    pub fn get(&self, series: Series) -> Option<f64> {
        Some(f64::from(self.values[series as usize])).filter(|value| !value.is_nan())
    }
}

/// Clones share the budget equally.
#[derive(Clone, Default)]
pub(super) struct Timeline {
    periods: [Points; Period::ALL.len()],
    sharers: Arc<()>,
}

impl Timeline {
    /// A failed read leaves a gap.
    pub fn record(&mut self, status: Option<&Status>, unix_seconds: f64) {
        if let Some(status) = status.filter(|status| !status.is_stale()) {
            let values = Series::ALL.map(|series| series.of(status).map_or(f32::NAN, |value| value as f32));
            self.add(Point { from: unix_seconds as u32, until: unix_seconds as u32, is_before_gap: false, values });
        } else {
            for last in self.periods.iter_mut().filter_map(|points| points.kept.back_mut()) {
                last.is_before_gap = true;
            }
        }
    }

    fn add(&mut self, point: Point) {
        let share = MOST_BYTES / Arc::strong_count(&self.sharers) / self.periods.len() / size_of::<Point>();
        for period in Period::ALL {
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
        if let Some(last) = self.kept.back_mut() {
            last.is_before_gap = last.has_gap_until(point.from);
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
        // A gap stays while it is a quarter of a step long, which is about what a graph can show.
        let joins = |last: &&mut Point| {
            last.from / step == point.from / step
                && !(last.is_before_gap && point.from.saturating_sub(last.until) >= step / 4)
        };
        if let Some(last) = self.kept.back_mut().filter(joins) {
            (last.until, last.is_before_gap) = (point.until, point.is_before_gap);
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
        let mut values = [f32::NAN; Series::ALL.len()];
        values[Series::Backlog as usize] = backlog;
        Point { from: START + second, until: START + second, is_before_gap: false, values }
    }

    #[test]
    fn a_peak_of_one_reading_stays_for_its_period_and_the_unknown_stays_unknown() {
        let mut timeline = Timeline::default();
        for second in (0..172_800).step_by(5) {
            let backlog = [(1000, 900.0), (100_000, 70.0)].iter().find(|(at, _)| *at == second).map_or(1.0, |at| at.1);
            timeline.add(point(second, backlog));
        }
        for (period, peak) in [(Period::TenMinutes, 1.0), (Period::Hour, 1.0), (Period::Day, 70.0)] {
            let points = timeline.points(period);
            assert!((80..=160).contains(&points.len()));
            assert_eq!(points.iter().filter_map(|point| point.get(Series::Backlog)).reduce(f64::max), Some(peak));
            assert!(points.iter().all(|point| point.get(Series::WaitP95).is_none()));
        }
    }

    #[test]
    fn an_outage_within_one_step_of_the_day_stays_a_gap() {
        let mut timeline = Timeline::default();
        for second in (0..86_000).step_by(5).filter(|second| !(64_100..64_400).contains(second)) {
            timeline.add(point(second, 1.0));
        }
        let points = timeline.points(Period::Day);
        let gaps = points.windows(2).filter(|pair| pair[0].is_before_gap);
        let gaps: Vec<_> = gaps.map(|pair| (pair[0].until - START, pair[1].from - START)).collect();
        assert_eq!(gaps, [(64_095, 64_400)]);
    }

    #[test]
    fn many_workloads_keep_fewer_points_each() {
        let mut all = vec![Timeline::default(); 4000];
        for second in (0..7200).step_by(60) {
            for timeline in &mut all {
                timeline.add(point(second, 1.0));
            }
        }
        let room: usize = all.iter().flat_map(|timeline| &timeline.periods).map(|each| each.kept.capacity()).sum();
        assert!((MOST_BYTES / 3..=MOST_BYTES).contains(&(room * size_of::<Point>())));
    }
}
