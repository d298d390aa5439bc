# Requires a pod that asks for GPUs, as a resource or by a DRA claim, to name the ProvisioningRequest that it consumes. It
# caps nothing: it does not look the request up, or compare the pods with its size. A Budget needs no such policy, because
# it charges every pod, whether or not that names a request.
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
    expression: >-
      ['nvidia.com/gpu', 'nvidia.com/mig-', 'amd.com/gpu', 'deviceclass.resource.kubernetes.io/gpu.nvidia.com',
      'deviceclass.resource.kubernetes.io/mig.nvidia.com', 'deviceclass.resource.kubernetes.io/gpu.amd.com']

  - name: gpuContainers # Ephemeral containers cannot have resources.
    expression: |-
      (object.spec.containers + object.spec.?initContainers.orValue([])).filter(c,
        [c.?resources.?limits.orValue({}), c.?resources.?requests.orValue({})].exists(amounts, amounts.exists(r,
          variables.gpuResources.exists(start, r.startsWith(start)) &&
          quantity(string(amounts[r])).isGreaterThan(quantity('0')))))
  # Only demand knows what DRA gives a pod. It comes last, so that the API server can screen every other pod.
  - name: usesDRA
    expression: |-
      has(object.spec.resourceClaims) || (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        c.?resources.?limits.orValue({}).exists(r, r.startsWith('deviceclass.resource.kubernetes.io/')))
  - name: demandsGPUs
    expression: |-
      demand.resources.exists(r,
        variables.gpuResources.exists(start, r.startsWith(start)) && demand.resources[r].isGreaterThan(quantity('0')))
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
    expression: >-
      variables.consumes || variables.queued ||
      size(variables.gpuContainers) == 0 && (!variables.usesDRA || !variables.demandsGPUs)
    messageExpression: >-
      (size(variables.gpuContainers) == 0 ? 'the pod' : variables.gpuContainers.map(c, 'container ' + c.name).join(', ')) +
      ' may have GPUs only from a ProvisioningRequest; ' +
      'name one in the annotation autoscaling.x-k8s.io/consume-provisioning-request of the pod, not of its workload'
