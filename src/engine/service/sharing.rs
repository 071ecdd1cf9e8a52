//! Demands the readings that a group's split needs: its quotas' live state, and its members' backlogs.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{Service, Workload, pools::Pool};
use crate::{
    engine::{
        catalog::{GroupSpec, Id, LiveSpec},
        publish::{Feed, Group, LiveFeed},
        scheduler::{Demands, Purpose, Subject, Turn},
    },
    sources::quota::LiveReader,
};

/// A member or a live state that is slower than this does not hold up the others' answers.
const PATIENCE: Duration = Duration::from_millis(1500);

pub(super) struct QuotaReads {
    group: Arc<Group>,
    live: Vec<Arc<LiveQuota>>,
    /// Those whose backlogs move the shares.
    members: Vec<Arc<Demands>>,
    reuse: Duration,
    /// For a large group: when its members were last demanded, and when such a round last ended.
    demanded: Mutex<Option<Instant>>,
    ended: watch::Sender<Option<Instant>>,
}

pub(super) struct LiveQuota {
    pub id: Id,
    feed: Arc<LiveFeed>,
    demands: Arc<Demands>,
    _pool: Arc<Pool>,
}

struct QuotaSubject {
    subject: String,
    reader: LiveReader,
    feed: Arc<LiveFeed>,
}

#[async_trait]
impl Subject for QuotaSubject {
    async fn read(&self, turn: &Turn) -> Option<bool> {
        self.feed.take(&self.subject, turn.run(&self.subject, Box::pin(self.reader.read(&turn.budget))).await);
        None
    }
}

impl Service {
    pub(super) fn start_live(&self, quota: &str, spec: &LiveSpec) -> Option<Arc<LiveQuota>> {
        let (pool, feed) = (self.pools.get(&spec.connection).ok()?, Arc::<LiveFeed>::default());
        let reader = LiveReader::new(spec.source.clone(), spec.rate, pool.store.clone()?)?;
        let demands = pool.scheduler.add(Arc::new(QuotaSubject {
            subject: format!("quota {quota}"),
            reader,
            feed: Arc::clone(&feed),
        }));
        Some(Arc::new(LiveQuota { id: spec.id, feed, demands, _pool: pool }))
    }
}

impl QuotaReads {
    /// `live` is by quota, and `members` in the spec's order. They join it.
    pub fn start(
        spec: &GroupSpec,
        live: Vec<Option<Arc<LiveQuota>>>,
        members: &[&Arc<Workload>],
        reuse: Duration,
    ) -> Arc<Self> {
        let feeds = live.iter().map(|live| live.as_ref().map(|live| Arc::clone(&live.feed))).collect();
        let moving = members.iter().filter(|member| spec.shares_by_backlog(&member.feed.spec));
        let sharing = Arc::new(Self {
            group: Arc::new(Group::new(spec.clone(), feeds, reuse)),
            live: live.into_iter().flatten().collect(),
            members: moving.map(|member| Arc::clone(&member.demands)).collect(),
            reuse,
            demanded: Mutex::default(),
            ended: watch::Sender::new(None),
        });
        for (place, member) in members.iter().enumerate() {
            member.feed.join(Some((&sharing.group, place)));
            *member.subject.sharing.write() = Arc::downgrade(&sharing);
        }
        sharing
    }

    /// Before an answer for this member.
    pub async fn refresh(self: &Arc<Self>, member: &Feed) {
        let others = async {
            if !self.group.spec.shares_by_backlog(&member.spec) {
                return;
            }
            if self.group.is_small() {
                join_all(self.members.iter().map(|member| member.fresh(self.reuse, 0, Purpose::Call))).await;
                return;
            }
            // A large group's calls wait for the other members only after a long silence.
            let (mut ended, recent) = (self.ended.subscribe(), self.group.members_age() * 3);
            self.demand_members();
            let _ = ended.wait_for(|ended| ended.is_some_and(|at| at.elapsed() < recent)).await;
        };
        let _ = timeout(PATIENCE, async { tokio::join!(self.read_live(), others) }).await;
    }

    /// A throttle decides whether a member is active. Admission and the learner need the shares too, and make no calls.
    pub async fn beside_a_reading(self: &Arc<Self>, member: &Feed) {
        if (member.spec.settings.policy.deadline.is_some() || member.learns())
            && self.group.spec.shares_by_backlog(&member.spec)
        {
            self.demand_members();
        }
        let _ = timeout(PATIENCE, self.read_live()).await;
    }

    async fn read_live(&self) {
        join_all(self.live.iter().map(|live| live.demands.fresh(self.reuse, 0, Purpose::Quota))).await;
    }

    /// At most once in the time that their readings may age, however many ask.
    fn demand_members(self: &Arc<Self>) {
        let (age, mut demanded) = (self.group.members_age().max(Duration::from_millis(500)), self.demanded.lock());
        if demanded.is_some_and(|at| at.elapsed() < age) {
            return;
        }
        *demanded = Some(Instant::now());
        let sharing = Arc::clone(self);
        tokio::spawn(async move {
            let _ = timeout(
                PATIENCE,
                join_all(sharing.members.iter().map(|member| member.fresh(age, 0, Purpose::Tracking))),
            )
            .await;
            sharing.ended.send_replace(Some(Instant::now()));
        });
    }
}
