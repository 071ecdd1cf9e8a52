"""A rolling upgrade from the last release's chart loses no answer, and turns on what the new chart adds."""

import json

from suite.cluster import ROOT
from suite.kubelet_cluster import Release
from suite.polls import Polls
from suite.processes import run as execute
from suite.stage import FOREVER, Stage
from suite.waiting import check, until

STORES = ("redis",)
NEEDS = "kubelet"
RELEASE = "35a5d87"


def run(stage: Stage) -> str:
    stage.folder.mkdir()
    execute("git", "-C", ROOT, "archive", "-o", stage.folder / "chart.tar", RELEASE, "deploy/chart")
    execute("tar", "-xf", "chart.tar", cwd=stage.folder)
    release = Release(stage.api, stage.namespace, stage.values({}), stage.folder / "deploy/chart")
    stage.queue.add(10, seconds=FOREVER)
    fleet = stage.fleet(pod=stage.pod(grace=1))
    fleet.scale_on(stage.trigger("external-push", targetPerWorker="5"))
    fleet.runs(2)
    polls, counts, before = Polls(stage.api, stage.namespace, fleet.name), fleet.counts, set(release.instances())

    release.upgrade()
    until("the old pods to go", lambda: not before & set(release.instances()) and not release.pods(stopping=True))
    fleet.holds(2, 10)
    answered = polls.all_succeeded()
    check(fleet.counts == counts, "the fleet moved during the upgrade")

    def sees_the_fleet() -> bool:
        listed = [each for page in release.get("/v1/workloads") for each in json.loads(page)["workloads"]]
        return any(each["platform"]["replicas"] == 2 for each in listed)

    until("a replica to see the fleet", sees_the_fleet)
    state = f"/api/v1/namespaces/{stage.namespace}/configmaps/jobweir-state"
    until("the state to be saved", lambda: stage.api.get(state).get("data"))
    return f"all {answered} polls were answered, the fleet is in view, and the state is saved; replicas {fleet.path}"
