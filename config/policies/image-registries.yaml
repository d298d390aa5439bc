# Allows only images from the listed registries, in containers of every type and in image volumes. An image that names
# no registry counts as one from docker.io, and nginx as docker.io/library/nginx.
#
# Edit registries. Each is a host, or a host and a path such as docker.io/library, with no slash at the end.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: image-registries
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}

  variables:
  - {name: registries, expression: "['registry.example.com']"}

  - name: advice
    expression: "'; use an image from ' + variables.registries.join(' or ')"

  # The slash keeps registry.example.com from allowing registry.example.com.other.test. The brackets spell out a name on Docker Hub.
  validations:
  - name: containers
    forEach: ["spec.containers[*]", "spec.initContainers[*]", "spec.ephemeralContainers[*]"]
    fieldPath: image
    expression: |-
      !has(item.image) ||
      variables.registries.exists(registry, item.image.startsWith(registry + '/') || (
        item.image.matches('^((index[.])?docker[.]io/)?[^/]+$') ? 'docker.io/library/' :
        item.image.startsWith('index.docker.io/') ? 'docker.io/' + item.image.split('/')[1] + '/' :
        item.image.matches('^([^/]*[.:A-Z][^/]*|localhost)/') ? '' : 'docker.io/' + item.image
      ).startsWith(registry + '/'))
    messageExpression: |-
      'container ' + item.name + ' runs ' + item.image + variables.advice

  - name: volumes
    forEach: ["spec.volumes[*]"]
    fieldPath: image.reference
    expression: |-
      !has(item.image) || !has(item.image.reference) ||
      variables.registries.exists(registry, item.image.reference.startsWith(registry + '/') || (
        item.image.reference.matches('^((index[.])?docker[.]io/)?[^/]+$') ? 'docker.io/library/' :
        item.image.reference.startsWith('index.docker.io/') ? 'docker.io/' + item.image.reference.split('/')[1] + '/' :
        item.image.reference.matches('^([^/]*[.:A-Z][^/]*|localhost)/') ? '' : 'docker.io/' + item.image.reference
      ).startsWith(registry + '/'))
    messageExpression: |-
      'volume ' + item.name + ' mounts ' + item.image.reference + variables.advice
