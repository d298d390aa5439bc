{{- /* Not under crds/, where Helm 3 would never upgrade ours and Helm 4 would overwrite a cluster's own. */}}
{{- $pattern := "generated/usher.dev_*.yaml" }}
{{- $served := .Capabilities.APIVersions }}
{{- $absent := not (or ($served.Has "autoscaling.x-k8s.io/v1/ProvisioningRequest") ($served.Has "autoscaling.x-k8s.io/v1beta1/ProvisioningRequest")) }}
{{- if or (eq .Values.provisioningRequestCRD "Always") (and (eq .Values.provisioningRequestCRD "IfAbsent") $absent) }}
{{- $pattern = "generated/*_*.yaml" }}
{{- end }}
{{- range $path, $_ := .Files.Glob $pattern }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "usher.labels" . | fromYaml) }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
{{- end }}
