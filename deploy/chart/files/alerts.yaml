# Prometheus rules. Every replica reports every workload, so each rule takes the replicas together.
groups:
  - name: jobweir
    rules:
      # jobweir times the state itself, so a change of cause does not start the wait afresh.
      - alert: JobweirLate
        expr: >-
          max by (job, namespace, workload, cause) (
          jobweir_health{state="late"} and ignoring (state, cause) jobweir_health_seconds >= 30)
        labels:
          severity: '{{ if eq $labels.cause "catchingUp" }}warning{{ else }}critical{{ end }}'
        annotations:
          summary: 'Jobs of {{ $labels.workload }} are late: {{ or $labels.cause "no limit holds the fleet" }}.'
          description: "The workload's status page and the Events of its ScaledObject give the numbers, and what to do."
      - alert: JobweirJobPastDeadline
        expr: max by (job, namespace, workload) (jobweir_oldest_ready_seconds > jobweir_deadline_seconds)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "A job of {{ $labels.workload }} has waited {{ $value | humanizeDuration }}, past its deadline."
          description: "See the status page for what holds the fleet back. If nothing does, check that its workers start."
      # The p95 is known to about a tenth, and lingers after the last job. Without one, the oldest job stands in.
      - alert: JobweirWaitOverTarget
        expr: >-
          max by (job, namespace, workload) (
          (jobweir_measured_wait_p95_seconds or jobweir_measured_oldest_wait_seconds) > 1.1 * jobweir_target_wait_seconds
          and jobweir_backlog_jobs > 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Jobs of {{ $labels.workload }} wait {{ $value | humanizeDuration }}, over their target."
          description: "The workload's status page names any limit that holds the fleet. If none does, check maxReplicaCount and startupSeconds."
      - alert: JobweirHeldByQuota
        expr: max by (job, namespace, workload) (jobweir_limited{kind!~"maxWorkers|bottleneck"}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }} has been held by a quota for 30 minutes."
          description: "More workers would not help. Raise the quota, or slow the producers."
      - alert: JobweirReadsFailing
        expr: max by (job, namespace, workload) (jobweir_stale == 1 or 1 - jobweir_readable) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The queue of {{ $labels.workload }} cannot be read."
          description: "The fleet holds its size or goes to its fallback. The cause is on the status page and in jobweir's log."
      - alert: JobweirRefusingJobs
        expr: sum by (job, namespace, workload) (rate(jobweir_admission_refusals_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }} refuses {{ $value | humanize }} requests a second."
          description: "This demand never reaches the queue. Add capacity, or tell the producers."
      - alert: JobweirWorkersNotTheBottleneck
        expr: max by (job, namespace, workload) (jobweir_bottleneck_elsewhere) == 1
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }} gained workers, and finishes no more jobs."
          description: "Look for a limit that they share, and declare it as a quota."
      - alert: JobweirConfigInvalid
        expr: min by (job, namespace) (jobweir_config_valid) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "jobweir has refused its changed config file."
          description: "The last good config still serves, but a new pod cannot start. The cause is in jobweir's log."
