"""The cluster in Docker: kind, KEDA's published chart, and jobweir's own image and chart. Never yet run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from suite.api import Api, Json, manifest
from suite.cluster import CHART, HPA_FLAGS, ROOT, WORKER_IMAGE, Cluster, StoreKind, render_chart
from suite.processes import run
from suite.waiting import Failed, until

KEDA_CHART = ("keda", "--repo", "https://kedacore.github.io/charts", "--version", "~2.20")
SCALER_IMAGE = {"repository": "jobweir", "tag": "e2e", "pullPolicy": "Never"}
SERVERS: dict[StoreKind, tuple[int, str, Json]] = {
    "postgres": (
        5432,
        "postgres://postgres@{}/postgres?sslmode=disable",
        {
            "image": "postgres:17-alpine",
            "env": [{"name": "POSTGRES_HOST_AUTH_METHOD", "value": "trust"}, {"name": "PGDATA", "value": "/data/pg"}],
        },
    ),
    "redis": (6379, "redis://{}/0", {"image": "redis:7-alpine", "args": ["--appendonly", "yes"]}),
}


class PodStore:
    def __init__(self, api: Api, namespace: str, kind: StoreKind, node: str) -> None:
        self._api, self._namespace = api, namespace
        port, url, server = SERVERS[kind]
        labels = {"app": "store"}
        container = {
            "name": "store",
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
    def __init__(self, api: Api, namespace: str, values: Json) -> None:
        self._api, self._namespace = api, namespace
        self._values = values | {"image": SCALER_IMAGE}
        chart = render_chart(namespace, self._values)
        self._deployment = next(each for each in chart if each["kind"] == "Deployment")
        self._helm("install")

    def _helm(self, action: str) -> None:
        command = ("helm", action, "jobweir", CHART, "--kubeconfig", self._api.kubeconfig, "-n", self._namespace)
        run(*command, "--wait", "-f", "-", stdin=yaml.safe_dump(self._values))

    def _pods(self) -> list[Json]:
        labels = ",".join(
            f"{key}={value}" for key, value in self._deployment["spec"]["selector"]["matchLabels"].items()
        )
        return list(self._api.get(f"/api/v1/namespaces/{self._namespace}/pods?labelSelector={labels}")["items"])

    def change_config(self, config: Json) -> None:
        self._values["config"] = config
        self._helm("upgrade")

    def instances(self) -> list[str]:
        return sorted(pod["status"]["containerStatuses"][0]["containerID"] for pod in self._pods())

    def get(self, route: str) -> list[str]:
        pods = f"/api/v1/namespaces/{self._namespace}/pods"
        names = [pod["metadata"]["name"] for pod in self._pods()]
        return [self._api.kubectl("get", "--raw", f"{pods}/{name}:8080/proxy{route}") for name in names]

    def restart_one(self) -> None:
        self._api.kubectl("delete", "-n", self._namespace, "pod", self._pods()[0]["metadata"]["name"])
        name = self._deployment["metadata"]["name"]
        self._api.kubectl("rollout", "status", "-n", self._namespace, f"deployment/{name}", "--timeout=5m")


class KindCluster:
    def __init__(self, api: Api) -> None:
        self.api = api
        addresses = api.get("/api/v1/nodes")["items"][0]["status"]["addresses"]
        self._node: str = next(each["address"] for each in addresses if each["type"] == "InternalIP")

    def start_store(self, namespace: str, kind: StoreKind) -> PodStore:
        self.api.ensure_namespace(namespace)
        return PodStore(self.api, namespace, kind, self._node)

    def start_scaler(self, namespace: str, values: Json) -> Release:
        return Release(self.api, namespace, values)


@contextmanager
def kind_cluster(work: Path, logs: Path) -> Iterator[Cluster]:
    name, kubeconfig = f"jobweir-e2e-{os.getpid()}", work / "kubeconfig"
    scaler_image = "{repository}:{tag}".format(**SCALER_IMAGE)
    run("docker", "build", "-t", scaler_image, ROOT)
    run("docker", "build", "-t", WORKER_IMAGE, ROOT / "tests/e2e")
    patches = [
        {"kind": "ClusterConfiguration", "controllerManager": {"extraArgs": HPA_FLAGS}},
        {"kind": "KubeletConfiguration", "maxPods": 200},
    ]
    config = {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "kubeadmConfigPatches": [yaml.safe_dump(patch) for patch in patches],
    }
    target = ("--name", name, "--kubeconfig", kubeconfig)
    try:
        run("kind", "create", "cluster", *target, "--wait", "5m", "--config", "-", stdin=yaml.safe_dump(config))
        run("kind", "load", "docker-image", "--name", name, scaler_image, WORKER_IMAGE)
        run(
            "helm",
            "install",
            "keda",
            *KEDA_CHART,
            "--kubeconfig",
            kubeconfig,
            "-n",
            "keda",
            "--create-namespace",
            "--wait",
        )
        yield KindCluster(Api(kubeconfig))
    finally:
        with suppress(Failed):
            run("kind", "export", "logs", "--name", name, logs)
        run("kind", "delete", "cluster", *target)
