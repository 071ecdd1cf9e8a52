//! Calls to Azure: Entra tokens, and VM scale sets.

mod credential;
pub mod http;
mod manager;
mod scale_set;
mod token;

pub use manager::{Failed, Progress};
pub use scale_set::{ScaleSet, ScaleSetView};
pub use token::{Token, TokenSource};

/// What happened, and the mend. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Another try may work.
    #[error("{0}")]
    Unreachable(String),
    /// A setting or a permission must change first.
    #[error("{0}")]
    Refused(String),
}
