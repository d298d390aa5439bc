# Refused for three reasons at once: two rules of ../samples/policy.yaml, and one of Usher's own.
apiVersion: v1
kind: PodTemplate
metadata:
  name: sweeper
  namespace: team-a
template:
  spec: # 1. No nodeSelector names a GPU model.
    containers:
    - name: sweep
      image: example.com/sweep:1.0
      resources:
        limits: {nvidia.com/gpu: "8"}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata:
  name: sweep
  namespace: team-a
spec:
  provisioningClassName: reserve.usher.dev
  parameters:
    ValidUntilSeconds: 1h # 2. Not a number of seconds.
  podSets:
  - podTemplateRef: {name: sweeper}
    count: 16 # 3. That is 128 GPUs.
