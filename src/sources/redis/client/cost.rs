//! An estimate of the time that Redis spent on a batch, which it does not report. The figures are orders of magnitude.

use std::time::Duration;

use redis::Value;

use crate::sources::store::Budget;

const COMMAND_NANOS: u64 = 2000;
const ELEMENT_NANOS: u64 = 100;
const BYTE_NANOS: u64 = 1;

/// Charges these replies to the budget.
pub(super) fn charged(replies: Vec<Value>, budget: &Budget) -> Vec<Value> {
    budget.charge(Duration::from_nanos(replies.iter().map(|reply| COMMAND_NANOS + nanos(reply)).sum()));
    replies
}

fn nanos(value: &Value) -> u64 {
    ELEMENT_NANOS
        + match value {
            Value::BulkString(bytes) => bytes.len() as u64 * BYTE_NANOS,
            Value::Array(values) | Value::Set(values) => values.iter().map(nanos).sum(),
            Value::Map(pairs) => pairs.iter().map(|(key, value)| nanos(key) + nanos(value)).sum(),
            _ => 0,
        }
}
