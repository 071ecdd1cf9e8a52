//! Row-level security hides rows without a word, so a table that it empties must not read as an empty queue.

use crate::{
    model::{ReadError, Reading},
    sources::postgres::client::{Postgres, Statement},
};

/// SQL for an array of those among the statement's tables to which it applies.
pub(super) fn applies_to(values: &mut Statement) -> String {
    let tables = values.relations().to_vec();
    format!(
        "ARRAY(SELECT name FROM unnest({}) name WHERE row_security_active(to_regclass(name)))",
        values.texts(&tables)
    )
}

/// `table` is quoted.
pub(super) async fn check(store: &Postgres, table: &str, reading: &mut Reading) -> Result<(), ReadError> {
    let mut values = Statement::default().reading(vec![table.to_owned()]);
    let (name, sees_a_row) = (
        values.text(table),
        if reading.has_jobs() { "true".to_owned() } else { format!("EXISTS (SELECT FROM {table})") },
    );
    let sql = format!(
        "SELECT json_build_array(bool_or(polpermissive) IS TRUE, \
           (bool_or(polpermissive AND pg_get_expr(polqual, polrelid) = 'true') AND bool_and(polpermissive)) IS TRUE, \
           {sees_a_row}, pg_stat_get_live_tuples(to_regclass({name})) > 0 \
             OR (SELECT reltuples > 0 FROM pg_class WHERE oid = to_regclass({name})) AND pg_is_in_recovery())::text \
         FROM pg_policy WHERE polrelid = to_regclass({name}) AND polcmd IN ('r', '*') \
           AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)"
    );
    // The last is by the server's statistics.
    let [has_policy, sees_all, sees_a_row, has_rows]: [bool; 4] = store.row(&values.with_sql(sql)).await?;
    let mend = format!("give it BYPASSRLS, or run CREATE POLICY jobweir ON {table} FOR SELECT TO ROLE USING (true)");
    if !sees_all && !sees_a_row && (has_rows || !has_policy) {
        let problem = format!("row-level security hides every row of {table} from jobweir's role: {mend}");
        return Err(ReadError::mismatch(problem));
    } else if !sees_all {
        reading.warn(format!("row-level security on {table} may hide jobs from jobweir's role: {mend}"));
    }
    Ok(())
}
