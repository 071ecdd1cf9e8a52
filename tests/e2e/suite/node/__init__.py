"""The cluster of --pods: a real kubelet, containerd and runc, in the namespaces that scripts/e2e made for them."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from shutil import copytree

from suite.api import is_true
from suite.cluster import Cluster
from suite.control_plane import SERVICES, ControlPlane
from suite.kubelet_cluster import KubeletCluster
from suite.node.images import PAUSE_IMAGE, load_images
from suite.processes import Processes, run
from suite.waiting import check, until

ADDRESS, PODS = "10.244.0.1", "10.244.0.0/24"
REGISTRY = "localhost:5000"
# Its time to live and its cache are kubeadm's, since a roll has to outlast them.
COREFILE = """.:53 {{
    bind {address}
    kubernetes cluster.local {{
        kubeconfig {kubeconfig}
        ttl 30
    }}
    cache 30
}}
"""
CONTAINERD = f"""version = 2
disabled_plugins = [
    "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
    "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
registry.config_path = "/etc/containerd/certs.d"
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "clusterDNS": [ADDRESS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "cgroupDriver": "cgroupfs",
    "failSwapOn": False,
    "maxPods": 200,
    # It may not raise its own limits, and the machine's disk and memory are not its business.
    "oomScoreAdj": 0,
    "maxOpenFiles": 20000,
    "evictionHard": dict.fromkeys(
        ["memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available"], "0%"
    ),
    "imageGCHighThresholdPercent": 100,
}


def write(path: Path, content: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def set_up_network() -> None:
    """A bridge for the pods, and no route out."""
    check(os.uname().nodename == "node" and not run("ip", "-o", "address").strip(), "run scripts/e2e --pods")
    for command in (
        "link set lo up",
        # A bridge without an address of its own takes a new one whenever a pod comes or goes.
        "link add cni0 address 02:00:0a:f4:00:01 type bridge",
        f"address add {ADDRESS}/24 dev cni0",
        "link set cni0 up",
        f"route add {SERVICES} dev cni0",
    ):
        run("ip", *command.split())
    for setting in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):
        Path("/proc/sys/net", setting).write_text("1")
    bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True}
    plugins = [bridge | {"ipam": {"type": "host-local", "subnet": PODS}}]
    write(Path("/etc/cni/net.d/pods.conflist"), {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins})
    write(Path("/etc/hosts"), f"127.0.0.1 localhost\n{ADDRESS} node\n")
    # KEDA runs as two processes of the node, and looks names up as a pod in its namespace would.
    search = "keda.svc.cluster.local svc.cluster.local cluster.local"
    write(Path("/etc/resolv.conf"), f"nameserver {ADDRESS}\nsearch {search}\noptions ndots:5\n")


def start_registry(plane: ControlPlane, work: Path, processes: Processes) -> None:
    """Every program on the node trusts it."""
    roots = write(work / "roots.pem", plane.server.ca.read_text())
    os.environ["SSL_CERT_FILE"] = str(roots)
    # containerd would otherwise speak plain HTTP to localhost.
    write(Path("/etc/containerd/certs.d", REGISTRY, "hosts.toml"), f'[host."https://{REGISTRY}"]\n')
    tls = {"certificate": str(plane.server.cert), "key": str(plane.server.key)}
    storage = {"filesystem": {"rootdirectory": str(work / "registry")}}
    config = {"version": "0.1", "storage": storage, "http": {"addr": REGISTRY, "tls": tls}}
    processes.start("registry", "docker-registry", "serve", write(work / "registry.json", config))


@contextmanager
def node_cluster(keda: Path, work: Path, logs: Path) -> Iterator[Cluster]:
    set_up_network()
    with closing(Processes(logs)) as processes:
        plane = ControlPlane(keda, work, processes, ADDRESS)
        kubeconfig = plane.api.kubeconfig
        start_registry(plane, work, processes)
        trusting = {"SSL_CERT_FILE": os.environ["SSL_CERT_FILE"]}
        plane.start("containerd", {"config": write(work / "containerd.toml", CONTAINERD)}, trusting)
        corefile = COREFILE.format(address=ADDRESS, kubeconfig=kubeconfig)
        plane.start("coredns", {"conf": write(work / "Corefile", corefile)})
        plane.start("kube-scheduler", plane.alone())
        # The size of the table of connections is the machine's.
        harmless = {"conntrack-max-per-core": 0, "oom-score-adj": 0}
        plane.start(
            "kube-proxy", {"kubeconfig": kubeconfig, "proxy-mode": "iptables", "cluster-cidr": PODS, **harmless}
        )
        load_images(work / "images")
        config = write(
            work / "kubelet.json", KUBELET | {"authentication": {"x509": {"clientCAFile": str(plane.server.ca)}}}
        )
        plane.start("kubelet", {"config": config, "kubeconfig": kubeconfig, "node-ip": ADDRESS})
        until("the node", lambda: any(is_true(node, "Ready") for node in plane.api.get("/api/v1/nodes")["items"]))
        try:
            yield KubeletCluster(plane.api)
        finally:
            with suppress(OSError):
                copytree("/var/log/pods", logs / "pods")
