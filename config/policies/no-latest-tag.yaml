# Requires a digest, or a tag other than latest, in containers of every type and in image volumes. An image with no tag is latest.
#
# It needs no edit. It tests the text, and does not call image(), so that the API server can screen it.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: no-latest-tag
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}

  variables:
  - name: advice
    expression: "', which is whatever was pushed last; name a version or a digest'"

  # A colon before the last slash is that of a registry's port.
  validations:
  - name: containers
    forEach: ["spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    fieldPath: image
    expression: |-
      !has(item.image) ||
      item.image.contains('@') || item.image.matches(':[^/]+$') && !item.image.endsWith(':latest')
    messageExpression: |-
      'container ' + item.name + ' runs ' + item.image + variables.advice

  - name: volumes
    forEach: ["spec.volumes[*]"]
    fieldPath: image.reference
    expression: |-
      !has(item.image) || !has(item.image.reference) ||
      item.image.reference.contains('@') || item.image.reference.matches(':[^/]+$') && !item.image.reference.endsWith(':latest')
    messageExpression: |-
      'volume ' + item.name + ' mounts ' + item.image.reference + variables.advice
