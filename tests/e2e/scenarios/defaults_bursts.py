"""Two bursts of 720 jobs, with every default of KEDA, the HPA and Celery."""

from suite.defaults import race
from suite.race import p95
from suite.stage import Stage
from suite.waiting import check

STORES = ("redis",)
WAIT = 120


def run(stage: Stage) -> str:
    result, decisions = race(stage, "jobs.celery_timed", ((10, 72), (410, 0), (10, 72)), job=3, wait=WAIT)
    check(p95(result.waits[0]) <= WAIT, "\n  ".join(["jobweir missed the wait", *result.lines, *decisions]))
    return "\n  ".join(result.lines)
