//! Whether a workload may have a job ready or running, asked as cheaply as its store allows.

use crate::{
    model::ReadError,
    sources::{postgres, redis, store::Store},
};

#[derive(Clone, Debug)]
pub enum Probe {
    Postgres(postgres::Probe),
    Redis(redis::Probe),
}

impl Probe {
    /// The tables whose locks can hold it up.
    pub fn relations(&self) -> &[String] {
        match self {
            Self::Postgres(probe) => probe.relations(),
            Self::Redis(_) => &[],
        }
    }

    /// Whether finding nothing leaves `Reader::active_in_shared` to be asked.
    pub fn has_shared_part(&self) -> bool {
        matches!(self, Self::Redis(_))
    }

    /// For each probe of this store, `false` only if it has no job. They share one round trip.
    pub async fn run(store: &Store, probes: &[&Self]) -> Result<Vec<Result<bool, ReadError>>, ReadError> {
        match store {
            Store::Postgres(store) => {
                let own = probes
                    .iter()
                    .filter_map(|probe| if let Self::Postgres(probe) = probe { Some(probe) } else { None });
                Ok(postgres::Probe::run(store, &own.collect::<Vec<_>>()).await?.into_iter().map(Ok).collect())
            }
            Store::Redis(store) => {
                let own =
                    probes.iter().filter_map(|probe| if let Self::Redis(probe) = probe { Some(probe) } else { None });
                redis::Probe::run(store, &own.collect::<Vec<_>>()).await
            }
        }
    }
}
