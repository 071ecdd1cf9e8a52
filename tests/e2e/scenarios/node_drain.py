"""KEDA gets every answer while both replicas are evicted, as fast as their disruption budget allows."""

from functools import partial
from http import HTTPStatus

from suite.api import ApiError, manifest
from suite.kubelet_cluster import Release
from suite.polls import Polls
from suite.stage import FOREVER, Stage
from suite.waiting import check, until

STORES = ("redis",)
NEEDS = "kubelet"
DRAINS = 2
"""The second comes just after KEDA has looked the replicas up, when it will not do so again for 30 s."""


def evict(stage: Stage, pod: str) -> bool:
    """What `kubectl drain` does to each pod. It would also cordon the node, which is the only one."""
    try:
        path = f"/api/v1/namespaces/{stage.namespace}/pods/{pod}/eviction"
        stage.api.call("POST", path, manifest("policy/v1", "Eviction", pod))
    except ApiError as error:
        check(error.status == HTTPStatus.TOO_MANY_REQUESTS, str(error))
        return False
    return True


def run(stage: Stage) -> str:
    release = Release(stage.api, stage.namespace, stage.values({}))
    stage.queue.add(10, seconds=FOREVER)
    fleet = stage.fleet(pod=stage.pod(grace=1))
    fleet.scale_on(stage.trigger("external-push", targetPerWorker="5"))
    fleet.runs(2)
    polls, counts = Polls(stage.api, stage.namespace, fleet.name), fleet.counts
    for _ in range(DRAINS):
        for pod in [pod["metadata"]["name"] for pod in release.pods()]:
            until(f"the eviction of {pod}", partial(evict, stage, pod))
        until("the evicted pods to go", lambda: not release.pods(stopping=True))
    fleet.holds(2, 10)
    check(fleet.counts == counts, "the fleet moved during a drain")
    return f"all {polls.all_succeeded()} polls were answered through {DRAINS} drains; replicas {fleet.path}"
