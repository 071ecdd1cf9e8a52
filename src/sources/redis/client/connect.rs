//! Opens Redis connections, to no host that the guard forbids.

use std::{collections::HashMap, io, net::SocketAddr, time::Duration};

use futures_util::{FutureExt, future::select_ok};
use redis::{
    ClientTlsConfig, ConnectionAddr, ErrorKind, FromRedisValue, IntoConnectionInfo, RedisConnectionInfo, RedisError,
    RedisFuture, RedisResult, TlsCertificates, Value, aio::PubSub, cluster::ClusterClient,
    cluster_async::ClusterConnection, io::AsyncDNSResolver,
};
use secrecy::ExposeSecret;
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::node::Node;
use crate::{
    config::{Address, HostGuard, Login, RedisEndpoint, Tls, Verify},
    sources::store::{CONNECT_TIMEOUT, tls},
};

pub(super) const RESPONSE_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Dialer {
    /// The endpoint, with its current password.
    pub endpoint: RedisEndpoint,
    pub guard: Guard,
}

/// Sentinels and cluster nodes name further hosts, so an inline connection is checked at each one.
#[derive(Clone)]
pub(super) struct Guard(pub Option<HostGuard>);

impl Guard {
    fn check(&self, address: &Address) -> RedisResult<()> {
        match &self.0 {
            Some(guard) if !guard.allows(address) => {
                Err(setting(format!("it points to {address}, which is not in inlineHosts")))
            }
            _ => Ok(()),
        }
    }
}

impl AsyncDNSResolver for Guard {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        host: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move {
            self.check(&Address { host: host.to_owned(), port })?;
            Ok(Box::new(tokio::net::lookup_host((host, port)).await?) as Box<dyn Iterator<Item = SocketAddr> + Send>)
        })
    }
}

fn setting(problem: String) -> RedisError {
    (ErrorKind::InvalidClientConfig, "check the connection", problem).into()
}

impl Dialer {
    pub async fn pubsub(&self, address: &Address) -> RedisResult<PubSub> {
        PubSub::new(&settings(&self.endpoint.login, self.endpoint.database), self.socket(address).await?).await
    }

    /// A server that holds data.
    pub async fn node(&self, address: &Address) -> RedisResult<Node> {
        self.open(address, &self.endpoint.login, self.endpoint.database).await
    }

    pub async fn cluster(&self) -> RedisResult<ClusterConnection> {
        let endpoint = &self.endpoint;
        let seed = |address: &Address| {
            self.guard.check(address)?;
            let Address { host, port } = address.clone();
            let address = match &endpoint.tls {
                Some(tls) => {
                    ConnectionAddr::TcpTls { host, port, insecure: tls.verify == Verify::Nothing, tls_params: None }
                }
                None => ConnectionAddr::Tcp(host, port),
            };
            Ok(address.into_connection_info()?.set_redis_settings(settings(&endpoint.login, endpoint.database)))
        };
        let mut builder = ClusterClient::builder(endpoint.addresses.iter().map(seed).collect::<RedisResult<Vec<_>>>()?)
            .connection_timeout(CONNECT_TIMEOUT)
            .response_timeout(RESPONSE_TIMEOUT)
            .retries(3)
            .min_retry_wait(20)
            .max_retry_wait(200)
            .async_dns_resolver(self.guard.clone());
        if let Some(tls) = &endpoint.tls {
            if tls.only_1_3 {
                return Err(setting("a Cluster cannot be held to TLS 1.3: remove the least version".to_owned()));
            } else if tls.has_files() {
                builder = builder.certs(certificates(tls).map_err(setting)?);
            }
            builder = builder.danger_accept_invalid_hostnames(tls.verify == Verify::Chain);
        }
        builder.build()?.get_async_connection().await
    }

    /// The first sentinel to answer, and the primary that it names. All are asked at once, so a dead one costs nothing.
    pub async fn sentinel(&self, name: &str, login: &Login) -> RedisResult<(Node, Address)> {
        let ask = |address| {
            async move {
                let mut sentinel = self.open(address, login, 0).await?;
                let address = primary(&mut sentinel, name).await?;
                Ok((sentinel, address))
            }
            .boxed()
        };
        let first = select_ok(self.endpoint.addresses.iter().map(ask)).await.map(|(first, _)| first);
        first.map_err(|error: RedisError| match (error.code(), error.kind()) {
            (Some("NOAUTH" | "WRONGPASS"), _) | (_, ErrorKind::AuthenticationFailed) => setting(
                "the sentinels refused the login: give theirs as sentinel_password, and sentinel_username".to_owned(),
            ),
            (Some("ERR"), _) => {
                setting("it does not answer as a sentinel: give the sentinels' hosts and ports".to_owned())
            }
            _ => error,
        })
    }

    async fn open(&self, address: &Address, login: &Login, database: u16) -> RedisResult<Node> {
        let opening = async { Node::over(self.socket(address).await?, &settings(login, database)).await };
        let silent = || io::Error::new(io::ErrorKind::TimedOut, "no answer in time");
        timeout(CONNECT_TIMEOUT, opening).await.map_err(|_| silent())?
    }

    async fn socket(&self, address: &Address) -> RedisResult<Either<TcpStream, TlsStream<TcpStream>>> {
        self.guard.check(address)?;
        let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
        socket.set_nodelay(true)?;
        Ok(match &self.endpoint.tls {
            Some(settings) => Either::Right(tls::connect(socket, &address.host, settings).await?),
            None => Either::Left(socket),
        })
    }
}

fn settings(login: &Login, database: u16) -> RedisConnectionInfo {
    let mut settings = RedisConnectionInfo::default().set_db(database.into()).set_skip_set_lib_name();
    if let Some(user) = &login.user {
        settings = settings.set_username(user);
    }
    if let Some(password) = &login.password {
        settings = settings.set_password(password.expose_secret());
    }
    settings
}

/// The Cluster client does its own TLS.
fn certificates(files: &Tls) -> Result<TlsCertificates, String> {
    let read = |what, path: &Option<String>| path.as_ref().map(|path| tls::read_pem(what, path)).transpose();
    let client = read("client certificate", &files.cert)?.zip(read("key file", &files.key)?);
    Ok(TlsCertificates {
        root_cert: read("CA file", &files.ca)?,
        client_tls: client.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key }),
    })
}

/// An empty `name` stands for the only primary that the sentinel watches.
pub(super) async fn primary(sentinel: &mut Node, name: &str) -> RedisResult<Address> {
    let mut name = name.to_owned();
    if name.is_empty() {
        let reply = sentinel.send(redis::pipe().cmd("SENTINEL").arg("masters")).await?.pop().unwrap_or(Value::Nil);
        let all = Vec::<HashMap<String, String>>::from_redis_value(reply.extract_error()?)?;
        let names: Vec<_> = all.iter().filter_map(|primary| primary.get("name")).map(String::as_str).collect();
        let [only] = names[..] else {
            return Err(setting(format!(
                "the sentinels watch {} primaries ({}): name one with ?master_name=",
                names.len(),
                names.join(", ")
            )));
        };
        only.clone_into(&mut name);
    }
    let reply = sentinel.send(redis::pipe().cmd("SENTINEL").arg("get-master-addr-by-name").arg(name)).await?.pop();
    let found = Option::<(String, u16)>::from_redis_value(reply.unwrap_or(Value::Nil).extract_error()?)?;
    found
        .map(|(host, port)| Address { host, port })
        .ok_or_else(|| setting("the sentinels know no primary of the name in the URL".to_owned()))
}
