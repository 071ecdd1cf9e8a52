"""A burst takes the fleet from zero to what it needs and back, and no job is lost on the way down."""

from suite.stage import Stage
from suite.waiting import check

STORES = ("postgres", "redis")


def run(stage: Stage) -> str:
    stage.start_scaler()
    fleet = stage.fleet()
    fleet.scale_on(stage.trigger(targetPerWorker="6"))
    fleet.wait_until_watched()
    fleet.holds(0, 5)

    stage.queue.add(24, seconds=4)
    fleet.reaches(4)
    stage.finishes(24)
    # Afterwards, an HPA sync that was under way may briefly undo KEDA's step to zero.
    while_working = fleet.counts
    fleet.runs(0)
    check(max(fleet.counts) == 4, "24 jobs at 6 a worker need no more than 4 workers")
    check(0 not in while_working[1:-1], "the fleet went to zero with jobs left")
    return f"{stage.queue.done()} of 24 jobs done; replicas {fleet.path}"
