//! Runs workloads: looks them up, schedules their reads, keeps their state, and acts on their decisions.

pub mod catalog;
pub mod drive;
mod marks;
pub mod meters;
pub mod publish;
pub mod saved;
mod scheduler;
pub mod service;
