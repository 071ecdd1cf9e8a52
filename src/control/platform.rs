//! How a platform turns answers into workers. The plan, the simulator and `check` all read this one value.

/// The HPA's scale-down window and KEDA's cooldown, by default. Container Apps has the same.
pub const DEFAULT_SCALE_DOWN_SECONDS: f64 = 300.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlatformKind {
    #[default]
    Hpa,
    ContainerApps,
    /// Each pod does its jobs and exits.
    ScaledJob,
    /// A supervisor that starts what is asked for at once, as `drive` does.
    Direct,
}

/// What a scale-up policy allows in one sync period: `max(replicas × factor, replicas + pods)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScaleUp {
    pub factor: f64,
    pub pods: f64,
    /// The scale-up stabilization window.
    pub delay_seconds: f64,
}

impl ScaleUp {
    /// What the HPA applies once it has any `behavior`.
    pub const DEFAULT: Self = Self { factor: 2.0, pods: 4.0, delay_seconds: 0.0 };
}

/// Each `None` is unknown, and stands for the platform's default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Platform {
    pub kind: PlatformKind,
    pub replicas: Option<u32>,
    pub min_replicas: Option<u32>,
    pub max_replicas: Option<u32>,
    pub scale_down_seconds: Option<f64>,
    pub scale_up: Option<ScaleUp>,
    /// Other triggers scale the same workers, so they may be busy with other work.
    pub is_shared: bool,
    /// KEDA starts the first worker itself, and the HPA shows that only at its next sync.
    pub shows_waking_late: bool,
}

impl Platform {
    /// What was observed, with the gaps filled from what the keys declare.
    #[must_use]
    pub fn or(self, declared: Self) -> Self {
        Self {
            replicas: self.replicas.or(declared.replicas),
            min_replicas: self.min_replicas.or(declared.min_replicas),
            max_replicas: self.max_replicas.or(declared.max_replicas),
            scale_down_seconds: self.scale_down_seconds.or(declared.scale_down_seconds),
            scale_up: self.scale_up.or(declared.scale_up),
            ..self
        }
    }

    /// How often it reads the metric.
    pub fn sync_seconds(&self) -> f64 {
        match self.kind {
            PlatformKind::Hpa => 15.0,
            PlatformKind::ContainerApps | PlatformKind::ScaledJob => 30.0,
            PlatformKind::Direct => 2.0,
        }
    }

    /// The longest that it takes to notice a workload that turns active. KEDA polls every 30 s.
    pub fn waking_seconds(&self) -> f64 {
        if self.kind == PlatformKind::Direct { self.sync_seconds() } else { 30.0 }
    }

    /// How long it keeps a size after the last answer that asked for it.
    pub fn window_seconds(&self) -> f64 {
        self.scale_down_seconds.unwrap_or(DEFAULT_SCALE_DOWN_SECONDS)
    }

    /// An HPA with a window of its own has a `behavior`, and so the default policies of one.
    fn policy(&self) -> Option<ScaleUp> {
        let own_window = (self.window_seconds() - DEFAULT_SCALE_DOWN_SECONDS).abs() >= 1.0;
        self.scale_up.or((self.kind == PlatformKind::Hpa && own_window).then_some(ScaleUp::DEFAULT))
    }

    /// Without a `behavior`, the fleet keeps growing toward the highest answer of the window, even one that is past.
    pub fn chases_peak(&self) -> bool {
        self.kind != PlatformKind::Direct && self.policy().is_none()
    }

    /// How long an answer has to last before the fleet grows.
    pub fn scale_up_delay(&self) -> f64 {
        self.policy().map_or(0.0, |policy| policy.delay_seconds)
    }

    /// The most that `replicas` can grow to in one sync period. KEDA itself starts the first.
    pub fn grown(&self, replicas: f64) -> f64 {
        match (self.kind, self.policy()) {
            (PlatformKind::Direct | PlatformKind::ScaledJob, _) => f64::MAX,
            _ if replicas < 1.0 => 1.0,
            (_, Some(ScaleUp { factor, pods, .. })) => (replicas * factor).ceil().max(replicas + pods),
            (_, None) => (2.0 * replicas).max(4.0),
        }
    }

    /// The HPA takes an answer within a tenth of the present replicas as no change.
    pub fn tolerates(&self, replicas: f64, answer: f64) -> bool {
        self.kind == PlatformKind::Hpa && (answer - replicas).abs() * 10.0 <= replicas
    }

    /// From the first answer until the fleet has been scaled from `replicas` to `workers`. It is at most an hour.
    pub fn ramp_seconds(&self, replicas: f64, workers: f64) -> f64 {
        let sizes = std::iter::successors(Some(self.grown(replicas)), |size| Some(self.grown(*size)));
        let syncs = sizes.take_while(|size| *size < workers).take((3600.0 / self.sync_seconds()) as usize);
        self.scale_up_delay() + syncs.count() as f64 * self.sync_seconds()
    }
}

#[test]
fn a_window_of_its_own_changes_how_the_hpa_grows() {
    let (plain, short) = (Platform::default(), Platform { scale_down_seconds: Some(60.0), ..Platform::default() });
    assert_eq!([0.0, 1.0, 4.0].map(|size| plain.grown(size) as u32), [1, 4, 8]);
    assert_eq!([0.0, 1.0, 5.0].map(|size| short.grown(size) as u32), [1, 5, 10]);
    assert_eq!([plain.chases_peak(), short.chases_peak()], [true, false]);
    assert_eq!([4.0, 5.0, 32.0].map(|workers| plain.ramp_seconds(1.0, workers) as u32), [0, 15, 45]);
}
