//! A kind that is only a description of a library's tables: its readings, probes, warnings and discovery come from that.

use std::marker::PhantomData;

use async_trait::async_trait;

use super::{Branch, Catalog, Layout, Probe, Relation, Scope, finding, finding::Sign, tally_with};
use crate::{
    config::{Keys, KindTraits},
    model::{ReadError, Reading, identifier, quote},
    sources::{
        postgres::{
            Queue,
            client::{Postgres, Statement},
        },
        queue::{
            AnyQueue, Depth,
            listing::{Findings, Search},
            missing::warn_of_missing,
        },
    },
};

pub trait Library: Send + Sync + Sized + 'static {
    const NAME: &str;
    /// Each table with the columns that are always used. The first holds the jobs, and its first column their queues.
    const TABLES: &[(&str, &[&str])];
    /// The queue that the library's worker takes unless told otherwise. `None` for all.
    const DEFAULT_QUEUE: Option<&str>;
    const TELLS_BUSY_WORKERS: bool = true;

    /// Takes the keys that it has beside `queues` and `schema`.
    fn parse(keys: &mut Keys) -> Self;

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch>;

    /// Queries for the names of the queues. `schema` is empty, or ends in a dot.
    fn names(schema: &str) -> Vec<String>;

    /// A condition that finished jobs are kept, where an application can turn that off.
    fn keeps_finished(_jobs: &Relation) -> String {
        "true".to_owned()
    }

    /// The index to create, if finished jobs cannot be counted without it.
    fn missing_index(_jobs: &Relation) -> Option<String> {
        None
    }

    /// The channel that is notified of a new job.
    fn channel(_schema: &str) -> Option<String> {
        None
    }
}

pub struct Described<L> {
    library: L,
    schema: Option<String>,
    /// Empty for all.
    queues: Vec<String>,
    layout: Catalog<Tables<L>>,
    names: Catalog<Names<L>>,
}

struct Tables<L>(Vec<Relation>, PhantomData<L>);

/// The queues that had jobs within the last minute, to tell a misspelt one from an idle one.
struct Names<L>(Vec<String>, PhantomData<L>);

const MOST_KNOWN: usize = 5000;

impl<L: Library> Layout for Names<L> {
    async fn read(store: &Postgres, schema: &str) -> Result<Self, ReadError> {
        let names = L::names(schema).join(" UNION ALL ");
        let sql = format!(
            "SELECT to_json(ARRAY(SELECT DISTINCT name FROM (SELECT * FROM ({names}) names (name) LIMIT {MOST_KNOWN} * 6) first \
             WHERE name IS NOT NULL ORDER BY 1 LIMIT {MOST_KNOWN}))::text"
        );
        Ok(Self(store.row(&Statement::indexed().with_sql(sql)).await?, PhantomData))
    }
}

impl<L: Library> Layout for Tables<L> {
    async fn read(store: &Postgres, schema: &str) -> Result<Self, ReadError> {
        let mut values = Statement::default();
        let each = L::TABLES.iter().map(|(table, _)| Relation::sql(&values.text(&format!("{schema}{table}"))));
        let sql = format!("SELECT json_build_array({})::text", each.collect::<Vec<_>>().join(", "));
        let found: Vec<Option<Relation>> = store.row(&values.with_sql(sql)).await?;
        let checked = found.into_iter().zip(L::TABLES).map(|(relation, (table, columns))| {
            let relation = relation.ok_or_else(|| {
                let table = quote(&format!("{}{table}", schema.replace('"', "")));
                format!("there is no table {table}: check schema and the database, and that migrations have run")
            })?;
            match columns.iter().find(|column| !relation.has(column)) {
                Some(column) => Err(format!(
                    "{} has no column {column}: upgrade {} or jobweir, or use kind sql",
                    relation.name,
                    L::NAME
                )),
                None => Ok(relation),
            }
        });
        Ok(Self(checked.collect::<Result<_, String>>().map_err(ReadError::mismatch)?, PhantomData))
    }
}

impl<L: Library> Described<L> {
    pub fn parse(keys: &mut Keys) -> AnyQueue {
        let (schema, mut queues) = (keys.text("schema"), keys.list("queues"));
        queues.extend(L::DEFAULT_QUEUE.filter(|_| queues.is_empty()).map(str::to_owned));
        let (layout, names) = (Catalog::new(prefix(schema.as_deref())), Catalog::new(prefix(schema.as_deref())));
        AnyQueue::Postgres(Box::new(Self { library: L::parse(keys), schema, queues, layout, names }))
    }

    pub async fn find(store: &Postgres, search: &Search) -> Findings {
        let (table, columns) = L::TABLES[0];
        let sign = Sign { table, column: columns[0], schema: "" };
        finding::find(store, search, sign, |schema| L::names(schema).join(" UNION ALL ")).await
    }

    /// `queues` is SQL for an array of their names.
    fn branches(
        &self,
        tables: &Tables<L>,
        values: &mut Statement,
        queues: Option<String>,
        depth: Depth,
    ) -> Vec<Branch> {
        let schema = prefix(self.schema.as_deref());
        self.library.branches(&mut Scope { schema, jobs: &tables.0[0], values, queues, depth })
    }

    async fn count(&self, store: &Postgres, tables: &Tables<L>, depth: Depth) -> Result<Reading, ReadError> {
        let mut values = Statement::indexed().reading(tables.names());
        let queues = (!self.queues.is_empty()).then(|| values.texts(&self.queues));
        let branches = self.branches(tables, &mut values, queues, depth);
        let (mut reading, kept): (Reading, bool) =
            tally_with(store, values, &branches, &L::keeps_finished(&tables.0[0]), depth).await?;
        if !kept {
            // No job would ever seem to end.
            (reading.completed, reading.worked_seconds) = (None, None);
        }
        if let Some(table) = tables.0.iter().find(|table| table.row_security) {
            reading.warn(format!(
                "row-level security on {} may hide jobs from jobweir's role: give it a policy, or BYPASSRLS",
                table.name
            ));
        }
        if !self.queues.is_empty() && reading.counts().iter().all(|(_, count, _)| count.unwrap_or(0.0) == 0.0) {
            let names = self.names.with(store, |names| async { Ok(names) }).await?;
            let known = &names.0;
            for queue in
                self.queues.iter().filter(|queue| (1..MOST_KNOWN).contains(&known.len()) && !known.contains(queue))
            {
                warn_of_missing(&mut reading, queue, "queues", known.iter());
            }
        }
        Ok(reading)
    }
}

fn prefix(schema: Option<&str>) -> String {
    schema.map(|schema| identifier(schema) + ".").unwrap_or_default()
}

impl<L> Tables<L> {
    fn names(&self) -> Vec<String> {
        self.0.iter().map(|table| table.name.clone()).collect()
    }
}

#[async_trait]
impl<L: Library> Queue for Described<L> {
    fn traits(&self) -> KindTraits {
        KindTraits { tells_busy_workers: L::TELLS_BUSY_WORKERS, measures: true, ..KindTraits::default() }
    }

    fn announced_by(&self) -> Vec<String> {
        Vec::from_iter(L::channel(self.schema.as_deref().unwrap_or("public")))
    }

    async fn missing_index(&self, store: &Postgres, _: Depth) -> Result<Option<String>, ReadError> {
        Ok(L::missing_index(&self.layout.renew(store).await?.0[0]))
    }

    async fn probe(&self, store: &Postgres) -> Result<Option<Probe>, ReadError> {
        let probe = self.layout.with(store, |tables| async move {
            let mut values = Statement::indexed();
            let mut each: Vec<_> =
                self.queues.iter().map(|queue| Some(format!("ARRAY[{}]", values.queue(queue)))).collect();
            each.extend(each.is_empty().then_some(None));
            let of_queue = |queue| self.branches(&tables, &mut values, queue, Depth::FIRST_JOB);
            let branches: Vec<_> = each.into_iter().flat_map(of_queue).collect();
            Ok(Some(Probe::new(tables.names(), &values, &branches)))
        });
        probe.await
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        self.layout.with(store, |tables| async move { self.count(store, &tables, depth).await }).await
    }
}
