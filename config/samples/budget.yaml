# The namespaces of team A may hold 24 GPUs and 5 proxies between them.
apiVersion: usher.dev/v1alpha1
kind: Budget
metadata:
  name: team-a
spec:
  namespaceSelector:
    matchLabels: {team: a}
  limits:
    nvidia.com/gpu: 24
    usher.dev/proxies: 5
