//! An open client of one node or of a Cluster, whatever the topology.

use std::time::Duration;

use futures_util::future::join_all;
use redis::{Cmd, Pipeline, RedisResult, ServerError, Value, aio::ConnectionLike, cluster_async::ClusterConnection};
use tokio::time::{Instant, timeout};

use super::{connect, connect::Dialer, node::Node};
use crate::config::{Address, Topology};

/// A demoted primary goes on answering reads, so the sentinels are asked again this often.
const SENTINEL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) enum Client {
    Node { connection: Node, address: Address, check: Option<Box<SentinelCheck>> },
    Cluster(ClusterConnection),
}

#[derive(Clone)]
pub(super) struct SentinelCheck {
    sentinel: Node,
    primary: String,
    asked: Instant,
}

impl Client {
    pub async fn open(dialer: &Dialer) -> RedisResult<Self> {
        let (address, check) = match &dialer.endpoint.topology {
            Topology::Cluster => return dialer.cluster().await.map(Self::Cluster),
            Topology::Single => (dialer.endpoint.addresses[0].clone(), None),
            Topology::Sentinel { primary, login } => {
                let (sentinel, address) = dialer.sentinel(primary, login).await?;
                (address, Some(Box::new(SentinelCheck { sentinel, primary: primary.clone(), asked: Instant::now() })))
            }
        };
        Ok(Self::Node { connection: dialer.node(&address).await?, address, check })
    }

    /// False once the sentinels name another primary, or the one we ask falls silent.
    pub async fn is_current(&mut self) -> bool {
        let Self::Node { address, check: Some(check), .. } = self else { return true };
        if check.asked.elapsed() < SENTINEL_INTERVAL {
            return true;
        }
        let named = timeout(SENTINEL_INTERVAL, connect::primary(&mut check.sentinel, &check.primary)).await;
        check.asked = Instant::now();
        matches!(named, Ok(Ok(primary)) if primary == *address)
    }

    pub async fn send(&mut self, pipeline: &Pipeline) -> RedisResult<Vec<Value>> {
        match self {
            Self::Node { connection, .. } => connection.send(pipeline).await,
            // A pipeline may not cross slots, so each command finds its own node.
            Self::Cluster(cluster) => join_all(pipeline.cmd_iter().map(|command| routed(cluster.clone(), command)))
                .await
                .into_iter()
                .collect(),
        }
    }
}

/// An error from the server is that command's reply, as it is in a pipeline.
async fn routed(mut cluster: ClusterConnection, command: &Cmd) -> RedisResult<Value> {
    cluster.req_packed_command(command).await.or_else(|error| ServerError::try_from(error).map(Value::ServerError))
}
