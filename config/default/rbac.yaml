# Generated from the chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-controllers
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - namespaces
  - nodes
  - pods
  - podtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - limitranges
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - usher
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - usher-exemptions
  resources:
  - validatingwebhookconfigurations
  verbs:
  - get
  - update
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests/status
  verbs:
  - update
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - pytorchjobs
  verbs:
  - get
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - get
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  verbs:
  - get
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - resourceclaims
  - resourceclaimtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - clustertrainingruntimes
  - trainingruntimes
  - trainjobs
  verbs:
  - get
- apiGroups:
  - usher.dev
  resources:
  - budgets
  - gpuclasses
  - policies
  - policyexceptions
  - proxies
  - workloadkinds
  - works
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - usher.dev
  resources:
  - budgets/status
  verbs:
  - patch
  - update
- apiGroups:
  - usher.dev
  resources:
  - clusterusagerecords
  - usagerecords
  verbs:
  - create
  - delete
  - get
  - list
  - update
- apiGroups:
  - usher.dev
  resources:
  - policies/status
  - workloadkinds/status
  verbs:
  - patch
- apiGroups:
  - usher.dev
  resources:
  - proxyproviders
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-gpu-classes
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - nodes
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - update
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - devicetaintrules
  - resourceclaims
  - resourceslices
  verbs:
  - list
  - watch
- apiGroups:
  - usher.dev
  resources:
  - gpuclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - usher.dev
  resources:
  - gpuclasses/status
  verbs:
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-licenses
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - delete
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-member-clusters
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  verbs:
  - list
  - watch
- apiGroups:
  - usher.dev
  resources:
  - gpuclasses
  verbs:
  - list
  - watch
- apiGroups:
  - usher.dev
  resources:
  - memberclusters
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - usher.dev
  resources:
  - memberclusters/status
  - works/status
  verbs:
  - update
- apiGroups:
  - usher.dev
  resources:
  - works
  verbs:
  - delete
  - get
  - list
  - patch
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-proxies
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - ""
  resourceNames:
  - kubernetes
  resources:
  - services
  verbs:
  - get
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - networking.k8s.io
  resources:
  - servicecidrs
  verbs:
  - list
- apiGroups:
  - usher.dev
  resources:
  - proxies
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - usher.dev
  resources:
  - proxies/status
  - proxypools/status
  - proxyproviders/status
  verbs:
  - update
- apiGroups:
  - usher.dev
  resources:
  - proxypools
  - proxyproviders
  verbs:
  - get
  - list
  - patch
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-reports
rules:
- apiGroups:
  - openreports.io
  resources:
  - clusterreports
  - reports
  verbs:
  - create
  - list
- apiGroups:
  - openreports.io
  resourceNames:
  - usher
  resources:
  - clusterreports
  - reports
  verbs:
  - delete
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-reservations
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - persistentvolumeclaims
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - podtemplates
  verbs:
  - create
  - delete
  - get
- apiGroups:
  - ""
  resources:
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - replicasets
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  verbs:
  - create
  - delete
  - get
  - list
  - watch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests/status
  verbs:
  - update
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - pytorchjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayclusters
  - rayjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-webhooks
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - limitranges
  - namespaces
  - pods
  - podtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - replicationcontrollers
  - serviceaccounts
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - resourcequotas
  verbs:
  - list
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - usher
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - pytorchjobs
  verbs:
  - get
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - clusterqueues
  - localqueues
  verbs:
  - get
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - provisioningrequestconfigs
  verbs:
  - list
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayclusters
  - rayjobs
  verbs:
  - get
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - resourceclaims
  - resourceclaimtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - clustertrainingruntimes
  - trainingruntimes
  - trainjobs
  verbs:
  - get
- apiGroups:
  - usher.dev
  resources:
  - budgets
  - gpuclasses
  - memberclusters
  - policies
  - policyexceptions
  - workloadkinds
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - usher.dev
  resources:
  - budgets/status
  verbs:
  - update
- apiGroups:
  - usher.dev
  resources:
  - policies/status
  verbs:
  - patch
- apiGroups:
  - usher.dev
  resources:
  - proxies
  - works
  verbs:
  - list
  - watch
- apiGroups:
  - usher.dev
  resources:
  - proxypools
  verbs:
  - get
  - list
- apiGroups:
  - usher.dev
  resources:
  - proxyproviders
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-controllers
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-controllers}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-gpu-classes
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-gpu-classes}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-licenses
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-licenses}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-member-clusters
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-member-clusters}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-proxies
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-proxies}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-reports
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-reports}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-reservations
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-reservations}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-webhooks
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-webhooks}
subjects:
- {kind: ServiceAccount, name: usher-webhooks, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-audit
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-proxies
  namespace: usher-proxies
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
  - get
  - list
  - patch
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - create
  - delete
  - get
  - update
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - create
  - delete
  - get
  - list
  - update
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - delete
  - get
  - list
  - update
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - create
  - delete
  - get
  - update
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - rolebindings
  - roles
  verbs:
  - create
  - delete
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-reservations
  namespace: usher-reservations
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - get
  - list
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-controllers
  namespace: usher-system
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - usher-webhook-tls
  resources:
  - secrets
  verbs:
  - get
  - list
  - update
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - usher-controllers
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - usher-webhooks
  resources:
  - leases
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-gpu-classes
  namespace: usher-system
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-member-clusters
  namespace: usher-system
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-proxies
  namespace: usher-system
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-webhooks
  namespace: usher-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - usher-webhook-tls
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - usher-webhooks
  resources:
  - leases
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-proxies
  namespace: "usher-proxies"
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-proxies}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-reservations
  namespace: "usher-reservations"
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-reservations}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-controllers
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-controllers}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-gpu-classes
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-gpu-classes}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-member-clusters
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-member-clusters}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-proxies
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-proxies}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-webhooks
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-webhooks}
subjects:
- {kind: ServiceAccount, name: usher-webhooks, namespace: "usher-system"}
