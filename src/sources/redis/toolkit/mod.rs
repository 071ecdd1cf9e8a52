//! What the Redis kinds are made of.

mod delayed;
mod due;
pub mod finding;
mod group;
mod kept;
mod mirror;
mod peek;
mod probe;
mod totals;

pub use delayed::Delayed;
pub use due::{DueCounts, DueSet, DueSlots, EarliestSlot, Window};
pub use group::{Group, Info};
pub use kept::{Kept, read_kept};
pub use mirror::{Census, Examiner, Facts, Layout, Need, OwnMirrors, Seen, SharedMirror, parse_json};
pub use peek::{Size, SizeSlot};
pub use probe::Probe;
pub use totals::{Counter, Done, WorkerTotals};
