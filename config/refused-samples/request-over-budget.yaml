# Within the policy's size, but ../samples/request.yaml already holds 16 of the team's 24 GPUs.
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata:
  name: tuning
  namespace: team-a
spec:
  provisioningClassName: reserve.usher.dev
  podSets:
  - podTemplateRef: {name: trainer}
    count: 2
