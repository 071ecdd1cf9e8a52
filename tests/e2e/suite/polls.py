"""Asks KEDA for a fleet's metric twice a second, as the HPA does more seldom, and keeps the calls that fail."""

import threading
import time

from suite.api import Api, ApiError
from suite.control_plane import METRICS_GROUP
from suite.waiting import check, until


class Polls:
    def __init__(self, api: Api, namespace: str, name: str) -> None:
        selector = f"labelSelector=scaledobject.keda.sh/name={name}"
        self._api, self._path = api, f"/apis/{METRICS_GROUP}/v1beta1/namespaces/{namespace}/s0-backlog?{selector}"
        self._failures: list[str] = []
        self._count, self._stop = 0, threading.Event()
        until("KEDA to serve the metric", lambda: api.answers(self._path))
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def _poll(self) -> None:
        while not self._stop.wait(0.5):
            self._count += 1
            try:
                self._api.get(self._path)
            except (ApiError, OSError) as error:
                self._failures.append(f"{time.strftime('%T')} {error}")

    def all_succeeded(self) -> int:
        """Stops, and gives their number."""
        self._stop.set()
        self._thread.join()
        check(not self._failures, f"{len(self._failures)} of {self._count} polls failed, first {self._failures[:1]}")
        return self._count
