//! Everything that reads a store: the two clients, the queue kinds and the rate limiters.

pub mod postgres;
pub mod queue;
pub mod quota;
pub mod redis;
pub mod store;
