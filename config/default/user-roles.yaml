# Generated from the chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-viewer
  labels:
    app.kubernetes.io/name: usher
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
# Works are left out, as Secrets are: they can carry them.
- apiGroups: [usher.dev]
  resources: [budgets, gpuclasses, memberclusters, policies, policyexceptions, proxies, proxypools, proxyproviders, usagerecords, workloadkinds]
  verbs: [get, list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [provisioningrequests]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [get, list, watch]
- apiGroups: [openreports.io]
  resources: [reports]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-tenant
  labels:
    app.kubernetes.io/name: usher
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [usher.dev]
  resources: [proxies, proxypools, works]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [usher.dev]
  resources: [proxypools/scale]
  verbs: [get, update, patch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [provisioningrequests]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# The cluster-scoped kinds alone, which a binding in a namespace cannot give.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-rules-reader
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [usher.dev]
  resources: [budgets, gpuclasses, memberclusters, policies, policyexceptions, proxyproviders, workloadkinds]
  verbs: [get, list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [clustertrainingruntimes]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings, validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [list]
# It names the exempt namespaces. The one named usher has the secret by which the webhooks know their caller.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [usher-exemptions]
  verbs: [get]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses]
  verbs: [get, list]
---
# A ClusterUsageRecord names the workloads of every tenant, so no aggregated role has it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-usage-reader
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [usher.dev]
  resources: [budgets, clusterusagerecords, gpuclasses, usagerecords]
  verbs: [get, list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses]
  verbs: [get, list]
---
# The ClusterReport names objects of every tenant, so no aggregated role has it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-reports-reader
  labels:
    app.kubernetes.io/name: usher
rules:
- apiGroups: [openreports.io]
  resources: [clusterreports, reports]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-metrics-reader
  labels:
    app.kubernetes.io/name: usher
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
