"""Drives a Python limiter named `api`: PORT STRATEGY LIMIT WINDOW_SECONDS, then steps.

A step is a number of units to take at once, or `+SECONDS` to sleep. Prints what the library then reports: the units
that remain, and the seconds until it admits another.
"""

import json
import sys
import time

import limits
import pyrate_limiter as pyrate
import redis

port, strategy, limit, window, *steps = sys.argv[1:]
limit, window = int(limit), int(window)


class Limits:
    def __init__(self):
        storage = limits.storage.RedisStorage(f"redis://127.0.0.1:{port}")
        self.limiter = limits.strategies.STRATEGIES[strategy](storage)
        unit = {60: "minute", 3600: "hour"}.get(window, f"{window} second")
        self.item = limits.parse(f"{limit}/{unit}")

    def take(self, units):
        self.limiter.hit(self.item, "api", cost=units)

    def report(self):
        stats = self.limiter.get_window_stats(self.item, "api")
        return stats.remaining, stats.reset_time - time.time()


class Pyrate:
    def __init__(self):
        client, rates = redis.Redis("127.0.0.1", int(port)), [pyrate.Rate(limit, window * 1000)]
        if strategy == "gcra":
            self.bucket = pyrate.StateBucket(rates, store=pyrate.RedisStateStore(client, "api"))
        elif strategy == "fixed-bucket":
            self.bucket = pyrate.RedisBucket.init(rates, client, "api", algorithm=pyrate.FixedWindow())
        else:
            self.bucket = pyrate.RedisBucket.init(rates, client, "api")

    def item(self, units):
        return pyrate.RateItem("call", self.bucket.now(), weight=units)

    def take(self, units):
        self.bucket.put(self.item(units))

    def report(self):
        remaining = limit - self.bucket.count()
        if remaining > 0:
            return remaining, 0
        refused = self.item(1)
        assert not self.bucket.put(refused)
        return remaining, self.bucket.waiting(refused) / 1000


limiter = Pyrate() if strategy in ("bucket", "fixed-bucket", "gcra") else Limits()
for step in steps:
    if step.startswith("+"):
        time.sleep(float(step))
    else:
        limiter.take(int(step))
remaining, wait = limiter.report()
print(json.dumps({"remaining": remaining, "waitSeconds": wait}))
