//! SQL text with its values. Names and values are quoted here alone, so no setting can add SQL of its own.

use std::collections::BTreeMap;

use crate::model::ReadError;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bind {
    Text(String),
    /// Text that takes the type of the column it is compared with. A cast from text to an enum would hide the
    /// value from the planner, which could then not use a partial index.
    Label(String),
    Integer(i64),
    Boolean(bool),
    Texts(Vec<String>),
}

/// An `E` string reads the same whatever `standard_conforming_strings` is, and the connection's encoding is UTF-8.
fn quoted(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

impl Bind {
    fn literal(&self) -> String {
        match self {
            Self::Text(text) => format!("({}::text)", quoted(text)),
            Self::Label(text) => format!("({})", quoted(text)),
            Self::Integer(number) => format!("('{number}'::int8)"),
            Self::Boolean(flag) => format!("({flag})"),
            Self::Texts(texts) => {
                format!("(ARRAY[{}]::text[])", texts.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(","))
            }
        }
    }

    /// A single value is given as Postgres takes it in a cast from text.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) | Self::Label(text) => text.clone(),
            Self::Integer(number) => number.to_string(),
            Self::Boolean(flag) => flag.to_string(),
            Self::Texts(texts) => texts.join(","),
        }
    }
}

type Placeholder<'a> = (&'a Bind, Option<&'a str>);

#[derive(Clone, Debug, Default)]
pub struct Statement {
    /// Must give one column of JSON text.
    pub sql: String,
    pub(super) binds: Vec<Bind>,
    /// The SQL types of those binds that name a queue, by their index.
    pub(super) queue_types: BTreeMap<usize, String>,
    /// Our own counts, as opposed to a user's query.
    pub(super) prefer_indexes: bool,
    /// It holds a user's SQL, and gives the server's time in a second column.
    pub(super) from_user: bool,
    /// The tables that it reads, quoted, where they are known.
    pub(super) relations: Vec<String>,
}

impl Statement {
    /// For bounded counts. Given a LIMIT, the planner likes to scan the table and hope for early matches,
    /// which costs a pass over every finished job; this steers it to an index wherever one fits.
    pub fn indexed() -> Self {
        Self { prefer_indexes: true, ..Self::default() }
    }

    /// Returns the placeholder to write in the SQL.
    pub fn bind(&mut self, value: Bind) -> String {
        self.binds.push(value);
        format!("${}", self.binds.len())
    }

    pub fn text(&mut self, value: &str) -> String {
        self.bind(Bind::Text(value.to_owned()))
    }

    /// The placeholder is a `text[]`.
    pub fn texts(&mut self, values: &[impl AsRef<str>]) -> String {
        self.bind(Bind::Texts(values.iter().map(|value| value.as_ref().to_owned()).collect()))
    }

    /// Binds a queue's name, as text. Probes that differ only in that are planned once.
    pub fn queue(&mut self, name: &str) -> String {
        self.queue_as(Bind::Text(name.to_owned()), "text")
    }

    pub fn queue_as(&mut self, name: Bind, sql_type: &str) -> String {
        self.queue_types.insert(self.binds.len(), sql_type.to_owned());
        self.bind(name)
    }

    /// Cuts `sql` at this statement's placeholders. Each piece but the last comes with the value that follows it, and
    /// with that value's SQL type if it names a queue.
    pub fn pieces<'a>(&'a self, sql: &'a str) -> Vec<(&'a str, Option<Placeholder<'a>>)> {
        let (mut pieces, mut start, mut quote) = (Vec::new(), 0, None);
        for (at, character) in sql.char_indices() {
            match (quote, character) {
                (None, '"' | '\'') => quote = Some(character),
                (Some(open), _) if open == character => quote = None,
                (None, '$') => {
                    let end = at + 1 + sql[at + 1..].bytes().take_while(u8::is_ascii_digit).count();
                    let index = sql[at + 1..end].parse::<usize>().unwrap_or(0).wrapping_sub(1);
                    if let Some(value) = self.binds.get(index) {
                        pieces.push((&sql[start..at], Some((value, self.queue_types.get(&index).map(String::as_str)))));
                        start = end;
                    }
                }
                _ => {}
            }
        }
        pieces.push((&sql[start..], None));
        pieces
    }

    /// The SQL with each value in place of its placeholder.
    pub(super) fn with_literals(&self) -> Result<String, ReadError> {
        let mut sql = String::with_capacity(self.sql.len());
        for (piece, value) in self.pieces(&self.sql) {
            sql.push_str(piece);
            sql.extend(value.map(|(value, _)| value.literal()));
        }
        if sql.contains('\0') {
            return Err(ReadError::mismatch(
                "a name or a query holds a NUL character, which Postgres cannot take: remove it",
            ));
        }
        Ok(sql)
    }

    /// Names the quoted tables that it reads, so that it waits apart from others while one of them is locked or slow.
    #[must_use]
    pub fn reading(self, relations: Vec<String>) -> Self {
        Self { relations, ..self }
    }

    pub fn relations(&self) -> &[String] {
        &self.relations
    }

    #[must_use]
    pub fn with_sql(self, sql: String) -> Self {
        Self { sql, ..self }
    }
}
