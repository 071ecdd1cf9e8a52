//! A user's own SELECT, and the one row that it must give.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;

use super::{Postgres, Statement, transaction::ELAPSED};
use crate::{
    config::suggestion,
    model::{ReadError, quote},
};

/// A query that a user wrote, which must give one row.
pub struct UserQuery(pub Statement);

#[derive(Deserialize)]
pub struct Row {
    now: f64,
    cells: Vec<Cell>,
}

#[derive(Deserialize)]
struct Cell {
    name: String,
    /// The value's type, as `json_typeof` names it.
    kind: String,
    text: Option<String>,
}

impl UserQuery {
    /// With `first_value`, the first column of its first row is all that counts, as in KEDA's own trigger.
    pub fn new(query: &str, first_value: bool) -> Self {
        let query = without_terminator(query);
        let query = if first_value { &format!("SELECT ready FROM (\n{query}\n) first (ready) LIMIT 1") } else { query };
        // A query could close our bracket and add a UNION of its own, outside the bounds, if it knew this alias.
        let mut hasher = DefaultHasher::new();
        query.hash(&mut hasher);
        let alias = format!("jobweir_{:x}", hasher.finish());
        // As a subquery it can be nothing but one SELECT. Pairs keep two columns of one name apart, and the
        // bounds keep a careless query from sending a table.
        Self(Statement { from_user: true, ..Statement::default() }.with_sql(format!(
            "SELECT json_build_object('now', extract(epoch FROM now()), 'cells', (\
               SELECT coalesce(json_agg(cell), '[]') FROM (\
                 SELECT key AS name, json_typeof(value) AS kind, left(value #>> '{{}}', 100) AS text \
                 FROM json_each(to_json({alias}.*)) LIMIT 20) cell))::text, {ELAPSED} \
             FROM (\n{query}\n) {alias} LIMIT 2"
        )))
    }

    pub async fn row(&self, store: &Postgres) -> Result<Row, ReadError> {
        match <[Row; 1]>::try_from(store.rows(&self.0).await?) {
            Ok([row]) => Ok(row),
            Err(rows) => {
                let gave = if rows.is_empty() { "no row" } else { "several rows" };
                Err(ReadError::mismatch(format!(
                    "query gave {gave}: make it give exactly one, as count(*) without GROUP BY does"
                )))
            }
        }
    }
}

/// Drops a final semicolon, and any comments after it.
fn without_terminator(query: &str) -> &str {
    let only_comments = |rest: &str| {
        rest.lines()
            .map(|line| line.trim_matches(|c: char| c == ';' || c.is_whitespace()))
            .all(|line| line.is_empty() || line.starts_with("--"))
    };
    let outside_quotes = |before: &str| before.lines().last().unwrap_or("").matches('\'').count().is_multiple_of(2);
    let end = query
        .match_indices(';')
        .map(|(at, _)| at)
        .find(|at| only_comments(&query[*at..]) && outside_quotes(&query[..*at]));
    &query[..end.unwrap_or(query.len())]
}

impl Row {
    pub fn has(&self, name: &str) -> bool {
        self.cell(name).is_some()
    }

    /// The column's name, if there is only one.
    pub fn only(&self) -> Option<&str> {
        if let [only] = &self.cells[..] { Some(&only.name) } else { None }
    }

    fn cell(&self, name: &str) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.name == name)
    }

    pub fn check_names(&self, known: &[&'static str]) -> Result<(), ReadError> {
        for (index, Cell { name, .. }) in self.cells.iter().enumerate() {
            if !known.contains(&name.as_str()) {
                let nearest = suggestion(name, known.iter().copied());
                return Err(ReadError::mismatch(format!(
                    "query gave the unknown column {}: name it with AS; {nearest}",
                    quote(name)
                )));
            }
            if self.cells[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(ReadError::mismatch(format!("query gave the column {name} twice: keep one")));
            }
        }
        Ok(())
    }

    pub fn number(&self, name: &str) -> Result<Option<f64>, ReadError> {
        self.cell(name).map_or(Ok(None), Cell::number)
    }

    /// False when the column is absent or NULL.
    pub fn flag(&self, name: &str) -> Result<bool, ReadError> {
        match self.cell(name) {
            None | Some(Cell { text: None, .. }) => Ok(false),
            Some(Cell { kind, text: Some(text), .. }) if kind == "boolean" => Ok(text == "true"),
            Some(_) => Err(ReadError::mismatch(format!(
                "query gave no boolean in {name}: give a condition, such as count(*) = 10000"
            ))),
        }
    }

    /// `None` when the column is absent, NULL or in the past. A timestamp without a zone is UTC.
    pub fn seconds_until(&self, name: &str) -> Result<Option<f64>, ReadError> {
        let Some(text) = self.cell(name).and_then(|cell| cell.text.as_deref()) else { return Ok(None) };
        let time = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}Z").parse());
        let time = time.map_err(|_| {
            ReadError::mismatch(format!("query gave no finite timestamp in {name}: give a timestamptz, or NULL"))
        })?;
        Ok(Some(time.as_duration().as_secs_f64() - self.now).filter(|seconds| *seconds > 0.0))
    }
}

impl Cell {
    fn number(&self) -> Result<Option<f64>, ReadError> {
        let Some(text) = &self.text else { return Ok(None) };
        // JSON has no NaN or Infinity, so those arrive as strings. Other text is not shown: it is the user's data.
        let gave = match (self.kind.as_str(), text.parse::<f64>()) {
            ("number", Ok(number)) if number < 0.0 => format!("the negative number {text}"),
            ("number", Ok(number)) => return Ok(Some(number)),
            ("string", _) if ["NaN", "Infinity", "-Infinity"].contains(&text.as_str()) => text.clone(),
            ("string", _) => "text".to_owned(),
            (other, _) => format!("a value of type {other}"),
        };
        Err(ReadError::mismatch(format!(
            "query gave {gave} in column {}: make it a number of 0 or more",
            quote(&self.name)
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::without_terminator;

    #[test]
    fn only_a_final_semicolon_is_dropped() {
        for (query, kept) in [
            ("SELECT 1;", "SELECT 1"),
            ("SELECT 1 ;; -- it's done; really\n-- yes\n", "SELECT 1 "),
            ("SELECT length('; -- x')", "SELECT length('; -- x')"),
            ("SELECT 1; SELECT 2", "SELECT 1; SELECT 2"),
        ] {
            assert_eq!(without_terminator(query), kept);
        }
    }
}
