"""The timed Celery tasks, each of which holds one connection of a pool that every worker on their database shares."""

from typing import Any

import redis

from jobs.celery_timed import TimedTasks, main

CONNECTIONS = 12


class PooledTasks(TimedTasks):
    """A task that finds the pool empty waits in its slot, so it looks like a slow task."""

    def __init__(self, url: str, database: int) -> None:
        super().__init__(url, database)
        self._pool: Any = redis.Redis.from_url(self.url, socket_timeout=None)
        if self._pool.set("pool-filled", 1, nx=True):
            self._pool.rpush("pool", *range(CONNECTIONS))

    def perform(self, seconds: float) -> None:
        _, connection = self._pool.blpop(["pool"])
        super().perform(seconds)
        self._pool.rpush("pool", connection)


if __name__ == "__main__":
    main(PooledTasks)
