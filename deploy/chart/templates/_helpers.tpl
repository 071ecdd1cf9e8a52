{{- define "jobweir.name" -}}
{{- $fromRelease := ternary .Release.Name (printf "%s-jobweir" .Release.Name) (contains "jobweir" .Release.Name) -}}
{{- .Values.fullnameOverride | default $fromRelease | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "jobweir.selector" -}}
app.kubernetes.io/name: jobweir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "jobweir.metadata" -}}
name: {{ include "jobweir.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "jobweir.selector" . | nindent 2 }}
{{- end -}}

{{/* The ConfigMap for the saved state, or nothing. An upgrade with --reuse-values has no such value, and gets it. */}}
{{- define "jobweir.state" -}}
{{- if dig "state" "enabled" true .Values.AsMap }}{{ include "jobweir.name" . }}-state{{ end }}
{{- end -}}

{{/* The rules, beyond its own namespace, of every feature that is on. */}}
{{- define "jobweir.rules" -}}
{{- if dig "fleet" true .Values.rbac }}
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, list]
{{- end }}
{{- if .Values.rbac.readyWorkers }}
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments/scale, statefulsets/scale]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- end }}
{{- if .Values.rbac.markBusyPods }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
{{- end }}
{{- end -}}
