"""Celery workers with long tasks scale 0 → 5 → 0 and lose none. KEDA's own trigger gets the same load beside them."""

from urllib.parse import urlsplit

from jobs.celery_tasks import Run, Tasks
from suite.cluster import SCALER_REPLICAS
from suite.pods import Pods
from suite.stage import Stage
from suite.waiting import check, until

STORES = ("redis",)
# The oldest pod takes the shortest task, and left to itself a ReplicaSet keeps its oldest pod.
SECONDS = (5, 15, 25, 35, 45)
GRACE = 3
# Marks follow the metric by a second or two, so a scale-in must wait at least that long.
BEHAVIOR = {"scaleDown": {"stabilizationWindowSeconds": 6}}


def run(stage: Stage) -> str:
    workload = {
        "kind": "celery",
        "queues": "kept",
        "workerPattern": "celery@kept-*",
        "maxWorkers": 5,
        "keepBusy": "workers",
        "markBusyPods": True,
        "namespace": stage.namespace,
        "podSelector": "app=kept",
    }
    rbac = {"markBusyPods": True, "namespaces": [stage.namespace]}
    pods, tasks = Pods(stage.api, stage.namespace), Tasks(stage.store.outside_url)
    stage.start_scaler(config={"workloads": {"kept": workload}}, rbac=rbac)
    list_length = {"address": urlsplit(stage.store.url).netloc, "listName": "built-in", "listLength": "1"}
    triggers = {"kept": stage.trigger(workload="kept"), "built-in": {"type": "redis", "metadata": list_length}}
    for name, trigger in triggers.items():
        fleet = stage.fleet(name, pod=stage.pod(("python", "-m", "jobs.celery_tasks", name), grace=GRACE))
        fleet.scale_on(trigger, advanced={"horizontalPodAutoscalerConfig": {"behavior": BEHAVIOR}})
        fleet.wait_until_watched()
    kept, built_in = stage.fleets
    kept.holds(0, 4)

    for seconds in SECONDS:
        for name in triggers:
            tasks.add(name, seconds)
    until("every task to start", lambda: len(tasks.runs("kept")) == len(SECONDS))
    pods.write_needlessly(tasks.runs("kept")[0].pod)  # Shows that such writes are counted.
    tasks.start_clock()
    kept.reaches(0)
    built_in.reaches(0)
    workers = f"/api/v1/namespaces/{stage.namespace}/pods?labelSelector=app+in+(kept,built-in)"
    until("every worker to go", lambda: not stage.api.get(workers)["items"])

    def chosen_busy(runs: list[Run]) -> int:
        return sum(each.end is None or pods.chosen[each.pod] < each.end for each in runs)

    runs, their_runs = tasks.runs("kept"), tasks.runs("built-in")
    check(all(each.end for each in runs), f"a task was aborted: {runs}")
    check(not chosen_busy(runs), f"a busy pod was chosen: {runs}, {pods.chosen}")
    check(max(kept.counts) == 5 and set(kept.counts) & {2, 3, 4}, "the fleet did not reach 5 and shrink by steps")
    check(all(pods.costs[each.pod] == [None, "1000", None] for each in runs), f"marks were amiss: {pods.costs}")
    # Replicas that see the same change at the same moment may each write it.
    changes, repeats = sum(len(costs) - 1 for costs in pods.costs.values()), pods.needless_writes() - 1
    check(0 <= repeats <= changes * (SCALER_REPLICAS - 1), f"{changes} changes of a mark, and {repeats} repeats")
    return (
        f"jobweir {kept.path}, no busy pod chosen, no task aborted, {changes} mark changes, {repeats} repeats; "
        f"built-in {built_in.path}, {chosen_busy(their_runs)} busy pods chosen, "
        f"{sum(each.end is None for each in their_runs)} of {len(SECONDS)} tasks aborted"
    )
