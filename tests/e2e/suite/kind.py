"""The cluster in Docker: kind, and KEDA's published chart. This file has never been run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from suite.api import Api
from suite.cluster import HPA_FLAGS, ROOT, SCALER_IMAGE, WORKER_IMAGE, Cluster, store_image
from suite.kubelet_cluster import KubeletCluster
from suite.processes import run
from suite.waiting import Failed

NODE_IMAGE = "kindest/node:v1.34.3"
KEDA_CHART = (
    "keda",
    "--repo",
    "https://kedacore.github.io/charts",
    "--version",
    "~2.20.0",
    "--set=image.keda.tag=2.20.2",
)
STORE_IMAGES = {store_image("postgres"): "postgres:17.6-alpine", store_image("redis"): "redis:7.4.6-alpine"}


@contextmanager
def kind_cluster(work: Path, logs: Path) -> Iterator[Cluster]:
    name, kubeconfig = f"jobweir-e2e-{os.getpid()}", work / "kubeconfig"
    run("docker", "build", "-t", SCALER_IMAGE, ROOT)
    run("docker", "build", "-t", WORKER_IMAGE, ROOT / "tests/e2e")
    for own, published in STORE_IMAGES.items():
        run("docker", "build", "-t", own, "-", stdin=f"FROM {published}")
    # kind takes the patch that has its kubeadm's version: a map of flags up to Kubernetes 1.35, and then a list.
    arguments = {"v1beta3": HPA_FLAGS, "v1beta4": [{"name": name, "value": value} for name, value in HPA_FLAGS.items()]}
    patches = [
        {
            "apiVersion": f"kubeadm.k8s.io/{version}",
            "kind": "ClusterConfiguration",
            "controllerManager": {"extraArgs": extra},
        }
        for version, extra in arguments.items()
    ]
    config = {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "kubeadmConfigPatches": [*map(yaml.safe_dump, patches), "kind: KubeletConfiguration\nmaxPods: 200"],
    }
    target = ("--name", name, "--kubeconfig", kubeconfig)
    try:
        create = ("kind", "create", "cluster", *target, "--image", NODE_IMAGE, "--wait", "5m", "--config", "-")
        run(*create, stdin=yaml.safe_dump(config))
        run("kind", "load", "docker-image", "--name", name, SCALER_IMAGE, WORKER_IMAGE, *STORE_IMAGES)
        place = ("--kubeconfig", kubeconfig, "-n", "keda", "--create-namespace")
        run("helm", "install", "keda", *KEDA_CHART, *place, "--wait")
        yield KubeletCluster(Api(kubeconfig))
    finally:
        with suppress(Failed):
            run("kind", "export", "logs", "--name", name, logs)
        run("kind", "delete", "cluster", *target)
