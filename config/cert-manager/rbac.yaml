# Generated from the chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: usher
  name: usher-cert-manager
  namespace: usher-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - usher-webhook-issued
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - cert-manager.io
  resources:
  - certificaterequests
  verbs:
  - list
- apiGroups:
  - cert-manager.io
  resourceNames:
  - usher-webhook
  - usher-webhook-ca
  resources:
  - certificates
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - cert-manager.io
  resourceNames:
  - usher-selfsigned
  - usher-webhook-ca
  resources:
  - issuers
  verbs:
  - create
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-cert-manager
  namespace: "usher-system"
  labels:
    app.kubernetes.io/name: usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-cert-manager}
subjects:
- {kind: ServiceAccount, name: usher-controllers, namespace: "usher-system"}
