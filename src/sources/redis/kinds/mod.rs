//! One module for each queue layout in Redis. Each registers its own `Kind`.

mod arq;
mod asynq;
mod bullmq;
pub(super) mod celery;
pub(super) mod dramatiq;
mod keys;
mod laravel;
mod rq;
pub(super) mod sidekiq;
mod stream;
