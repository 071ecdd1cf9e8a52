//! The queues of a table whose names match a pattern, and the tables that look like job tables.

use serde::Deserialize;

use super::Table;
use crate::{
    config::{Keys, Metadata},
    model::{identifier, quote},
    sources::{
        postgres::{
            client::{Postgres, Statement},
            toolkit::finding::listed,
        },
        queue::listing::{Findings, Found, Search},
    },
};

const MOST_TABLES: usize = 200;
/// The libraries' own, which their kinds find.
const OF_LIBRARIES: &str =
    "^(oban_|river_|procrastinate_|good_job|solid_queue_|task_instance|edge_job|job$|job_common$|j[0-9a-f]{56}$)";

#[derive(Deserialize)]
struct Candidate {
    schema: String,
    table: String,
    on_path: bool,
    /// It has the columns that the kind expects by default.
    fits: bool,
}

pub async fn find(store: &Postgres, search: &Search) -> Findings {
    match search.keys() {
        Some(keys) => queues(store, search, keys).await,
        None => tables(store, search).await,
    }
}

async fn queues(store: &Postgres, search: &Search, keys: &Metadata) -> Findings {
    let table = Table::parse(&mut Keys::new(keys.clone()));
    let layout = table.layout.with(store, |layout| async { Ok(layout) }).await?;
    let queue = layout.column("queueColumn", table.queue_column.as_deref().unwrap_or_default())?.sql();
    let (state, mut values) = (layout.column("stateColumn", &table.state_column)?, Statement::indexed());
    let mut each = Vec::new();
    for name in table.ready_states.iter().chain(&table.running_states).chain(&table.prefetched_states) {
        let condition = state.is_state(&mut values, "readyStates", name)?;
        each.push(format!("SELECT DISTINCT {queue} FROM {} WHERE {condition}", layout.name));
    }
    let query = values.reading(vec![layout.name.clone()]).with_sql(each.join(" UNION ALL "));
    Ok(listed(store, search, &layout.name, query).await?.into_iter().map(Found::new).collect())
}

/// Only a table that the kind's defaults read rightly is a finding. Others are worth a note.
async fn tables(store: &Postgres, search: &Search) -> Findings {
    let sql = format!(
        "SELECT json_build_object('schema', nspname, 'table', relname, 'on_path', pg_table_is_visible(c.oid), 'fits', fits)::text \
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, \
           LATERAL (SELECT array_agg(attname::text) AS columns FROM pg_attribute WHERE attrelid = c.oid) a, \
           LATERAL (SELECT columns @> '{{state,run_after}}' AS fits) f \
         WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)' \
           AND (fits OR relname ~ 'job|task|queue' AND relname !~ '{OF_LIBRARIES}' AND columns && '{{state,status}}') \
           AND relname <> 'dag_run' ORDER BY fits DESC, nspname, relname LIMIT {MOST_TABLES}"
    );
    let (mut found, mut others) = (Vec::new(), Vec::new());
    for Candidate { schema, table, on_path, fits } in store.rows(&Statement::default().with_sql(sql)).await? {
        let (place, quoted) = (format!("{schema}.{table}"), format!("{}.{}", identifier(&schema), identifier(&table)));
        let waiting = format!("(SELECT true FROM {quoted} WHERE state::text IN ('queued', 'running') LIMIT 1)");
        let query = Statement::default().with_sql(waiting);
        if fits && !listed(store, search, &place, query).await?.is_empty() {
            let needs_schema = !on_path || table.contains('.');
            found.push(Found::new(&table).with("schema", if needs_schema { &schema } else { "" }, ""));
        } else {
            others.push(quote(&place));
        }
    }
    if !others.is_empty() {
        others.truncate(10);
        search.note(format!(
            "these tables may hold jobs too, which kind table reads once told how: {}",
            others.join(", ")
        ));
    }
    Ok(found)
}
