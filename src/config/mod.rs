//! The config file and trigger metadata, validated once into types.

mod auth;
mod connection;
mod deadline;
mod document;
mod endpoint;
mod file;
mod fleet;
mod keda_hints;
mod keys;
mod layers;
mod limiter;
mod manifest;
mod nesting;
mod quota;
mod reach;
mod recording;
mod scaled;
mod text;
mod workload;
mod yaml;

pub use auth::{Credential, is_loopback};
pub use connection::{Connection, HostGuard, PasswordSource};
pub use deadline::check as check_deadline;
pub use endpoint::{
    Address, Endpoint, Host, Login, PostgresEndpoint, RedisEndpoint, SSL_MODES, SslMode, StoreKind, Tls, Topology,
    Verify, Wanted,
};
pub use file::{Config, Sources};
pub use fleet::{FleetLogin, FleetSettings};
pub use keys::{Keys, Metadata, suggestion};
pub use layers::Layers;
pub use limiter::{Limiter, Window, limits_key};
pub use manifest::{ManifestTrigger, WHOLE_COUNT_WORKERS, external_triggers, trigger_metadata};
pub use quota::{LiveSettings, LiveSource, QuotaSettings, Units};
pub use reach::{Allowed, Reach};
pub use recording::Recorded;
pub use scaled::{Owner, Path, ScaleTarget, Scaled, label, objects};
pub use text::{LARGEST_CONFIG, LARGEST_MANIFESTS, LARGEST_SECRET, decoded, read_file, read_text};
pub use workload::{CONFIG_ONLY, ConnectionRef, KindTraits, Notify, Pods, WorkloadSettings, metric_type};
pub use yaml::{load_yaml, printable};
