//! Why a store could not be read.

use secrecy::{ExposeSecret, SecretString};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No connection could be made, or it was lost.
    Unreachable,
    /// A login or a permission was refused.
    Denied,
    /// No answer came in time, or the server cut a statement short.
    Timeout,
    /// Another session holds a lock.
    Locked,
    /// The server has no connection to spare, or cannot serve reads yet.
    Overloaded,
    /// A standby or a replica is behind its primary.
    Lagging,
    /// The store does not hold what the settings describe: a missing table, a key of another type, a query's bad result.
    Mismatch,
    /// A reply was larger than jobweir takes in.
    TooLarge,
    /// A fault of jobweir's own.
    Internal,
}

impl Cause {
    /// The name in JSON and in the log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unreachable => "unreachable",
            Self::Denied => "denied",
            Self::Timeout => "timeout",
            Self::Locked => "locked",
            Self::Overloaded => "overloaded",
            Self::Lagging => "lagging",
            Self::Mismatch => "mismatch",
            Self::TooLarge => "tooLarge",
            Self::Internal => "internal",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ReadError {
    pub cause: Cause,
    /// What happened, and the mend.
    message: String,
}

impl ReadError {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub fn mismatch(message: impl Into<String>) -> Self {
        Self::new(Cause::Mismatch, message)
    }

    /// For text that came from a driver or a server, which might repeat what we sent it.
    pub fn without(cause: Cause, message: &str, secret: Option<&SecretString>) -> Self {
        const LONGEST: usize = 600;
        let message = match secret.map(ExposeSecret::expose_secret).filter(|secret| !secret.is_empty()) {
            Some(secret) => message.replace(secret, "***"),
            None => message.to_owned(),
        };
        Self::new(cause, message.chars().take(LONGEST).collect::<String>())
    }
}
