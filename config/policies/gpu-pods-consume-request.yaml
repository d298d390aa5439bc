# Requires a pod that asks for GPUs to name the ProvisioningRequest that it consumes. It caps nothing: it does not look
# the request up, compare the pods with its size, or see GPUs from DRA claims. A Budget needs no such policy, because it
# charges every pod, whether or not that names a request.
#
# Edit gpuResources.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: gpu-pods-consume-request
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}

  # A request's own PodTemplate names no request, and Kueue annotates a Job's template only when it admits the Job.
  podTemplates: Ignore

  variables:
  - name: gpuResources # the starts of resource names
    expression: "['nvidia.com/gpu', 'nvidia.com/mig-', 'amd.com/gpu']"

  - name: gpuContainers # Ephemeral containers cannot have resources.
    expression: |-
      (object.spec.containers + object.spec.?initContainers.orValue([])).filter(c,
        [c.?resources.?limits.orValue({}), c.?resources.?requests.orValue({})].exists(amounts, amounts.exists(r,
          variables.gpuResources.exists(start, r.startsWith(start)) &&
          quantity(string(amounts[r])).isGreaterThan(quantity('0')))))
  - name: consumes
    expression: >-
      ['autoscaling.x-k8s.io/consume-provisioning-request', 'cluster-autoscaler.kubernetes.io/consume-provisioning-request',
      'usher.dev/consume-provisioning-request'].exists(key, object.metadata.?annotations[?key].orValue('') != '')
  # Kueue annotates a plain pod in the update that removes this gate, and that update is judged.
  - name: queued
    expression: object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue.x-k8s.io/admission')

  validations:
  - name: consume
    fieldPath: spec
    expression: variables.consumes || variables.queued || size(variables.gpuContainers) == 0
    messageExpression: >-
      variables.gpuContainers.map(c, 'container ' + c.name).join(', ') + ' may have GPUs only from a ProvisioningRequest; ' +
      'name one in the annotation autoscaling.x-k8s.io/consume-provisioning-request of the pod, not of its workload'
