"""Three pools on two stores go from their Deployments to scaling on their own jobs, with one command and no edit."""

from jobs.celery_timed import TimedTasks
from suite.stage import Stage
from suite.waiting import check, until

STORES = ("redis",)
POOLS = {
    "mail": (
        0,
        ["python", "-m", "celery", "-A", "jobs.celery_app", "worker", "-Q", "mail,sms", "-P", "threads", "-c4"],
    ),
    "video": (
        0,
        ["/bin/sh", "-c", "exec python -m celery -A jobs.celery_app worker -Qvideo -P threads --concurrency=2"],
    ),
    "reports": (1, ["python", "-m", "celery", "--app=jobs.celery_app", "worker", "--pool=threads", "-c", "3"]),
}
"""By Deployment: its store, and its command."""
MOST = 25
"""Workers. The plain backlog would ask for up to 75."""


def run(stage: Stage) -> str:
    stores = [stage.store, stage.cluster.start_store(f"{stage.namespace}-second", "redis")]
    tasks = [TimedTasks(store.outside_url, 0) for store in stores]
    fleets = {}
    for name, (store, command) in POOLS.items():
        pod = stage.pod(command, grace=30)
        pod["containers"][0]["env"][0]["value"] = stores[store].url
        fleets[name] = stage.fleet(name, replicas=1, pod=pod)
    for number, (store, queue) in enumerate([(0, "mail"), (0, "sms"), (0, "video"), (1, "celery")]):
        tasks[store].add(-1 - number, 0.1, queue)
    until("each pool to have worked", lambda: [each.done() for each in tasks] == [3, 1])

    scaler = stage.start_scaler(config={"connections": {"one": {"url": stores[0].url}, "two": {"url": stores[1].url}}})
    deployments = stage.api.kubectl("get", "deploy", "-n", stage.namespace, "-o", "yaml")
    flags = ("--manifests", "--file", "-", "--wait", "20", "--scaler-address", stage.address)
    printed = scaler.run("discover", *flags, stdin=deployments)
    stage.api.kubectl("apply", "-f", "-", stdin=printed)
    for fleet in fleets.values():
        fleet.wait_until_watched()

    done = [3, 1]
    for name, queue in [("mail", "sms"), ("video", "video"), ("reports", "celery")]:
        store, before = POOLS[name][0], {other: len(fleet.counts) for other, fleet in fleets.items()}
        for number in range(done[store], done[store] + 150):
            tasks[store].add(number, 2, queue)
        done[store] += 150
        until(f"the jobs of {name}", lambda: [each.done() for each in tasks] == done)
        paths = {other: fleet.counts[before[other] - 1 :] for other, fleet in fleets.items()}
        grown = [other for other, path in paths.items() if max(path) > path[0]]
        check(grown == [name] and 1 < max(paths[name]) <= MOST, f"jobs for {name} grew {grown}")
    return "; ".join(f"{name} {fleet.path}" for name, fleet in fleets.items())
