//! The five calls.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::{
    METRIC_NAME,
    proto::{
        GetMetricSpecResponse, GetMetricsRequest, GetMetricsResponse, IsActiveResponse, MetricSpec, MetricValue,
        ScaledObjectRef, external_scaler_server::ExternalScaler,
    },
    rpc::Rpc,
    streams,
    streams::{Pushed, Streams, Triggers},
};
use crate::{
    config::Keys,
    engine::{
        catalog::{Caller, Error},
        service::{Service, Trigger},
    },
    model::Target,
};

pub(super) struct Scaler {
    service: Arc<Service>,
    streams: Streams,
    is_active: Rpc,
    get_metric_spec: Rpc,
    get_metrics: Rpc,
    stream_is_active: Rpc,
    stream_metric_spec: Rpc,
}

impl Scaler {
    pub fn new(service: Arc<Service>, stop: CancellationToken) -> Self {
        Self {
            is_active: Rpc::new("IsActive", &service),
            get_metric_spec: Rpc::new("GetMetricSpec", &service),
            get_metrics: Rpc::new("GetMetrics", &service),
            stream_is_active: Rpc::new("StreamIsActive", &service),
            stream_metric_spec: Rpc::new("StreamMetricSpec", &service),
            streams: Streams::new(service.tuning.most_streams, stop),
            service,
        }
    }

    fn trigger(&self, object: &ScaledObjectRef) -> Result<Trigger, Error> {
        trigger(&self.service, object, false)
    }

    /// The object's trigger now, and again after each reload.
    fn triggers(&self, object: ScaledObjectRef) -> Result<Triggers, Error> {
        let (service, reloads) = (Arc::clone(&self.service), self.service.reloads());
        let first = self.trigger(&object)?;
        let later = stream::unfold((service, object, reloads), |(service, object, mut reloads)| async move {
            reloads.changed().await.ok()?;
            Some((trigger(&service, &object, false), (service, object, reloads)))
        });
        Ok(stream::iter([Ok(first)]).chain(later).boxed())
    }

    async fn metrics(&self, object: Option<ScaledObjectRef>) -> Result<GetMetricsResponse, Error> {
        let object =
            object.ok_or_else(|| Error::invalid("scaledObjectRef is missing: send it, with its scalerMetadata"))?;
        let trigger = trigger(&self.service, &object, true)?;
        let metric = trigger.measure().await?.metric()?;
        trigger.workload.feed.answered();
        let value = MetricValue {
            metric_name: METRIC_NAME.to_owned(),
            metric_value: metric.value.ceil() as i64,
            metric_value_float: metric.value,
        };
        Ok(GetMetricsResponse { metric_values: vec![value] })
    }
}

fn trigger(service: &Service, object: &ScaledObjectRef, wants_metrics: bool) -> Result<Trigger, Error> {
    let outcome = resolve(service, object);
    service.note_call([&object.namespace, &object.name], &outcome, wants_metrics);
    outcome
}

fn resolve(service: &Service, object: &ScaledObjectRef) -> Result<Trigger, Error> {
    let bytes: usize = object.scaler_metadata.iter().map(|(key, value)| key.len() + value.len()).sum();
    let most = service.tuning.most_metadata_bytes;
    if bytes > most {
        return Err(Error::Exhausted(format!(
            "the metadata holds {bytes} bytes, and the limit is {most}: move the workload to jobweir's config, or \
             raise --max-metadata-bytes"
        )));
    }
    let caller = Caller::Trigger { namespace: &object.namespace, name: &object.name };
    service.trigger(Keys::normalize(&object.scaler_metadata), caller)
}

/// Touches no store: if this failed along with `GetMetrics`, KEDA's `fallback` would never fire.
fn spec(target: Target) -> GetMetricSpecResponse {
    let spec = MetricSpec {
        metric_name: METRIC_NAME.to_owned(),
        target_size: target.whole(),
        target_size_float: target.get(),
    };
    GetMetricSpecResponse { metric_specs: vec![spec] }
}

#[tonic::async_trait]
impl ExternalScaler for Scaler {
    type StreamIsActiveStream = Pushed<IsActiveResponse>;
    type StreamMetricSpecStream = Pushed<GetMetricSpecResponse>;

    async fn is_active(&self, request: Request<ScaledObjectRef>) -> Result<Response<IsActiveResponse>, Status> {
        let call =
            async { Ok(IsActiveResponse { result: self.trigger(request.get_ref())?.status().await?.decision.active }) };
        self.is_active.answer(call).await
    }

    async fn get_metric_spec(
        &self,
        request: Request<ScaledObjectRef>,
    ) -> Result<Response<GetMetricSpecResponse>, Status> {
        self.get_metric_spec.answer(async { Ok(spec(self.trigger(request.get_ref())?.policy.target)) }).await
    }

    async fn get_metrics(&self, request: Request<GetMetricsRequest>) -> Result<Response<GetMetricsResponse>, Status> {
        self.get_metrics.answer(self.metrics(request.into_inner().scaled_object_ref)).await
    }

    async fn stream_is_active(
        &self,
        request: Request<ScaledObjectRef>,
    ) -> Result<Response<Self::StreamIsActiveStream>, Status> {
        let call = async { self.streams.open(|| Ok(streams::activity(self.triggers(request.into_inner())?))) };
        self.stream_is_active.answer(call).await
    }

    async fn stream_metric_spec(
        &self,
        request: Request<ScaledObjectRef>,
    ) -> Result<Response<Self::StreamMetricSpecStream>, Status> {
        let call =
            async { self.streams.open(|| Ok(streams::targets(self.triggers(request.into_inner())?).map_ok(spec))) };
        self.stream_metric_spec.answer(call).await
    }
}
