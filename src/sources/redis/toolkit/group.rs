//! A consumer group of a stream, as XINFO shows it.

use std::collections::HashMap;

use redis::{FromRedisValue, Value, cmd};

use crate::{
    model::ReadError,
    sources::redis::client::{Batch, Replies, Slot},
};

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub stream: String,
    pub name: String,
}

/// One element of an XINFO reply.
#[derive(Default)]
pub struct Info(HashMap<String, Value>);

pub struct GroupSlots<'a> {
    name: &'a str,
    pub length: Slot<u64>,
    pub groups: Slot<Vec<Info>>,
}

impl FromRedisValue for Info {
    fn from_redis_value(value: Value) -> Result<Self, redis::ParsingError> {
        HashMap::from_redis_value(value).map(Self)
    }
}

impl Info {
    pub fn field<T: FromRedisValue>(&self, name: &str) -> Option<T> {
        T::from_redis_value_ref(self.0.get(name)?).ok()
    }

    pub fn name(&self) -> String {
        self.field("name").unwrap_or_default()
    }
}

impl Group {
    pub fn ask(&self, batch: &mut Batch) -> GroupSlots<'_> {
        let groups = batch.add(cmd("XINFO").arg("GROUPS").arg(&self.stream));
        GroupSlots { name: &self.name, groups, length: batch.count("XLEN", &self.stream) }
    }
}

impl GroupSlots<'_> {
    pub(super) fn may_have_job(&self, replies: &Replies) -> Result<bool, ReadError> {
        let has_entries = replies.get(self.length)? > 0;
        // XINFO fails for a stream that does not exist.
        if !has_entries && replies.error_code(self.groups) == Some("ERR") {
            return Ok(false);
        }
        let group = replies.get(self.groups)?.into_iter().find(|group| group.name() == self.name).unwrap_or_default();
        Ok(group.field::<u64>("pending") > Some(0) || (has_entries && group.field::<u64>("lag") != Some(0)))
    }
}
