---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: gpuclasses.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: GPUClass
    listKind: GPUClassList
    plural: gpuclasses
    shortNames:
    - ushgpu
    singular: gpuclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.model
      name: Model
      type: string
    - jsonPath: .spec.resourceName
      name: Resource
      type: string
    - jsonPath: .status.total
      name: Total
      type: integer
    - jsonPath: .status.free
      name: Free
      type: integer
    - jsonPath: .status.maxFreePerNode
      name: Max Per Node
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GPUClass is a model of GPU and the nodes that have it. A Pod or PodTemplate with the label
          usher.dev/gpu-class gets the class's node selector and tolerations, and is held to its maxCount.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec describes the devices and how pods reach them.
            properties:
              license:
                description: license delivers a vGPU licence to namespaces.
                properties:
                  featureType:
                    default: 1
                    description: |-
                      featureType goes into the generated gridd.conf: 1 for vGPU, 2 for RTX Virtual Workstation,
                      4 for Virtual Compute Server, and 0 for none.
                    enum:
                    - 0
                    - 1
                    - 2
                    - 4
                    format: int32
                    type: integer
                  namespaceSelector:
                    description: namespaceSelector selects the namespaces that get
                      a copy. {} is all of them.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  secretName:
                    description: |-
                      secretName is a Secret in Usher's namespace with the key client_configuration_token.tok.
                      Whoever applies the class must be allowed to read it.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - namespaceSelector
                - secretName
                type: object
              maxCount:
                description: maxCount is the most devices that one pod may ask for.
                  The default is no limit.
                format: int32
                minimum: 1
                type: integer
              model:
                description: model is the device, such as H100. It is for people.
                maxLength: 127
                type: string
              nodeSelector:
                additionalProperties:
                  type: string
                description: |-
                  nodeSelector has the labels of the nodes with this model, such as nvidia.com/gpu.product.
                  Without it, the class is every node that has the resource.
                maxProperties: 32
                type: object
              price:
                description: price is what an hour of one device costs, for usher
                  usage.
                properties:
                  currency:
                    default: USD
                    description: currency is an ISO 4217 code.
                    maxLength: 3
                    pattern: ^[A-Z]{3}$
                    type: string
                  perHour:
                    description: perHour is a decimal number in quotes, such as "2.49".
                    maxLength: 20
                    pattern: ^[0-9]{1,12}(\.[0-9]{1,6})?$
                    type: string
                required:
                - perHour
                type: object
              resourceName:
                description: |-
                  resourceName is the extended resource that pods ask for, such as nvidia.com/gpu,
                  nvidia.com/mig-1g.10gb or amd.com/gpu.
                maxLength: 317
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?/[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                type: string
              tolerations:
                description: tolerations let the class's pods onto its nodes. A node
                  with another taint is not counted.
                items:
                  description: |-
                    The pod this Toleration is attached to tolerates any taint that matches
                    the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: |-
                        Effect indicates the taint effect to match. Empty means match all taint effects.
                        When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: |-
                        Key is the taint key that the toleration applies to. Empty means match all taint keys.
                        If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: |-
                        Operator represents a key's relationship to the value.
                        Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                        Exists is equivalent to wildcard for value, so that a pod can
                        tolerate all taints of a particular category.
                        Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                      type: string
                    tolerationSeconds:
                      description: |-
                        TolerationSeconds represents the period of time the toleration (which must be
                        of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                        it is not set, which means tolerate the taint forever (do not evict). Zero and
                        negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: |-
                        Value is the taint value the toleration matches to.
                        If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              vendor:
                description: vendor is who makes the device, such as NVIDIA. It is
                  for people.
                maxLength: 63
                type: string
            required:
            - resourceName
            type: object
          status:
            description: status says how many there are, and how many are free.
            properties:
              conditions:
                description: |-
                  conditions holds Ready, and says when the licence Secret is missing or another class
                  claims the same devices.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              free:
                description: |-
                  free is total less what bound, unfinished pods request, placeholders included, and what
                  ResourceClaims hold.
                format: int64
                minimum: 0
                type: integer
              maxFreePerNode:
                description: maxFreePerNode is the most that is free on one node,
                  and so the largest pod that fits.
                format: int64
                minimum: 0
                type: integer
              observedGeneration:
                description: observedGeneration is the generation that was counted.
                format: int64
                minimum: 0
                type: integer
              total:
                description: total is the devices that device plugins and DRA drivers
                  offer.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label value, so keep it to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
