# Caps what one ProvisioningRequest may ask for, over all its pods. A MIG slice or a shared GPU counts as one GPU.
# The devices of a DRA claim count under their DeviceClass's extendedResourceName, and as
# deviceclass.resource.kubernetes.io/<class>. Add the second to gpuResources only for a class that lacks the first, or
# its devices count twice.
#
# Edit maxGPUs, maxPods, maxCPUs and maxMemoryGi.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: request-size
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [autoscaling.x-k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [provisioningrequests]}

  variables:
  - {name: maxGPUs, expression: "64"}
  - {name: maxPods, expression: "256"}
  - {name: maxCPUs, expression: "2048"}
  - {name: maxMemoryGi, expression: "16384"}
  - name: gpuResources # the starts of resource names
    expression: "['nvidia.com/gpu', 'nvidia.com/mig-', 'amd.com/gpu']"

  # Floats, because a total may be fractional or too large for an integer.
  - name: gpus
    expression: >-
      demand.resources.filter(r, variables.gpuResources.exists(start, r.startsWith(start)))
      .map(r, demand.resources[r].asApproximateFloat()).sum()
  - name: pods
    expression: demand.resources[?'pods'].orValue(quantity('0')).asApproximateFloat()
  - name: cpus
    expression: demand.resources[?'cpu'].orValue(quantity('0')).asApproximateFloat()
  - name: memoryGi
    expression: demand.resources[?'memory'].orValue(quantity('0')).asApproximateFloat() / 1073741824.0

  validations:
  - name: gpus
    fieldPath: spec.podSets
    expression: variables.gpus <= variables.maxGPUs
    messageExpression: >-
      'asks for %s GPUs; one request may ask for %s, so lower the counts or the GPUs of each pod'
      .format([variables.gpus, variables.maxGPUs])
  - name: pods
    fieldPath: spec.podSets
    expression: variables.pods <= variables.maxPods
    messageExpression: >-
      'asks for %s pods; one request may ask for %s, so lower the counts'
      .format([variables.pods, variables.maxPods])
  - name: cpu
    fieldPath: spec.podSets
    expression: variables.cpus <= variables.maxCPUs
    messageExpression: >-
      'asks for %s CPUs; one request may ask for %s, so lower the counts or the CPUs of each pod'
      .format([variables.cpus, variables.maxCPUs])
  - name: memory
    fieldPath: spec.podSets
    expression: variables.memoryGi <= variables.maxMemoryGi
    messageExpression: >-
      'asks for %.1fGi of memory; one request may ask for %sGi, so lower the counts or the memory of each pod'
      .format([variables.memoryGi, variables.maxMemoryGi])
