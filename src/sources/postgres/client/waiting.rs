//! The statements that wait for a connection, and which of them go next.
//!
//! Calls go first. Within an urgency, tables take turns, so that a thousand statements on one delay another by one batch.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
    time::Duration,
};

use tokio::{sync::oneshot, time::Instant};

use super::{Statement, history::History};
use crate::{
    model::ReadError,
    sources::store::{Budget, Urgency},
};

const MOST_STATEMENTS: usize = 100;
const MOST_BYTES: usize = 256 << 10;
/// A batch keeps its locks to the end, and by default the whole server has room for some 6,400.
const MOST_RELATIONS: usize = 200;
/// The work that a batch is expected to take.
const MOST_WORK: Duration = Duration::from_millis(100);

/// The rows, and the server's time over all tries.
pub(super) type Reply = (Result<Vec<String>, ReadError>, Duration);

/// A request's place in line. The fields are compared in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    urgency: Urgency,
    /// The turn of the request's group.
    turn: u64,
    arrival: u64,
}

pub(super) struct Request {
    /// The statement, with its values written in.
    pub sql: String,
    pub relations: Vec<String>,
    pub prefer_indexes: bool,
    pub from_user: bool,
    /// It shares no message with another statement.
    pub alone: bool,
    pub identity: u64,
    /// The same for all statements on the same tables, and for all users' queries.
    pub group: u64,
    pub deadline: Instant,
    pub place: Place,
    pub cost: Duration,
    reply: oneshot::Sender<Reply>,
}

impl Request {
    pub fn new(statement: &Statement, budget: &Budget, reply: oneshot::Sender<Reply>) -> Result<Self, ReadError> {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let sql = statement.with_literals()?;
        Ok(Self {
            identity: HASHER.hash_one(&sql),
            group: HASHER.hash_one((&statement.relations, statement.from_user)),
            sql,
            relations: statement.relations.clone(),
            prefer_indexes: statement.prefer_indexes,
            from_user: statement.from_user,
            alone: statement.from_user,
            deadline: budget.deadline(),
            place: Place { urgency: budget.urgency, turn: 0, arrival: 0 },
            cost: Duration::ZERO,
            reply,
        })
    }

    pub fn answer(self, rows: Result<Vec<String>, ReadError>) {
        let _ = self.reply.send((rows, self.cost));
    }
}

/// What a batch holds of the pool's shares while it runs.
pub(super) struct Claim {
    pub urgency: Urgency,
    /// One statement, with its full time.
    pub long: bool,
    /// The locked table that it tries on behalf of all who wait for it.
    locked: Option<String>,
}

#[derive(Default)]
pub(super) struct Waiting {
    requests: BTreeMap<Place, Request>,
    /// The turn that is being served, by urgency.
    turn: [u64; 2],
    last_turns: HashMap<(Urgency, u64), u64>,
    arrivals: u64,
    /// Half the pool, or 1.
    half: usize,
    background: usize,
    /// By urgency.
    long: [usize; 2],
    tried: HashSet<String>,
    pub history: History,
}

impl Waiting {
    pub fn new(pool_size: usize) -> Self {
        Self { half: (pool_size / 2).max(1), ..Self::default() }
    }

    pub fn add(&mut self, mut request: Request) -> Place {
        let urgency = request.place.urgency;
        if self.requests.is_empty() {
            self.last_turns.clear();
        } else if self.last_turns.len() > 2 * self.requests.len() + 1000 {
            self.last_turns.retain(|(urgency, _), last| *last > self.turn[*urgency as usize]);
        }
        let last = self.last_turns.entry((urgency, request.group)).or_default();
        *last = self.turn[urgency as usize].max(*last) + 1;
        self.arrivals += 1;
        let place = Place { urgency, turn: *last, arrival: self.arrivals };
        request.place = place;
        self.put_back(request);
        place
    }

    pub fn put_back(&mut self, request: Request) {
        self.requests.insert(request.place, request);
    }

    pub fn remove(&mut self, place: Place) -> Option<Request> {
        self.requests.remove(&place)
    }

    pub fn fail(&mut self, error: &ReadError, concerned: impl Fn(&Request) -> bool) {
        for (_, request) in self.requests.extract_if(.., |_, request| concerned(request)) {
            request.answer(Err(error.clone()));
        }
    }

    pub fn has_work(&self) -> bool {
        self.first().is_some()
    }

    /// The next batch. Its claim must be given back by `release`.
    pub fn take(&mut self) -> Option<(Vec<Request>, Claim)> {
        self.requests.retain(|_, request| !request.reply.is_closed());
        let first = self.first()?;
        let Place { urgency, turn, .. } = first.place;
        let locked = self.history.lock(first).map(|(relation, _)| relation.clone());
        let places = if first.alone || self.short_cost(first).is_none() { vec![first.place] } else { self.fill(first) };
        let long = places.len() == 1 && self.may_run_long(urgency);
        self.turn[urgency as usize] = turn.max(self.turn[urgency as usize]);
        self.background += usize::from(urgency == Urgency::Background);
        self.long[urgency as usize] += usize::from(long);
        self.tried.extend(locked.clone());
        Some((places.into_iter().filter_map(|place| self.remove(place)).collect(), Claim { urgency, long, locked }))
    }

    pub fn release(&mut self, claim: &Claim) {
        self.background -= usize::from(claim.urgency == Urgency::Background);
        self.long[claim.urgency as usize] -= usize::from(claim.long);
        if let Some(relation) = &claim.locked {
            self.tried.remove(relation);
        }
    }

    fn first(&self) -> Option<&Request> {
        let allowed = |request: &&Request| request.place.urgency == Urgency::Call || self.background < self.half;
        self.requests.values().take_while(allowed).find(|request| {
            !self.is_tried(request) && (self.may_run_long(request.place.urgency) || self.short_cost(request).is_some())
        })
    }

    /// `first`, and those behind it that can share its message.
    fn fill(&self, first: &Request) -> Vec<Place> {
        let (mut places, mut work, mut bytes, mut relations) = (Vec::new(), Duration::ZERO, 0, 0);
        let behind = self.requests.range(first.place..).map(|(_, request)| request);
        for request in behind.take_while(|request| request.place.urgency == first.place.urgency) {
            let fits = !request.alone && request.prefer_indexes == first.prefer_indexes && !self.is_tried(request);
            let Some(cost) = self.short_cost(request).filter(|_| fits) else { continue };
            (work, bytes, relations) = (work + cost, bytes + request.sql.len(), relations + request.relations.len());
            let full = places.len() == MOST_STATEMENTS || work > MOST_WORK || bytes > MOST_BYTES;
            if !places.is_empty() && (full || relations > MOST_RELATIONS) {
                break;
            }
            places.push(request.place);
        }
        places
    }

    fn is_tried(&self, request: &Request) -> bool {
        request.relations.iter().any(|relation| self.tried.contains(relation))
    }

    /// `None` if a short try is not expected to be enough.
    fn short_cost(&self, request: &Request) -> Option<Duration> {
        self.history.expected_cost(request).filter(|_| self.history.lock(request).is_none())
    }

    /// Half the pool may, and half of the background's share.
    fn may_run_long(&self, urgency: Urgency) -> bool {
        let [calls, background] = self.long;
        calls + background < self.half && (urgency == Urgency::Call || background < (self.half / 2).max(1))
    }
}
