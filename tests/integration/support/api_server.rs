//! A mock of Kubernetes' API server. The end-to-end suite makes the same calls to a real one.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub struct Request {
    /// The method, the target and the version.
    pub line: String,
    pub target: String,
    pub body: String,
}

impl Request {
    pub fn number(&self, name: &str) -> Option<usize> {
        self.target.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    }
}

/// Gives a kubeconfig for a server that answers each request on a thread of its own.
pub fn serve_api(answer: impl Fn(Request, &TcpStream) -> io::Result<()> + Send + Sync + 'static) -> NamedTempFile {
    let (api, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let mut kubeconfig = NamedTempFile::new().unwrap();
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", api.local_addr().unwrap())}}],
    });
    write!(kubeconfig, "{config}").unwrap();
    thread::spawn(move || {
        for socket in api.incoming().flatten() {
            let answer = Arc::clone(&answer);
            thread::spawn(move || read(&socket).map(|request| answer(request, &socket)));
        }
    });
    kubeconfig
}

fn read(socket: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(socket);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |n| n.parse().unwrap());
    let target = head.first()?.split(' ').nth(1)?.to_owned();
    Some(Request { line: head[0].clone(), target, body: io::read_to_string(reader.take(length)).ok()? })
}

pub fn failure(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "message": "etcd is away", "code": code})
}

/// What jobweir may touch under the chart's defaults.
#[derive(Default)]
pub struct Objects {
    /// By `namespace/name`.
    hpas: BTreeMap<String, Value>,
    /// The change at index n has the resource version n + 1.
    changes: Vec<Value>,
    pub events: Vec<Value>,
    /// The `ConfigMap`'s text, and its resource version.
    pub state: (Option<String>, u32),
    /// The first line of each request.
    pub requests: Vec<String>,
    /// Requests get no answer.
    pub silent: bool,
    /// Only these may be watched, if any are named.
    pub namespaces: Vec<&'static str>,
}

pub struct ApiServer {
    pub objects: Arc<Mutex<Objects>>,
    pub kubeconfig: NamedTempFile,
}

impl ApiServer {
    pub fn start() -> Self {
        let objects = Arc::<Mutex<Objects>>::default();
        let served = Arc::clone(&objects);
        Self { objects, kubeconfig: serve_api(move |request, socket| answer(&served, &request, socket)) }
    }

    /// The HPA that KEDA makes for the `ScaledObject` `namespace/name`.
    pub fn set_hpa(&self, object: &str, replicas: u32, most: u32) {
        let ((namespace, name), mut objects) = (object.split_once('/').unwrap(), self.objects.lock());
        let hpa = json!({
            "metadata": {
                "namespace": namespace,
                "resourceVersion": (objects.changes.len() + 1).to_string(),
                "ownerReferences": [{"kind": "ScaledObject", "name": name, "uid": format!("uid-{name}")}],
            },
            "spec": {
                "scaleTargetRef": {"name": name},
                "minReplicas": 1,
                "maxReplicas": most,
                "behavior": {"scaleDown": {"stabilizationWindowSeconds": 60}},
            },
            "status": {"currentReplicas": replicas, "desiredReplicas": replicas},
        });
        objects.changes.push(json!({"type": "MODIFIED", "object": hpa}));
        objects.hpas.insert(object.to_owned(), hpa);
    }

    pub fn reasons(&self) -> Vec<String> {
        self.objects.lock().events.iter().map(|event| event["reason"].as_str().unwrap().to_owned()).collect()
    }

    pub fn writes(&self) -> usize {
        self.objects.lock().requests.iter().filter(|line| !line.starts_with("GET")).count()
    }
}

fn answer(objects: &Mutex<Objects>, request: &Request, mut socket: &TcpStream) -> io::Result<()> {
    objects.lock().requests.push(request.line.clone());
    while objects.lock().silent {
        sleep(Duration::from_millis(20));
    }
    let (code, reply) = objects.lock().reply(request);
    write!(socket, "HTTP/1.1 {code} -\r\nConnection: close\r\n\r\n")?;
    let Some(seconds) = request.number("timeoutSeconds").filter(|_| code == 200) else {
        return socket.write_all(reply.to_string().as_bytes());
    };
    let (mut sent, began) = (request.number("resourceVersion").unwrap(), Instant::now());
    while began.elapsed().as_secs() < seconds as u64 {
        sleep(Duration::from_millis(20));
        let changes = objects.lock().changes[sent..].to_vec();
        sent += changes.len();
        changes.iter().try_for_each(|change| writeln!(socket, "{change}"))?;
    }
    Ok(())
}

impl Objects {
    fn reply(&mut self, request: &Request) -> (u16, Value) {
        let list =
            |items: Value| json!({"metadata": {"resourceVersion": self.changes.len().to_string()}, "items": items});
        let is_open = |namespace: &&str| request.target.contains(&format!("/namespaces/{namespace}/"));
        if !self.namespaces.is_empty() && !self.namespaces.iter().any(is_open) {
            (403, failure(403))
        } else if request.target.contains("/horizontalpodautoscalers") {
            (200, list(self.hpas.values().cloned().collect()))
        } else if request.target.contains("/configmaps/") {
            if request.line.starts_with("PATCH") {
                let patch: Value = serde_json::from_str(&request.body).unwrap();
                if patch["metadata"]["resourceVersion"] != *self.state.1.to_string() {
                    return (409, failure(409));
                }
                self.state = (patch["data"]["state.json"].as_str().map(str::to_owned), self.state.1 + 1);
            }
            (
                200,
                json!({"metadata": {"resourceVersion": self.state.1.to_string()}, "data": {"state.json": self.state.0}}),
            )
        } else if request.line.starts_with("GET") {
            (200, list(self.events.clone().into()))
        } else {
            let event: Value = serde_json::from_str(&request.body).unwrap();
            if self.events.iter().any(|earlier| earlier["metadata"] == event["metadata"]) {
                return (409, failure(409));
            }
            self.events.push(event.clone());
            (201, event)
        }
    }
}
