//! What `check` looks for in a jobs table: a missing index, and names that no row has.

use super::{Table, counts};
use crate::{
    model::{ReadError, Reading, quote},
    sources::{
        postgres::{
            client::{Postgres, Statement},
            toolkit,
            toolkit::Relation,
        },
        queue::Depth,
    },
};

pub(super) async fn advice(
    table: &Table,
    store: &Postgres,
    reading: &Reading,
    depth: Depth,
) -> Result<Vec<String>, ReadError> {
    let layout = table.layout.renew(store).await?;
    let mut advice = Vec::from_iter(missing_index(table, store, &layout, depth).await?);
    let seen_nothing = reading.waiting() + reading.running.unwrap_or(0.0) + reading.deferred.unwrap_or(0.0) == 0.0;
    if let Some(column) = &table.queue_column {
        advice.extend(absent(store, &layout, column, "queues", &table.queues).await?);
    }
    if seen_nothing {
        advice.extend(absent(store, &layout, &table.state_column, "readyStates", &table.ready_states).await?);
    }
    Ok(advice)
}

pub(super) async fn missing_index(
    table: &Table,
    store: &Postgres,
    layout: &Relation,
    depth: Depth,
) -> Result<Option<String>, ReadError> {
    let (statement, branches) = counts::plan(table, layout, depth)?;
    if !store.scans_a_table(&toolkit::statement(statement, &branches, "NULL", depth)).await? {
        return Ok(None);
    }
    let index = |columns: &[Option<&String>]| {
        let columns = columns.iter().flatten().map(|name| Ok(layout.column("column", name)?.sql()));
        let columns = columns.collect::<Result<Vec<_>, ReadError>>()?;
        Ok::<_, ReadError>(format!("CREATE INDEX ON {} ({})", layout.name, columns.join(", ")))
    };
    let queue = table.queue_column.as_ref();
    let mut indexes = vec![index(&[queue, Some(&table.state_column), table.run_at_column.as_ref()])?];
    if let Some(finished) = &table.finished_at_column {
        indexes.push(index(&[queue, Some(finished)])?);
    }
    Ok(Some(format!("a count has no index and reads the whole table: {}", indexes.join("; "))))
}

/// Looks at a sample of the rows, so it is a hint.
async fn absent(
    store: &Postgres,
    layout: &Relation,
    column: &str,
    key: &str,
    wanted: &[String],
) -> Result<Option<String>, ReadError> {
    let sql = format!(
        "SELECT DISTINCT to_json(value)::text FROM (SELECT {}::text AS value FROM {} LIMIT 10000) sample \
         WHERE value IS NOT NULL ORDER BY 1 LIMIT 200",
        layout.column(key, column)?.sql(),
        layout.name,
    );
    let present: Vec<String> = store.rows(&Statement::default().with_sql(sql)).await?;
    let missing: Vec<_> = wanted.iter().filter(|name| !present.contains(name)).map(|name| quote(name)).collect();
    let others: Vec<_> = present.iter().take(10).map(|name| quote(name)).collect();
    Ok((!missing.is_empty() && !others.is_empty()).then(|| {
        format!(
            "{key}: no sampled row has {}, while some have {}; check the spelling",
            missing.join(", "),
            others.join(", ")
        )
    }))
}
