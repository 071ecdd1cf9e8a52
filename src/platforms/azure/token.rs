//! An Entra token for one scope, cached and renewed ahead of its expiry.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{Error, http::Client};
use crate::config::Credential;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 256 << 10;
/// Azure's Redis wants the next token 3 minutes before the last expires.
const RENEWED_BEFORE: Duration = Duration::from_mins(10);
const LONGEST_LIFE: Duration = Duration::from_hours(24);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Token {
    pub secret: SecretString,
    expires: Instant,
}

impl Token {
    /// The identity's id in the directory: the `oid` claim.
    pub fn object_id(&self) -> Option<String> {
        let claims = URL_SAFE_NO_PAD.decode(self.secret.expose_secret().split('.').nth(1)?.trim_end_matches('='));
        Some(serde_json::from_slice::<Value>(&claims.ok()?).ok()?["oid"].as_str()?.to_owned())
    }

    pub fn is(&self, other: &Self) -> bool {
        self.secret.expose_secret() == other.secret.expose_secret()
    }
}

pub struct TokenSource {
    credential: Credential,
    scope: String,
    client: Client,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    /// Why the latest call failed, if it did.
    failure: Option<Error>,
    calling: bool,
    next_call: Option<Instant>,
}

impl State {
    fn valid(&self) -> Option<Token> {
        self.token.clone().filter(|token| token.expires > Instant::now())
    }
}

impl TokenSource {
    /// It does no I/O. A scope ends in `/.default`.
    pub fn new(credential: Credential, scope: &str) -> Arc<Self> {
        let client = Client::new(CALL_TIMEOUT, LARGEST_ANSWER);
        Arc::new(Self { credential, scope: scope.to_owned(), client, state: watch::Sender::default() })
    }

    pub fn credential(&self) -> Credential {
        self.credential
    }

    /// Waits only if no valid token is at hand. The call goes on if the caller gives up.
    pub async fn get(self: &Arc<Self>) -> Result<Token, Error> {
        if let Some(token) = self.at_hand() {
            return Ok(token);
        }
        let _ = self.state.subscribe().wait_for(|state| !state.calling).await;
        let state = self.state.borrow();
        let expired = || Error::Unreachable("the token expired as it came: check this machine's clock".to_owned());
        state.valid().ok_or_else(|| state.failure.clone().unwrap_or_else(expired))
    }

    /// Never waits, but starts a renewal if one is due.
    pub fn at_hand(self: &Arc<Self>) -> Option<Token> {
        let due = |state: &State| !state.calling && state.next_call.is_none_or(|at| at <= Instant::now());
        if self.state.send_if_modified(|state| due(state) && !std::mem::replace(&mut state.calling, true)) {
            tokio::spawn(Arc::clone(self).renew());
        }
        self.state.borrow().valid()
    }

    /// The token that replaces this one, once there is one.
    pub async fn after(self: &Arc<Self>, old: &Token) -> Token {
        let mut changes = self.state.subscribe();
        loop {
            if let Some(token) = self.at_hand().filter(|token| !token.is(old)) {
                return token;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep(SHORTEST_PAUSE) => {}
            }
        }
    }

    async fn renew(self: Arc<Self>) {
        let source = Arc::clone(&self);
        let crashed = |_| Err(Error::Unreachable("the call ended abnormally: see jobweir's log".to_owned()));
        let outcome = tokio::spawn(async move { source.call().await }).await.unwrap_or_else(crashed);
        self.state.send_modify(|state| {
            if let (Err(error), None, Some(_)) = (&outcome, &state.failure, state.valid()) {
                tracing::warn!(scope = self.scope, %error, "cannot renew an Entra token; the last one still serves");
            }
            state.failure = outcome.map(|token| state.token = Some(token)).err();
            // An endpoint may fail, or hand out the same token again, so there is time for many tries.
            let now = Instant::now();
            let left = state.token.as_ref().map_or(Duration::ZERO, |token| token.expires - now);
            state.next_call = Some(now + left.saturating_sub(RENEWED_BEFORE).max(left / 4).max(SHORTEST_PAUSE));
            state.calling = false;
        });
    }

    async fn call(&self) -> Result<Token, Error> {
        let (request, secret) = self.credential.request(&self.scope)?;
        let sent = Instant::now();
        let response = self.client.send(request).await?;
        let (status, answer) = (response.status(), serde_json::from_slice(response.body()).unwrap_or_default());
        if status.is_success() {
            let mend = "check IDENTITY_ENDPOINT or AZURE_AUTHORITY_HOST, and this machine's clock";
            return parse(&answer, sent)
                .ok_or_else(|| Error::Refused(format!("the answer holds no token that is still valid: {mend}")));
        }
        let said = format!("the token endpoint answered {status}{}", reason(&answer, secret.as_deref()));
        // The metadata service answers 404 and 410 while it is being updated.
        Err(if status.is_server_error() || matches!(status.as_u16(), 404 | 408 | 410 | 429) {
            Error::Unreachable(format!("{said}; if that lasts, check its URL"))
        } else {
            Error::Refused(format!("{said}; check AZURE_CLIENT_ID, and that the identity is assigned or federated"))
        })
    }
}

fn parse(answer: &Value, sent: Instant) -> Option<Token> {
    let number = |name: &str| answer[name].as_f64().or_else(|| answer[name].as_str()?.parse().ok());
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let seconds = number("expires_on").map(|at| at - now).into_iter().chain(number("expires_in")).reduce(f64::min)?;
    let secret = answer["access_token"].as_str().filter(|token| !token.is_empty())?;
    Some(Token { secret: secret.into(), expires: sent + Duration::try_from_secs_f64(seconds).ok()?.min(LONGEST_LIFE) })
}

/// The first sentence or so. The rest holds ids that differ from call to call.
fn reason(answer: &Value, secret: Option<&str>) -> String {
    let Some(text) = ["error_description", "message", "error"].iter().find_map(|name| answer[name].as_str()) else {
        return String::new();
    };
    let text = secret.filter(|secret| !secret.is_empty()).map_or(text.to_owned(), |secret| text.replace(secret, "***"));
    let first = text.split(" Trace ID").next().unwrap_or_default();
    format!(": {}", first.chars().take_while(|c| !c.is_control()).take(300).collect::<String>())
}
