"""One scenario's namespace, and the things that it can put there."""

from collections.abc import Sequence
from pathlib import Path

import jobs
from suite.api import Json
from suite.cluster import SCALER_REPLICAS, WORKER_IMAGE, Cluster, Scaler, Store, StoreKind, scaler_host
from suite.fleet import Fleet
from suite.waiting import until

FOREVER = 3600
"""The seconds of a job that outlasts its scenario, and so keeps the backlog still."""
WORKER = ("python", "-m", "jobs.worker")


class Stage:
    def __init__(self, cluster: Cluster, namespace: str, folder: Path) -> None:
        self.cluster, self.api, self.namespace, self.folder = cluster, cluster.api, namespace, folder
        self.address = f"{scaler_host(namespace)}:9090"
        self.fleets: list[Fleet] = []
        self.store: Store
        self.queue: jobs.Queue

    def start_store(self, kind: StoreKind) -> None:
        """Gives the scenario a server of its own, with an empty queue."""
        self.store = self.cluster.start_store(self.namespace, kind)
        self.queue = jobs.connect(self.store.outside_url)

        def created() -> bool:
            try:
                self.queue.create()
            except jobs.StoreDown:
                return False
            return True

        until(f"{kind} to start", created)

    def config(self, sections: Json) -> Json:
        """A config file with the store as its default connection."""
        return {"connections": {"default": {"urlFromEnv": "QUEUE_URL"}}, **sections}

    def start_scaler(self, config: Json | None = None, **values: object) -> Scaler:
        """Starts jobweir with the store as its default connection. `values` are the chart's."""
        return self.cluster.start_scaler(self.namespace, self.values(config or {}) | values)

    def values(self, config: Json) -> Json:
        env = [{"name": "QUEUE_URL", "value": self.store.url}]
        return {"replicaCount": SCALER_REPLICAS, "config": self.config(config), "env": env}

    def trigger(self, trigger_type: str = "external", **keys: str) -> Json:
        """A trigger for the scenario's queue, or for the named `workload`."""
        source = {} if "workload" in keys else self.queue.keys
        return {"type": trigger_type, "metadata": {"scalerAddress": self.address, **source, **keys}}

    def celery_trigger(self, **keys: str) -> Json:
        """A trigger for Celery's default queue."""
        return {
            "type": "external-push",
            "metadata": {"scalerAddress": self.address, "kind": "celery", "queues": "celery", **keys},
        }

    def pod(self, command: Sequence[str] = WORKER, ready_after: int = 0, grace: int = 15, start: int = 0) -> Json:
        container: Json = {
            "name": "worker",
            "image": WORKER_IMAGE,
            "imagePullPolicy": "Never",
            "command": list(command),
            "env": [{"name": "QUEUE_URL", "value": self.store.url}, {"name": "START_SECONDS", "value": str(start)}],
        }
        if ready_after:
            timing = {"initialDelaySeconds": ready_after, "periodSeconds": 5, "timeoutSeconds": 20}
            container["readinessProbe"] = {"exec": {"command": ["true"]}, **timing}
        return {"containers": [container], "terminationGracePeriodSeconds": grace}

    def fleet(self, name: str = "worker", replicas: int = 0, pod: Json | None = None) -> Fleet:
        self.fleets.append(Fleet(self.api, self.namespace, name, pod or self.pod(), replicas))
        return self.fleets[-1]

    def finishes(self, count: int) -> None:
        until(f"{count} jobs to be done", lambda: self.queue.done() == count, 180)
