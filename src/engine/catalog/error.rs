//! Why a call has no answer. Each message names the key or the cause, and the mend.

use crate::model::{Problems, ReadError};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(Problems),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Unread(#[from] ReadError),
    #[error("{0}")]
    Exhausted(String),
}

impl Error {
    pub fn invalid(problem: impl Into<String>) -> Self {
        Self::Invalid(problem.into().into())
    }

    pub fn into_problems(self) -> Problems {
        match self {
            Self::Invalid(problems) => problems,
            other => other.to_string().into(),
        }
    }
}
