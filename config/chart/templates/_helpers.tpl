{{- define "usher.labels" -}}
app.kubernetes.io/name: usher
{{- end }}

{{/* The labels that select the pods of a part: webhooks or controllers. */}}
{{- define "usher.selector" -}}
app.kubernetes.io/name: usher
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "usher.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{/* The PriorityClass of a part, from its values. Values that are reused from an old release name none. */}}
{{- define "usher.priorityClass" -}}
{{ .priorityClassName | default "system-cluster-critical" }}
{{- end }}

{{/* The flags on which both parts must agree. */}}
{{- define "usher.sharedArgs" -}}
- --system-namespace={{ .Release.Namespace }}
- --reservation-namespace={{ .Values.reservations.namespace }}
- --proxy-namespace={{ .Values.proxies.namespace }}
- --gpu-classes={{ .Values.gpuClasses.enabled }}
- --member-clusters={{ .Values.memberClusters.enabled }}
- --proxies={{ .Values.proxies.enabled }}
- --reservations={{ .Values.reservations.enabled }}
- --audit-interval={{ ternary .Values.audit.interval "0" .Values.audit.enabled }}
- --audit-reports={{ dig "reports" true .Values.audit }}
- --log-level={{ .Values.logLevel }}
- --metrics-auth
{{- with .Values.exemptNamespaces }}
- --exempt-namespaces={{ join "," . }}
{{- end }}
{{- if .Values.certManager.enabled }}
- --cert-manager
- --exempt-namespaces={{ .Values.certManager.namespace }}
{{- with .Values.certManager.issuer }}
- {{ printf "--cert-manager-issuer=%s" . | quote }}
{{- end }}
{{- else if .Values.certManager.issuer }}
{{- fail "certManager.issuer is set but would be ignored; also set certManager.enabled=true" }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* Two thirds of a memory limit, so that Go collects harder well before the kernel kills. */}}
{{- define "usher.goMemoryLimit" -}}
{{- $mebibytes := mul (trimSuffix "Mi" . | trimSuffix "Gi") (ternary 1024 1 (hasSuffix "Gi" .)) -}}
{{ div (mul $mebibytes 2) 3 }}MiB
{{- end }}

{{/* Gives a role to an account. It takes root, kind, role, account, and optionally name and namespace. */}}
{{- define "usher.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | default .role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "usher.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .role }}}
subjects:
- {kind: ServiceAccount, name: {{ .account }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
