---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: works.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: Work
    listKind: WorkList
    plural: works
    shortNames:
    - ushwork
    singular: work
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.cluster
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Applied")].status
      name: Applied
      type: string
    - jsonPath: .status.health
      name: Health
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.suspend
      name: Suspended
      priority: 1
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Work carries manifests to a MemberCluster, and brings their status and health back. On the
          member, Usher writes as the user `usher:<the Work's namespace>`.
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
            description: spec says what to apply, and where.
            properties:
              cluster:
                description: cluster names a MemberCluster that allows this namespace.
                  It cannot be changed.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: cluster is immutable; create another Work
                  rule: self == oldSelf
              deletionPolicy:
                default: Delete
                description: |-
                  deletionPolicy says what deleting the Work does on the member. Delete removes its objects
                  first. Orphan leaves them, and does not need the member to answer.
                enum:
                - Delete
                - Orphan
                type: string
              interpreters:
                description: interpreters replace, for a kind, what comes back as
                  status and how health is judged.
                items:
                  description: Interpreter reads the objects of one kind. Its CEL
                    sees the member's object as `object`.
                  properties:
                    group:
                      description: group is the kind's API group. The default is the
                        core group.
                      maxLength: 253
                      type: string
                    health:
                      description: |-
                        health is CEL that gives a bool, or one of 'Healthy', 'Unhealthy', 'Progressing',
                        'Succeeded', 'Failed' and 'Unknown'.
                      maxLength: 4096
                      type: string
                    kind:
                      description: kind is the kind to interpret. It cannot be Secret.
                      maxLength: 63
                      minLength: 1
                      type: string
                    status:
                      description: status is CEL that gives a map, which comes back
                        in place of the object's status.
                      maxLength: 4096
                      type: string
                  required:
                  - kind
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              manifests:
                description: |-
                  manifests are the objects to apply, in any order and at most 512 KiB in all. Each needs
                  apiVersion, kind and metadata.name. A namespaced object with no namespace gets the Work's.
                  One that leaves the list is deleted from the member.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              placement:
                description: |-
                  placement, in place of cluster, has Usher choose a member that has room. The Work stays
                  there, so a change matters only until status.cluster is set.
                properties:
                  clusterSelector:
                    description: clusterSelector selects MemberClusters by their labels.
                      {} is all that allow the namespace.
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
                required:
                - clusterSelector
                type: object
              suspend:
                description: suspend stops every write to the member, deletions too.
                  Status keeps coming back.
                type: boolean
              ttlSecondsAfterFinished:
                description: ttlSecondsAfterFinished has the Work deleted so long
                  after it has finished.
                format: int32
                minimum: 0
                type: integer
            type: object
            x-kubernetes-validations:
            - message: set either cluster or placement
              rule: has(self.cluster) != has(self.placement)
            - message: cluster is immutable; create another Work
              rule: has(self.cluster) == has(oldSelf.cluster)
          status:
            description: status says what became of each manifest.
            properties:
              cluster:
                description: cluster is the MemberCluster that the Work is on. It
                  is empty while a placement waits for room.
                maxLength: 253
                type: string
              conditions:
                description: |-
                  conditions holds Applied (the member has every manifest, and nothing that left the list),
                  Ready (they are also healthy, or have succeeded) and Finished. The message of Ready says what
                  the Work waits for.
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
              health:
                description: health is how a finished Work ended, and until then the
                  worst health of its manifests.
                enum:
                - Healthy
                - Unhealthy
                - Progressing
                - Succeeded
                - Failed
                - Expired
                - Unknown
                type: string
              inventory:
                description: |-
                  inventory lists the objects that the Work may have on the member. An entry is stored
                  before its object is created, so a crash leaks nothing.
                items:
                  description: InventoryEntry records an object that a Work may have
                    on the member.
                  properties:
                    activeSince:
                      description: activeSince is set while the object may have pods
                        or capacity, and so spends a budget's hours.
                      format: date-time
                      type: string
                    ending:
                      description: ending is set once the object has finished. It
                        is never written again.
                      properties:
                        health:
                          description: health is Succeeded, Failed or Expired, or
                            Unknown if the object was gone before Usher saw which.
                          enum:
                          - Healthy
                          - Unhealthy
                          - Progressing
                          - Succeeded
                          - Failed
                          - Expired
                          - Unknown
                          type: string
                        time:
                          description: time is when Usher saw it.
                          format: date-time
                          type: string
                      required:
                      - health
                      - time
                      type: object
                    group:
                      description: group is the API group, and empty for the core
                        group.
                      maxLength: 253
                      pattern: ^[a-z0-9][-.a-z0-9]*$
                      type: string
                    hash:
                      description: |-
                        hash identifies the manifest last applied and the fields that it came to own. While it
                        matches, there is nothing to write.
                      maxLength: 64
                      type: string
                    kind:
                      description: kind is the object's kind.
                      maxLength: 63
                      type: string
                    name:
                      description: name is the object's name.
                      maxLength: 253
                      type: string
                    namespace:
                      description: namespace is empty for a cluster-scoped object.
                      maxLength: 63
                      type: string
                    resourceVersion:
                      description: resourceVersion is the object's after the last
                        apply. Older copies give no status.
                      maxLength: 128
                      type: string
                    rolledOutGeneration:
                      description: |-
                        rolledOutGeneration is the latest generation of the Work whose manifest the object has fully
                        come to. What its earlier manifests held is free from then.
                      format: int64
                      minimum: 0
                      type: integer
                    uid:
                      description: uid is the object's UID, once Usher has applied
                        it.
                      maxLength: 64
                      type: string
                    unansweredSince:
                      description: |-
                        unansweredSince is when a create was sent that the member has not answered. For a minute
                        from then the object may still appear, so its absence does not count as deleted.
                      format: date-time
                      type: string
                    version:
                      description: version is the API version within the group.
                      maxLength: 63
                      pattern: ^[a-z][-a-z0-9]*$
                      type: string
                  required:
                  - kind
                  - name
                  - version
                  type: object
                maxItems: 512
                type: array
                x-kubernetes-list-type: atomic
              manifestStatuses:
                description: manifestStatuses has an entry for each manifest, in their
                  order.
                items:
                  description: ManifestStatus says what became of one manifest.
                  properties:
                    health:
                      description: health is that of the object on the member, and
                        Unknown if there is none to see.
                      enum:
                      - Healthy
                      - Unhealthy
                      - Progressing
                      - Succeeded
                      - Failed
                      - Expired
                      - Unknown
                      type: string
                    identifier:
                      description: identifier names the manifest and its object.
                      properties:
                        group:
                          description: group is the API group, and empty for the core
                            group.
                          maxLength: 253
                          pattern: ^[a-z0-9][-.a-z0-9]*$
                          type: string
                        kind:
                          description: kind is the object's kind.
                          maxLength: 63
                          type: string
                        name:
                          description: name is the object's name.
                          maxLength: 253
                          type: string
                        namespace:
                          description: namespace is empty for a cluster-scoped object.
                          maxLength: 63
                          type: string
                        ordinal:
                          description: ordinal is the index in spec.manifests.
                          format: int32
                          minimum: 0
                          type: integer
                        version:
                          description: version is the API version within the group.
                          maxLength: 63
                          pattern: ^[a-z][-a-z0-9]*$
                          type: string
                      required:
                      - kind
                      - name
                      - ordinal
                      - version
                      type: object
                    message:
                      description: |-
                        message says why the manifest is not applied, in the member's words if it refused, or
                        else why it has this health.
                      maxLength: 32768
                      type: string
                    reason:
                      description: reason is Applied if the member has the manifest
                        as written, and otherwise says why not.
                      maxLength: 64
                      type: string
                    status:
                      description: status is the object's status on the member, or
                        what an interpreter made of the object.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    statusTruncated:
                      description: statusTruncated says that the largest fields of
                        status were left out, to bound its size.
                      type: boolean
                  required:
                  - health
                  - identifier
                  - reason
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.cluster
    - jsonPath: .status.cluster
    served: true
    storage: true
    subresources:
      status: {}
