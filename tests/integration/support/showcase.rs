//! A scaler with a workload in each state that metrics, alerts and the status page tell apart.

use super::{ApiServer, JOBS, Postgres, Redis, Scaler, eventually, jobweir};

pub struct Showcase {
    pub scaler: Scaler,
    pub postgres: Postgres,
    api: ApiServer,
    _redis: Redis,
}

impl Showcase {
    /// `reports` finishes 50 jobs a second, however many workers the table `fleet` gives it. `exports` has jobs of
    /// 2 s that arrive twice a second and wait 20 s.
    pub fn start() -> Self {
        let postgres = Postgres::start(&format!("{JOBS} CREATE TABLE fleet AS SELECT 5 workers, 4 slots"));
        postgres.fill(130, 4, 12);
        postgres.sql("UPDATE jobs SET run_after = now() - interval '200 s' WHERE id = 1");
        let redis = Redis::start();
        redis.send(
            "XGROUP CREATE mail pool 0 MKSTREAM\nXADD mail * job 1\nXREADGROUP GROUP pool a STREAMS mail >\nSET text 1",
        );
        let config = format!(
            "connections: {{default: {{url: '{}'}}, cache: {{url: '{}'}}}}
workloads:
  tickets: {{kind: table, concurrency: 4, jobSeconds: 2.2, rateLimit: 100/min, costPerJob: 2, deadlineSeconds: 120}}
  reports:
    query: SELECT 900 ready, 2 prefetched, workers ready_workers, 50 * extract(epoch FROM now()) completed FROM fleet
    jobSeconds: 0.1
    deadlineSeconds: 600
  exports:
    query: SELECT 40 ready, slots running, 2 * extract(epoch FROM now()) completed, 20 oldest_ready_seconds FROM fleet
    targetWaitSeconds: 5
    startupSeconds: 1
    maxWorkers: 4
  mail: {{connectionName: cache, stream: mail, consumerGroup: pool}}
  broken: {{connectionName: cache, listName: text}}",
            postgres.url(),
            redis.url()
        );
        let api = ApiServer::start();
        api.set_hpa("team/exporter", 1, 50);
        let scaler = Scaler::spawn(
            jobweir(&["serve"]).env("JOBWEIR_CONFIG_YAML", config).env("KUBECONFIG", api.kubeconfig.path()),
        );
        eventually("every workload is read", || scaler.series("jobweir_readable") == Some(4.0));
        let showcase = Self { scaler, postgres, api, _redis: redis };
        showcase.call();
        showcase
    }

    /// `exports` gets a second worker, which starts some seconds later.
    pub fn scale_up(&self) {
        let has = |name: &str| self.scaler.series(&format!(r#"jobweir_{name}{{workload="exports"}}"#));
        eventually("the first worker is measured", || has("measured_concurrency") == Some(4.0));
        self.api.set_hpa("team/exporter", 2, 50);
        eventually("the second is asked for", || has("replicas") == Some(2.0));
        std::thread::sleep(std::time::Duration::from_secs(3));
        self.postgres.sql("UPDATE fleet SET slots = 8");
        eventually("its start is measured", || has("measured_startup_seconds") > Some(2.0));
    }

    /// Two calls that work, one that fails, and one refusal.
    pub fn call(&self) {
        assert_eq!(self.scaler.metric("workload=tickets").unwrap(), 4);
        self.scaler.metric("workload=broken").unwrap_err();
        self.scaler.metric_of("team/exporter", "workload=exports").unwrap();
        assert_eq!(self.scaler.json("/v1/workloads/tickets/admission")["admit"], false);
    }
}
