//! One module for each queue layout in Postgres. Each registers its own `Kind`.

mod airflow;
mod good_job;
mod graphile;
mod oban;
mod pg_boss;
mod pgmq;
mod procrastinate;
mod river;
mod solid_queue;
mod sql;
mod table;
