"""Finds the scenarios, makes a cluster, and runs them side by side."""

import argparse
import importlib
import os
import pkgutil
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import scenarios
from suite.cluster import HPA_FLAGS, ROOT, SYNC_PERIOD, Cluster, StoreKind
from suite.kind import kind_cluster
from suite.local import local_cluster
from suite.node import node_cluster
from suite.stage import Stage
from suite.waiting import Failed

MOST_AT_ONCE = 7
"""With real pods, more would not fit two cores."""


@dataclass(frozen=True)
class Scenario:
    family: str
    name: str
    store: StoreKind | None
    run: Callable[[Stage], str]
    benchmark: bool
    """It runs only by name, since it needs the cores to itself, or the HPA at its default pace."""
    needs: str | None
    """A `kubelet`, or the `node` of --pods with its registry and all to itself."""


def discover() -> list[Scenario]:
    found = []
    for file in pkgutil.iter_modules(scenarios.__path__):
        module = importlib.import_module(f"scenarios.{file.name}")
        family = file.name.replace("_", "-")
        for store in module.STORES or [None]:
            name = f"{family}-{store}" if len(module.STORES) > 1 else family
            benchmark, needs = family.startswith(("bench-", "defaults-")), getattr(module, "NEEDS", None)
            found.append(Scenario(family, name, store, module.run, benchmark, needs))
    return found


def perform(scenario: Scenario, cluster: Cluster, work: Path, logs: Path, passed: list[str]) -> None:
    name, api = scenario.name, cluster.api
    stage = Stage(cluster, name, work / name)
    try:
        api.ensure_namespace(name)
        if scenario.store:
            stage.start_store(scenario.store)
        line = f"ok    {name}: {scenario.run(stage)}"
        passed.append(name)
    except Exception as error:
        paths = "".join(f" [{fleet.name}: {fleet.path}]" for fleet in stage.fleets)
        line = f"FAIL  {name}: {error if isinstance(error, Failed) else repr(error)}{paths}"
        with (logs / f"{name}.failure.log").open("w") as log, suppress(Failed):
            traceback.print_exc(file=log)
            log.write(api.kubectl("describe", "-n", name, "scaledobjects,scaledjobs,hpa,pods"))
    sys.stdout.write(line + "\n")
    sys.stdout.flush()
    # Frees the cores for the scenarios that are still running.
    with suppress(Failed, OSError):
        api.kubectl("delete", "namespace", name, f"{name}-second", "--ignore-not-found", "--wait=false")


def run_all(chosen: list[Scenario], place: str, work: Path, logs: Path) -> int:
    passed: list[str] = []
    keda = Path(os.environ.get("KEDA_DIR", ""))
    clusters = {
        "without containers": lambda: local_cluster(keda, [scenario.name for scenario in chosen], work, logs),
        "in pods": lambda: node_cluster(keda, work, logs),
        "in kind": lambda: kind_cluster(work, logs),
    }
    room = threading.Semaphore(len(chosen) if place == "without containers" else MOST_AT_ONCE)

    def in_turn(scenario: Scenario) -> None:
        with room:
            perform(scenario, cluster, work, logs, passed)

    if any(scenario.family.startswith("defaults-") for scenario in chosen):
        del HPA_FLAGS[SYNC_PERIOD]
    with clusters[place]() as cluster:
        print(f"Kubernetes {cluster.api.get('/version')['gitVersion']}, {place}", flush=True)
        threads = [
            threading.Thread(target=in_turn, args=(each,), daemon=True) for each in chosen if each.needs != "node"
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        for scenario in (each for each in chosen if each.needs == "node"):
            in_turn(scenario)
    return len(passed)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/e2e", description="Runs jobweir under KEDA. See docs/development.md."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a scenario, with or without its store; default: all")
    parser.add_argument("--list", action="store_true", help="print the scenarios' names, and run nothing")
    parser.add_argument("--pods", action="store_true", help="run on a real kubelet from packages, with KEDA_DIR")
    arguments = parser.parse_intermixed_args()
    wanted, known = set(arguments.names), discover()
    if unknown := wanted - {name for each in known for name in (each.name, each.family)}:
        parser.error(f"no scenario {', '.join(sorted(unknown))}. Choose from {', '.join(each.name for each in known)}")
    chosen = [each for each in known if (wanted & {each.name, each.family} if wanted else not each.benchmark)]
    place = "in pods" if arguments.pods else "without containers" if os.environ.get("KEDA_DIR") else "in kind"
    offered = {"in pods": (None, "kubelet", "node"), "in kind": (None, "kubelet")}.get(place, (None,))
    if left_out := ", ".join(each.name for each in chosen if each.needs not in offered and not arguments.list):
        print(f"Left out, since they need --pods: {left_out}")
        chosen = [each for each in chosen if each.needs in offered]
    if wanted and left_out:
        return 2
    if arguments.list:
        print(*(each.name for each in chosen), sep="\n")
        return 0

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    logs = Path(tempfile.mkdtemp(prefix="logs-", dir=ROOT / "target/e2e"))
    try:
        with tempfile.TemporaryDirectory(prefix="jobweir-e2e-") as work:
            passed = run_all(chosen, place, Path(work), logs)
    except (Failed, KeyboardInterrupt) as error:
        print(f"error: {str(error) or 'interrupted'}\nLogs are in {logs}", file=sys.stderr)
        return 1
    if failed := len(chosen) - passed:
        print(f"Logs are in {logs}")
    else:
        shutil.rmtree(logs)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
