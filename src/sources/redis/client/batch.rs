//! Commands that travel in one round trip, each with a typed slot for its reply.

use std::marker::PhantomData;

use redis::{Cmd, FromRedisValue, Pipeline, Value, cmd};

use super::failure;
use crate::model::ReadError;

/// Run in order, except across the nodes of a cluster.
#[derive(Default)]
pub struct Batch(pub(super) Pipeline);

/// Where one command's reply will be, and what it decodes to.
pub struct Slot<T> {
    index: usize,
    decoded: PhantomData<fn() -> T>,
}

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slot<T> {}

/// One reply may be an error of its own, while the rest are fine.
pub struct Replies(pub(super) Vec<Value>);

impl Batch {
    pub fn add<T>(&mut self, command: &mut Cmd) -> Slot<T> {
        self.0.add_command(command.take());
        Slot { index: self.0.len() - 1, decoded: PhantomData }
    }

    /// For `LLEN`, `ZCARD` and the other commands that take a key and give a number.
    pub fn count(&mut self, command: &str, key: &str) -> Slot<u64> {
        self.add(cmd(command).arg(key))
    }
}

impl Replies {
    pub fn get<T: FromRedisValue>(&self, slot: Slot<T>) -> Result<T, ReadError> {
        // The driver's message would quote the value, which may be a job's payload.
        let unexpected =
            || ReadError::mismatch("Redis: a key holds something unexpected; check kind, prefix and the key names");
        match self.0.get(slot.index).ok_or_else(unexpected)? {
            Value::ServerError(error) => {
                let (cause, text) = failure::describe(&error.clone().into());
                Err(ReadError::without(cause, &format!("Redis: {text}"), None))
            }
            // One name that is no text must not fail a reading of the others.
            value => {
                T::from_redis_value_ref(value).or_else(|_| T::from_redis_value(lossy(value))).map_err(|_| unexpected())
            }
        }
    }

    /// A count as a reading holds it.
    pub fn count(&self, slot: Slot<u64>) -> Result<f64, ReadError> {
        self.get(slot).map(|count| count as f64)
    }

    /// Such as `WRONGTYPE` or `NOPERM`.
    pub fn error_code<T>(&self, slot: Slot<T>) -> Option<&str> {
        match self.0.get(slot.index)? {
            Value::ServerError(error) => Some(error.code()),
            _ => None,
        }
    }
}

fn lossy(value: &Value) -> Value {
    match value {
        Value::BulkString(bytes) => Value::BulkString(String::from_utf8_lossy(bytes).into_owned().into_bytes()),
        Value::Array(values) => Value::Array(values.iter().map(lossy).collect()),
        other => other.clone(),
    }
}
