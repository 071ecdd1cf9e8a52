"""The same Celery jobs for two fleets: one scaled by jobweir, and one by KEDA's own trigger."""

import json
import math
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from jobs.celery_timed import CONCURRENCY, TimedTasks
from suite.api import Json
from suite.cluster import Scaler
from suite.pods import Lifetimes
from suite.stage import Stage
from suite.waiting import until

Jobs = list[tuple[float, float]]
"""When each job arrives, and how long it takes."""

SIGMA = 0.8
GRACE = 120
"""Long enough for a stopped worker to finish jobs that wait for a limiter or a pool."""


def draw_jobs(traffic: Sequence[tuple[float, float]], mean_seconds: float) -> Jobs:
    """Poisson arrivals of log-normal jobs. `traffic` is phases of seconds, and jobs a second."""
    chance, jobs, start = random.Random(1), [], 0.0
    for seconds, rate in traffic:
        at = start
        while rate and (at := at + chance.expovariate(rate)) < start + seconds:
            jobs.append((at, chance.lognormvariate(math.log(mean_seconds) - SIGMA**2 / 2, SIGMA)))
        start += seconds
    return jobs


def p95(waits: list[float]) -> float:
    return statistics.quantiles(waits, n=20)[-1]


@dataclass
class Result:
    began: float
    waits: list[list[float]]
    """By fleet, jobweir's first, and then by job."""
    costs: list[float]
    """In worker-seconds, from each pod's creation to its removal."""
    lines: list[str]


@dataclass
class Race:
    worker: str
    """The module that both fleets run."""
    wait: float
    trigger: Json
    scaling: Json | None = None
    """Fields that replace the suite's. With `None`, every field of the ScaledObjects is KEDA's default."""
    built_in: Json = field(default_factory=dict)
    """Metadata for KEDA's `redis` trigger."""

    def run(self, stage: Stage, jobs: Jobs) -> Result:
        """Returns once both fleets are gone."""
        list_length = {"address": urlsplit(stage.store.url).netloc, "databaseIndex": "1", "listName": "celery"}
        triggers = {"jobweir": self.trigger, "built-in": {"type": "redis", "metadata": list_length | self.built_in}}
        queues = [TimedTasks(stage.store.outside_url, database) for database in range(len(triggers))]
        for database, (name, trigger) in enumerate(triggers.items()):
            fleet = stage.fleet(name, pod=stage.pod(("python", "-m", self.worker, str(database)), grace=GRACE))
            if self.scaling is None:
                fleet.scale_with({"triggers": [trigger]})
            else:
                fleet.scale_on(trigger, **self.scaling)
            fleet.wait_until_watched()

        lifetimes = Lifetimes(stage.api, stage.namespace)
        began = time.time()
        for number, (at, seconds) in enumerate(jobs):
            time.sleep(max(0, began + at - time.time()))
            for queue in queues:
                queue.add(number, seconds)
        until("every job to be done", lambda: all(queue.done() == len(jobs) for queue in queues), 900)
        for fleet in stage.fleets:
            fleet.reaches(0, 420)
        until("every pod to go", lambda: not any(map(lifetimes.remain, triggers)))

        result = Result(began, [queue.waits() for queue in queues], [lifetimes.seconds[name] for name in triggers], [])
        least = sum(seconds for _, seconds in jobs) / CONCURRENCY
        result.lines.append(f"{len(jobs)} jobs, {least:.0f} worker-seconds of work, to start within {self.wait} s")
        for fleet, queue, waits, cost in zip(stage.fleets, queues, result.waits, result.costs, strict=True):
            result.lines.append(
                f"{fleet.name}: p95 wait {p95(waits):.1f} s, longest {max(waits):.1f} s, "
                f"{sum(wait > self.wait for wait in waits)} late, p95 finish {p95(queue.finishes()):.0f} s, "
                f"{cost:.0f} worker-seconds ({fleet.worker_seconds:.0f} without stopping pods), replicas {fleet.path}"
            )
        return result


def history(scaler: Scaler, workload: str, began: float) -> list[str]:
    """One replica's changes of decision."""
    changes = [json.loads(line) for line in scaler.get(f"/v1/workloads/{workload}/history")[0].splitlines()]
    return [f"{each['at'] - began:4.0f} s: backlog {each['backlog']}. {each['reason']}" for each in changes]
