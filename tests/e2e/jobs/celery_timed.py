"""Sleeping Celery tasks that log how long they waited. As a program, a worker on the database that it is given."""

import os
import sys
import time
from typing import Any
from urllib.parse import urlsplit

import redis
from celery import Celery

CONCURRENCY = 4


class TimedTasks:
    """Celery's defaults, prefetch and early acks included, on one database of the Redis at `url`."""

    def __init__(self, url: str, database: int) -> None:
        self.url = urlsplit(url)._replace(path=f"/{database}").geturl()
        self._log: Any = redis.Redis.from_url(self.url, decode_responses=True, socket_timeout=10)
        self.app = Celery(broker=self.url, set_as_current=False)

    def registered(self) -> Celery:
        def work(number: int, seconds: float, sent: float) -> None:
            self.work(number, seconds, sent)

        self.app.task(work, name="work")
        return self.app

    def add(self, number: int, seconds: float, queue: str = "celery") -> None:
        self.app.send_task("work", (number, seconds, time.time()), queue=queue)

    def play(self, jobs: list[tuple[float, float]]) -> None:
        """Sends each job at its time, in seconds from now."""
        began = time.time()
        for number, (at, seconds) in enumerate(jobs):
            time.sleep(max(0, began + at - time.time()))
            self.add(number, seconds)

    def work(self, number: int, seconds: float, sent: float) -> None:
        waited = time.time() - sent
        self.perform(seconds)
        self._log.hset("finishes", str(number), time.time() - sent)
        self._log.hset("waits", str(number), waited)

    def perform(self, seconds: float) -> None:
        time.sleep(seconds)

    def done(self) -> int:
        return int(self._log.hlen("waits"))

    def finishes(self) -> list[float]:
        """From sending to finishing."""
        return [float(seconds) for seconds in self._log.hvals("finishes")]

    def waits(self) -> list[float]:
        """From sending to starting, for each finished task, in the order of their numbers."""
        waits = self._log.hgetall("waits")
        return [float(waits[number]) for number in sorted(waits, key=int)]


def main(kind: type[TimedTasks] = TimedTasks) -> None:
    # As if it loaded a model.
    time.sleep(float(os.environ.get("START_SECONDS", "0")))
    tasks = kind(os.environ["QUEUE_URL"], int(sys.argv[1]))
    name = f"celery@{os.environ['HOSTNAME']}"
    options = ["--pool=threads", f"--concurrency={CONCURRENCY}", "--without-mingle", "--without-gossip"]
    tasks.registered().worker_main(["worker", "-n", name, *options])


if __name__ == "__main__":
    main()
