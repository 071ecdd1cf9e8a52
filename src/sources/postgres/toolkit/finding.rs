//! Finds a library's tables in the catalog, and the names of the queues in them.

use serde::Deserialize;

use crate::{
    model::{Cause, ReadError, identifier, quote},
    sources::{
        postgres::client::{Postgres, Statement},
        queue::listing::{Findings, Found, Search},
    },
};

const MOST_NAMES: usize = 10_000;
const MOST_SCHEMAS: usize = 1000;

/// A table and one of its columns, which together show a library.
pub struct Sign {
    pub table: &'static str,
    pub column: &'static str,
    /// What the key `schema` defaults to. Empty for the role's search path.
    pub schema: &'static str,
}

#[derive(Deserialize)]
struct Schema {
    name: String,
    on_path: bool,
}

/// `names` is given a schema, quoted and with its dot, and gives a query for the names there.
pub async fn find(store: &Postgres, search: &Search, sign: Sign, names: impl Fn(&str) -> String) -> Findings {
    let mut values = Statement::default();
    let sql = format!(
        "SELECT json_build_object('name', nspname, 'on_path', pg_table_is_visible(c.oid))::text \
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid \
         WHERE relname = {} AND attname = {} AND relkind IN ('r', 'p', 'v') ORDER BY nspname LIMIT {MOST_SCHEMAS}",
        values.text(sign.table),
        values.text(sign.column)
    );
    let mut found = Vec::new();
    for Schema { name, on_path } in store.rows(&values.with_sql(sql)).await? {
        let is_default = if sign.schema.is_empty() { on_path } else { name == sign.schema };
        let is_meant = |given: &str| {
            if given == sign.schema {
                is_default
            } else {
                name == given.trim_matches('"') || name == given.to_lowercase()
            }
        };
        if !search.given("schema", sign.schema).is_none_or(is_meant) {
            continue;
        }
        let schema = if is_default { "" } else { &name };
        let query = Statement::indexed().with_sql(names(&(identifier(&name) + ".")));
        let place = format!("{name}.{}", sign.table);
        let queues = listed(store, search, &place, query).await?;
        found.extend(queues.into_iter().map(|queue| Found::new(queue).with("schema", schema, "")));
    }
    Ok(found)
}

/// The distinct texts in the one column of `query`, which reads `place`.
pub async fn listed(
    store: &Postgres,
    search: &Search,
    place: &str,
    query: Statement,
) -> Result<Vec<String>, ReadError> {
    let sql = format!(
        "SELECT to_json(ARRAY(SELECT DISTINCT name::text FROM ({}) names (name) WHERE name IS NOT NULL LIMIT {MOST_NAMES}))::text",
        query.sql
    );
    let (names, cause, why) = match store.row::<Vec<String>>(&query.with_sql(sql)).await {
        Ok(names) if names.len() < MOST_NAMES => return Ok(names),
        Ok(names) => (names, Cause::TooLarge, format!("it has {MOST_NAMES} or more")),
        Err(error) => (Vec::new(), error.cause, error.to_string()),
    };
    let problem = format!("the queues of {} cannot all be listed: {why}", quote(place));
    search.falls_short(ReadError::new(cause, problem)).map(|()| names)
}

/// A query for the values of `column` that steps through its index from one to the next. `rows` ends in a condition.
pub fn stepping(rows: &str, column: &str) -> String {
    let first =
        |after: &str| format!("(SELECT {column}::text FROM {rows} AND {column} {after} ORDER BY {column} LIMIT 1)");
    format!(
        "(WITH RECURSIVE steps (found) AS ({} UNION ALL SELECT {} FROM steps WHERE found IS NOT NULL) \
         SELECT found FROM steps WHERE found IS NOT NULL)",
        first("IS NOT NULL"),
        first("> found")
    )
}
