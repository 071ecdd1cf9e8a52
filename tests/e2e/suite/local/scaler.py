"""jobweir's replicas as processes, with the rendered chart's ServiceAccount and RBAC, and what its values ask for."""

import base64
import http.client
import os
import shutil
import tempfile
import time
from contextlib import closing
from http import HTTPStatus
from pathlib import Path

import yaml

from suite.api import Json
from suite.cluster import render_chart
from suite.control_plane import ControlPlane
from suite.processes import Process, Processes, run
from suite.waiting import check, until

ACCESS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "ConfigMap")
DOWN_SECONDS = 10
"""A process is back in milliseconds. A pod takes long enough for KEDA to call several times."""


class Replicas:
    def __init__(
        self,
        plane: ControlPlane,
        processes: Processes,
        namespace: str,
        values: Json,
        addresses: list[str],
        folder: Path,
    ) -> None:
        self._processes, self._name, self._addresses = processes, folder.name, addresses
        folder.mkdir(mode=0o700)
        api, chart = plane.api, render_chart(namespace, values)
        for each in chart:
            if each["kind"] in ACCESS:
                api.apply(each["metadata"].get("namespace", namespace), each)
        pod = next(each for each in chart if each["kind"] == "Deployment")["spec"]["template"]["spec"]
        token = api.kubectl("create", "token", "-n", namespace, pod.get("serviceAccountName", "default")).strip()
        self._volume = folder / "config"
        self._volume.mkdir()
        (self._volume / "config.yaml").symlink_to("..data/config.yaml")
        self.change_config(values["config"])
        self._env = {
            **{each["name"]: each["value"] for each in pod["containers"][0]["env"]},
            "KUBECONFIG": str(plane.write_kubeconfig(folder / "kubeconfig", {"token": token}, namespace)),
            "JOBWEIR_CONFIG": str(self._volume / "config.yaml"),
        }
        if not pod["automountServiceAccountToken"]:
            del self._env["KUBECONFIG"]
        if tls := values.get("tls"):
            for name, data in api.get(f"/api/v1/namespaces/{namespace}/secrets/{tls['secretName']}")["data"].items():
                (folder / name).write_bytes(base64.b64decode(data))
            self._env |= {"JOBWEIR_TLS_CERT": str(folder / "tls.crt"), "JOBWEIR_TLS_KEY": str(folder / "tls.key")}
            if tls.get("requireClientCert"):
                self._env["JOBWEIR_TLS_CLIENT_CA"] = str(folder / "ca.crt")
        self._replicas = [self._start(address) for address in addresses]

    def _start(self, address: str) -> Process:
        listen = ("--grpc-addr", f"{address}:9090", "--http-addr", f"{address}:8080")
        process = self._processes.start(self._name, os.environ["JOBWEIR_BIN"], "serve", *listen, env=self._env)

        def ready() -> bool:
            check(process.poll() is None, f"jobweir exited with {process.returncode}: see {self._name}.log")
            with closing(http.client.HTTPConnection(address, 8080, timeout=10)) as connection:
                try:
                    connection.request("GET", "/readyz")
                    return connection.getresponse().status == HTTPStatus.OK
                except OSError:
                    return False

        until("jobweir to be ready", ready)
        return process

    def change_config(self, config: Json) -> None:
        """As the kubelet updates a ConfigMap's volume: a new folder, a renamed link, and the old folder removed."""
        link, new_link = self._volume / "..data", self._volume / "..data_tmp"
        old = link.resolve() if link.exists() else None
        new = Path(tempfile.mkdtemp(prefix="..", dir=self._volume))
        (new / "config.yaml").write_text(yaml.safe_dump(config))
        new_link.symlink_to(new.name)
        new_link.replace(link)
        if old:
            shutil.rmtree(old)

    def instances(self) -> list[str]:
        return [str(each.pid) for each in self._replicas if each.poll() is None]

    def get(self, route: str) -> list[str]:
        def page(address: str) -> str:
            with closing(http.client.HTTPConnection(address, 8080, timeout=10)) as connection:
                connection.request("GET", route)
                return connection.getresponse().read().decode()

        return [page(address) for address in self._addresses]

    def run(self, *arguments: str, stdin: str = "") -> str:
        return run(os.environ["JOBWEIR_BIN"], *arguments, stdin=stdin, env=self._env)

    def restart_one(self) -> None:
        # They take turns.
        self._replicas.reverse()
        self._addresses.reverse()
        self._replicas[0].terminate()
        code = self._replicas[0].wait(30)
        check(code == 0, f"jobweir exited with {code} on SIGTERM")
        time.sleep(DOWN_SECONDS)
        self._replicas[0] = self._start(self._addresses[0])
