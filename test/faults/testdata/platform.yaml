---
{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: default}, data: {most: "8"}}
---
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: parameters}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {team: a}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  paramKind: {apiVersion: v1, kind: ConfigMap}
  paramRef: {name: limits, namespace: default, parameterNotFoundAction: Deny}
  failurePolicy: Ignore
  validations:
  - expression: demand.resources['nvidia.com/gpu'].asInteger() <= int(params.data.most)
  - expression: object.metadata.labels.absent == 'fails'
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}
---
apiVersion: usher.dev/v1alpha1
kind: GPUClass
metadata: {name: h100}
spec:
  resourceName: nvidia.com/gpu
  license: {secretName: grid, namespaceSelector: {matchLabels: {team: a}}}
---
apiVersion: usher.dev/v1alpha1
kind: MemberCluster
metadata: {name: itself}
spec: {kubeconfigSecretRef: {name: member}, namespaceSelector: {}}
---
{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: pods}, spec: {type: Kubernetes, default: true}}
