//! What each count of a reading is: exact, at least, or an estimate.

use std::ops::BitOrAssign;

use serde::{Deserialize, Serialize};

/// A sum is as loose as its loosest part, which `|=` keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Bound {
    #[default]
    Exact,
    /// The count stopped at its limit.
    AtLeast,
    /// The count may be too high or too low.
    Estimate,
}

impl Bound {
    pub fn at_least_if(stopped: bool) -> Self {
        if stopped { Self::AtLeast } else { Self::Exact }
    }

    pub fn estimate_if(estimated: bool) -> Self {
        if estimated { Self::Estimate } else { Self::Exact }
    }

    /// As `prefix`, for a narrow column.
    pub fn sign(self) -> &'static str {
        match self {
            Self::Exact => "",
            Self::AtLeast => ">=",
            Self::Estimate => "~",
        }
    }

    /// To stand before the number.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Exact => "",
            Self::AtLeast => "at least ",
            Self::Estimate => "about ",
        }
    }
}

impl BitOrAssign for Bound {
    fn bitor_assign(&mut self, other: Self) {
        *self = other.max(*self);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub ready: Bound,
    pub prefetched: Bound,
    pub running: Bound,
    pub deferred: Bound,
    pub due_soon: Bound,
    /// Ready and busy ones.
    pub workers: Bound,
    pub completed: Bound,
}
