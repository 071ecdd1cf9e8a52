"""Under the chart's default RBAC, `Value` scales nothing, and an Event names the missing permission."""

import re

from suite.stage import FOREVER, Stage
from suite.waiting import check, until

STORES = ("redis",)


def run(stage: Stage) -> str:
    stage.start_scaler()
    stage.queue.add(300, seconds=FOREVER)
    fleet = stage.fleet(replicas=2, pod=stage.pod(grace=1))
    fleet.runs(2)
    trigger = stage.trigger(targetPerWorker="15", metricType="Value") | {"metricType": "Value"}
    fleet.scale_on(trigger, minReplicaCount=1)

    permission = re.compile(r"\bget\b.*\bscaledobjects\b")
    message = until(
        "an Event that names `get scaledobjects`", lambda: next(filter(permission.search, fleet.warnings()), None)
    )
    fleet.holds(2, 10)
    check(fleet.counts == [2], "the fleet moved without a count of its Ready pods")
    return f"replicas stayed at 2; Event: {message.rpartition('desc = ')[2]}"
