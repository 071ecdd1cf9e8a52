"""A trigger with only its kind, queue and wait meets that wait, and measures its workers."""

import json

from jobs.celery_timed import CONCURRENCY, TimedTasks
from suite.race import draw_jobs, p95
from suite.stage import Stage
from suite.waiting import check, until

STORES = ("redis",)
WAIT, START = 90, 20


def run(stage: Stage) -> str:
    scaler = stage.start_scaler()
    fleet = stage.fleet(pod=stage.pod(("python", "-m", "jobs.celery_timed", "0"), grace=60, start=START))
    fleet.scale_with({"triggers": [stage.celery_trigger(targetWaitSeconds=str(WAIT))]})
    fleet.wait_until_watched()
    tasks, jobs = TimedTasks(stage.store.outside_url, 0), draw_jobs(((60, 1), (180, 5)), 3)
    tasks.play(jobs)
    until("every job to be done", lambda: tasks.done() == len(jobs), 300)

    # The worker's own imports come before and after its sleep.
    wait, truth = p95(tasks.waits()), {"concurrency": CONCURRENCY, "startupSeconds": START + 2}
    measured = [json.loads(page)["measured"] for page in scaler.get(f"/v1/workloads/{stage.namespace}%2Fworker")]
    found = [{key: each[key] for key in truth} for each in measured]
    summary = f"p95 wait {wait:.0f} s of {WAIT}; measured {found}; replicas {fleet.path}"
    check(wait <= WAIT, summary)
    check(all(abs((each[key] or 0) / truth[key] - 1) <= 0.25 for each in found for key in truth), summary)
    return summary
