"""A Deployment of workers, its ScaledObject, and every replica count that it has had."""

import threading
import time
from itertools import pairwise

from suite.api import Api, Json, is_true, manifest
from suite.waiting import check, until


class Fleet:
    def __init__(self, api: Api, namespace: str, name: str, pod: Json, replicas: int) -> None:
        self._api, self._namespace, self.name = api, namespace, name
        self.changes: list[tuple[float, int]] = []
        """When each new replica count was seen, as Unix time."""
        self.ready = 0
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        self._deployments = f"/apis/apps/v1/namespaces/{namespace}/deployments"
        self._scaled_objects = f"/apis/keda.sh/v1alpha1/namespaces/{namespace}/scaledobjects"
        api.call("POST", self._deployments, manifest("apps/v1", "Deployment", name, spec=spec))
        # A watch, because polling could miss a count that lasted a moment.
        self._watcher = threading.Thread(target=self._record, daemon=True)
        self._watcher.start()
        until(f"the Deployment {name}", lambda: self.changes)

    def _record(self) -> None:
        for _, deployment in self._api.watch(self._deployments, f"metadata.name={self.name}"):
            replicas = deployment["spec"]["replicas"]
            if not self.changes or self.changes[-1][1] != replicas:
                self.changes.append((time.time(), replicas))
            self.ready = deployment["status"].get("readyReplicas", 0)

    def scale_on(self, trigger: Json, **overrides: object) -> None:
        """Creates the ScaledObject. No window or rate limit hides a wrong metric: the HPA follows it at once."""
        at_once = {"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": 100, "periodSeconds": 1}]}
        spec = {
            "pollingInterval": 2,
            "cooldownPeriod": 5,
            "maxReplicaCount": 10,
            "advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleUp": at_once, "scaleDown": at_once}}},
            "triggers": [trigger],
            **overrides,
        }
        self.scale_with(spec)

    def scale_recommended(self, trigger: Json, window: int = 60) -> None:
        """With what `discover --wait` prints."""
        steps = [
            {"type": kind, "value": value, "periodSeconds": 15} for kind, value in (("Pods", 20), ("Percent", 100))
        ]
        behavior = {"scaleDown": {"stabilizationWindowSeconds": window}, "scaleUp": {"policies": steps}}
        advanced = {"horizontalPodAutoscalerConfig": {"behavior": behavior}}
        self.scale_with({"cooldownPeriod": window, "advanced": advanced, "triggers": [trigger]})

    def scale_with(self, spec: Json) -> None:
        """Creates the ScaledObject with these fields alone, and KEDA's defaults for the rest."""
        spec = {"scaleTargetRef": {"name": self.name}, **spec}
        self._api.call("POST", self._scaled_objects, manifest("keda.sh/v1alpha1", "ScaledObject", self.name, spec=spec))

    @property
    def counts(self) -> list[int]:
        check(self._watcher.is_alive(), f"the watch on {self.name} ended")
        return [replicas for _, replicas in self.changes]

    @property
    def path(self) -> str:
        return " → ".join(str(replicas) for _, replicas in self.changes)

    @property
    def worker_seconds(self) -> float:
        """The replica count, summed over time up to its last change."""
        return sum(replicas * (end - start) for (start, replicas), (end, _) in pairwise(self.changes))

    def scaled_object(self) -> Json:
        return self._api.get(f"{self._scaled_objects}/{self.name}")

    def condition(self, name: str) -> bool:
        return is_true(self.scaled_object(), name)

    def warnings(self, kind: str = "ScaledObject") -> list[str]:
        """The Warning Events of the ScaledObject or its HorizontalPodAutoscaler, once for each time they occurred."""
        name = self.name if kind == "ScaledObject" else f"keda-hpa-{self.name}"
        selector = f"type=Warning,involvedObject.kind={kind},involvedObject.name={name}"
        events = self._api.get(f"/api/v1/namespaces/{self._namespace}/events?fieldSelector={selector}")["items"]
        return [each["message"] for each in events for _ in range(each.get("series", each).get("count") or 1)]

    def described(self, reason: str, seconds: float = 120) -> str:
        """Waits until `kubectl describe scaledobject` shows jobweir's Event, and gives its message."""
        selector = f"reason={reason},involvedObject.name={self.name}"
        events = f"/api/v1/namespaces/{self._namespace}/events?fieldSelector={selector}"
        until(f"the Event {reason} on {self.name}", lambda: self._api.get(events)["items"], seconds)
        lines = self._api.kubectl("describe", "-n", self._namespace, "scaledobject", self.name).splitlines()
        shown = [line for line in lines if line.split()[1:2] == [reason]]
        check(shown, f"kubectl describe does not show {reason}")
        return shown[0].partition("jobweir")[2].strip()

    def wait_until_watched(self) -> None:
        """Waits until KEDA has made the HPA, and has had its first answer on whether the workload is active."""

        def watched() -> bool:
            scaled = self.scaled_object()
            # Not the Active condition: a reconcile can reset that to Unknown until the next poll.
            return is_true(scaled, "Ready") and {"hpaName", "triggersActivity"} <= scaled["status"].keys()

        until(f"KEDA to watch {self.name}", watched)

    def wait_until_rejected(self) -> None:
        """Waits until KEDA has tried the trigger, and says that the ScaledObject is not Ready."""

        def rejected() -> bool:
            conditions = self.scaled_object().get("status", {}).get("conditions", [])
            return any(each["type"] == "Ready" and each["status"] == "False" for each in conditions)

        until(f"KEDA to reject {self.name}", rejected)

    def reaches(self, replicas: int, seconds: float = 120) -> None:
        until(f"{self.name} to reach {replicas} replicas", lambda: self.counts[-1] == replicas, seconds)

    def runs(self, replicas: int) -> None:
        until(f"{self.name} to run {replicas} Ready pods", lambda: self.counts[-1] == self.ready == replicas)

    def holds(self, replicas: int, seconds: float) -> None:
        since = len(self.counts) - 1
        time.sleep(seconds)
        check(self.counts[since:] == [replicas], f"{self.name} did not hold at {replicas} for {seconds} s")
