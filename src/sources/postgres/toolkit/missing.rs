//! Finds the queues that a store does not have, within the statement that counts.

use serde::Deserialize;

use crate::{
    model::Reading,
    sources::{postgres::client::Statement, queue::missing::warn_of_missing},
};

#[derive(Default, Deserialize)]
pub struct Missing {
    pub queues: Vec<String>,
    /// Some that do exist.
    pub others: Vec<String>,
}

impl Missing {
    /// SQL for one of these as JSON. It steps through `column`'s index from one name to the next, so `table` may be
    /// the jobs themselves.
    pub fn sql(values: &mut Statement, wanted: &[String], table: &str, column: &str) -> String {
        let first = format!("SELECT min({column}::text) FROM {table}");
        format!(
            "(SELECT json_build_object('queues', queues, 'others', CASE WHEN queues = '{{}}' THEN queues ELSE ARRAY( \
                WITH RECURSIVE names (found) AS (({first}) UNION ALL \
                  SELECT ({first} WHERE {column} > found) FROM names WHERE found IS NOT NULL) \
                SELECT found FROM names WHERE found IS NOT NULL LIMIT 10) END) \
              FROM (SELECT ARRAY(SELECT wanted FROM unnest({}) wanted \
                WHERE (SELECT true FROM {table} WHERE {column} = wanted LIMIT 1) IS NULL) AS queues OFFSET 0) missing)",
            values.texts(wanted)
        )
    }

    /// `check` names the keys that may be wrong.
    pub fn warn(&self, reading: &mut Reading, check: &str) {
        for queue in &self.queues {
            warn_of_missing(reading, queue, check, &self.others);
        }
    }
}
