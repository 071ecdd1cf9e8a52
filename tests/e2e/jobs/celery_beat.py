"""Celery beat, which sends a burst of timed tasks. Arguments: the period, the tasks and their seconds."""

import itertools
import os
import sys
import tempfile
from typing import Any

from celery.beat import Scheduler, Service

from jobs.celery_timed import TimedTasks

tasks = TimedTasks(os.environ["QUEUE_URL"], 0)
numbers = itertools.count()


class Bursts(Scheduler):  # type: ignore[misc]
    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        for _ in range(int(sys.argv[2])):
            tasks.add(next(numbers), float(sys.argv[3]))


if __name__ == "__main__":
    tasks.app.conf.beat_schedule = {"burst": {"task": "work", "schedule": float(sys.argv[1])}}
    service = Service(tasks.app, schedule_filename=f"{tempfile.gettempdir()}/unused", scheduler_cls=Bursts)
    service.scheduler.apply_entry(None)
    service.start()
