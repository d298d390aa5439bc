apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec: {extendedResourceName: nvidia.com/gpu}
---
apiVersion: v1
kind: Pod
metadata: {name: plain}
spec:
  containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: two}
spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com, count: 2}}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: claimant}
spec:
  resourceClaims: [{name: gpu, resourceClaimName: two}]
  containers: [{name: a, image: a}]
