"""What a scenario may ask of a cluster, whichever way it was made."""

from pathlib import Path
from typing import Literal, Protocol

import yaml

from suite.api import Api, Json
from suite.processes import run

ROOT = Path(__file__).resolve().parents[3]
CHART = ROOT / "deploy/chart"
WORKER_IMAGE = "jobweir-e2e-worker:e2e"
SCALER_IMAGE = "jobweir:e2e"
SCALER_REPLICAS = 2
SYNC_PERIOD = "horizontal-pod-autoscaler-sync-period"
HPA_FLAGS: dict[str, object] = {
    SYNC_PERIOD: "2s",
    "concurrent-horizontal-pod-autoscaler-syncs": "20",
    "kube-api-qps": "100",
    "kube-api-burst": "200",
}

StoreKind = Literal["postgres", "redis"]


class Store(Protocol):
    url: str
    """For pods, the scaler and KEDA."""
    outside_url: str
    """For the suite."""

    def stop(self) -> None:
        """Shuts the server down, and keeps its data."""

    def start(self) -> None: ...


class Scaler(Protocol):
    def restart_one(self) -> None:
        """Ends the replica whose turn it is with SIGTERM, and returns when its successor is ready."""

    def change_config(self, config: Json) -> None:
        """Replaces the chart's `config`, and does not wait for the replicas to see it."""

    def instances(self) -> list[str]:
        """What tells each running replica from a restarted one."""

    def get(self, route: str) -> list[str]:
        """Each replica's answer to an HTTP GET."""

    def run(self, *arguments: str, stdin: str = "") -> str:
        """Runs a command of jobweir's with a replica's config and rights."""


class Cluster(Protocol):
    api: Api

    def start_store(self, namespace: str, kind: StoreKind) -> Store: ...

    def start_scaler(self, namespace: str, values: Json) -> Scaler:
        """Runs jobweir at `scaler_host(namespace)`, as the chart does with these values."""


def scaler_host(namespace: str) -> str:
    return f"jobweir.{namespace}.svc.cluster.local"


def store_image(kind: StoreKind) -> str:
    return f"jobweir-e2e-{kind}:e2e"


def render_chart(namespace: str, values: Json) -> list[Json]:
    text = run("helm", "template", "jobweir", CHART, "-n", namespace, "-f", "-", stdin=yaml.safe_dump(values))
    return [each for each in yaml.safe_load_all(text) if each]
