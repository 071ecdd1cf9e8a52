//! Notes on where else jobs may be: lists that no library owns, and the server's other databases.

use futures_util::future::join_all;
use redis::cmd;

use crate::{
    config::{Connection, Endpoint, RedisEndpoint, Topology},
    model::{ReadError, plural, quote},
    sources::{
        postgres::client::Statement,
        queue::listing::Search,
        redis::client::{Batch, Redis},
        store::Store,
    },
};

/// How many a note names, and how many lists are measured to choose them.
const SHOWN: usize = 10;
const MEASURED: usize = 2000;
/// Redis's default.
const DATABASES: u16 = 16;

pub async fn note(connection: &Connection, store: &Store, search: &Search) -> Result<(), ReadError> {
    let others = match (store, &connection.endpoint) {
        (Store::Redis(store), Endpoint::Redis(endpoint)) => {
            note_lists(store, search).await?;
            redis_databases(connection, endpoint, store).await
        }
        (Store::Postgres(store), _) => {
            let sql = "SELECT to_json(datname)::text FROM pg_database \
                       WHERE datallowconn AND NOT datistemplate AND datname NOT IN (current_database(), 'postgres') ORDER BY 1";
            let names: Vec<String> = store.rows(&Statement::default().with_sql(sql.to_owned())).await?;
            names.iter().map(|name| quote(name)).collect()
        }
        (Store::Redis(_), Endpoint::Postgres(_)) => Vec::new(),
    };
    if !others.is_empty() {
        let others = others[..others.len().min(SHOWN * 2)].join(", ");
        search
            .note(format!("the server has other databases in use, each found by a connection that names it: {others}"));
    }
    Ok(())
}

async fn note_lists(store: &Redis, search: &Search) -> Result<(), ReadError> {
    let (mut lists, _) = search.scan_some(store, "*", Some("list")).await?;
    lists.retain(|list| !search.is_claimed(list) && !list.contains("pidbox") && !list.contains("celeryev"));
    let mut batch = Batch::default();
    let lengths: Vec<_> = lists.iter().take(MEASURED).map(|list| (batch.count("LLEN", list), list)).collect();
    let replies = store.send(batch).await?;
    let mut lengths: Vec<_> = lengths.into_iter().map(|(slot, list)| (replies.get(slot).unwrap_or(0), list)).collect();
    lengths.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
    let longest: Vec<_> =
        lengths.iter().take(SHOWN).map(|(length, list)| format!("{} ({length})", quote(list))).collect();
    if !longest.is_empty() {
        search.note(format!(
            "no known library owns {}, so they are not shown; listName reads one that is a queue: {}",
            plural(lists.len() as u32, "list"),
            longest.join(", ")
        ));
    }
    Ok(())
}

/// `INFO` is outside the read-only ACL, so without it each usual database is asked for its size.
async fn redis_databases(connection: &Connection, endpoint: &RedisEndpoint, store: &Redis) -> Vec<String> {
    if matches!(endpoint.topology, Topology::Cluster) {
        return Vec::new();
    }
    let numbers: Vec<u16> = match store.one::<String>(cmd("INFO").arg("keyspace")).await {
        Ok(info) => info.lines().filter_map(|line| line.strip_prefix("db")?.split(':').next()?.parse().ok()).collect(),
        Err(_) => (0..DATABASES).collect(),
    };
    let size = |database| async move {
        let endpoint = Endpoint::Redis(RedisEndpoint { database, ..endpoint.clone() });
        let Store::Redis(other) = Store::new(&Connection { endpoint, ..connection.clone() }) else { return None };
        let keys = other.one::<u32>(&mut cmd("DBSIZE")).await.ok().filter(|keys| *keys > 0)?;
        Some(format!("database {database} ({})", plural(keys, "key")))
    };
    let others = numbers.into_iter().filter(|number| *number != endpoint.database).take(SHOWN * 2);
    join_all(others.map(size)).await.into_iter().flatten().collect()
}
