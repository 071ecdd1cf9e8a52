"""The Kubernetes API. Polls go over HTTPS, since starting kubectl for each would fill two cores."""

import base64
import http.client
import json
import ssl
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from suite.processes import run
from suite.waiting import Failed

Json = dict[str, Any]


class ApiError(Failed):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def manifest(api_version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def is_true(resource: Json, condition: str) -> bool:
    conditions = resource.get("status", {}).get("conditions", [])
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        """Takes a kubeconfig of one cluster, and one user with an embedded client certificate."""
        self.kubeconfig = kubeconfig
        config = yaml.safe_load(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._host = urlsplit(cluster["server"]).netloc
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        pair = kubeconfig.with_suffix(".pem")
        pair.touch(mode=0o600)
        pair.write_bytes(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
        self._tls.load_cert_chain(pair)
        self._thread = threading.local()

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        # The server closes a connection that has been idle for 90 s.
        is_recent = time.monotonic() - getattr(self._thread, "used", 0) < 30
        connection = getattr(self._thread, "connection", None) if is_recent else None
        connection = connection or http.client.HTTPSConnection(self._host, context=self._tls, timeout=60)
        # Kept for the next call only if this one completes.
        self._thread.connection = None
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection.request(method, path, json.dumps(body) if body else None, {"Content-Type": media})
        response = connection.getresponse()
        text = response.read().decode()
        self._thread.connection, self._thread.used = connection, time.monotonic()
        if response.status >= 300:
            raise ApiError(response.status, f"{method} {path}: {response.status} {text}")
        result: Json = json.loads(text)
        return result

    def get(self, path: str) -> Json:
        return self.call("GET", path)

    def answers(self, path: str) -> bool:
        try:
            self.get(path)
        except (OSError, http.client.HTTPException, ApiError):
            return False
        return True

    def watch(self, path: str, selector: str = "") -> Iterator[tuple[str, Json]]:
        """Gives each object as it is now, then every change, until the connection ends."""
        connection = http.client.HTTPSConnection(self._host, context=self._tls)
        try:
            connection.request("GET", f"{path}?watch=1&resourceVersion=0&timeoutSeconds=7200&fieldSelector={selector}")
            for line in connection.getresponse():
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                yield event["type"], event["object"]
        except (OSError, http.client.HTTPException):
            return
        finally:
            connection.close()

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        cache = self.kubeconfig.parent / "kubectl"
        return run("kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", cache, *arguments, stdin=stdin)

    def apply(self, namespace: str, *objects: Json) -> None:
        self.kubectl("apply", "--server-side", "-n", namespace, "-f", "-", stdin=yaml.safe_dump_all(objects))

    def ensure_namespace(self, name: str) -> None:
        try:
            self.call("POST", "/api/v1/namespaces", manifest("v1", "Namespace", name))
        except ApiError as error:
            if error.status != http.HTTPStatus.CONFLICT:
                raise
