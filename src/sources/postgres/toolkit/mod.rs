//! What the Postgres kinds are made of.
//!
//! A kind keeps its tables' layout in a `Catalog`, and describes its jobs as `Branch`es, most of them from a `DueSet`.
//! `tally` counts the branches in one statement, and `Probe::new` makes the kind's probe of the same ones. A kind that
//! needs nothing more is a `Library`.

mod branch;
mod catalog;
mod due;
pub mod finding;
mod kept;
mod library;
mod missing;
mod probe;
mod relation;
mod rest;
mod row_security;
mod scope;
mod tally;
mod vacuum;

pub use branch::{Branch, Bucket, Serial};
pub use catalog::{Catalog, Layout};
pub use due::{DueSet, Time};
pub use kept::{Kept, read_kept};
pub use library::{Described, Library};
pub use missing::Missing;
pub use probe::Probe;
pub use relation::{Column, Relation};
pub use scope::Scope;
pub use tally::{FEW_READY, statement, tally, tally_with};
pub use vacuum::vacuum_advice;
