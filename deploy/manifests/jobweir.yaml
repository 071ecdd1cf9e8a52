# Made from deploy/chart by `scripts/check-deploy --write`. Change it with patches in an overlay.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobweir
  namespace: "keda"
  labels:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobweir-keda
  labels:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
rules:
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobweir-keda
  labels:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobweir-keda
subjects:
  - kind: ServiceAccount
    name: jobweir
    namespace: "keda"
---
# It has no `data` here, so Helm, Argo CD and Flux leave alone what jobweir writes into it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobweir-state
  namespace: "keda"
  labels:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobweir-state
  namespace: "keda"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [jobweir-state]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobweir-state
  namespace: "keda"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobweir-state
subjects:
  - kind: ServiceAccount
    name: jobweir
    namespace: "keda"
---
apiVersion: v1
kind: Service
metadata:
  name: jobweir
  namespace: "keda"
  labels:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
spec:
  # Behind one cluster IP, KEDA's single connection would reach one replica only.
  clusterIP: None
  selector:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
  ports:
    - name: grpc
      port: 9090
      targetPort: grpc
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobweir
  namespace: "keda"
  labels:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
spec:
  replicas: 2
  # One pod at a time, and slowly, so that KEDA learns a new address before it loses the last old one.
  minReadySeconds: 35
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: jobweir
      app.kubernetes.io/instance: "jobweir"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jobweir
        app.kubernetes.io/instance: "jobweir"
    spec:
      serviceAccountName: jobweir
      automountServiceAccountToken: true
      # Service links would put JOBWEIR_* variables of their own beside the settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: jobweir
              app.kubernetes.io/instance: "jobweir"
      containers:
        - name: jobweir
          image: "jobweir:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - name: JOBWEIR_CONFIG
              value: /etc/jobweir/config/config.yaml
            # Keep it equal to `replicas`: the replicas divide admission's room by it.
            - name: JOBWEIR_REPLICAS
              value: "2"
            - name: JOBWEIR_LOG_LEVEL
              value: "info"
            - name: JOBWEIR_LOG_FORMAT
              value: "json"
            - name: JOBWEIR_SHUTDOWN_SECONDS
              value: "10"
            - name: JOBWEIR_STATE
              value: configmap:jobweir-state
          envFrom:
            - secretRef:
                name: jobweir
          ports:
            - name: grpc
              containerPort: 9090
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 3
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep:
                seconds: 35
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 25m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          # Whole folders, since the kubelet does not update a file mounted by subPath.
          volumeMounts:
            - name: config
              mountPath: /etc/jobweir/config
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: jobweir
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobweir
  namespace: "keda"
  labels:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: jobweir
      app.kubernetes.io/instance: "jobweir"
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobweir
  namespace: "keda"
  labels:
    app.kubernetes.io/name: jobweir
    app.kubernetes.io/instance: "jobweir"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: jobweir
      app.kubernetes.io/instance: "jobweir"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9090
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: keda
          podSelector:
            matchLabels:
              app: keda-operator
