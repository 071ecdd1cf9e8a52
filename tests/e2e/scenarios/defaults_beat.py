"""A burst from Celery beat meets a wait that is shorter than a worker's start, after both replicas were replaced."""

import json

from jobs.celery_timed import TimedTasks
from suite.race import p95
from suite.stage import Stage
from suite.waiting import check, until

STORES = ("redis",)
PERIOD, JOBS, START, WAIT = 180, 80, 40, 20


def run(stage: Stage) -> str:
    scaler, tasks = stage.start_scaler(), TimedTasks(stage.store.outside_url, 0)
    fleet = stage.fleet(pod=stage.pod(("python", "-m", "jobs.celery_timed", "0"), grace=30, start=START))
    fleet.scale_recommended(stage.celery_trigger(targetWaitSeconds=str(WAIT)), window=15)
    fleet.wait_until_watched()
    stage.fleet("beat", replicas=1, pod=stage.pod(("python", "-m", "jobs.celery_beat", str(PERIOD), str(JOBS), "3")))
    until("three bursts", lambda: tasks.done() >= 3 * JOBS, 3 * PERIOD)
    before = scaler.instances()
    scaler.restart_one()
    scaler.restart_one()
    check(not set(before) & set(scaler.instances()), "a replica was not replaced")
    until("a fifth burst", lambda: tasks.done() >= 5 * JOBS, 3 * PERIOD)

    waits = [round(p95(tasks.waits()[at : at + JOBS])) for at in range(0, 5 * JOBS, JOBS)]
    reason = json.loads(scaler.get(f"/v1/workloads/{stage.namespace}/worker")[0])["reason"]
    summary = f"p95 waits of {waits} s with a start of {START} s; replicas {fleet.path}. {reason}"
    check(max(waits[3:]) <= WAIT, summary)
    return summary
