---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: budgets.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: Budget
    listKind: BudgetList
    plural: budgets
    shortNames:
    - ushbud
    singular: budget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary
      name: Used/Limit
      type: string
    - jsonPath: .status.hours.summary
      name: Hours
      priority: 1
      type: string
    - jsonPath: .spec.validationActions[0]
      name: Action
      type: string
    - jsonPath: .status.conditions[?(@.type=="OverLimit")].status
      name: Over
      type: string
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
          Budget caps what the pods, ProvisioningRequests, Proxies and Works of some namespaces may hold together.
          No admission raises usage above a limit, however many come at once.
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
            description: spec says who shares the budget, and how much there is.
            properties:
              hours:
                description: |-
                  hours is an allowance over time, such as 5,000 hours of one GPU class a month. A Budget is metered
                  with or without it.
                properties:
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      maxLength: 100
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?0*[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    description: limits are in resource-hours, by the same names as
                      the Budget's own. Spending them evicts nothing.
                    maxProperties: 16
                    minProperties: 1
                    type: object
                  period:
                    default: Month
                    description: period is how often the hours come back.
                    enum:
                    - Month
                    - Week
                    - Day
                    type: string
                  timeZone:
                    description: timeZone is the IANA name of the zone in which days
                      begin, such as Europe/Berlin. The default is UTC.
                    maxLength: 64
                    type: string
                required:
                - limits
                type: object
              limits:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 100
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?0*[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  limits cap resources by the names that pods request them by, such as cpu, memory or
                  nvidia.com/gpu, and also pods, usher.dev/proxies, proxyprovider.usher.dev/<name> and
                  gpuclass.usher.dev/<name>. Others are not capped. Lowering a limit evicts nothing.
                maxProperties: 64
                minProperties: 1
                type: object
              namespaceSelector:
                description: |-
                  namespaceSelector selects the namespaces that share the budget. The default is all of
                  them. Where several budgets select a namespace, each must have room.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
              validationActions:
                default:
                - Deny
                description: |-
                  validationActions say what going over a limit does: Deny refuses the request, and Warn
                  admits it with a warning.
                items:
                  description: ValidationAction specifies a policy enforcement action.
                  enum:
                  - Deny
                  - Warn
                  type: string
                maxItems: 1
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-validations:
            - message: needs limits, hours or both
              rule: has(self.limits) || has(self.hours)
          status:
            description: status is Usher's ledger. Whoever may write it can lift the
              limits.
            properties:
              conditions:
                description: |-
                  conditions holds Ready, which is true once this generation is counted and enforced,
                  OverLimit, which is true while usage is above a limit, Matching, which is false while
                  the selector or a limit matches nothing, and HoursLow.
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
              countedVersions:
                additionalProperties:
                  description: ResourceVersion is a resourceVersion of the API server.
                  maxLength: 64
                  type: string
                description: |-
                  countedVersions has, for each resource that is counted, the resourceVersion up to which
                  used reflects it. A process whose view is older does not count the budget.
                maxProperties: 16
                type: object
              hours:
                description: hours is what has been spent of spec.hours.
                properties:
                  since:
                    description: since is when the period began.
                    format: date-time
                    type: string
                  summary:
                    description: summary is used against limits, for kubectl get.
                    maxLength: 1024
                    type: string
                  until:
                    description: until is when it ends, and the hours come back.
                    format: date-time
                    type: string
                  used:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      maxLength: 1000
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?0*[0-9]{1,3}))?$
                      x-kubernetes-int-or-string: true
                    description: used is what has been spent of each limit, in resource-hours.
                      It lags by up to two minutes.
                    maxProperties: 16
                    type: object
                required:
                - since
                - until
                type: object
              observedGeneration:
                description: observedGeneration is the generation that used was counted
                  for.
                format: int64
                minimum: 0
                type: integer
              reservations:
                description: 'reservations are the pending charges: writes that were
                  admitted and are not in used yet.'
                items:
                  description: PendingCharge is a write that was admitted, and may
                    or may not have been stored since.
                  properties:
                    after:
                      description: after is the resourceVersion that an update replaces.
                        It is absent for a create.
                      maxLength: 64
                      type: string
                    claims:
                      description: claims are the ResourceClaims and ResourceClaimTemplates
                        that the object names.
                      items:
                        description: PendingClaim is a ResourceClaim or a ResourceClaimTemplate
                          that a pending charge was worked out from.
                        properties:
                          name:
                            description: name is the object's name.
                            maxLength: 253
                            type: string
                          resource:
                            description: resource is resourceclaims or resourceclaimtemplates.
                            maxLength: 63
                            type: string
                          resources:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              maxLength: 1000
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?0*[0-9]{1,3}))?$
                              x-kubernetes-int-or-string: true
                            description: resources are the limited devices of a claim
                              that pods can share. They are charged once.
                            maxProperties: 80
                            type: object
                        required:
                        - name
                        - resource
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    id:
                      description: id tells the attempt from any other.
                      maxLength: 64
                      type: string
                    name:
                      description: name is the object's name.
                      maxLength: 253
                      type: string
                    namespace:
                      description: namespace is the object's namespace.
                      maxLength: 63
                      type: string
                    request:
                      description: request is the name of the ProvisioningRequest
                        that a pod consumes.
                      maxLength: 253
                      type: string
                    resource:
                      description: resource is the object's resource, such as provisioningrequests.
                      maxLength: 63
                      type: string
                    resources:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        maxLength: 1000
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?0*[0-9]{1,3}))?$
                        x-kubernetes-int-or-string: true
                      description: resources are what the write adds of the limited
                        resources.
                      maxProperties: 256
                      type: object
                    templates:
                      additionalProperties:
                        description: Digest is a hash in hexadecimal.
                        maxLength: 64
                        type: string
                      description: templates has a hash of the pod spec of each PodTemplate
                        that the write stores or relies on.
                      maxProperties: 32
                      type: object
                    uid:
                      description: uid is the object's UID.
                      maxLength: 64
                      type: string
                  required:
                  - id
                  - name
                  - namespace
                  - resource
                  - uid
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-type: atomic
              summary:
                description: summary is used against limits, for kubectl get.
                maxLength: 1024
                type: string
              used:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 1000
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?0*[0-9]{1,3}))?$
                  x-kubernetes-int-or-string: true
                description: used is what stored objects hold of each limited resource.
                maxProperties: 80
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
