apiVersion: v1
kind: PodTemplate
metadata: {name: trainer, namespace: team, labels: {usher.dev/gpu-class: h100}}
template:
  spec:
    containers: [{name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 8, cpu: 1500m}}}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: training, namespace: team}
spec: {provisioningClassName: reserve.usher.dev, podSets: [{podTemplateRef: {name: trainer}, count: 3}]}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: spare, namespace: team}
spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: trainer}, count: 1}]}
---
apiVersion: usher.dev/v1alpha1
kind: Proxy
metadata: {name: crawler, namespace: team}
spec: {port: 13128, allowedSources: [127.0.0.0/8]}
---
apiVersion: v1
kind: Secret
metadata: {name: vendor-login, namespace: team}
stringData: {username: team, password: throwaway-password}
---
apiVersion: usher.dev/v1alpha1
kind: Proxy
metadata: {name: vendor, namespace: team}
spec: {mode: External, endpoint: {host: proxy.example.com}, credentialsSecretRef: {name: vendor-login}}
---
apiVersion: usher.dev/v1alpha1
kind: Work
metadata: {name: remote, namespace: team}
spec:
  cluster: east
  manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {owner: ada}}, data: {size: small}}
  - apiVersion: v1
    kind: PodTemplate
    metadata: {name: remote}
    template: {spec: {containers: [{name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]}}
  - apiVersion: autoscaling.x-k8s.io/v1
    kind: ProvisioningRequest
    metadata: {name: remote}
    spec: {provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: remote}, count: 2}]}
