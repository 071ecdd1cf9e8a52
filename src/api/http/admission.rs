//! `/v1/workloads/{name}/admission`.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, RawQuery, State},
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::{
    engine::{catalog::Error, publish::VerdictJson, service::Service},
    model::{NonNegative, quote},
};

pub(super) async fn ask(
    State(service): State<Arc<Service>>,
    method: Method,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> Result<Response, Error> {
    let jobs = count(query.as_deref().unwrap_or(""))?.unwrap_or(f64::from(method == Method::POST));
    let verdict = service.find(&name)?.admission(jobs).await?;
    let mut response = Json(VerdictJson::new(&verdict)).into_response();
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if let Some(seconds) = verdict.admission.retry_after_seconds {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
    }
    Ok(response)
}

/// Other parameters are ignored, since some proxies pass on those of the request that they guard.
fn count(query: &str) -> Result<Option<f64>, Error> {
    let Some(text) = query.split('&').find_map(|pair| pair.strip_prefix("count=")) else { return Ok(None) };
    match text.parse::<NonNegative>() {
        Ok(count) if count.get() <= 1e9 => Ok(Some(count.get())),
        _ => Err(Error::invalid(format!("count is {}: write the number of jobs, from 0 to 1000000000", quote(text)))),
    }
}
