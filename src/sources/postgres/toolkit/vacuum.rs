//! Finds dead rows, which an index scan must step over, in the server's statistics.

use crate::{
    model::ReadError,
    sources::postgres::client::{Postgres, Statement},
};

/// Fewer take about a millisecond to pass.
const MANY_DEAD: u64 = 10_000;

/// Names the one of these quoted tables, or of their partitions, that has most dead rows, if it has many.
pub async fn vacuum_advice(store: &Postgres, relations: &[String]) -> Result<Option<String>, ReadError> {
    let mut values = Statement::default();
    let sql = format!(
        "WITH RECURSIVE tables (id) AS (SELECT to_regclass(name)::oid FROM unnest({}) name \
           UNION SELECT inhrelid FROM pg_inherits JOIN tables ON inhparent = id) \
         SELECT json_build_array(format('%s.%I', relnamespace::regnamespace, relname), dead)::text \
         FROM tables JOIN pg_class ON oid = id, pg_stat_get_dead_tuples(id) dead \
         WHERE dead >= {MANY_DEAD} ORDER BY dead DESC LIMIT 1",
        values.texts(relations)
    );
    let worst: Option<(String, u64)> = store.rows(&values.with_sql(sql)).await?.pop();
    Ok(worst.map(|(table, dead)| {
        format!(
            "counts step over some {dead} dead rows: VACUUM {table}, and end any old transaction that keeps them \
             (see pg_stat_activity)"
        )
    }))
}
