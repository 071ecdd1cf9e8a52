# A published chart names its own image. From a checkout, name the one that you have pushed.
image:
  repository: jobweir
  tag: ""  # The chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Names every object, and so the address in triggers. Made from the release's name if empty.
fullnameOverride: ""

replicaCount: 2

# KEDA looks up a headless Service at most every 30 s, and DNS may cache the answer as long.
# A faster roll can leave it with the addresses of dead pods only.
minReadySeconds: 35
# For the same reason, a pod that is told to stop keeps answering for this long, since a node's drain does not wait for
# minReadySeconds. It needs Kubernetes 1.30.
drainSeconds: 35

# A Secret that holds the connection string of the connection `default`.
connection:
  secretName: ""
  secretKey: url
  # What triggers may read on it: tables beside `jobs`, and patterns over plain Redis keys.
  allowTables: []
  allowKeyPatterns: false

# The config file. It lands in a ConfigMap, so give passwords through urlFromEnv or urlFile.
# Running pods follow a change.
config: {}

# As in a container's spec.
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []

tls:
  # A Secret with tls.crt and tls.key.
  secretName: ""
  # Admit only clients whose certificate the Secret's ca.crt signed.
  requireClientCert: false

# A Secret with the token that every HTTP route but the probes then needs.
httpToken:
  secretName: ""
  secretKey: token

# For the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

rbac:
  # Watch the HPAs, so that a wait target knows each fleet, and write Events that say why jobs are late.
  fleet: true
  # For `readyWorkersFrom: kubernetes`, and for admission with a `podSelector`.
  readyWorkers: false
  # For `markBusyPods`. It lets jobweir patch pods, so set `namespaces` too.
  markBusyPods: false
  # Grant them in these namespaces only; in all if empty.
  namespaces: []

# Keeps estimates, recurring bursts and daily totals across restarts, in a ConfigMap that jobweir alone writes.
state:
  enabled: true

serviceAccount:
  annotations: {}

# For connections with `auth: workloadIdentity`; see docs/stores.md.
azure:
  workloadIdentity:
    clientId: ""
    # Empty for the cluster's own.
    tenantId: ""

networkPolicy:
  enabled: true
  # Who may reach each port, as NetworkPolicy peers; nobody if empty. The kubelet's probes always pass.
  grpcFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: keda
      podSelector:
        matchLabels:
          app: keda-operator
  httpFrom: []
  # Also admit the operator of AKS's KEDA add-on, in kube-system, to the gRPC port.
  aksKedaAddon: false

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

log:
  level: info
  format: json

shutdownSeconds: 10

resources:
  requests:
    cpu: 25m
    memory: 32Mi
  limits:
    # The default --max-* flags fit this. Raise it with them.
    memory: 256Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Replicas prefer separate nodes if empty.
topologySpreadConstraints: []
