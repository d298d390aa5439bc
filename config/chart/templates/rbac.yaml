{{- $wanted := dict
  "usher-cert-manager" .Values.certManager.enabled
  "usher-gpu-classes" .Values.gpuClasses.enabled
  "usher-licenses" (or .Values.gpuClasses.enabled .Values.gpuClasses.deleteLicenses)
  "usher-member-clusters" .Values.memberClusters.enabled
  "usher-proxies" .Values.proxies.enabled
  "usher-reports" (and .Values.audit.enabled (dig "reports" true .Values.audit))
  "usher-reservations" .Values.reservations.enabled }}
{{- $namespaces := dict
  "usher-system" .Release.Namespace
  "usher-proxies" .Values.proxies.namespace
  "usher-reservations" .Values.reservations.namespace }}

{{- range rest (.Files.Get "generated/roles.yaml" | splitList "---\n") }}
{{- $role := fromYaml . }}
{{- $name := $role.metadata.name }}
{{- if dig $name true $wanted }}
{{- $_ := set $role.metadata "labels" (include "usher.labels" . | fromYaml) }}
{{- with $role.metadata.namespace }}
{{- $_ := set $role.metadata "namespace" (get $namespaces .) }}
{{- end }}
{{- if and (eq $role.kind "ClusterRole") (has $name (list "usher-webhooks" "usher-controllers")) }}
{{- $_ := set $role "rules" (concat $role.rules ((get $.Values (trimPrefix "usher-" $name)).extraRules | default list)) }}
{{- end }}
{{- $account := ternary $name "usher-controllers" (eq $name "usher-webhooks") }}
---
{{ toYaml $role }}
---
{{ include "usher.binding" (dict "root" $ "kind" $role.kind "role" $name "namespace" $role.metadata.namespace "account" $account) }}
{{- end }}
{{- end }}

{{- if .Values.audit.enabled }}
---
{{ include "usher.binding" (dict "root" $ "kind" "ClusterRole" "name" "usher-audit" "role" "view" "account" "usher-controllers") }}
{{- end }}
