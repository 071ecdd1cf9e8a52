"""Two bursts for Celery workers that share a `limits` limiter: jobweir follows it, and KEDA's own trigger cannot."""

from jobs.celery_limited import NAME, PER_MINUTE
from jobs.celery_timed import CONCURRENCY
from suite.race import Race, history, p95
from suite.stage import Stage

STORES = ("redis",)
WAIT = 30
WINDOW = 30
WORKLOAD = {
    "kind": "celery",
    "queues": "celery",
    "workerPattern": "*",
    "targetWaitSeconds": WAIT,
    "concurrency": CONCURRENCY,
    "startupSeconds": 5,
    "scaleDownSeconds": WINDOW,
}
# A tenth of the defaults, so that the fleets shrink within the run. Scaling up keeps the HPA's default limits.
SCALING = {
    "cooldownPeriod": 30,
    "maxReplicaCount": 16,
    "advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": WINDOW}}}},
}
JOB = 3.0
# The first burst fits the quota. The second needs three windows, and comes when most of the first has expired.
FITS, SPENDS = 200, 520
SECOND_AT = 90.0


def run(stage: Stage) -> str:
    live = {"limiter": "limits", "key": f"LIMITS:LIMITER/{NAME}/{PER_MINUTE}/1/minute"}
    quotas = {NAME: {"rate": f"{PER_MINUTE}/min", "live": live}}
    workload = {**WORKLOAD, "jobSeconds": JOB, "quotas": NAME}
    scaler = stage.start_scaler(config={"quotas": quotas, "workloads": {"timed": workload}})
    race = Race("jobs.celery_limited", WAIT, stage.trigger(workload="timed"), SCALING)
    result = race.run(stage, [(0.0, JOB)] * FITS + [(SECOND_AT, JOB)] * SPENDS)
    began, waits, lines = result.began, result.waits, result.lines
    for fleet, own in zip(stage.fleets, waits, strict=True):
        steps = ", ".join(f"{replicas} at {at - began:.0f} s" for at, replicas in fleet.changes[1:])
        lines += [
            f"{fleet.name}: p95 wait {p95(own[:FITS]):.1f} s in the burst that fits, "
            f"{p95(own[FITS:]):.1f} s in the one that spends the quota; replicas {steps}"
        ]
    return "\n  ".join([*lines, "One replica's decisions:", *history(scaler, "timed", began)])
