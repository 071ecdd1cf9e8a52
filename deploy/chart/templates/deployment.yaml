{{- if and .Values.tls.requireClientCert (not .Values.tls.secretName) }}
{{- fail "tls.requireClientCert needs tls.secretName: name a Secret with tls.crt, tls.key and ca.crt" }}
{{- end }}
{{- if and .Values.connection.secretName (dig "connections" "default" "" .Values.config) }}
{{- fail "connection.secretName and config.connections.default both define the connection `default`: remove one" }}
{{- end }}
{{- $drain := ternary (dig "drainSeconds" 35 .Values.AsMap) 0 (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) | int -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "jobweir.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  # One pod at a time, and slowly, so that KEDA learns a new address before it loses the last old one.
  minReadySeconds: {{ .Values.minReadySeconds }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "jobweir.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "jobweir.selector" . | nindent 8 }}
        {{- if .Values.azure.workloadIdentity.clientId }}
        azure.workload.identity/use: "true"
        {{- end }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "jobweir.name" . }}
      automountServiceAccountToken: {{ not (empty (print (include "jobweir.rules" .) (include "jobweir.state" .))) }}
      # Service links would put JOBWEIR_* variables of their own beside the settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $drain .Values.shutdownSeconds 15 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "jobweir.selector" . | nindent 14 }}
        {{- end }}
      containers:
        - name: jobweir
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - name: JOBWEIR_CONFIG
              value: /etc/jobweir/config/config.yaml
            # Keep it equal to `replicas`: the replicas divide admission's room by it.
            - name: JOBWEIR_REPLICAS
              value: {{ .Values.replicaCount | quote }}
            - name: JOBWEIR_LOG_LEVEL
              value: {{ .Values.log.level | quote }}
            - name: JOBWEIR_LOG_FORMAT
              value: {{ .Values.log.format | quote }}
            - name: JOBWEIR_SHUTDOWN_SECONDS
              value: {{ .Values.shutdownSeconds | quote }}
            {{- with include "jobweir.state" . }}
            - name: JOBWEIR_STATE
              value: configmap:{{ . }}
            {{- end }}
            {{- if not (dig "fleet" true .Values.rbac) }}
            - name: JOBWEIR_WATCH_FLEET
              value: "false"
            {{- end }}
            {{- with .Values.connection.secretName }}
            - name: JOBWEIR_CONNECTION
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: {{ $.Values.connection.secretKey | quote }}
            {{- end }}
            {{- with .Values.connection.allowTables }}
            - name: JOBWEIR_ALLOW_TABLES
              value: {{ join "," . | quote }}
            {{- end }}
            {{- if .Values.connection.allowKeyPatterns }}
            - name: JOBWEIR_ALLOW_KEY_PATTERNS
              value: "true"
            {{- end }}
            {{- if .Values.tls.secretName }}
            - name: JOBWEIR_TLS_CERT
              value: /etc/jobweir/tls/tls.crt
            - name: JOBWEIR_TLS_KEY
              value: /etc/jobweir/tls/tls.key
            {{- end }}
            {{- if .Values.tls.requireClientCert }}
            - name: JOBWEIR_TLS_CLIENT_CA
              value: /etc/jobweir/tls/ca.crt
            {{- end }}
            {{- if .Values.httpToken.secretName }}
            - name: JOBWEIR_HTTP_TOKEN_FILE
              value: {{ printf "/etc/jobweir/token/%s" .Values.httpToken.secretKey | quote }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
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
          {{- with $drain }}
          lifecycle:
            preStop:
              sleep:
                seconds: {{ . }}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          # Whole folders, since the kubelet does not update a file mounted by subPath.
          volumeMounts:
            - name: config
              mountPath: /etc/jobweir/config
              readOnly: true
            {{- if .Values.tls.secretName }}
            - name: tls
              mountPath: /etc/jobweir/tls
              readOnly: true
            {{- end }}
            {{- if .Values.httpToken.secretName }}
            - name: token
              mountPath: /etc/jobweir/token
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "jobweir.name" . }}
        {{- range $volume, $secret := dict "tls" .Values.tls.secretName "token" .Values.httpToken.secretName }}
        {{- with $secret }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
