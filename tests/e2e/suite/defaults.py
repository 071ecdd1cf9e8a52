"""A race in which KEDA, the HPA and Celery keep every default."""

from collections.abc import Sequence

from jobs.celery_timed import CONCURRENCY
from suite.race import Race, Result, draw_jobs, history
from suite.stage import Stage


def race(
    stage: Stage, worker: str, traffic: Sequence[tuple[float, float]], job: float, wait: int
) -> tuple[Result, list[str]]:
    """Gives jobweir's decisions too. It is told no job time, while KEDA's list length is set from the true one."""
    workload = {"kind": "celery", "queues": "celery", "workerPattern": "*", "targetWaitSeconds": wait}
    workload |= {"concurrency": CONCURRENCY, "startupSeconds": 5}
    scaler = stage.start_scaler(config={"workloads": {"timed": workload}})
    # The jobs that one worker starts in half the wait, which leaves the other half for the fleet to grow.
    length = {"listLength": str(round(wait / 2 * CONCURRENCY / job))}
    result = Race(worker, wait, stage.trigger(workload="timed"), built_in=length).run(stage, draw_jobs(traffic, job))
    return result, history(scaler, "timed", result.began)
