"""`kubectl describe scaledobject` says why jobs are late, and why a trigger is refused."""

import threading

from jobs.celery_timed import TimedTasks
from suite.race import draw_jobs
from suite.stage import Stage

STORES = ("redis",)
TROUBLES = {
    "NoWorkers": (("python", "-c", "import time; time.sleep(3); raise SystemExit(1)"), 5, ((20, 2),)),
    "MaxReplicas": (("python", "-m", "jobs.celery_timed", "1"), 1, ((120, 6),)),
    "Bottleneck": (("python", "-m", "jobs.celery_pooled", "2"), 50, ((70, 2), (170, 12))),
}
"""By the Event's reason: the workers' command, `maxReplicaCount` and the traffic."""


def run(stage: Stage) -> str:
    server = stage.store.url.rpartition("/")[0]
    stage.start_scaler(
        config={"connections": {reason: {"url": f"{server}/{number}"} for number, reason in enumerate(TROUBLES)}}
    )
    fleets = {}
    for database, (reason, (command, most, traffic)) in enumerate(TROUBLES.items()):
        fleet = fleets[reason] = stage.fleet(reason.lower(), pod=stage.pod(command, grace=1))
        trigger = stage.celery_trigger(connectionName=reason, targetWaitSeconds="40")
        fleet.scale_with({"maxReplicaCount": most, "triggers": [trigger]})
        fleet.wait_until_watched()
        tasks = TimedTasks(stage.store.outside_url, database)
        threading.Thread(target=tasks.play, args=(draw_jobs(traffic, 2),), daemon=True).start()
    fleets["TriggerRefused"] = stage.fleet("misspelt")
    fleets["TriggerRefused"].scale_with({"triggers": [stage.celery_trigger(targetWaitSecond="40")]})
    return "".join(f"\n  {reason}: {fleet.described(reason, 300)}" for reason, fleet in fleets.items())
