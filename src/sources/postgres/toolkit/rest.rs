//! How many rows a branch has beyond those that its count reached.

use super::Branch;
use crate::{
    model::{Bound, Cause, ReadError},
    sources::postgres::client::{Postgres, Statement},
};

/// Counting this many rows costs less than a sample does.
const CHEAP_ROWS: u64 = 50_000;
/// A sample takes this percentage of the table's pages, and no more than so many.
const SAMPLED_PERCENT: f64 = 10.0;
const MOST_SAMPLED_PAGES: u32 = 3000;
/// With this many rows, a sample has met some hundred pages of them, and is good to about a tenth.
const TELLING_ROWS: f64 = 15_000.0;

/// All of its rows, of which at most `limit` are visited.
pub(super) async fn count(
    store: &Postgres,
    values: &Statement,
    branch: &Branch,
    limit: u64,
) -> Result<(f64, Bound), ReadError> {
    let up_to = async |limit: u64| {
        let sql = format!("SELECT count(*)::text FROM (SELECT FROM {} LIMIT {limit}) counted", branch.rows);
        let rows: u64 = store.row(&values.clone().with_sql(sql)).await?;
        Ok::<_, ReadError>((rows as f64, Bound::at_least_if(rows >= limit)))
    };
    let few = up_to(CHEAP_ROWS.min(limit)).await?;
    if few.1 == Bound::Exact {
        return Ok(few);
    }
    match sample(store, values, &branch.rows).await {
        Ok(Some(rows)) => Ok((rows.max(few.0), Bound::Estimate)),
        // A view cannot be sampled.
        Err(error) if error.cause != Cause::Mismatch => Err(error),
        _ if limit <= CHEAP_ROWS => Ok(few),
        _ => up_to(limit).await,
    }
}

/// It takes the same pages each time, so that the estimate moves only with the queue.
async fn sample(store: &Postgres, values: &Statement, rows: &str) -> Result<Option<f64>, ReadError> {
    let is_one_table = |from: &str| {
        !from.contains(['(', ',']) && !from.contains(" JOIN ") && from.matches('"').count().is_multiple_of(2)
    };
    let Some((table, condition)) = rows.split_once(" WHERE ").filter(|(from, _)| is_one_table(from)) else {
        return Ok(None);
    };
    let unordered =
        condition.rsplit_once(" ORDER BY ").filter(|(_, order)| !order.contains(')') && is_one_table(order));
    let condition = unordered.map_or(condition, |(condition, _)| condition);
    let (mut statement, relations) = (values.clone(), values.relations().to_vec());
    let relations = statement.texts(&relations);
    let sql = format!(
        "WITH jobweir_sample AS MATERIALIZED (\
           SELECT least({SAMPLED_PERCENT}, 100.0 * {MOST_SAMPLED_PAGES} * 8192 / nullif(sum(pg_relation_size(part)), 0)) AS percent \
           FROM unnest({relations}) name, LATERAL (SELECT to_regclass(name) UNION \
             SELECT relid FROM pg_partition_tree(to_regclass(name))) parts (part)) \
         SELECT json_build_array(count(*), (SELECT percent FROM jobweir_sample))::text \
         FROM {table} TABLESAMPLE SYSTEM ((SELECT percent FROM jobweir_sample)) REPEATABLE (1) WHERE {condition}"
    );
    let (met, percent): (f64, f64) = store.row(&statement.with_sql(sql)).await?;
    Ok((met >= TELLING_ROWS).then(|| (met * 100.0 / percent).round()))
}
