//! What the catalog says of a table, so that each value is compared in its column's own type.

use serde::Deserialize;

use super::{Layout, Time};
use crate::{
    config::suggestion,
    model::{ReadError, identifier, quote},
    sources::postgres::client::{Bind, Postgres, Statement},
};

#[derive(Deserialize)]
pub struct Relation {
    /// Quoted and qualified by the server.
    pub name: String,
    /// The role may read it, and it is not unlogged on a standby.
    pub readable: bool,
    /// The planner's estimate.
    rows: f64,
    columns: Vec<Column>,
}

#[derive(Deserialize)]
pub struct Column {
    name: String,
    /// The column's type, or the base type of a domain.
    type_name: String,
    /// `pg_type.typcategory`.
    category: char,
    pub not_null: bool,
    /// Whether the column is in some index.
    indexed: bool,
    labels: Option<Vec<String>>,
    /// Its type as SQL, unless the role may not name that, or a partial index needs the planner to see each value.
    queue_type: Option<String>,
}

impl Layout for Relation {
    /// `name` is quoted.
    async fn read(store: &Postgres, name: &str) -> Result<Self, ReadError> {
        let mut values = Statement::default();
        let sql = format!("SELECT coalesce({}, 'null')::text", Self::sql(&values.text(name)));
        store.row::<Option<Self>>(&values.with_sql(sql)).await?.ok_or_else(|| {
            ReadError::mismatch(format!(
                "table {} does not exist in this database: set table (letter case counts), and schema if it is not \
                 on the role's search path",
                quote(&name.replace('"', ""))
            ))
        })
    }
}

impl Relation {
    /// SQL for one of these as JSON, or NULL if there is no such table. `name` is SQL for its quoted name.
    pub fn sql(name: &str) -> String {
        format!(
            "(SELECT json_build_object(\
               'name', format('%I.%I', n.nspname, c.relname), \
               'readable', has_table_privilege(c.oid, 'SELECT') AND NOT (c.relpersistence = 'u' AND pg_is_in_recovery()), \
               'rows', c.reltuples, 'columns', (\
                 SELECT coalesce(json_agg(json_build_object(\
                   'name', a.attname, 'type_name', base.typname, 'category', base.typcategory, 'not_null', a.attnotnull, \
                   'indexed', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND a.attnum = ANY(indkey)), \
                   'labels', (SELECT json_agg(enumlabel) FROM pg_enum WHERE enumtypid = base.oid), \
                   'queue_type', CASE WHEN has_schema_privilege(base.typnamespace, 'USAGE') AND NOT EXISTS (\
                       SELECT FROM pg_index WHERE indrelid = c.oid \
                       AND indpred::text LIKE '%:varattno ' || a.attnum || ' %') \
                     THEN format('%s.%I', base.typnamespace::regnamespace, base.typname) END)), '[]') \
                 FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid \
                 JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid) \
                 WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)) \
             FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass({name}))"
        )
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|found| found.name == column)
    }

    pub fn has_label(&self, column: &str, label: &str) -> bool {
        self.columns
            .iter()
            .filter(|found| found.name == column)
            .flat_map(|found| &found.labels)
            .flatten()
            .any(|has| has == label)
    }

    /// The index that counting finished jobs by this column needs, unless it is there or the table is small.
    pub fn index_advice(&self, column: &str, condition: &str) -> Option<String> {
        const SMALL: f64 = 100_000.0;
        let indexed = self.columns.iter().any(|found| found.name == column && found.indexed);
        (!indexed && self.rows > SMALL).then(|| {
            format!(
                "finished jobs have no index, so job times are not measured: CREATE INDEX CONCURRENTLY ON {} ({column}){condition}",
                self.name
            )
        })
    }

    /// The column that the setting `key` names.
    pub fn column(&self, key: &str, name: &str) -> Result<&Column, ReadError> {
        self.columns.iter().find(|column| column.name == name.trim_matches('"')).ok_or_else(|| {
            let nearest = suggestion(name, self.columns.iter().map(|column| column.name.as_str()));
            let or_none =
                if key == "runAtColumn" { " For a table without delays, write runAtColumn: none" } else { "" };
            ReadError::mismatch(format!("{key}: {} has no column {}; {nearest}{or_none}", self.name, quote(name)))
        })
    }
}

impl Column {
    pub fn sql(&self) -> String {
        identifier(&self.name)
    }

    /// A condition that this column holds the state `value`, which came from the setting `key`.
    pub fn is_state(&self, statement: &mut Statement, key: &str, value: &str) -> Result<String, ReadError> {
        if self.category == 'D' {
            return Err(self.wrong_type("stateColumn", "text, an enum, an integer or a boolean"));
        }
        let (column, bind, cast) = self.compared(key, value)?;
        Ok(format!("{column} = {}{cast}", statement.bind(bind)))
    }

    /// The same for a queue's name, which is what differs between the probes of one table.
    pub fn is_queue(&self, statement: &mut Statement, key: &str, value: &str) -> Result<String, ReadError> {
        let (column, bind, cast) = match self.compared(key, value) {
            // A pattern that matches nothing.
            Err(_) if value.contains('*') => return Ok("false".to_owned()),
            compared => compared?,
        };
        let value = match (&self.queue_type, &bind) {
            (None, _) => statement.bind(bind),
            (Some(own), Bind::Label(_) | Bind::Boolean(_)) => statement.queue_as(bind, own),
            (_, Bind::Integer(_)) => statement.queue_as(bind, "int8"),
            _ => statement.queue_as(bind, "text"),
        };
        Ok(format!("{column} = {value}{cast}"))
    }

    /// The column as SQL, the value to compare it with, and that value's cast.
    fn compared(&self, key: &str, value: &str) -> Result<(String, Bind, &'static str), ReadError> {
        let misfit = |expected: &str| {
            ReadError::mismatch(format!(
                "{key}: {} does not fit the column {}; write {expected}",
                quote(value),
                self.name
            ))
        };
        let is_label = self.labels.iter().flatten().any(|label| label == value);
        if value.eq_ignore_ascii_case("null") && self.category != 'S' && !is_label {
            return Err(misfit("a value that it holds, or use kind sql to count rows where it is NULL"));
        }
        let text = || Bind::Text(value.to_owned());
        let bind = match (self.type_name.as_str(), self.category, &self.labels) {
            ("int2" | "int4" | "int8" | "numeric", ..) => {
                Bind::Integer(value.parse().map_err(|_| misfit("whole numbers"))?)
            }
            ("bool", ..) => Bind::Boolean(value.to_lowercase().parse().map_err(|_| misfit("true or false"))?),
            (_, _, Some(labels)) if !is_label => {
                return Err(misfit(&format!("labels of its enum: {}", labels.join(", "))));
            }
            (_, 'S' | 'E', _) => Bind::Label(value.to_owned()),
            ("uuid", ..) => {
                // Checked here, since the server would fail every probe that is run with this one.
                let digits = value.replace(['-', '{', '}'], "");
                if digits.len() != 32 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                    return Err(misfit("UUIDs"));
                }
                return Ok((self.sql(), Bind::Text(digits), "::uuid"));
            }
            _ => return Ok((format!("{}::text", self.sql()), text(), "")),
        };
        Ok((self.sql(), bind, ""))
    }

    pub fn number(&self, key: &str) -> Result<String, ReadError> {
        if self.category == 'N' { Ok(self.sql()) } else { Err(self.wrong_type(key, "a number")) }
    }

    /// `zone` is that of a timestamp which carries none.
    pub fn time(&self, statement: &mut Statement, key: &str, zone: &str) -> Result<Time, ReadError> {
        let column = self.sql();
        match self.type_name.as_str() {
            "timestamptz" => Ok(Time::zoned(&column)),
            "timestamp" | "date" => {
                let zone = statement.text(zone);
                Ok(Time {
                    instant: format!("({column}::timestamp AT TIME ZONE {zone})"),
                    column,
                    now: format!("(now() AT TIME ZONE {zone})"),
                })
            }
            _ => Err(self.wrong_type(key, "a timestamp")),
        }
    }

    fn wrong_type(&self, key: &str, wanted: &str) -> ReadError {
        ReadError::mismatch(format!(
            "{key}: the column {} is of type {}; name one that is {wanted}, or use kind sql",
            self.name, self.type_name
        ))
    }
}
