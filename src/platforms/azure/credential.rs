//! The two ways to ask for a token, as requests. Each is named: none falls back to the other.

use std::env;

use super::{
    Error,
    http::{Request, ToIdentityEndpoint},
};
use crate::config::{Credential, LARGEST_SECRET, read_file};

const METADATA_SERVICE: &str = "http://169.254.169.254/metadata/identity/oauth2/token";
const PUBLIC_AUTHORITY: &str = "https://login.microsoftonline.com";

/// A request, and the secret in it, which an answer might repeat.
pub(super) type Asking = (Request<String>, Option<String>);

impl Credential {
    pub(super) fn request(self, scope: &str) -> Result<Asking, Error> {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        match self {
            Self::ManagedIdentity => managed(scope, variable),
            Self::WorkloadIdentity => federated(scope, variable),
        }
        .map_err(Error::Refused)
    }
}

fn managed(scope: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Asking, String> {
    let secret = variable("IDENTITY_HEADER");
    let (endpoint, version, (header, value)) = match (variable("IDENTITY_ENDPOINT"), &secret) {
        (Some(endpoint), Some(secret)) => (endpoint, "2019-08-01", ("x-identity-header", secret.as_str())),
        (None, None) => (METADATA_SERVICE.to_owned(), "2018-02-01", ("metadata", "true")),
        _ => return Err("only one of IDENTITY_ENDPOINT and IDENTITY_HEADER is set: set both".to_owned()),
    };
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("api-version", version), ("resource", scope.trim_end_matches("/.default"))])
        .extend_pairs(variable("AZURE_CLIENT_ID").map(|id| ("client_id", id)))
        .finish();
    let joint = if endpoint.contains('?') { '&' } else { '?' };
    let request = Request::get(format!("{endpoint}{joint}{query}"))
        .header(header, value)
        .extension(ToIdentityEndpoint)
        .body(String::new())
        .map_err(|error| format!("{error}: check IDENTITY_ENDPOINT and IDENTITY_HEADER"))?;
    Ok((request, secret))
}

fn federated(scope: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Asking, String> {
    let required = |name| {
        let mend = "label the pod azure.workload.identity/use, as the chart's azure.workloadIdentity.clientId does";
        variable(name).ok_or_else(|| format!("{name} is not set: {mend}"))
    };
    let (client, tenant) = (required("AZURE_CLIENT_ID")?, required("AZURE_TENANT_ID")?);
    // Read each time, since the kubelet replaces it.
    let assertion = read_file(required("AZURE_FEDERATED_TOKEN_FILE")?.as_ref(), LARGEST_SECRET)
        .map_err(|problem| format!("AZURE_FEDERATED_TOKEN_FILE: {problem}"))?;
    let authority = variable("AZURE_AUTHORITY_HOST").unwrap_or_else(|| PUBLIC_AUTHORITY.to_owned());
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "client_credentials")
        .append_pair("client_id", &client)
        .append_pair("scope", scope)
        .append_pair("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
        .append_pair("client_assertion", assertion.trim())
        .finish();
    let request = Request::post(format!("{}/{tenant}/oauth2/v2.0/token", authority.trim_end_matches('/')))
        .header("content-type", "application/x-www-form-urlencoded")
        .body(form)
        .map_err(|error| format!("{error}: check AZURE_AUTHORITY_HOST and AZURE_TENANT_ID"))?;
    Ok((request, Some(assertion.trim().to_owned())))
}

#[cfg(test)]
mod tests {
    /// The request is only built, never sent.
    #[test]
    fn without_an_identity_endpoint_the_request_is_for_the_metadata_service() {
        let (request, _) = super::managed("https://redis.azure.com/.default", |_| None).unwrap();
        let query = "api-version=2018-02-01&resource=https%3A%2F%2Fredis.azure.com";
        assert_eq!(request.uri().to_string(), format!("{}?{query}", super::METADATA_SERVICE));
        assert_eq!(request.headers()["metadata"], "true");
    }
}
