"""etcd, the API server with RBAC, the controllers, and KEDA's operator and adapter."""

import base64
import json
from pathlib import Path

from suite.api import Api, Json, manifest
from suite.certificates import Authority, Identity
from suite.cluster import HPA_FLAGS
from suite.processes import Process, Processes, flags
from suite.waiting import check, until

ETCD = "http://127.0.0.1:2379"
ADAPTER_PORT = 6444
SERVICES, API_SERVICE = "10.96.0.0/16", "10.96.0.1"
METRICS_GROUP = "external.metrics.k8s.io"
# Without a node, none that needs one: it would evict the pods.
CONTROLLERS = "deployment,replicaset,job,horizontalpodautoscaling,garbagecollector,namespace,serviceaccount"


def encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


class ControlPlane:
    def __init__(self, keda: Path, work: Path, processes: Processes, node: str | None = None) -> None:
        """`node` is the address at which a real kubelet's pods reach the API server."""
        self._processes, self._node = processes, node
        self._running: dict[str, Process] = {}
        authority = Authority(work / "cluster-ca")
        self.server = authority.issue("server", "localhost", "keda-adapter.keda.svc", API_SERVICE)
        self._admin = authority.issue("admin", group="system:masters")
        user = {"client-certificate-data": encoded(self._admin.cert), "client-key-data": encoded(self._admin.key)}
        self.api = Api(self.write_kubeconfig(work / "kubeconfig", user))
        self._start_kubernetes(work, authority.issue("front-proxy"))
        self._start_keda(keda)

    def write_kubeconfig(self, path: Path, user: Json, namespace: str = "default") -> Path:
        cluster = {"server": "https://localhost:6443", "certificate-authority-data": encoded(self.server.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "e2e",
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": "e2e", "user": user}],
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e", "namespace": namespace}}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path

    def start(self, program: str | Path, options: dict[str, object], env: dict[str, str] | None = None) -> None:
        name = Path(program).name
        self._running[name] = self._processes.start(name, program, *flags(options), env=env)

    def alone(self) -> dict[str, object]:
        """The flags of a controller that has no twin, and serves nothing."""
        return {"kubeconfig": self.api.kubeconfig, "leader-elect": "false", "secure-port": 0}

    def _wait_for(self, path: str) -> None:
        def answers() -> bool:
            for name, process in self._running.items():
                check(process.poll() is None, f"{name} exited: see {name}.log")
            return self.api.answers(path)

        until(path, answers)

    def _serving(self, port: int) -> dict[str, object]:
        return {
            "bind-address": "127.0.0.1",
            "secure-port": port,
            "tls-cert-file": self.server.cert,
            "tls-private-key-file": self.server.key,
            "client-ca-file": self.server.ca,
        }

    def _start_kubernetes(self, work: Path, proxy: Identity) -> None:
        self.start("etcd", {"data-dir": work / "etcd", "listen-client-urls": ETCD, "advertise-client-urls": ETCD})
        without_node = {
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "disable-admission-plugins": "ServiceAccount",
        }
        with_node = {
            "bind-address": "0.0.0.0",
            "advertise-address": self._node,
            "kubelet-client-certificate": self._admin.cert,
            "kubelet-client-key": self._admin.key,
            "kubelet-preferred-address-types": "InternalIP",
        }
        self.start(
            "kube-apiserver",
            {
                **self._serving(6443),
                "etcd-servers": ETCD,
                **(with_node if self._node else without_node),
                "service-cluster-ip-range": SERVICES,
                "authorization-mode": "RBAC",
                "service-account-issuer": "https://localhost:6443",
                "service-account-key-file": self.server.cert,
                "service-account-signing-key-file": self.server.key,
                "proxy-client-cert-file": proxy.cert,
                "proxy-client-key-file": proxy.key,
                "requestheader-client-ca-file": proxy.ca,
                "requestheader-allowed-names": "front-proxy",
                "requestheader-username-headers": "X-Remote-User",
                "requestheader-group-headers": "X-Remote-Group",
                "requestheader-extra-headers-prefix": "X-Remote-Extra-",
            },
        )
        self._wait_for("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication")

    def _start_keda(self, keda: Path) -> None:
        kubeconfig = self.api.kubeconfig
        self.api.ensure_namespace("keda")
        self.api.kubectl("apply", "--server-side", "-f", keda / "crds")
        self.api.kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd", "--all")
        env = {
            "KUBECONFIG": str(kubeconfig),
            "POD_NAMESPACE": "keda",
            "KEDA_CLUSTER_OBJECT_NAMESPACE": "keda",
            "WATCH_NAMESPACE": "",
            # The C resolver may give only the first address that /etc/hosts has for a name.
            "GODEBUG": "netdns=go",
        }
        shared: dict[str, object] = {"cert-dir": self.server.cert.parent, "kube-api-qps": 100, "kube-api-burst": 200}
        operator = {"metrics-bind-address": "127.0.0.1:8180", "health-probe-bind-address": "127.0.0.1:8181"}
        self.start(keda / "keda-operator", shared | operator, env)
        adapter = {
            **self._serving(ADAPTER_PORT),
            "port": 8182,
            "metrics-service-address": "localhost:9666",
            "lister-kubeconfig": kubeconfig,
            "authentication-kubeconfig": kubeconfig,
            "authorization-kubeconfig": kubeconfig,
        }
        self.start(keda / "keda-adapter", shared | adapter, env)
        registration = {
            "group": METRICS_GROUP,
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "caBundle": encoded(self.server.ca),
            "service": {"name": "keda-adapter", "namespace": "keda", "port": ADAPTER_PORT},
        }
        self.api.apply(
            "keda",
            manifest("v1", "Service", "keda-adapter", spec={"type": "ExternalName", "externalName": "localhost"}),
            manifest("apiregistration.k8s.io/v1", "APIService", f"v1beta1.{METRICS_GROUP}", spec=registration),
        )
        self._wait_for(f"/apis/{METRICS_GROUP}/v1beta1")
        # Last, so that its first discovery finds KEDA's resources.
        controllers = {"controllers": "*" if self._node else CONTROLLERS, "root-ca-file": self.server.ca}
        self.start("kube-controller-manager", self.alone() | controllers | HPA_FLAGS)
        self._wait_for("/api/v1/namespaces/keda/serviceaccounts/default")
