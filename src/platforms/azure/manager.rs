//! Calls to Azure Resource Manager: the token, its errors, and operations that outlast their call.

use std::{path::PathBuf, sync::Arc, time::Duration};

use hyper::{Method, StatusCode, Uri, header};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{
    TokenSource,
    http::{Client, Request},
};
use crate::config::{FleetLogin, FleetSettings, LARGEST_SECRET, read_file};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 32 << 20;
const LONGEST_MESSAGE: usize = 400;
const LONGEST_PAUSE: u64 = 3600;
/// For a 429 that names no time: an update's share of the limit.
const THROTTLED: Duration = Duration::from_secs(15);

pub struct Manager {
    endpoint: String,
    client: Client,
    login: Login,
}

enum Login {
    Entra(Arc<TokenSource>),
    /// Read for each call, so that it may be renewed.
    File(PathBuf),
}

/// A failed call. Its message never holds a secret.
#[derive(Debug)]
pub struct Failed {
    pub message: String,
    pub status: Option<StatusCode>,
    /// Azure wants no call before then.
    pub retry_after: Option<Duration>,
}

impl From<String> for Failed {
    fn from(message: String) -> Self {
        Self { message, status: None, retry_after: None }
    }
}

pub struct Answer {
    /// `Null` if there is none.
    pub body: Value,
    /// Where to ask how a change ends.
    pub operation: Option<String>,
    pub retry_after: Option<Duration>,
    status: StatusCode,
}

pub enum Progress {
    /// The operation goes on. Azure may say when to ask again.
    Going(Option<Duration>),
    Succeeded,
    Failed(String),
}

impl Manager {
    pub fn new(fleet: &FleetSettings) -> Self {
        let login = match &fleet.login {
            FleetLogin::Entra(credential) => Login::Entra(TokenSource::new(*credential, &fleet.scope())),
            FleetLogin::TokenFile(path) => Login::File(path.clone()),
        };
        Self { endpoint: fleet.endpoint.clone(), client: Client::new(CALL_TIMEOUT, LARGEST_ANSWER), login }
    }

    async fn token(&self) -> Result<SecretString, String> {
        match &self.login {
            Login::Entra(source) => source.get().await.map(|token| token.secret).map_err(|why| format!("auth: {why}")),
            Login::File(path) => match read_file(path, LARGEST_SECRET).as_deref().map(str::trim) {
                Ok("") => Err("tokenFile is empty: write an access token to it".to_owned()),
                Ok(token) => Ok(token.into()),
                Err(why) => Err(format!("tokenFile: {why}")),
            },
        }
    }

    /// `target` is a path, or a link that Azure gave. The token goes to the endpoint alone.
    pub async fn call(
        &self,
        method: Method,
        target: &str,
        body: Option<Value>,
        etag: Option<&str>,
    ) -> Result<Answer, Failed> {
        let url = if target.starts_with('/') { format!("{}{target}", self.endpoint) } else { target.to_owned() };
        // The link to a filtered list's next page may hold the filter's spaces.
        let uri = url.replace(' ', "%20").parse::<Uri>().ok();
        let uri = uri.filter(|uri| self.endpoint.parse().is_ok_and(|own| origin(&own) == origin(uri)));
        let uri =
            uri.ok_or_else(|| format!("an answer links to another host than {}: check endpoint", self.endpoint))?;
        let token = self.token().await?;
        let token = token.expose_secret();
        let mut request = Request::builder().method(method).uri(uri);
        request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        if body.is_some() {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        if let Some(etag) = etag {
            request = request.header(header::IF_MATCH, etag);
        }
        let request = request.body(body.map(|body| body.to_string()).unwrap_or_default());
        let request =
            request.map_err(|_| "the token is not one line of text: give the access token alone".to_owned())?;
        let response = self.client.send(request).await.map_err(|error| error.to_string())?;

        let named = |name: &str| response.headers().get(name)?.to_str().ok().map(str::to_owned);
        let seconds = named("retry-after").and_then(|seconds| seconds.parse::<u64>().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds.min(LONGEST_PAUSE)));
        let (status, mut body) = (response.status(), serde_json::from_slice(response.body()).unwrap_or(Value::Null));
        if let Some(Value::String(message)) = body.pointer_mut("/error/message") {
            *message = message.replace(token, "***");
        }
        if status.is_success() {
            let operation = named("azure-asyncoperation").or_else(|| named("location"));
            return Ok(Answer { body, operation, retry_after, status });
        }
        let mend = match status.as_u16() {
            401 => "; check auth or tokenFile",
            403 => "; give the identity the roles in deploy/azure/scale-set.bicep",
            404 => "; check scaleSet",
            412 => "; the set changed since it was read",
            _ => "",
        };
        Err(Failed {
            message: format!("Azure answered {}{}{mend}", status.as_u16(), cause(&body)),
            status: Some(status),
            retry_after: retry_after.or((status == StatusCode::TOO_MANY_REQUESTS).then_some(THROTTLED)),
        })
    }

    pub async fn get(&self, target: &str) -> Result<Value, Failed> {
        Ok(self.call(Method::GET, target, None, None).await?.body)
    }

    pub async fn progress(&self, operation: &str) -> Result<Progress, Failed> {
        let answer = self.call(Method::GET, operation, None, None).await?;
        Ok(match answer.body["status"].as_str().map(str::to_lowercase).as_deref() {
            Some("succeeded") => Progress::Succeeded,
            Some(end @ ("failed" | "canceled")) => Progress::Failed(format!("ended as {end}{}", cause(&answer.body))),
            // A `Location` tells by its status alone.
            None if answer.status != StatusCode::ACCEPTED => Progress::Succeeded,
            _ => Progress::Going(answer.retry_after),
        })
    }
}

/// Azure's links may spell out the port.
fn origin(uri: &Uri) -> (Option<&str>, Option<String>, u16) {
    let usual = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    (uri.scheme_str(), uri.host().map(str::to_lowercase), uri.port_u16().unwrap_or(usual))
}

fn cause(body: &Value) -> String {
    let parts = ["code", "message"].into_iter().filter_map(|part| body["error"][part].as_str());
    let text: String = parts.flat_map(|part| [": ", part]).collect();
    text.trim_end_matches('.').chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST_MESSAGE).collect()
}
