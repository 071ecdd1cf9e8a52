"""Admission follows the Ready pods under a Role that grants `list` and not `watch`."""

import json

from suite.api import manifest
from suite.stage import Stage
from suite.waiting import until

STORES = ("redis",)
RBAC = "rbac.authorization.k8s.io"


def run(stage: Stage) -> str:
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    account = {"kind": "ServiceAccount", "name": "jobweir", "namespace": stage.namespace}
    role = {"apiGroup": RBAC, "kind": "Role", "name": "list-only"}
    # Each Ready pod does one job a second.
    pods = {"namespace": stage.namespace, "podSelector": "app=worker", "jobSeconds": 1, "deadlineSeconds": 60}
    scaler = stage.start_scaler(config={"workloads": {"mail": {**stage.queue.keys, **pods}}})
    stage.api.apply(
        stage.namespace,
        manifest(f"{RBAC}/v1", "Role", "list-only", rules=[rule]),
        manifest(f"{RBAC}/v1", "RoleBinding", "list-only", roleRef=role, subjects=[account]),
    )
    fleet = stage.fleet(pod=stage.pod(grace=1))

    def capacities() -> set[float]:
        return {json.loads(page)["capacityPerSecond"] for page in scaler.get("/v1/workloads/mail/admission")}

    def counts(replicas: int) -> None:
        stage.api.kubectl("scale", "-n", stage.namespace, "deployment/worker", f"--replicas={replicas}")
        until(f"every scaler replica to count {replicas} pods", lambda: capacities() == {replicas})

    counts(3)
    counts(1)
    return f"both scaler replicas counted the Ready pods; replicas {fleet.path}"
