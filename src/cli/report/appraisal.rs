//! One workload's jobs under each way of scaling.

use rayon::prelude::*;

use super::traffic::Reach;
use crate::{
    model::{Figure, Positive, plural, span},
    sim::{Run, Scenario, Signal, best_fixed, play, seconds},
};

/// The wait targets that are tried, as multiples of the given one.
const WAITS: [f64; 4] = [0.5, 1.0, 2.0, 5.0];

pub struct Appraisal {
    pub name: String,
    /// `None` for a recording.
    pub reach: Option<Reach>,
    pub jobs: usize,
    pub span_seconds: f64,
    pub wait: f64,
    pub observed_wait: Option<f64>,
    pub job_seconds: f64,
    /// The worker-seconds that the jobs themselves fill, which nothing can undercut.
    pub busy_seconds: f64,
    /// KEDA's trigger, the best fixed target if one meets the wait, and then jobweir at each wait.
    pub ways: Vec<Way>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// With its jobs for each worker.
    BuiltIn(f64),
    BestFixed {
        target: f64,
        peak_workers: u32,
    },
    /// With its seconds of wait.
    Jobweir(f64),
}

pub struct Way {
    pub rule: Rule,
    pub figures: Figures,
    /// Under the scaling that `discover --wait` prints.
    pub recommended: Option<Figures>,
}

#[derive(Clone, Copy)]
pub struct Figures {
    pub worker_seconds: f64,
    pub wait_p95: f64,
    /// Against the rule's own wait, or else the workload's.
    pub late_share: f64,
    pub is_met: bool,
}

impl Figures {
    fn of(run: &Run) -> Self {
        let (worker_seconds, wait_p95) = (seconds(run.total.worker_millis), run.total.wait(0.95));
        Self { worker_seconds, wait_p95, late_share: run.total.late_share(), is_met: run.meets_wait() }
    }
}

impl Rule {
    pub fn label(self) -> String {
        match self {
            Self::BuiltIn(jobs) => format!("KEDA's trigger: a worker for every {} waiting", plural(jobs, "job")),
            Self::BestFixed { peak_workers: ..=1, .. } => "Best fixed target: never more than one worker".to_owned(),
            Self::BestFixed { target, .. } => {
                format!("Best fixed target: a worker for every {}", plural(target, "job"))
            }
            Self::Jobweir(wait) => format!("jobweir: a wait of {}", span(wait)),
        }
    }
}

impl Appraisal {
    pub fn new(name: String, scenario: &Scenario, reach: Option<Reach>) -> Self {
        let load = &scenario.loads[0];
        let policy = &load.settings.policy;
        let wait = policy.wait.map_or(0.0, |wait| wait.seconds.get());
        let way = |rule, scenario: &Scenario, signal: Signal| {
            let figures = |scenario: &Scenario| Figures::of(&play(scenario, signal.clone()));
            let (figures, recommended) = rayon::join(|| figures(scenario), || figures(&scenario.recommended()));
            Way { rule, figures, recommended: Some(recommended) }
        };
        let at_wait = |factor: f64| {
            way(Rule::Jobweir(factor * wait), &scenario.with_wait(Positive::of(factor * wait)), Signal::Jobweir)
        };
        let (ours, best): (Vec<_>, _) =
            rayon::join(|| WAITS.into_par_iter().map(at_wait).collect(), || best_fixed(scenario));
        let mut ways = vec![way(Rule::BuiltIn(load.built_in_target.get()), scenario, Signal::ListLength)];
        ways.extend(best.and_then(|run| {
            let target = run.signal.fixed()?.first()?.target.get();
            let rule = Rule::BestFixed { target, peak_workers: run.total.peak_workers };
            Some(Way { rule, figures: Figures::of(&run), recommended: None })
        }));

        let mut notes: Vec<_> = reach.iter().flat_map(|reach| &reach.notes).chain(&load.notes).cloned().collect();
        notes.extend((ways.len() == 1).then(|| format!("No fixed target meets a wait of {}.", span(wait))));
        notes.push(format!(
            "Assumed: {} to {} workers (minReplicas, maxReplicas), each of which runs {} at once (concurrency), starts in \
             {} s (startupSeconds), and stays for {} s once it is spare (scaleDownSeconds).",
            load.min_replicas,
            load.max_replicas,
            plural(policy.concurrency.get(), "job"),
            Figure(seconds(load.cold_start())),
            Figure(load.window_seconds()),
        ));
        ways.extend(ours);
        Self {
            name,
            reach,
            jobs: load.job_count(),
            span_seconds: load.span_seconds(),
            wait,
            observed_wait: load.observed_wait,
            job_seconds: load.work_seconds() / load.job_count() as f64,
            busy_seconds: load.work_seconds() / policy.concurrency.as_f64(),
            ways,
            notes,
        }
    }

    pub fn infers_waits(&self) -> bool {
        self.reach.as_ref().is_none_or(|reach| reach.infers_waits)
    }

    /// jobweir at the workload's own wait.
    pub fn ours(&self) -> &Way {
        self.ways.iter().find(|way| way.rule == Rule::Jobweir(self.wait)).unwrap_or(&self.ways[0])
    }
}

/// One way of scaling, over all workloads.
pub struct Total {
    /// As in JSON.
    pub signal: &'static str,
    pub label: &'static str,
    pub worker_seconds: f64,
    pub recommended_seconds: Option<f64>,
    /// The workloads whose wait it meets.
    pub met: usize,
}

/// KEDA's trigger first, and jobweir last. The best fixed target is among them if every workload has one.
pub fn totals(workloads: &[Appraisal]) -> Vec<Total> {
    let total = |signal, label, choose: fn(&Appraisal) -> Option<&Way>| {
        let ways = workloads.iter().map(choose).collect::<Option<Vec<_>>>()?;
        Some(Total {
            signal,
            label,
            worker_seconds: ways.iter().map(|way| way.figures.worker_seconds).sum(),
            recommended_seconds: ways.iter().map(|way| Some(way.recommended?.worker_seconds)).sum(),
            met: ways.iter().filter(|way| way.figures.is_met).count(),
        })
    };
    let all = [
        total("builtIn", "KEDA's trigger", |workload| workload.ways.first()),
        total("bestFixed", "Best fixed targets", |workload| {
            workload.ways.iter().find(|way| matches!(way.rule, Rule::BestFixed { .. }))
        }),
        total("jobweir", "jobweir", |workload| Some(workload.ours())),
    ];
    all.into_iter().flatten().filter(|_| !workloads.is_empty()).collect()
}
