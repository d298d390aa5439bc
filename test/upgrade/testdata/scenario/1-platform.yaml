apiVersion: v1
kind: Namespace
metadata: {name: team, labels: {team: a}}
---
# This is older than the policy that it breaks, so the audit finds it.
apiVersion: v1
kind: ConfigMap
metadata: {name: unowned, namespace: team}
data: {size: small}
---
apiVersion: usher.dev/v1alpha1
kind: PolicyException
metadata: {name: legacy}
spec: {policy: settings, rules: [owner], names: [legacy-*], reason: Its owner is being found., expiresAt: "2200-01-01T00:00:00Z"}
---
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: settings}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {team: a}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  validations:
  - {name: owner, expression: "object.metadata.?labels.owner.hasValue()", message: needs an owner, fieldPath: metadata.labels}
  - {name: size, expression: "object.data.size != 'huge'", message: is too large, fieldPath: data.size}
---
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: requests}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {team: a}}
    resourceRules: [{apiGroups: [autoscaling.x-k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [provisioningrequests]}]
  defaults:
  - {path: spec.parameters.BookingSeconds, value: "3600"}
  - {path: metadata.labels.team, expression: namespaceObject.metadata.labels.team}
---
apiVersion: usher.dev/v1alpha1
kind: Budget
metadata: {name: team}
spec:
  namespaceSelector: {matchLabels: {team: a}}
  limits: {nvidia.com/gpu: 64, cpu: 100, pods: 100, usher.dev/proxies: 2}
---
apiVersion: v1
kind: Secret
metadata: {name: license, namespace: usher-system}
stringData: {client_configuration_token.tok: throwaway-token}
---
apiVersion: usher.dev/v1alpha1
kind: GPUClass
metadata: {name: h100}
spec:
  resourceName: nvidia.com/gpu
  nodeSelector: {model: h100}
  maxCount: 8
  license: {secretName: license, featureType: 4, namespaceSelector: {matchLabels: {team: a}}}
---
apiVersion: usher.dev/v1alpha1
kind: ProxyProvider
metadata: {name: local}
spec: {type: Local, default: true}
---
apiVersion: usher.dev/v1alpha1
kind: MemberCluster
metadata: {name: east}
spec: {kubeconfigSecretRef: {name: east}, namespaceSelector: {matchLabels: {team: a}}}
