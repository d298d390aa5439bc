# Requires labels, with values that are not empty, on pods, and so in the pod template of every workload.
#
# Edit labels.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: pod-labels
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}

  variables:
  - {name: labels, expression: "['app.kubernetes.io/name']"}

  - name: missing
    expression: variables.labels.filter(key, object.metadata.?labels[?key].orValue('') == '')

  validations:
  - name: labels
    fieldPath: metadata.labels
    expression: size(variables.missing) == 0
    messageExpression: "'has no value for ' + variables.missing.join(', ') + '; set each label on the pod, or in its template'"
