//! A kind that is only a description of a library's tables: its readings, probes, warnings and discovery come from that.

use std::{collections::BTreeSet, marker::PhantomData};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Branch, Catalog, Kept, Layout, Probe, Relation, Scope, finding, finding::Sign, tally_with};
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
    /// Those that only some versions have. One that is missing, or that the role may not read, is done without.
    const OPTIONAL_TABLES: &[(&str, &[&str])] = &[];
    /// The queue that the library's worker takes unless told otherwise. `None` for all.
    const DEFAULT_QUEUE: Option<&str>;
    const TELLS_BUSY_WORKERS: bool = true;

    /// Takes the keys that it has beside `queues` and `schema`.
    fn parse(keys: &mut Keys) -> Self;

    fn branches(&self, scope: &mut Scope<'_>) -> Vec<Branch>;

    fn kept(&self, scope: &mut Scope<'_>) -> Kept;

    /// Queries for the names of the queues. `schema` is empty, or ends in a dot.
    fn names(schema: &str) -> Vec<String>;

    /// A condition that finished jobs are kept, where an application can turn that off.
    fn keeps_finished(_jobs: &Relation) -> String {
        "true".to_owned()
    }

    /// SQL for an array of warnings.
    fn warnings(&self, _scope: &mut Scope<'_>) -> String {
        "NULL".to_owned()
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
    /// Those of `queues` that the store has been seen to have.
    seen: Mutex<BTreeSet<String>>,
}

struct Tables<L> {
    required: Vec<Relation>,
    /// Those that exist, by their bare names.
    optional: Vec<(&'static str, Relation)>,
    library: PhantomData<L>,
}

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
        let each = L::TABLES
            .iter()
            .chain(L::OPTIONAL_TABLES)
            .map(|(table, _)| Relation::sql(&values.text(&format!("{schema}{table}"))));
        let sql = format!("SELECT json_build_array({})::text", each.collect::<Vec<_>>().join(", "));
        let mut found: Vec<Option<Relation>> = store.row(&values.with_sql(sql)).await?;
        let optional = found.split_off(L::TABLES.len().min(found.len())).into_iter().zip(L::OPTIONAL_TABLES);
        let optional = optional.filter_map(|(relation, (table, columns))| {
            Some((*table, relation.filter(|relation| columns.iter().all(|column| relation.has(column)))?))
        });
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
        let required = checked.collect::<Result<_, String>>().map_err(ReadError::mismatch)?;
        Ok(Self { required, optional: optional.collect(), library: PhantomData })
    }
}

impl<L: Library> Described<L> {
    pub fn parse(keys: &mut Keys) -> AnyQueue {
        let (schema, mut queues) = (keys.text("schema"), keys.list("queues"));
        queues.extend(L::DEFAULT_QUEUE.filter(|_| queues.is_empty()).map(str::to_owned));
        let (layout, names) = (Catalog::new(prefix(schema.as_deref())), Catalog::new(prefix(schema.as_deref())));
        AnyQueue::Postgres(Box::new(Self {
            library: L::parse(keys),
            schema,
            queues,
            layout,
            names,
            seen: Mutex::default(),
        }))
    }

    pub async fn find(store: &Postgres, search: &Search) -> Findings {
        let (table, columns) = L::TABLES[0];
        let sign = Sign { table, column: columns[0], schema: "" };
        finding::find(store, search, sign, |schema| L::names(schema).join(" UNION ALL ")).await
    }

    /// `queues` is SQL for an array of their names.
    fn scope<'a>(
        &self,
        tables: &'a Tables<L>,
        values: &'a mut Statement,
        queues: Option<String>,
        depth: Depth,
    ) -> Scope<'a> {
        let (schema, jobs, optional) = (prefix(self.schema.as_deref()), &tables.required[0], &tables.optional[..]);
        Scope { schema, jobs, optional, values, queues, depth }
    }

    async fn count(&self, store: &Postgres, tables: &Tables<L>, depth: Depth) -> Result<Reading, ReadError> {
        let mut values = Statement::indexed().reading(tables.names());
        let queues = (!self.queues.is_empty()).then(|| values.texts(&self.queues));
        let scope = &mut self.scope(tables, &mut values, queues, depth);
        let branches = self.library.branches(scope);
        let facts = format!("json_build_array({}, {})", L::keeps_finished(scope.jobs), self.library.warnings(scope));
        let (mut reading, (kept, warnings)): (Reading, (bool, Option<Vec<String>>)) =
            tally_with(store, values, &branches, &facts, depth).await?;
        reading.warnings.extend(warnings.into_iter().flatten());
        if !kept {
            // No job would ever seem to end.
            (reading.completed, reading.worked_seconds) = (None, None);
        }
        for (_, Relation { name, .. }) in tables.optional.iter().filter(|(_, table)| !table.readable) {
            reading.warn(format!(
                "{name} cannot be read, so the counts may be off: run GRANT SELECT ON {name} TO ROLE, and if the table \
                 is unlogged, connect to the primary"
            ));
        }
        self.warn_of_unknown_queues(store, &mut reading).await?;
        Ok(reading)
    }

    async fn warn_of_unknown_queues(&self, store: &Postgres, reading: &mut Reading) -> Result<(), ReadError> {
        if self.queues.len() == 1 && reading.has_jobs() {
            self.seen.lock().extend(self.queues.first().cloned());
        }
        if self.seen.lock().len() == self.queues.len() {
            return Ok(());
        }
        let names = self.names.with(store, |names| async { Ok(names) }).await?;
        let (known, mut seen) = (&names.0, self.seen.lock());
        seen.extend(self.queues.iter().filter(|queue| known.contains(queue)).cloned());
        for queue in self.queues.iter().filter(|queue| (1..MOST_KNOWN).contains(&known.len()) && !seen.contains(*queue))
        {
            warn_of_missing(reading, queue, "queues", known.iter());
        }
        Ok(())
    }
}

fn prefix(schema: Option<&str>) -> String {
    schema.map(|schema| identifier(schema) + ".").unwrap_or_default()
}

impl<L> Tables<L> {
    fn names(&self) -> Vec<String> {
        let optional = self.optional.iter().map(|(_, table)| table).filter(|table| table.readable);
        self.required.iter().chain(optional).map(|table| table.name.clone()).collect()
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

    async fn kept(&self, store: &Postgres, values: &mut Statement) -> Result<Vec<Kept>, ReadError> {
        let (tables, queues) =
            (self.layout.renew(store).await?, (!self.queues.is_empty()).then(|| values.texts(&self.queues)));
        Ok(vec![self.library.kept(&mut self.scope(&tables, values, queues, Depth::FIRST_JOB))])
    }

    async fn missing_index(&self, store: &Postgres, _: Depth) -> Result<Option<String>, ReadError> {
        Ok(L::missing_index(&self.layout.renew(store).await?.required[0]))
    }

    async fn probe(&self, store: &Postgres) -> Result<Option<Probe>, ReadError> {
        let probe = self.layout.with(store, |tables| async move {
            let mut values = Statement::indexed();
            let mut each: Vec<_> =
                self.queues.iter().map(|queue| Some(format!("ARRAY[{}]", values.queue(queue)))).collect();
            each.extend(each.is_empty().then_some(None));
            let of_queue =
                |queue| self.library.branches(&mut self.scope(&tables, &mut values, queue, Depth::FIRST_JOB));
            let branches: Vec<_> = each.into_iter().flat_map(of_queue).collect();
            Ok(Some(Probe::new(tables.names(), &values, &branches)))
        });
        probe.await
    }

    async fn read(&self, store: &Postgres, depth: Depth) -> Result<Reading, ReadError> {
        self.layout.with(store, |tables| async move { self.count(store, &tables, depth).await }).await
    }
}
