---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: proxypools.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: ProxyPool
    listKind: ProxyPoolList
    plural: proxypools
    shortNames:
    - ushpool
    singular: proxypool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.readyReplicas
      name: Available
      type: integer
    - jsonPath: .status.updatedReplicas
      name: Up-to-date
      type: integer
    - jsonPath: .status.readyExternalMembers
      name: External
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Complete")].reason
      name: Members
      type: string
    - jsonPath: .status.address
      name: Address
      priority: 1
      type: string
    - jsonPath: .status.secretName
      name: Secret
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ProxyPool is one address in front of many proxies, which are its members. Pods use it by naming the
          Secret `<name>-pool` in their envFrom. Its URL and login never change.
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
            default: {}
            description: spec says which members the pool has, and how they are replaced.
            properties:
              externalSecretRef:
                description: |-
                  externalSecretRef names a Secret in this namespace whose key `urls` has an http, https or socks5
                  URL a line. Each becomes an External member. Whoever applies the pool must be allowed to read it.
                properties:
                  name:
                    description: name is the Secret's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              healthCheck:
                description: healthCheck is a page that each member must be able to
                  fetch. A change replaces the members.
                properties:
                  expectStatus:
                    default: 200
                    description: expectStatus is the HTTP status that passes.
                    format: int32
                    maximum: 599
                    minimum: 200
                    type: integer
                  url:
                    description: url is an http or https URL, with no credentials.
                      Redirects are not followed.
                    maxLength: 2048
                    minLength: 1
                    type: string
                required:
                - url
                type: object
              noProxy:
                description: noProxy are the hosts, domains and CIDRs that pods reach
                  without the pool, beside the cluster's own.
                items:
                  maxLength: 254
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              replicas:
                description: |-
                  replicas is the number of Managed members. The default is 1, or 0 for a pool with an
                  externalSecretRef.
                format: int32
                maximum: 1000
                minimum: 0
                type: integer
              rotation:
                default: {}
                description: rotation says when and how fast members are replaced.
                properties:
                  drainSeconds:
                    default: 60
                    description: drainSeconds is how long a member that gets no new
                      requests keeps its open connections.
                    format: int32
                    maximum: 86400
                    minimum: 0
                    type: integer
                  maxAgeSeconds:
                    description: maxAgeSeconds is the age at which a Managed member
                      is replaced. By default none is, for its age.
                    format: int32
                    minimum: 1
                    type: integer
                  maxUnavailable:
                    default: 1
                    description: |-
                      maxUnavailable is how many members are replaced at a time. A new member is ready before an old one
                      leaves, unless there is no room for both; then this many leave first. With 0, the pool waits for room.
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                type: object
              template:
                default: {}
                description: template is the spec of each Managed member. A change
                  replaces them, a few at a time.
                properties:
                  allowedDestinations:
                    description: allowedDestinations are the domains that the pool
                      connects to, through its External members too.
                    items:
                      maxLength: 254
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  allowedSources:
                    description: |-
                      allowedSources are the CIDRs that are served. On a cloud they are the cluster's egress addresses, from
                      which the gateway connects to members. Otherwise they are the pool's clients.
                    items:
                      maxLength: 49
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  location:
                    description: location is the provider's name for where the members
                      run, such as "fsn1".
                    maxLength: 63
                    pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                    type: string
                  mode:
                    description: mode can only be Managed. External members come from
                      externalSecretRef.
                    enum:
                    - Managed
                    - External
                    type: string
                    x-kubernetes-validations:
                    - message: a template is for Managed members; list External ones
                        in the Secret that externalSecretRef names
                      rule: self == 'Managed'
                  port:
                    default: 3128
                    description: port is the TCP port that the members listen on.
                      It has no bearing on the pool's URL.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  provider:
                    description: |-
                      provider names the ProxyProvider that runs the members. The default is the one that is marked
                      default when a member is created.
                    maxLength: 253
                    minLength: 1
                    type: string
                  size:
                    description: size is the provider's name for the members' machine
                      type, such as "t3.micro".
                    maxLength: 63
                    pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                    type: string
                type: object
            type: object
          status:
            description: status says where the pool listens, and how many members
              serve it.
            properties:
              address:
                description: address is the host and port that clients connect to.
                maxLength: 260
                type: string
              conditions:
                description: conditions holds Ready (the URL can be used) and Complete
                  (every member is there, ready and up to date).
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
              draining:
                description: draining are the members that get no new requests, and
                  are deleted after rotation.drainSeconds.
                items:
                  description: DrainingMember is a member that is about to be deleted.
                  properties:
                    name:
                      description: name is the Proxy's name.
                      maxLength: 253
                      type: string
                    until:
                      description: until is when it is deleted.
                      format: date-time
                      type: string
                  required:
                  - name
                  - until
                  type: object
                maxItems: 4096
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              externalMembers:
                description: externalMembers counts the External members that are
                  neither draining nor being deleted.
                format: int32
                minimum: 0
                type: integer
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                minimum: 0
                type: integer
              readyExternalMembers:
                description: readyExternalMembers counts those of them that serve
                  the pool.
                format: int32
                minimum: 0
                type: integer
              readyReplicas:
                description: readyReplicas counts those of them that serve the pool.
                format: int32
                minimum: 0
                type: integer
              replicas:
                description: replicas counts the Managed members that are neither
                  draining nor being deleted.
                format: int32
                minimum: 0
                type: integer
              rolloutReplicas:
                description: |-
                  rolloutReplicas is the most Managed members that the pool has had since it began to replace some, up
                  to spec.replicas. rotation.maxUnavailable counts from there.
                format: int32
                minimum: 0
                type: integer
              rotation:
                description: rotation is the value of the annotation usher.dev/rotate
                  that this status describes.
                maxLength: 64
                type: string
              secretName:
                description: secretName names the Secret that holds HTTP_PROXY and
                  HTTPS_PROXY, once it exists.
                maxLength: 253
                type: string
              selector:
                description: selector is the label selector of the members.
                maxLength: 128
                type: string
              updatedReplicas:
                description: updatedReplicas counts those of them that are not due
                  to be replaced.
                format: int32
                minimum: 0
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name is a label of the pool's members; use at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
