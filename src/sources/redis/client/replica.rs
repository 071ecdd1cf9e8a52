//! Whether the server is a replica that has lost its primary. The question rides along about once a second.
//!
//! `HELLO` gives the role to any user. Only `INFO` gives the link, so it is asked only of a replica.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use redis::{InfoDict, Value, cmd};
use tokio::time::Instant;

use super::{Batch, Redis, Replies, Slot};
use crate::{
    model::ReadError,
    sources::store::{Behind, Lag},
};

const ASKED_EVERY: Duration = Duration::from_secs(1);
const REFUSAL_STANDS: Duration = Duration::from_mins(1);
const INFO_REFUSAL_STANDS: Duration = Duration::from_secs(5);
/// By default a primary pings its replicas every 10 s.
const LONGEST_SILENCE: Duration = Duration::from_secs(25);

const CUT_OFF: &str =
    "the Redis replica is cut off from its primary: look in its log for why, or connect to the primary";
const UNKNOWN: &str = "this Redis is a replica, and jobweir may not ask whether its link is up, so its counts cannot be \
                       trusted: run ACL SETUSER USER +info on it, or connect to the primary";

#[derive(Default)]
pub(super) struct Replica(Mutex<State>);

#[derive(Default)]
struct State {
    lag: Lag,
    is_replica: bool,
    next: Option<Instant>,
    info_refused: Option<Instant>,
}

pub(super) enum Asked {
    Role(Slot<HashMap<String, Value>>),
    Link(Slot<InfoDict>),
}

impl State {
    fn may_ask_link(&self) -> bool {
        self.is_replica && self.info_refused.is_none_or(|at| at.elapsed() > INFO_REFUSAL_STANDS)
    }
}

impl Replica {
    pub fn ask_if_old(&self, batch: &mut Batch) -> Option<Asked> {
        let state = self.0.lock();
        state
            .next
            .is_none_or(|at| at <= Instant::now())
            .then(|| if state.may_ask_link() { ask_link(batch) } else { Asked::Role(batch.add(cmd("HELLO").arg(2))) })
    }

    /// False if the link is yet to be asked for.
    fn settle(&self, asked: &Asked, replies: &Replies) -> bool {
        let (state, now) = (&mut *self.0.lock(), Instant::now());
        match asked {
            Asked::Role(slot) => {
                let Ok(hello) = replies.get(*slot) else {
                    *state = State { next: Some(now + REFUSAL_STANDS), ..State::default() };
                    return true;
                };
                state.is_replica = matches!(hello.get("role"), Some(Value::BulkString(role)) if role == b"replica");
                if state.may_ask_link() {
                    return false;
                }
                state.lag = if state.is_replica { unknown() } else { Lag::None };
            }
            Asked::Link(slot) => {
                if let Ok(info) = replies.get(*slot) {
                    state.is_replica = info.contains_key(&"master_link_status");
                    state.lag = lag(&info, &state.lag);
                } else {
                    (state.lag, state.info_refused) = (unknown(), Some(now));
                }
            }
        }
        // While it is cut off every read asks, so that the first after the mend is fresh.
        state.next = (!matches!(state.lag, Lag::Behind(_))).then_some(now + ASKED_EVERY);
        true
    }
}

fn unknown() -> Lag {
    Lag::Behind(Behind::new(None, UNKNOWN))
}

fn ask_link(batch: &mut Batch) -> Asked {
    Asked::Link(batch.add(cmd("INFO").arg("replication")))
}

fn lag(info: &InfoDict, before: &Lag) -> Lag {
    // It is -1 for a link that was never up.
    let seconds = |name| info.get::<i64>(name).and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
    let age = match info.get::<String>("master_link_status").as_deref() {
        None => return Lag::None,
        Some("up") => match seconds("master_last_io_seconds_ago") {
            Some(silence) if silence > LONGEST_SILENCE => Some(silence),
            _ => return Lag::None,
        },
        Some(_) => seconds("master_link_down_since_seconds"),
    };
    // The server counts anew from when it gives a silent link up.
    let found = Behind::new(age, CUT_OFF);
    if matches!(before, Lag::Behind(known) if known.error == found.error) { before.clone() } else { Lag::Behind(found) }
}

impl Redis {
    pub fn lag(&self) -> Lag {
        self.replica.0.lock().lag.clone()
    }

    /// It takes a round trip only for a server that is newly found to be a replica.
    pub(super) async fn hear_of_lag(&self, asked: &Asked, replies: &Replies) -> Result<(), ReadError> {
        if !self.replica.settle(asked, replies) {
            let mut batch = Batch::default();
            let asked = ask_link(&mut batch);
            self.replica.settle(&asked, &Replies(self.in_time(self.send_or_reconnect(&batch.0)).await?));
        }
        Ok(())
    }
}
