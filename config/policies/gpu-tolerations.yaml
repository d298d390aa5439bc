# Lets pods that ask for GPUs, as a resource or by a DRA claim, tolerate the NoSchedule taint of their vendor's nodes.
# PodTemplates get the same toleration, so that a ProvisioningRequest finds the nodes on which its pods will run.
#
# Edit taints.
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata:
  name: gpu-tolerations
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [podtemplates]}

  variables:
  - name: taints # from a taint's key to the starts of the resource names that need it
    expression: |-
      {
        'nvidia.com/gpu': ['nvidia.com/gpu', 'nvidia.com/mig-',
          'deviceclass.resource.kubernetes.io/gpu.nvidia.com', 'deviceclass.resource.kubernetes.io/mig.nvidia.com'],
        'amd.com/gpu': ['amd.com/gpu', 'deviceclass.resource.kubernetes.io/gpu.amd.com']
      }

  - name: spec
    expression: "has(object.template) ? object.template.spec : object.spec"
  - name: path
    expression: "has(object.template) ? '/template/spec/tolerations' : '/spec/tolerations'"
  - name: amounts
    expression: |-
      (variables.spec.?containers.orValue([]) + variables.spec.?initContainers.orValue([]))
        .map(c, [c.?resources.?limits.orValue({}), c.?resources.?requests.orValue({})]).flatten()
  # Only demand knows what DRA gives a pod.
  - name: usesDRA
    expression: |-
      has(variables.spec.resourceClaims) ||
      variables.amounts.exists(amounts, amounts.exists(r, r.startsWith('deviceclass.resource.kubernetes.io/')))
  # A toleration with no key covers every taint. One that the author wrote for this key is not widened.
  - name: missing
    expression: |-
      variables.taints.filter(key, !variables.spec.?tolerations.orValue([]).exists(t,
        t.?key.orValue(key) == key && t.?effect.orValue('NoSchedule') == 'NoSchedule'))
  # An update only gets back what it left out. Other policies would judge anew a spec that changed unasked.
  - name: candidates
    expression: |-
      variables.missing.sort().map(key, {'key': key, 'operator': 'Exists', 'effect': 'NoSchedule'}).filter(t,
        oldObject == null ||
        t in (has(oldObject.template) ? oldObject.template.spec : oldObject.spec).?tolerations.orValue([]))
  - name: added
    expression: |-
      variables.candidates.filter(t, variables.taints[t.key].exists(start,
        variables.amounts.exists(amounts, amounts.exists(r,
          r.startsWith(start) && quantity(string(amounts[r])).isGreaterThan(quantity('0')))) ||
        variables.usesDRA && demand.resources.exists(r,
          r.startsWith(start) && demand.resources[r].isGreaterThan(quantity('0')))))

  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |-
        size(variables.added) == 0 ? [] :
        [JSONPatch{op: 'add', path: variables.path, value: variables.spec.?tolerations.orValue([]) + variables.added}]
