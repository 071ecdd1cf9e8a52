//! The sorts of limit that can cap a fleet.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    MaxWorkers,
    /// Units a second, and units a job. Without `job_seconds` of its own, it takes the policy's.
    Rate {
        per_second: f64,
        cost: f64,
        job_seconds: Option<f64>,
    },
    /// Units in use at once, and units a job.
    InFlight {
        units: f64,
        cost: f64,
    },
    /// Units in all, and units a worker.
    Budget {
        units: f64,
        cost: f64,
    },
    /// The provider refuses work for longer than a worker takes to start.
    Throttled {
        seconds: f64,
    },
    /// More workers than these have not been shown to get more done.
    Bottleneck {
        workers: f64,
    },
}

impl Limit {
    /// The name in JSON.
    pub fn kind(self) -> &'static str {
        match self {
            Self::MaxWorkers => "maxWorkers",
            Self::Rate { .. } => "rate",
            Self::InFlight { .. } => "inFlight",
            Self::Budget { .. } => "budget",
            Self::Throttled { .. } => "throttled",
            Self::Bottleneck { .. } => "bottleneck",
        }
    }

    /// Whether it is a quota on the jobs, so that more workers could do no more of them.
    pub fn limits_jobs(self) -> bool {
        !matches!(self, Self::MaxWorkers | Self::Budget { .. } | Self::Bottleneck { .. })
    }

    /// How many jobs of `seconds` each it keeps running. By Little's law, 5 a second of 2 s each are 10.
    pub fn jobs_at_once(self, seconds: Option<f64>) -> Option<f64> {
        match self {
            Self::Rate { per_second, cost, job_seconds } => Some(per_second / cost * job_seconds.or(seconds)?),
            Self::InFlight { units, cost } => Some(units / cost),
            _ => None,
        }
    }
}
