//! What a workload's keys can look at, and how much of that a connection opens to triggers.

use wildmatch::WildMatchPattern;

use super::Keys;
use crate::model::quote;

/// The counts of a table or a key that a trigger chooses freely can spell out what is stored in it.
#[derive(Clone, Debug)]
pub enum Reach {
    /// A queue library's own tables or keys, or keys that are named in full.
    Library,
    Table {
        schema: Option<String>,
        name: String,
    },
    KeyPattern(String),
    Sql,
}

#[derive(Clone, Debug)]
pub struct Allowed {
    pub sql: bool,
    pub tables: Vec<String>,
    pub key_patterns: bool,
}

impl Default for Allowed {
    fn default() -> Self {
        Self { sql: false, tables: vec!["jobs".to_owned()], key_patterns: false }
    }
}

impl Allowed {
    pub fn everything() -> Self {
        Self { sql: true, key_patterns: true, ..Self::default() }
    }

    pub(super) fn parse(keys: &mut Keys) -> Self {
        let tables = Some(keys.list("allowTables")).filter(|tables| !tables.is_empty());
        Self {
            sql: keys.flag("allowSql").unwrap_or(false),
            tables: tables.unwrap_or(Self::default().tables),
            key_patterns: keys.flag("allowKeyPatterns").unwrap_or(false),
        }
    }

    /// Why a trigger may not have it, with the line that would let it.
    pub fn refusal(&self, reach: &Reach, connection: &str) -> Option<String> {
        let or_flag =
            |flag: &str| if connection == "default" { format!(" (with --connection, {flag})") } else { String::new() };
        let mend = match reach {
            Reach::Sql if !self.sql => format!(
                "query: triggers may not send their own SQL to the connection {connection}; add `allowSql: true` under \
                 connections.{connection}{}",
                or_flag("--allow-sql")
            ),
            Reach::Table { schema, name } if !self.sql && !self.opens(schema.as_deref(), name) => {
                let table = schema.as_ref().map_or(name.clone(), |schema| format!("{schema}.{name}"));
                // The other entries are not the caller's to learn.
                let kept = if self.tables == Self::default().tables { "jobs" } else { "..." };
                let opened = [kept.to_owned(), quote(&table).trim_matches('`').to_owned()];
                format!(
                    "table: triggers may not read {} on the connection {connection}; add {} under \
                     connections.{connection}{}",
                    quote(&table),
                    format_args!("`allowTables: [{}]`", opened.join(", ")),
                    or_flag("--allow-tables")
                )
            }
            Reach::KeyPattern(pattern) if !self.key_patterns => format!(
                "triggers may not use a pattern such as {} on the connection {connection}; add `allowKeyPatterns: true` \
                 under connections.{connection}{}",
                quote(pattern),
                or_flag("--allow-key-patterns")
            ),
            _ => return None,
        };
        Some(format!("{mend}, or define the workload in jobweir's config"))
    }

    /// A name without a schema stands for the search path, and for `public`.
    fn opens(&self, schema: Option<&str>, name: &str) -> bool {
        let fits = |pattern, text| WildMatchPattern::<'*', '\0'>::new(pattern).matches(text);
        self.tables.iter().any(|entry| {
            let (in_schema, table) = entry.split_once('.').unwrap_or(("public", entry));
            entry == "*" || fits(in_schema, schema.unwrap_or("public")) && fits(table, name)
        })
    }
}

#[test]
fn a_name_opens_one_table_and_a_star_stays_within_its_part() {
    let allowed = Allowed { tables: ["job*", "app.*"].map(str::to_owned).to_vec(), ..Allowed::default() };
    let asked = [
        (None, "jobs"),
        (Some("public"), "job_a"),
        (Some("app"), "any"),
        (Some("jobs"), "staff"),
        (Some("hr"), "jobs"),
    ];
    assert_eq!(asked.map(|(schema, name)| allowed.opens(schema, name)), [true, true, true, false, false]);
}
