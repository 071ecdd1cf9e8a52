"""A rush of jobs that share a pool of 12 connections, with every default of KEDA, the HPA and Celery."""

from suite.defaults import race
from suite.stage import Stage
from suite.waiting import check

STORES = ("redis",)


def run(stage: Stage) -> str:
    result, decisions = race(stage, "jobs.celery_pooled", ((90, 2), (240, 12), (30, 1)), job=2, wait=60, pool=12)
    cause = next((line for line in decisions if "cannot be met" in line and "bottleneck" in line), None)
    check(cause, "\n  ".join(["jobweir did not name the bottleneck", *result.lines, *decisions]))
    check(result.costs[0] < result.costs[1], "\n  ".join(["jobweir cost more", *result.lines, *decisions]))
    return "\n  ".join([*result.lines, f"jobweir at {cause}"])
