//! The bearer token. Its file is read again as it is used, so a new token needs no restart.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{AppendHeaders, IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use subtle::ConstantTimeEq;

use super::status;
use crate::config::{LARGEST_SECRET, read_file};

const REREAD: Duration = Duration::from_secs(1);

pub struct Token {
    file: PathBuf,
    current: Mutex<(Instant, Option<SecretString>)>,
}

impl Token {
    pub fn load(file: PathBuf) -> Result<Self, String> {
        Ok(Self { current: Mutex::new((Instant::now(), Some(read(&file)?))), file })
    }

    /// While the file holds no token nobody gets in, since spoiling it is one way to revoke one.
    fn matches(&self, offered: &[u8]) -> bool {
        let (checked, token) = &mut *self.current.lock();
        if checked.elapsed() > REREAD {
            *checked = Instant::now();
            let renewed = read(&self.file);
            match (&renewed, &token) {
                (Err(problem), Some(_)) => tracing::error!("every HTTP request is refused: {problem}"),
                (Ok(_), None) => tracing::info!("the HTTP token works again"),
                _ => {}
            }
            *token = renewed.ok();
        }
        token.as_ref().is_some_and(|token| token.expose_secret().as_bytes().ct_eq(offered).into())
    }
}

/// The path is left out of errors, in case the token itself was given in its place.
fn read(file: &Path) -> Result<SecretString, String> {
    let text = read_file(file, LARGEST_SECRET).map_err(|problem| format!("--http-token-file: {problem}"))?;
    let token = text.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("--http-token-file: put one token in the file, in ASCII and without spaces".to_owned());
    }
    Ok(token.into())
}

/// A browser cannot send a bearer token, so it is also taken as the password of any user.
fn offered(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.trim().into());
    }
    let login = BASE64_STANDARD.decode(value.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    login.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
}

pub(super) async fn require(State(token): State<Arc<Token>>, request: Request, next: Next) -> Response {
    let authorization = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    if authorization.and_then(offered).is_some_and(|offered| token.matches(&offered)) {
        return next.run(request).await;
    }
    let schemes = ["Bearer", "Basic realm=\"jobweir\""].map(|scheme| (header::WWW_AUTHENTICATE, scheme));
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    if !status::is_api(request.uri()) || accepted.is_some_and(|types| types.starts_with("text/html")) {
        return (StatusCode::UNAUTHORIZED, AppendHeaders(schemes), status::token_needed(request.uri())).into_response();
    }
    let error = json!({ "error": "send the token of --http-token-file, as Authorization: Bearer TOKEN" });
    (StatusCode::UNAUTHORIZED, AppendHeaders(schemes), Json(error)).into_response()
}
