//! The routes, and the JSON of their answers.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json,
    extract::{Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::set::{Mode, ScaleSet, Vm};

const PROVIDER: &str = "/subscriptions/sub/resourceGroups/group/providers/Microsoft.Compute";
pub const SCALE_SET: &str =
    "/subscriptions/sub/resourceGroups/group/providers/Microsoft.Compute/virtualMachineScaleSets/workers";
const OPERATIONS: &str = "/subscriptions/sub/providers/Microsoft.Compute/locations/here/operations/";
const PAGE: usize = 2;

type Fields = HashMap<String, String>;

pub struct Api {
    pub token: String,
    /// The origin of each `nextLink`.
    pub next_origin: String,
    /// The next request with each of these methods gets a 429.
    pub throttling: Vec<Method>,
    /// The seconds that such an answer asks for.
    pub retry_after: u32,
    /// Another writer changes the set just before the next update.
    pub raced: bool,
    /// Each request's method and path, and the status of its answer.
    pub requests: Vec<(Method, String, u16)>,
    pub(super) set: ScaleSet,
    origin: String,
}

pub(super) async fn answer(
    api: State<Arc<Mutex<Api>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    Query(query): Query<Fields>,
    body: String,
) -> Response {
    let mut api = api.lock();
    let response = api
        .refusal(&method, &headers, &query)
        .unwrap_or_else(|| api.route(&method, uri.path(), &headers, &query, &body));
    api.requests.push((method, uri.path().to_owned(), response.status().as_u16()));
    response
}

impl Api {
    pub(super) fn new(set: ScaleSet, origin: &str, token: &str) -> Self {
        let (token, next_origin, origin) = (token.to_owned(), origin.to_owned(), origin.to_owned());
        Self {
            token,
            next_origin,
            throttling: Vec::new(),
            retry_after: 1,
            raced: false,
            requests: Vec::new(),
            set,
            origin,
        }
    }

    /// How many times the set itself was read.
    pub fn reads(&self) -> usize {
        self.requests
            .iter()
            .filter(|(method, path, status)| method == "GET" && path == SCALE_SET && *status == 200)
            .count()
    }

    /// How many requests asked for a change, whatever came of them.
    pub fn writes(&self) -> usize {
        self.requests.iter().filter(|(method, ..)| method != "GET").count()
    }

    fn refusal(&mut self, method: &Method, headers: &HeaderMap, query: &Fields) -> Option<Response> {
        if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {}", self.token)) {
            return Some(error(StatusCode::UNAUTHORIZED, "InvalidAuthenticationToken"));
        }
        if !query.contains_key("api-version") {
            return Some(error(StatusCode::BAD_REQUEST, "MissingApiVersionParameter"));
        }
        self.throttling.remove(self.throttling.iter().position(|throttled| throttled == method)?);
        Some(
            (
                [("retry-after", self.retry_after.to_string())],
                error(StatusCode::TOO_MANY_REQUESTS, "OperationNotAllowed"),
            )
                .into_response(),
        )
    }

    fn route(&mut self, method: &Method, path: &str, headers: &HeaderMap, query: &Fields, body: &str) -> Response {
        let body: Value = serde_json::from_str(body).unwrap_or_default();
        let is_json = headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        let filter = format!("'virtualMachineScaleSet/id' eq '{SCALE_SET}'");
        let found = match (method.as_str(), path.strip_prefix(SCALE_SET), self.set.mode) {
            ("PATCH" | "POST", ..) if !is_json => {
                Some(error(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType"))
            }
            ("GET", Some(""), _) => Some(Json(self.describe()).into_response()),
            ("PATCH", Some(""), _) => self.resize(headers, &body),
            ("POST", Some("/delete"), _) => self.delete(&body),
            ("GET", Some("/virtualMachines"), Mode::Uniform) => Some(self.page(path, query)),
            ("GET", Some(member), Mode::Flexible) => {
                let place = self.set.listed().position(|vm| member == format!("/virtualMachines/{}", vm.id));
                let policy = |place| json!({"protectFromScaleIn": place == 0 && self.set.protects_first});
                place.map(|place| Json(json!({"properties": {"protectionPolicy": policy(place)}})).into_response())
            }
            ("GET", None, Mode::Flexible) if path == format!("{PROVIDER}/virtualMachines") => {
                (query.get("$filter") == Some(&filter)).then(|| self.page(path, query))
            }
            ("GET", None, _) if path.starts_with(OPERATIONS) => self.operation(&path[OPERATIONS.len()..]),
            ("GET", None, Mode::Flexible) => {
                let vm = self.set.listed().find(|vm| path == format!("{}/instanceView", self.resource(vm)));
                Some(vm.map_or_else(
                    || error(StatusCode::NOT_FOUND, "ResourceNotFound"),
                    |vm| Json(view(vm)).into_response(),
                ))
            }
            _ => None,
        };
        found.unwrap_or_else(|| error(StatusCode::BAD_REQUEST, "InvalidParameter"))
    }

    fn etag(&self) -> String {
        format!("\"{}\"", self.set.version)
    }

    fn describe(&self) -> Value {
        let busy = self.set.operations.iter().any(|operation| operation.succeeded.is_none());
        let mut properties = json!({
            "orchestrationMode": format!("{:?}", self.set.mode),
            "provisioningState": if busy { "Updating" } else { "Succeeded" },
        });
        if self.set.mode == Mode::Uniform {
            properties["overprovision"] = self.set.overprovision.into();
        }
        let sku = json!({"name": "Standard_D2s_v5", "tier": "Standard", "capacity": self.set.capacity()});
        json!({"id": SCALE_SET, "name": "workers", "location": "here", "etag": self.etag(), "sku": sku, "properties": properties})
    }

    fn resize(&mut self, headers: &HeaderMap, body: &Value) -> Option<Response> {
        self.set.version += u32::from(std::mem::take(&mut self.raced));
        // Azure takes an update with no etag; this does not, so that the tests notice one.
        if *headers.get("if-match")? != self.etag() {
            return Some(error(StatusCode::PRECONDITION_FAILED, "PreconditionFailed"));
        }
        self.set.resize(body["sku"]["capacity"].as_u64()? as usize);
        Some(self.accepted(Json(self.describe())))
    }

    fn delete(&mut self, body: &Value) -> Option<Response> {
        let ids: Vec<String> = serde_json::from_value(body["instanceIds"].clone()).ok()?;
        if ids.is_empty() || !ids.iter().all(|id| self.set.listed().any(|vm| vm.id == *id)) {
            return None;
        }
        self.set.delete(&ids);
        Some(self.accepted(StatusCode::ACCEPTED))
    }

    /// Points to the operation that has just begun.
    fn accepted(&self, answer: impl IntoResponse) -> Response {
        let url = format!("{}{OPERATIONS}{}?api-version=2024-11-01", self.origin, self.set.operations.len() - 1);
        ([("azure-asyncoperation", url.as_str()), ("retry-after", "1")], answer).into_response()
    }

    fn operation(&self, name: &str) -> Option<Response> {
        let body = match self.set.operations.get(name.parse::<usize>().ok()?)?.succeeded {
            None => json!({"name": name, "status": "InProgress"}),
            Some(true) => json!({"name": name, "status": "Succeeded"}),
            Some(false) => json!({"name": name, "status": "Failed", "error": problem("InternalExecutionError")}),
        };
        Some(([("retry-after", "1")], Json(body)).into_response())
    }

    fn page(&self, path: &str, query: &Fields) -> Response {
        let skip = query.get("$skiptoken").map_or(0, |token| token.parse().unwrap());
        let expand = query.get("$expand").is_some_and(|expand| expand == "instanceView");
        // A Flexible list leaves out the view of its second VM.
        let vms = self.set.listed().enumerate().skip(skip).take(PAGE);
        let vms = vms.map(|(place, vm)| self.vm(vm, expand && (self.set.mode == Mode::Uniform || place != 1)));
        let mut page = json!({"value": vms.collect::<Vec<_>>()});
        if self.set.listed().count() > skip + PAGE {
            let mut query = query.clone();
            query.insert("$skiptoken".to_owned(), (skip + PAGE).to_string());
            let query =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish().replace('+', "%20");
            page["nextLink"] = format!("{}{path}?{}", self.next_origin, query.replace("%24", "$")).into();
        }
        Json(page).into_response()
    }

    fn resource(&self, vm: &Vm) -> String {
        format!("{}/virtualMachines/{}", if self.set.mode == Mode::Uniform { SCALE_SET } else { PROVIDER }, vm.id)
    }

    fn vm(&self, vm: &Vm, expand: bool) -> Value {
        let properties = json!({"provisioningState": vm.provisioning, "osProfile": {"computerName": vm.host}});
        let mut found = json!({"id": self.resource(vm), "name": vm.id, "location": "here", "properties": properties});
        if self.set.mode == Mode::Uniform {
            found["name"] = format!("workers_{}", vm.id).into();
            found["instanceId"] = vm.id.clone().into();
        } else {
            found["properties"]["virtualMachineScaleSet"] = json!({"id": SCALE_SET});
        }
        if expand {
            found["properties"]["instanceView"] = view(vm);
        }
        found
    }
}

fn view(vm: &Vm) -> Value {
    let provisioning = match vm.provisioning {
        "Failed" => {
            json!({"code": "ProvisioningState/failed/AllocationFailed", "level": "Error", "message": "No room."})
        }
        state => json!({"code": format!("ProvisioningState/{}", state.to_lowercase()), "level": "Info"}),
    };
    let power = vm.power.map(|power| json!({"code": format!("PowerState/{power}"), "level": "Info"}));
    json!({"statuses": std::iter::once(provisioning).chain(power).collect::<Vec<_>>()})
}

fn problem(code: &str) -> Value {
    json!({"code": code, "message": format!("The mock answers {code}.")})
}

fn error(status: StatusCode, code: &str) -> Response {
    (status, Json(json!({"error": problem(code)}))).into_response()
}
