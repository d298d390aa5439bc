---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: proxies.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: Proxy
    listKind: ProxyList
    plural: proxies
    shortNames:
    - ushproxy
    singular: proxy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.ip
      name: IP
      type: string
    - jsonPath: .status.port
      name: Port
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.secretName
      name: Secret
      priority: 1
      type: string
    - jsonPath: .status.providerID
      name: Instance
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Proxy is an HTTP egress proxy: one that Usher runs on a ProxyProvider, or one that exists
          already. Pods use it by naming the Secret `<name>-proxy` in their envFrom.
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
            description: |-
              spec says where the proxy runs and what it lets through. Left out, it asks for a
              Managed proxy on the default provider.
            properties:
              allowedDestinations:
                description: |-
                  allowedDestinations are the domains that a Managed proxy connects to: "example.com" is
                  that host alone, and ".example.com" adds every name under it. Without any it connects to
                  every public address. A change replaces the instance.
                items:
                  maxLength: 254
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              allowedSources:
                description: |-
                  allowedSources are the CIDRs, such as "203.0.113.0/24", that a Managed proxy serves.
                  The default is the ProxyProvider's. A Hetzner or EC2 proxy needs some; without any, the
                  others serve every address. Clients need the credentials either way. A change replaces
                  the instance.
                items:
                  maxLength: 49
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              credentialsSecretRef:
                description: |-
                  credentialsSecretRef names a Secret in this namespace with the keys `username` and
                  `password` of an External proxy. Whoever applies the Proxy must be allowed to read it.
                properties:
                  name:
                    description: name is the Secret's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              endpoint:
                description: endpoint is where an External proxy listens. That mode
                  needs it.
                properties:
                  host:
                    description: host is a DNS name or an IP address, with no scheme,
                      port or brackets.
                    maxLength: 253
                    minLength: 1
                    type: string
                  port:
                    description: port is the TCP port. The default is spec.port.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  scheme:
                    description: 'scheme is the protocol that the proxy speaks: http,
                      which is the default, https or socks5.'
                    enum:
                    - http
                    - https
                    - socks5
                    type: string
                required:
                - host
                type: object
              healthCheck:
                description: healthCheck is a request that must succeed through the
                  proxy for it to be Ready.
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
              location:
                description: |-
                  location is the provider's name for where a Managed proxy runs, such as "fsn1". The
                  default is the first that the ProxyProvider lists. A change replaces the instance.
                maxLength: 63
                pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                type: string
              mode:
                default: Managed
                description: |-
                  mode Managed has Usher run the proxy. External records one that runs elsewhere, at
                  endpoint. It cannot be changed.
                enum:
                - Managed
                - External
                type: string
                x-kubernetes-validations:
                - message: mode is immutable; delete the Proxy and create it again
                  rule: self == oldSelf
              noProxy:
                description: |-
                  noProxy are domains, IP addresses and CIDRs that clients reach directly. They are added
                  to the cluster's own in NO_PROXY. A domain includes the names under it.
                items:
                  maxLength: 254
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              port:
                default: 3128
                description: |-
                  port is the TCP port that the proxy listens on. A change replaces a Managed proxy's
                  instance.
                format: int32
                maximum: 65535
                minimum: 1
                type: integer
              provider:
                description: |-
                  provider names the ProxyProvider that runs a Managed proxy. The default is the one
                  marked default. It cannot be changed, added or removed.
                maxLength: 253
                minLength: 1
                type: string
              size:
                description: |-
                  size is the provider's name for a Managed proxy's machine type, such as "t3.micro". The
                  default is the first that the ProxyProvider lists. A change replaces the instance.
                maxLength: 63
                pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .provider
              message: provider is immutable; delete the Proxy and create it again
              rule: has(self.provider) == has(oldSelf.provider) && (!has(self.provider)
                || self.provider == oldSelf.provider)
          status:
            description: status says where the proxy listens and whether it can be
              used.
            properties:
              attempt:
                description: |-
                  attempt numbers the current instance, whose name derives from it. It is stored before
                  the instance is created, so a crash neither duplicates nor leaks one.
                format: int64
                minimum: 0
                type: integer
              backoff:
                description: backoff spaces out creates after a failure.
                properties:
                  failures:
                    description: failures counts the failed creates and lost instances
                      since the proxy last stayed healthy.
                    format: int32
                    minimum: 1
                    type: integer
                  providerGeneration:
                    description: providerGeneration is the generation of the ProxyProvider
                      at the last failure.
                    format: int64
                    minimum: 0
                    type: integer
                  until:
                    description: until is the earliest time of the next create.
                    format: date-time
                    type: string
                required:
                - failures
                - providerGeneration
                - until
                type: object
              conditions:
                description: |-
                  conditions holds Provisioned (the proxy exists as specified), Healthy (it passes
                  its probe) and Ready (its Secret can be used).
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
              createTime:
                description: |-
                  createTime is when the provider was last asked to create the current instance. It is
                  stored first, because for a while afterwards a cloud may deny that the instance exists.
                format: date-time
                type: string
              credentialsUID:
                description: |-
                  credentialsUID is the UID of the immutable Secret whose credentials the current
                  instance accepts.
                maxLength: 64
                type: string
              healingGeneration:
                description: |-
                  healingGeneration is set from the replacement of an unhealthy instance until a probe
                  passes. It is the ProxyProvider's generation then; another replacement needs a new one.
                format: int64
                minimum: 0
                type: integer
              inherited:
                description: inherited is set while the current instance is one from
                  before a restore.
                properties:
                  installation:
                    description: |-
                      installation is the one that created the instance. Unless that is this one, or has been
                      taken over, the instance is used but never deleted.
                    maxLength: 127
                    type: string
                  name:
                    description: name is the instance's name at the provider.
                    maxLength: 63
                    type: string
                required:
                - installation
                - name
                type: object
              ip:
                description: |-
                  ip is the address that clients connect to. For an External proxy it is endpoint.host,
                  which may be a DNS name.
                maxLength: 253
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                minimum: 0
                type: integer
              phase:
                description: 'phase sums up the conditions: Pending, Provisioning,
                  Running, Deleting or Failed.'
                enum:
                - Pending
                - Provisioning
                - Running
                - Deleting
                - Failed
                type: string
              port:
                description: port is the TCP port that clients connect to.
                format: int32
                maximum: 65535
                minimum: 1
                type: integer
              previousIP:
                description: |-
                  previousIP is the address of the instance that is being replaced. The next one gets it
                  too, if its provider can choose.
                maxLength: 253
                type: string
              providerID:
                description: providerID is the provider's identifier of the current
                  instance, once it is created.
                maxLength: 512
                type: string
              replacing:
                description: replacing says why the current instance is being deleted
                  to make way for the next.
                enum:
                - SpecChanged
                - CredentialsChanged
                - InstanceLost
                - Unhealthy
                - Rotated
                type: string
              rotation:
                description: rotation is the value of the annotation usher.dev/rotate
                  that the current instance answers.
                maxLength: 64
                type: string
              secretName:
                description: secretName names the Secret that holds HTTP_PROXY and
                  HTTPS_PROXY, once it exists.
                maxLength: 253
                type: string
              specHash:
                description: |-
                  specHash identifies the spec that the current instance is built from. After a change it
                  advances only once the old instance is gone.
                maxLength: 64
                type: string
              unseenInstances:
                description: |-
                  unseenInstances counts the instances in a row that the provider accepted and then never
                  showed. At three, Usher creates no more until the Proxy or its provider changes.
                format: int32
                minimum: 0
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
