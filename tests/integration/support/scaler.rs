use std::{process::Command, time::Duration};

use proto::{
    GetMetricsRequest, IsActiveResponse, MetricSpec, ScaledObjectRef, external_scaler_client::ExternalScalerClient,
};
use tokio::{runtime::Runtime, time::timeout};
use tonic::{Status, Streaming, transport::Channel};

use super::{Process, http, jobweir, pairs};

#[allow(clippy::pedantic, reason = "generated")]
pub mod proto {
    use tonic_prost::ProstCodec as Codec;

    tonic::include_proto!("externalscaler");
}

pub type Activity = Streaming<IsActiveResponse>;

/// A running `jobweir serve`, and a client that calls it from the namespace `team`.
pub struct Scaler {
    pub process: Process,
    pub grpc: String,
    pub http: String,
    pub client: ExternalScalerClient<Channel>,
    pub runtime: Runtime,
}

impl Scaler {
    pub fn start(arguments: &[&str]) -> Self {
        Self::spawn(jobweir(&["serve"]).args(arguments))
    }

    pub fn with_config(yaml: &str) -> Self {
        Self::with_flags(yaml, &[])
    }

    pub fn with_flags(yaml: &str, flags: &[&str]) -> Self {
        Self::spawn(jobweir(&["serve"]).args(flags).env("JOBWEIR_CONFIG_YAML", yaml))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let process =
            Process::spawn(command.args(["--grpc-addr=127.0.0.1:0", "--http-addr=127.0.0.1:0", "--log-format=json"]));
        process.wait_for("\"listening\"");
        let log = process.output();
        let line: serde_json::Value =
            serde_json::from_str(log.lines().find(|line| line.contains("listening")).unwrap()).unwrap();
        let [grpc, http] = ["grpc", "http"].map(|name| line[name].as_str().unwrap().to_owned());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let channel =
            runtime.block_on(async { Channel::from_shared(format!("http://{grpc}")).unwrap().connect_lazy() });
        Self { process, grpc, http, client: ExternalScalerClient::new(channel), runtime }
    }

    pub fn object(keys: &str) -> ScaledObjectRef {
        let scaler_metadata = pairs(keys).map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        ScaledObjectRef { name: "workers".to_owned(), namespace: "team".to_owned(), scaler_metadata }
    }

    pub fn request(object: ScaledObjectRef) -> GetMetricsRequest {
        GetMetricsRequest { scaled_object_ref: Some(object), metric_name: "backlog".to_owned() }
    }

    pub fn stream(&self, keys: &str) -> Result<Activity, Status> {
        Ok(self.runtime.block_on(self.client.clone().stream_is_active(Self::object(keys)))?.into_inner())
    }

    /// `None` if the stream says nothing for that long. It must not end.
    #[track_caller]
    pub fn next_within(&self, stream: &mut Activity, time: Duration) -> Option<bool> {
        let message = self.runtime.block_on(async { timeout(time, stream.message()).await }).ok()?;
        Some(message.unwrap().expect("the stream ended").result)
    }

    /// Passes over repeats of the other state.
    #[track_caller]
    pub fn expect(&self, stream: &mut Activity, active: bool) {
        let mut messages = std::iter::from_fn(|| self.next_within(stream, Duration::from_secs(30))).take(10);
        assert!(messages.any(|said| said == active), "the stream did not say {active}: {}", self.process.output());
    }

    #[track_caller]
    pub fn expect_all(&self, streams: &mut [Activity], active: bool) {
        for stream in streams {
            self.expect(stream, active);
        }
    }

    /// The status that the stream ends with. It passes over messages.
    #[track_caller]
    pub fn end_of<T>(&self, stream: &mut Streaming<T>) -> Status {
        let end = async {
            loop {
                match stream.message().await {
                    Ok(Some(_)) => {}
                    Ok(None) => return Status::ok(""),
                    Err(status) => return status,
                }
            }
        };
        self.runtime.block_on(async { timeout(Duration::from_secs(30), end).await }).expect("the stream stayed open")
    }

    /// The log's lines with this message.
    pub fn events(&self, message: &str) -> Vec<serde_json::Value> {
        let log = self.process.output();
        let events = log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        events.filter(|event| event["message"] == message).collect()
    }

    /// A workload's changes of decision.
    #[track_caller]
    pub fn history(&self, name: &str) -> Vec<serde_json::Value> {
        let response = self.get(&format!("/v1/workloads/{name}/history"));
        assert_eq!(http::status(&response), 200, "{response}");
        http::body(&response).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Everything that it shows to anybody.
    pub fn all_output(&self) -> String {
        ["/", "/metrics", "/v1/workloads"].map(|path| self.get(path)).concat() + &self.process.output()
    }

    pub fn spec(&self, keys: &str) -> Result<MetricSpec, Status> {
        Ok(self
            .runtime
            .block_on(self.client.clone().get_metric_spec(Self::object(keys)))?
            .into_inner()
            .metric_specs
            .remove(0))
    }

    pub fn active(&self, keys: &str) -> Result<bool, Status> {
        Ok(self.runtime.block_on(self.client.clone().is_active(Self::object(keys)))?.into_inner().result)
    }

    /// In thousandths, as KEDA hands it to the HPA.
    pub fn milli_metric(&self, keys: &str) -> Result<u64, Status> {
        let request = Self::request(Self::object(keys));
        let value =
            self.runtime.block_on(self.client.clone().get_metrics(request))?.into_inner().metric_values.remove(0);
        let value = if value.metric_value_float > 0.0 { value.metric_value_float } else { value.metric_value as f64 };
        Ok((value * 1000.0).round() as u64)
    }

    /// For an object other than `team/workers`, named as `namespace/name`.
    pub fn metric_of(&self, object: &str, keys: &str) -> Result<u64, Status> {
        let (namespace, name) = object.split_once('/').unwrap();
        let request =
            Self::request(ScaledObjectRef { namespace: namespace.into(), name: name.into(), ..Self::object(keys) });
        Ok(self.runtime.block_on(self.client.clone().get_metrics(request))?.into_inner().metric_values[0].metric_value
            as u64)
    }

    /// For a metric that must be a whole number.
    pub fn metric(&self, keys: &str) -> Result<u64, Status> {
        let milli = self.milli_metric(keys)?;
        assert_eq!(milli % 1000, 0, "{milli} thousandths");
        Ok(milli / 1000)
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> serde_json::Value {
        http::json(&self.get(path))
    }

    /// The whole HTTP response, status line first.
    pub fn get(&self, path: &str) -> String {
        self.send(&format!("GET {path}"))
    }

    pub fn send(&self, request: &str) -> String {
        http::send(&self.http, request, "").unwrap()
    }

    /// The sum of the series in `/metrics` that start with this text, if there are any.
    pub fn series(&self, start: &str) -> Option<f64> {
        let page = self.get("/metrics");
        let lines = page.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|sum, value| sum + value)
    }
}
