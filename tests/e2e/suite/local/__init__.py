"""The cluster without containers: plain processes, in the namespaces that scripts/e2e made for them."""

import itertools
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from suite.api import Json
from suite.cluster import SCALER_REPLICAS, Cluster, StoreKind, scaler_host
from suite.control_plane import ControlPlane
from suite.local.kubelet import Kubelet
from suite.local.scaler import Replicas
from suite.local.stores import ProcessStore
from suite.processes import Processes, run
from suite.waiting import check


class LocalCluster:
    def __init__(self, keda: Path, namespaces: list[str], work: Path, processes: Processes) -> None:
        self._work, self._processes = work, processes
        # Each namespace has a range of loopback addresses, with .1 and .2 for the scaler.
        self._ranges = {name: f"127.1.{index}" for index, name in enumerate(namespaces)}
        self._stores = itertools.count(1)
        self._set_up_network()
        self._plane = ControlPlane(keda, work, processes)
        self.api = self._plane.api

    def _scaler_addresses(self, namespace: str) -> list[str]:
        return [f"{self._ranges[namespace]}.{replica + 1}" for replica in range(SCALER_REPLICAS)]

    def _set_up_network(self) -> None:
        """One name for both replicas does the work of a headless Service."""
        # Only a new network namespace has no address. Anywhere else, the mounts below would be the machine's.
        check(not run("ip", "-o", "address").strip(), "not in a namespace of its own: run scripts/e2e")
        run("ip", "link", "set", "lo", "up")
        hosts = [f"{ip} {scaler_host(name)}" for name in self._ranges for ip in self._scaler_addresses(name)]
        for name, lines in {"hosts": ["127.0.0.1 localhost", *hosts], "resolv.conf": ["nameserver 127.0.0.1"]}.items():
            (self._work / name).write_text("\n".join(lines) + "\n")
            run("mount", "--no-mtab", "--bind", self._work / name, f"/etc/{name}")

    def start_store(self, namespace: str, kind: StoreKind) -> ProcessStore:
        return ProcessStore(self._processes, kind, f"127.2.0.{next(self._stores)}", self._work / f"{namespace}.store")

    def start_scaler(self, namespace: str, values: Json) -> Replicas:
        addresses = self._scaler_addresses(namespace)
        return Replicas(self._plane, self._processes, namespace, values, addresses, self._work / f"{namespace}.scaler")


@contextmanager
def local_cluster(keda: Path, namespaces: list[str], work: Path, logs: Path) -> Iterator[Cluster]:
    if os.geteuid() == 0:
        work.chmod(0o711)  # Postgres runs as nobody.
    with closing(Processes(logs)) as processes:
        cluster = LocalCluster(keda, namespaces, work, processes)
        with closing(Kubelet(cluster.api, processes)):
            yield cluster
