"""Stores and the chart as pods, on a cluster that has a kubelet and the suite's images."""

from pathlib import Path

import yaml

from suite.api import Api, Json, manifest
from suite.cluster import CHART, SCALER_IMAGE, StoreKind, render_chart, store_image
from suite.processes import run
from suite.waiting import until

SERVERS: dict[StoreKind, tuple[int, str, Json]] = {
    "postgres": (
        5432,
        "postgres://postgres@{}/postgres?sslmode=disable",
        {
            "env": [{"name": "POSTGRES_HOST_AUTH_METHOD", "value": "trust"}, {"name": "PGDATA", "value": "/data/pg"}],
        },
    ),
    "redis": (6379, "redis://{}/0", {"args": ["--appendonly", "yes"]}),
}


class PodStore:
    def __init__(self, api: Api, namespace: str, kind: StoreKind, node: str) -> None:
        self._api, self._namespace = api, namespace
        port, url, server = SERVERS[kind]
        labels = {"app": "store"}
        container = {
            "name": "store",
            "image": store_image(kind),
            "imagePullPolicy": "Never",
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
            **server,
        }
        # On the node, so that the data outlives the pod.
        volume = {"name": "data", "hostPath": {"path": f"/var/e2e/{namespace}", "type": "DirectoryOrCreate"}}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container], "volumes": [volume]}}
        api.apply(
            namespace,
            manifest(
                "apps/v1", "Deployment", "store", spec={"selector": {"matchLabels": labels}, "template": template}
            ),
            manifest(
                "v1", "Service", "store", spec={"type": "NodePort", "selector": labels, "ports": [{"port": port}]}
            ),
        )
        node_port = api.get(f"/api/v1/namespaces/{namespace}/services/store")["spec"]["ports"][0]["nodePort"]
        self.url = url.format(f"store.{namespace}.svc.cluster.local:{port}")
        self.outside_url = url.format(f"{node}:{node_port}")
        self.start()

    def stop(self) -> None:
        self._api.kubectl("scale", "-n", self._namespace, "deployment/store", "--replicas=0")
        pods = f"/api/v1/namespaces/{self._namespace}/pods?labelSelector=app=store"
        until("the store to stop", lambda: not self._api.get(pods)["items"])

    def start(self) -> None:
        self._api.kubectl("scale", "-n", self._namespace, "deployment/store", "--replicas=1")
        self._api.kubectl("rollout", "status", "-n", self._namespace, "deployment/store", "--timeout=5m")


class Release:
    def __init__(self, api: Api, namespace: str, values: Json, chart: Path = CHART) -> None:
        self._api, self._namespace = api, namespace
        repository, tag = SCALER_IMAGE.split(":")
        self._values = values | {"image": {"repository": repository, "tag": tag, "pullPolicy": "Never"}}
        self._deployment = next(each for each in render_chart(namespace, values) if each["kind"] == "Deployment")
        self._helm("install", chart, "-f", "-")

    def _helm(self, action: str, chart: Path, *options: str) -> None:
        command = ("helm", action, "jobweir", chart, "--kubeconfig", self._api.kubeconfig, "-n", self._namespace)
        run(*command, "--wait", "--timeout=10m", *options, stdin=yaml.safe_dump(self._values))

    def upgrade(self) -> None:
        """To today's chart, with the values of the one that is installed."""
        self._helm("upgrade", CHART, "--reuse-values")

    def pods(self, stopping: bool = False) -> list[Json]:
        labels = ",".join(
            f"{key}={value}" for key, value in self._deployment["spec"]["selector"]["matchLabels"].items()
        )
        pods = self._api.get(f"/api/v1/namespaces/{self._namespace}/pods?labelSelector={labels}")["items"]
        return [pod for pod in pods if ("deletionTimestamp" in pod["metadata"]) == stopping]

    def change_config(self, config: Json) -> None:
        self._values["config"] = config
        self._helm("upgrade", CHART, "-f", "-")

    def instances(self) -> list[str]:
        return sorted(pod["status"]["containerStatuses"][0]["containerID"] for pod in self.pods())

    def get(self, route: str) -> list[str]:
        pods = f"/api/v1/namespaces/{self._namespace}/pods"
        names = [pod["metadata"]["name"] for pod in self.pods()]
        return [self._api.kubectl("get", "--raw", f"{pods}/{name}:8080/proxy{route}") for name in names]

    def run(self, *arguments: str, stdin: str = "") -> str:
        pod = self.pods()[0]["metadata"]["name"]
        return self._api.kubectl("exec", "-i", "-n", self._namespace, pod, "--", "jobweir", *arguments, stdin=stdin)

    def restart_one(self) -> None:
        oldest = min(self.pods(), key=lambda pod: pod["metadata"]["creationTimestamp"])
        self._api.kubectl("delete", "-n", self._namespace, "pod", oldest["metadata"]["name"])
        name = self._deployment["metadata"]["name"]
        self._api.kubectl("rollout", "status", "-n", self._namespace, f"deployment/{name}", "--timeout=5m")


class KubeletCluster:
    def __init__(self, api: Api) -> None:
        self.api = api
        addresses = api.get("/api/v1/nodes")["items"][0]["status"]["addresses"]
        self._node: str = next(each["address"] for each in addresses if each["type"] == "InternalIP")

    def start_store(self, namespace: str, kind: StoreKind) -> PodStore:
        self.api.ensure_namespace(namespace)
        return PodStore(self.api, namespace, kind, self._node)

    def start_scaler(self, namespace: str, values: Json) -> Release:
        return Release(self.api, namespace, values)
