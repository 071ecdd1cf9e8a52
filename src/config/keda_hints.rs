//! What to write instead of the keys of KEDA's `postgresql`, `redis` and `redis-streams` triggers.

pub(super) fn advice(key: &str) -> Option<&'static str> {
    Some(match key.strip_suffix("FromEnv").unwrap_or(key) {
        "host" | "hosts" | "port" | "ports" | "address" | "addresses" | "dbName" | "userName" | "username"
        | "password" | "connection" => {
            "give jobweir the address and credentials as a connection URL (--connection, or connections in its \
             config), and name that with connectionName"
        }
        "databaseIndex" => "put the number in the connection's URL, as in redis://host:6379/2",
        "sslmode" => "put it in the connection's URL, as in postgres://host/db?sslmode=verify-full",
        "tls" | "ca" | "cert" | "key" | "keyPassword" => {
            "use a connection with a rediss:// URL, and its ssl_ca_certs, ssl_certfile and ssl_keyfile parameters"
        }
        "sentinelMaster" | "sentinelUsername" | "sentinelPassword" => "use a connection with a redis+sentinel:// URL",
        "lagCount" | "pendingEntriesCount" | "streamLength" => {
            "write targetPerWorker, which covers unread and pending entries together"
        }
        "activationLagCount" => "write activationThreshold",
        _ => return None,
    })
}
