//! Finds the periods among past bursts. A period counts only once it has predicted a burst, and chance cannot explain that.

use crate::control::totals::DAY_SECONDS;

/// From two minutes to a day, with some slack.
const SHORTEST_SECONDS: f64 = 105.0;
const LONGEST_SECONDS: f64 = 91_000.0;
/// Bursts of one period are within this factor of each other in size.
const SAME_SIZE: f64 = 3.0;
/// Where some bursts fit no period, one is believed only if chance gives so good a fit this seldom.
const CHANCE: f64 = 0.005;
const MOST_PERIODS: usize = 3;
/// A job that runs on weekdays skips two.
const MOST_SKIPPED: u32 = 2;
/// Daylight saving moves a daily burst by this much.
const CLOCK_CHANGE_SECONDS: f64 = 3600.0;
const KEPT_SECONDS: f64 = 9.0 * 86_400.0;
/// Two replicas see the start of one burst within this time.
const SAME_BURST_SECONDS: f64 = 15.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Burst {
    pub at: f64,
    pub seconds: f64,
    pub jobs: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Period {
    pub seconds: f64,
    /// When its last burst began, and the most by which a recent one was off.
    pub last: f64,
    pub jitter: f64,
    /// The most jobs of its last three bursts, and the shortest time that they took to come.
    pub jobs: f64,
    pub lasts: f64,
}

/// How far off a burst may be: 8 s in 2 minutes, 50 s in half an hour, and 10 minutes in a day.
fn tolerance(period: f64) -> f64 {
    (5.0 + 0.025 * period).min(600.0)
}

impl Period {
    pub fn tolerance(&self) -> f64 {
        tolerance(self.seconds)
    }
}

impl Burst {
    fn is_like(self, other: Self) -> bool {
        self.jobs <= SAME_SIZE * other.jobs && other.jobs <= SAME_SIZE * self.jobs
    }
}

/// Both lists as one, oldest first. The first to go is the one with the most later bursts of its size or more, so that
/// a burst every two minutes does not push out a larger one that comes daily.
pub fn keep_telling(known: &[Burst], new: &[Burst], most: usize) -> Vec<Burst> {
    let mut all = [known, new].concat();
    all.sort_by(|a, b| a.at.total_cmp(&b.at));
    all.dedup_by(|later, earlier| {
        let is_same = later.at < earlier.at + earlier.seconds + SAME_BURST_SECONDS;
        if is_same && later.jobs > earlier.jobs {
            *earlier = Burst { at: earlier.at, ..*later };
        }
        is_same
    });
    let newest = all.last().map_or(0.0, |last| last.at);
    all.retain(|burst| newest - burst.at < KEPT_SECONDS);
    while all.len() > most {
        let outdone =
            |index: &usize| all[index + 1..].iter().filter(|later| 2.0 * later.jobs > all[*index].jobs).count();
        all.remove((0..all.len()).rev().max_by_key(outdone).unwrap_or(0));
    }
    all
}

/// Bursts at even steps, newest first.
struct Chain {
    members: Vec<Burst>,
    /// The time from each to the next older one, for one step.
    gaps: Vec<f64>,
    skipped: u32,
}

impl Chain {
    /// Walks back through `earlier`, from the newest burst and with a first guess of the period.
    fn follow(newest: Burst, mut earlier: &[Burst], guess: f64) -> Self {
        let mut chain = Self { members: vec![newest], gaps: Vec::new(), skipped: 0 };
        let shifts: &[f64] = if (guess - DAY_SECONDS).abs() < tolerance(DAY_SECONDS) {
            &[0.0, CLOCK_CHANGE_SECONDS, -CLOCK_CHANGE_SECONDS]
        } else {
            &[0.0]
        };
        loop {
            let (from, period) = (chain.members[chain.gaps.len()].at, chain.period().unwrap_or(guess));
            let link = |(steps, shift): (u32, f64)| {
                let due = from - f64::from(steps) * period - shift;
                let index = earlier.partition_point(|burst| burst.at < due - tolerance(period));
                let burst = earlier.get(index).filter(|burst| burst.at <= due + tolerance(period))?;
                Some((index, steps, (from - burst.at - shift) / f64::from(steps)))
            };
            let tries = (1..=MOST_SKIPPED + 1).flat_map(|steps| shifts.iter().map(move |shift| (steps, *shift)));
            let Some((index, steps, gap)) = tries.into_iter().find_map(link) else { return chain };
            chain.members.push(earlier[index]);
            chain.gaps.push(gap);
            (chain.skipped, earlier) = (chain.skipped + steps - 1, &earlier[..index]);
        }
    }

    /// Of the recent gaps, so that it follows a drift.
    fn period(&self) -> Option<f64> {
        let recent = &self.gaps[..self.gaps.len().min(6)];
        (!recent.is_empty()).then(|| recent.iter().sum::<f64>() / recent.len() as f64)
    }

    /// `alike` are all the bursts of its size, up to its newest.
    fn is_convincing(&self, alike: &[Burst]) -> bool {
        let (count, period) = (self.members.len(), self.period().unwrap_or(0.0));
        if count < 3 || 5 * self.skipped as usize > 2 * count {
            return false;
        }
        // The first burst that was ever seen may be only what was waiting then.
        let is_all = self.members[count - 1] == alike[0] && count == alike.len()
            || self.members[count - 1] == alike[1] && count + 1 == alike.len() && self.jitter() < 3.0;
        let usual_gap = (self.members[0].at - self.members[count - 1].at)
            / alike.iter().filter(|burst| burst.at > self.members[count - 1].at).count() as f64;
        let hit = (4.0 * self.jitter().max(1.0) / usual_gap.min(period)).min(1.0);
        let tried = alike.len() as f64 * f64::from(1 + 2 * self.skipped).powi(2);
        is_all && self.skipped as usize + 3 <= count.max(4) || tried * hit.powf(count as f64 - 2.0) < CHANCE
    }

    fn jitter(&self) -> f64 {
        let period = self.period().unwrap_or(0.0);
        self.gaps.iter().take(6).map(|gap| (gap - period).abs()).fold(0.0, f64::max)
    }
}

/// The chain with the most members wins, which keeps a multiple of the true period from passing for it.
pub(super) fn periods(bursts: &[Burst]) -> Vec<Period> {
    let (mut rest, mut found) = (bursts.to_vec(), Vec::new());
    let now = bursts.last().map_or(0.0, |last| last.at);
    while found.len() < MOST_PERIODS {
        let mut best = None::<Chain>;
        for (index, newest) in rest.iter().enumerate().rev() {
            let alike: Vec<_> = rest[..=index].iter().copied().filter(|burst| burst.is_like(*newest)).collect();
            let earlier = &alike[..alike.len() - 1];
            let guesses = earlier
                .iter()
                .rev()
                .take(6)
                .flat_map(|burst| [1.0, 2.0, 3.0].map(|steps| (newest.at - burst.at) / steps));
            let guesses = guesses.chain([DAY_SECONDS]);
            let is_live =
                |guess: &f64| (SHORTEST_SECONDS..LONGEST_SECONDS).contains(guess) && now < newest.at + 2.0 * guess;
            for chain in guesses.filter(is_live).map(|guess| Chain::follow(*newest, earlier, guess)) {
                let score = |chain: &Chain| (chain.members.len(), std::cmp::Reverse(chain.skipped));
                if best.as_ref().is_none_or(|best| score(&chain) > score(best)) && chain.is_convincing(&alike) {
                    best = Some(chain);
                }
            }
        }
        let Some(chain) = best else { break };
        rest.retain(|burst| !chain.members.contains(burst));
        let recent = chain.members[..3].iter();
        found.push(Period {
            seconds: chain.period().unwrap_or(LONGEST_SECONDS),
            last: chain.members[0].at,
            jitter: chain.jitter(),
            jobs: recent.clone().map(|burst| burst.jobs).fold(0.0, f64::max),
            lasts: recent.map(|burst| burst.seconds).fold(f64::MAX, f64::min),
        });
    }
    found
}

#[test]
fn a_period_outlasts_a_skip_a_drift_and_a_clock_change_and_is_no_multiple() {
    let found = |times: &[f64]| {
        let bursts: Vec<_> = times.iter().map(|at| Burst { at: *at, seconds: 2.0, jobs: 400.0 }).collect();
        periods(&bursts).iter().map(|period| period.seconds.round() as u32).collect::<Vec<_>>()
    };
    assert_eq!(found(&[0.0, 1800.0]), [0_u32; 0]);
    assert_eq!(found(&[0.0, 1800.0, 3600.0]), [1800]);
    assert_eq!(found(&[0.0, 1800.0, 3600.0, 7200.0]), [1800]);
    assert_eq!(found(&[0.0, 607.0, 1220.0, 1830.0]), [610]);
    assert_eq!(found(&[0.0, 24.0, 48.0, 71.0].map(|hours| hours * 3600.0)), [86_400]);
    assert_eq!(found(&[0.0, 1800.0, 3000.0, 5100.0]), [0_u32; 0]);
}
