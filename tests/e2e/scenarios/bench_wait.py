"""The same uneven Celery jobs for two fleets: one sized by `targetWaitSeconds`, one by KEDA's own trigger."""

from jobs.celery_timed import CONCURRENCY
from suite.race import Race, draw_jobs, history, p95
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
TRAFFIC = ((50, 1), (80, 6), (50, 1), (5, 40), (55, 2), (40, 0.5))
# A tenth of the defaults, so that the fleets shrink within the run. Scaling up keeps the HPA's default limits.
SCALING = {
    "cooldownPeriod": 30,
    "maxReplicaCount": 16,
    "advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": WINDOW}}}},
}


def run(stage: Stage) -> str:
    scaler = stage.start_scaler(config={"workloads": {"timed": WORKLOAD}})
    race = Race("jobs.celery_timed", WAIT, stage.trigger(workload="timed"), SCALING)
    result = race.run(stage, draw_jobs(TRAFFIC, 3))
    if p95(result.waits[0]) > WAIT:
        result.lines += ["jobweir missed the wait. One replica's decisions:", *history(scaler, "timed", result.began)]
    return "\n  ".join(result.lines)
