//! Clients for the systems that run workers.

pub mod azure;
pub mod kubernetes;
