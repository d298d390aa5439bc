# Refused: the field is podSets. Usher checks expressions against the schema of the kind they match.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: few-pod-sets
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [autoscaling.x-k8s.io]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [provisioningrequests]
  validations:
  - expression: size(object.spec.podSet) <= 4
    message: has more than 4 pod sets; split the request
