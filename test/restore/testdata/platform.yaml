apiVersion: v1
kind: Namespace
metadata: {name: team, labels: {team: a}}
---
apiVersion: v1
kind: Namespace
metadata: {name: rival}
---
apiVersion: usher.dev/v1alpha1
kind: ProxyProvider
metadata: {name: local}
spec: {type: Local, default: true}
---
apiVersion: usher.dev/v1alpha1
kind: MemberCluster
metadata: {name: east}
spec: {kubeconfigSecretRef: {name: east}, namespaceSelector: {}}
---
# On the member, both tenants may write in the same namespace.
apiVersion: v1
kind: Namespace
metadata: {name: remote}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: works, namespace: remote}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "usher:team"}
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "usher:rival"}
---
apiVersion: usher.dev/v1alpha1
kind: Budget
metadata: {name: team}
spec:
  namespaceSelector: {matchLabels: {team: a}}
  limits: {usher.dev/proxies: 3, nvidia.com/gpu: 16}
