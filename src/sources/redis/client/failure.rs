//! A Redis error as a cause, and as words with a mend.

use redis::{ErrorKind, RedisError};

use super::node::TOO_LARGE;
use crate::model::Cause;

pub(super) fn describe(error: &RedisError) -> (Cause, String) {
    let text = error.to_string();
    let (cause, mend) = match (error.code(), error.kind()) {
        // The driver takes this for a failed login.
        _ if text.contains("max number of clients") => {
            (Cause::Overloaded, "free connections on the server, or raise maxclients")
        }
        (Some("NOAUTH" | "WRONGPASS"), _) | (_, ErrorKind::AuthenticationFailed) => {
            (Cause::Denied, "check the connection's user and password")
        }
        (Some("NOPERM"), _) => (
            Cause::Denied,
            "grant jobweir's ACL user +@read +@connection -@admin +time +info +subscribe (in a cluster, +cluster|slots) on the queue's keys and channels",
        ),
        (Some("MOVED" | "ASK"), _) => (Cause::Mismatch, "this is a cluster: start the URL with redis+cluster://"),
        (Some("ERR"), _) if text.contains("unknown command") => {
            // The rest of the server's message repeats the command's arguments.
            let command = text.split(", with args").next().unwrap_or_default();
            return (
                Cause::Mismatch,
                format!("{command}; if this is a sentinel, write redis+sentinel://host:26379/PRIMARY/0"),
            );
        }
        (Some("WRONGTYPE"), _) => (Cause::Mismatch, "check kind, prefix and the key names"),
        (Some("LOADING" | "BUSY" | "MASTERDOWN" | "CLUSTERDOWN"), _) => {
            (Cause::Overloaded, "the server cannot serve reads yet")
        }
        _ if error.is_timeout() => {
            return (Cause::Timeout, "no answer in time; check that it is up, reachable and not overloaded".to_owned());
        }
        _ if text.contains(TOO_LARGE) => return (Cause::TooLarge, text),
        _ if text.contains("certificate") => {
            (Cause::Unreachable, "check the CA, and that the certificate names this host")
        }
        _ if error.is_io_error() => (Cause::Unreachable, "check that it is up and reachable"),
        (Some(_), _) => return (Cause::Mismatch, text),
        (None, _) => return (Cause::Unreachable, text),
    };
    (cause, format!("{text}; {mend}"))
}
