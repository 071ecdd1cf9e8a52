//! Which connection a workload gets, and whether its caller may use it.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use super::{Catalog, ConnectionSpec, Error, Spec};
use crate::{
    config::{Allowed, Connection, ConnectionRef, suggestion},
    model::{Problems, quote},
};

#[derive(Clone, Copy, Debug)]
pub enum Caller<'a> {
    /// The config file and the command line.
    Operator,
    /// A gRPC caller, by its own account.
    Trigger { namespace: &'a str, name: &'a str },
}

impl Caller<'_> {
    pub(super) fn is_trigger(self) -> bool {
        matches!(self, Self::Trigger { .. })
    }
}

impl Catalog {
    /// By this version of the config, whichever one the spec came from.
    pub fn allow(&self, spec: &Spec, caller: Caller<'_>) -> Result<(), Error> {
        let named = spec.connection.as_ref().filter(|_| !matches!(spec.settings.connection, ConnectionRef::Inline(_)));
        named.map_or(Ok(()), |connection| allow(&*self.named_connection(&connection.name, caller)?, caller))
    }

    pub(super) fn connection(
        &self,
        reference: &ConnectionRef,
        caller: Caller<'_>,
    ) -> Result<Arc<ConnectionSpec>, Error> {
        let connection = match reference {
            ConnectionRef::Inline(text) => self.inline(text, caller)?,
            ConnectionRef::Named(name) => self.named_connection(name, caller)?,
            // KEDA drops a connectionFromEnv that it cannot resolve; falling back would read the wrong database.
            ConnectionRef::Unnamed if caller.is_trigger() && !self.inline_hosts.is_empty() => {
                return Err(Error::invalid(
                    "connectionName is missing, and no connectionFromEnv arrived: set connectionName, or check that \
                     the variable that connectionFromEnv names is set on the scale target's container",
                ));
            }
            ConnectionRef::Unnamed => self.named_connection("default", caller)?,
        };
        allow(&connection, caller).map(|()| connection)
    }

    pub(super) fn named_connection(&self, name: &str, caller: Caller<'_>) -> Result<Arc<ConnectionSpec>, Error> {
        let usable = self.connections().filter(|connection| allow(connection, caller).is_ok());
        match self.connections.get(name) {
            Some(Some(connection)) => Ok(Arc::clone(connection)),
            // Its own problem is already on the list.
            Some(None) => Err(Error::Invalid(Problems::default())),
            None => Err(Error::NotFound(format!(
                "connectionName: there is no connection {}; define it with --connection or under connections in \
                 the config ({})",
                quote(name),
                suggestion(name, usable.map(|connection| connection.name.as_str())),
            ))),
        }
    }

    pub(super) fn allow_inline(&self) -> Result<(), Error> {
        if self.inline_hosts.is_empty() {
            return Err(Error::Forbidden(
                "connectionFromEnv is off: list its host under inlineHosts in jobweir's config, or use connectionName"
                    .to_owned(),
            ));
        }
        Ok(())
    }

    fn inline(&self, text: &SecretString, caller: Caller<'_>) -> Result<Arc<ConnectionSpec>, Error> {
        if caller.is_trigger() {
            self.allow_inline()?;
        }
        let parsed = Connection::new(text.expose_secret());
        let parsed = parsed.map_err(|problem| Error::invalid(format!("connectionFromEnv: {problem}")))?;
        // The caller brings its own credentials, so its own SQL gains it nothing.
        let mut connection = Connection { allowed: Allowed::everything(), ..parsed };
        if caller.is_trigger() {
            if connection.endpoint.uses_local_files() {
                return Err(Error::Forbidden(
                    "connectionFromEnv names a file or a socket on jobweir's machine: use a named connection for that"
                        .to_owned(),
                ));
            }
            if let Some(address) =
                connection.endpoint.addresses().into_iter().find(|address| !self.inline_hosts.allows(address))
            {
                return Err(Error::Forbidden(format!(
                    "connectionFromEnv: the host {} is not allowed; add it to inlineHosts in jobweir's config",
                    quote(&address.host)
                )));
            }
            connection.guard = Some(self.inline_hosts.clone());
        }
        Ok(Arc::new(ConnectionSpec::named("inline", connection)))
    }
}

fn allow(connection: &ConnectionSpec, caller: Caller<'_>) -> Result<(), Error> {
    match caller {
        Caller::Trigger { namespace, .. } if !connection.settings.allows(namespace) => Err(Error::Forbidden(format!(
            "the namespace {} may not use the connection {name}: add it to connections.{name}.namespaces",
            quote(namespace),
            name = connection.name,
        ))),
        _ => Ok(()),
    }
}
