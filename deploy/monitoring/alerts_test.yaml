# promtool test rules deploy/monitoring/alerts_test.yaml
# In each case the workload a fires, once for all replicas and only after the wait, and b never does.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 30s
tests:
  - name: late from the first minute, with its cause, but not for a moment
    interval: 30s
    input_series:
      - series: 'jobweir_health{workload="a",instance="1",state="late",cause="noWorkers"}'
        values: _ _ 1x10
      - series: 'jobweir_health_seconds{workload="a",instance="1"}'
        values: 500 530 0+30x10
      - series: 'jobweir_health{workload="b",instance="1",state="late",cause="catchingUp"}'
        values: _ _ 1 stale
      - series: 'jobweir_health_seconds{workload="b",instance="1"}'
        values: 500 530 20 10+30x10
    alert_rule_test:
      - alertname: JobweirLate
        eval_time: 1m
      - alertname: JobweirLate
        eval_time: 1m30s
        exp_alerts:
          - exp_labels: {workload: a, cause: noWorkers, severity: critical}
            exp_annotations:
              summary: "Jobs of a are late: noWorkers."
              description: "The workload's status page and the Events of its ScaledObject give the numbers, and what to do."
  - name: an old job, against its own deadline
    interval: 30s
    input_series:
      - series: 'jobweir_oldest_ready_seconds{workload="a",instance="1"}'
        values: 0+30x20
      - series: 'jobweir_oldest_ready_seconds{workload="a",instance="2"}'
        values: 0+30x20
      - series: 'jobweir_deadline_seconds{workload="a",instance="1"}'
        values: 180x20
      - series: 'jobweir_deadline_seconds{workload="a",instance="2"}'
        values: 180x20
      - series: 'jobweir_oldest_ready_seconds{workload="b",instance="1"}'
        values: 0+30x20
      - series: 'jobweir_deadline_seconds{workload="b",instance="1"}'
        values: 3600x20
    alert_rule_test:
      - alertname: JobweirJobPastDeadline
        eval_time: 4m
      - alertname: JobweirJobPastDeadline
        eval_time: 5m
        exp_alerts:
          - exp_labels: {workload: a, severity: critical}
            exp_annotations:
              summary: "A job of a has waited 5m 0s, past its deadline."
              description: "See the status page for what holds the fleet back. If nothing does, check that its workers start."
  - name: a p95 over its target, but not one at its target with a single old job
    interval: 30s
    input_series:
      - series: 'jobweir_measured_wait_p95_seconds{workload="a",instance="1"}'
        values: 90x30
      - series: 'jobweir_measured_oldest_wait_seconds{workload="a",instance="1"}'
        values: 20x30
      - series: 'jobweir_target_wait_seconds{workload="a",instance="1"}'
        values: 60x30
      - series: 'jobweir_backlog_jobs{workload="a",instance="1"}'
        values: 50x30
      - series: 'jobweir_measured_wait_p95_seconds{workload="a",instance="2"}'
        values: 80x30
      - series: 'jobweir_measured_oldest_wait_seconds{workload="a",instance="2"}'
        values: 20x30
      - series: 'jobweir_target_wait_seconds{workload="a",instance="2"}'
        values: 60x30
      - series: 'jobweir_backlog_jobs{workload="a",instance="2"}'
        values: 50x30
      - series: 'jobweir_measured_wait_p95_seconds{workload="b",instance="1"}'
        values: 63x30
      - series: 'jobweir_measured_oldest_wait_seconds{workload="b",instance="1"}'
        values: 500x30
      - series: 'jobweir_target_wait_seconds{workload="b",instance="1"}'
        values: 60x30
      - series: 'jobweir_backlog_jobs{workload="b",instance="1"}'
        values: 50x30
    alert_rule_test:
      - alertname: JobweirWaitOverTarget
        eval_time: 9m
      - alertname: JobweirWaitOverTarget
        eval_time: 11m
        exp_alerts:
          - exp_labels: {workload: a, severity: warning}
            exp_annotations:
              summary: "Jobs of a wait 1m 30s, over their target."
              description: "The workload's status page names any limit that holds the fleet. If none does, check maxReplicaCount and startupSeconds."
  - name: an old job where no p95 is known, but not a p95 that outlasts its jobs
    interval: 30s
    input_series:
      - series: 'jobweir_measured_oldest_wait_seconds{workload="a",instance="1"}'
        values: 120x30
      - series: 'jobweir_target_wait_seconds{workload="a",instance="1"}'
        values: 60x30
      - series: 'jobweir_backlog_jobs{workload="a",instance="1"}'
        values: 50x30
      - series: 'jobweir_measured_wait_p95_seconds{workload="b",instance="1"}'
        values: 90x30
      - series: 'jobweir_measured_oldest_wait_seconds{workload="b",instance="1"}'
        values: 0x30
      - series: 'jobweir_target_wait_seconds{workload="b",instance="1"}'
        values: 60x30
      - series: 'jobweir_backlog_jobs{workload="b",instance="1"}'
        values: 50x4 0x25
    alert_rule_test:
      - alertname: JobweirWaitOverTarget
        eval_time: 9m
      - alertname: JobweirWaitOverTarget
        eval_time: 11m
        exp_alerts:
          - exp_labels: {workload: a, severity: warning}
            exp_annotations:
              summary: "Jobs of a wait 2m 0s, over their target."
              description: "The workload's status page names any limit that holds the fleet. If none does, check maxReplicaCount and startupSeconds."
  - name: a rate that turns into a throttle, but not maxWorkers
    interval: 30s
    input_series:
      - series: 'jobweir_limited{workload="a",kind="rate",name="api"}'
        values: 1x30 stale
      - series: 'jobweir_limited{workload="a",kind="throttled",name="api"}'
        values: _x31 1x40
      - series: 'jobweir_limited{workload="b",kind="maxWorkers",name="maxWorkers"}'
        values: 1x70
    alert_rule_test:
      - alertname: JobweirHeldByQuota
        eval_time: 29m
      - alertname: JobweirHeldByQuota
        eval_time: 31m
        exp_alerts:
          - exp_labels: {workload: a, severity: warning}
            exp_annotations:
              summary: "a has been held by a quota for 30 minutes."
              description: "More workers would not help. Raise the quota, or slow the producers."
  - name: stale and then unreadable, but not a blip
    interval: 30s
    input_series:
      - series: 'jobweir_stale{workload="a"}'
        values: 0 0 1 stale
      - series: 'jobweir_readable{workload="a"}'
        values: 1 1 1 0x10
      - series: 'jobweir_stale{workload="b"}'
        values: 0 0 1 0x10
      - series: 'jobweir_readable{workload="b"}'
        values: 1x13
    alert_rule_test:
      - alertname: JobweirReadsFailing
        eval_time: 2m30s
      - alertname: JobweirReadsFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {workload: a, severity: critical}
            exp_annotations:
              summary: "The queue of a cannot be read."
              description: "The fleet holds its size or goes to its fallback. The cause is on the status page and in jobweir's log."
  - name: steady refusals on two replicas, but not one burst
    interval: 30s
    input_series:
      - series: 'jobweir_admission_refusals_total{workload="a",instance="1"}'
        values: 0+30x20
      - series: 'jobweir_admission_refusals_total{workload="a",instance="2"}'
        values: 0+60x20
      - series: 'jobweir_admission_refusals_total{workload="b",instance="1"}'
        values: 0 500x20
    alert_rule_test:
      - alertname: JobweirRefusingJobs
        eval_time: 5m
      - alertname: JobweirRefusingJobs
        eval_time: 7m
        exp_alerts:
          - exp_labels: {workload: a, severity: warning}
            exp_annotations:
              summary: "a refuses 3 requests a second."
              description: "This demand never reaches the queue. Add capacity, or tell the producers."
  - name: a plateau that lasts
    interval: 30s
    input_series:
      - series: 'jobweir_bottleneck_elsewhere{workload="a"}'
        values: 1x10
      - series: 'jobweir_bottleneck_elsewhere{workload="b"}'
        values: 1 1 0x8
    alert_rule_test:
      - alertname: JobweirWorkersNotTheBottleneck
        eval_time: 2m
      - alertname: JobweirWorkersNotTheBottleneck
        eval_time: 4m
        exp_alerts:
          - exp_labels: {workload: a, severity: warning}
            exp_annotations:
              summary: "a gained workers, and finishes no more jobs."
              description: "Look for a limit that they share, and declare it as a quota."
  - name: a config that stays bad on one replica, but not one that is soon mended
    interval: 30s
    input_series:
      - series: 'jobweir_config_valid{namespace="a",instance="1"}'
        values: 1 0x9
      - series: 'jobweir_config_valid{namespace="a",instance="2"}'
        values: 1x10
      - series: 'jobweir_config_valid{namespace="b",instance="3"}'
        values: 1 0 0 1x7
    alert_rule_test:
      - alertname: JobweirConfigInvalid
        eval_time: 1m
      - alertname: JobweirConfigInvalid
        eval_time: 4m
        exp_alerts:
          - exp_labels: {namespace: a, severity: warning}
            exp_annotations:
              summary: "jobweir has refused its changed config file."
              description: "The last good config still serves, but a new pod cannot start. The cause is in jobweir's log."
