---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: proxyproviders.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: ProxyProvider
    listKind: ProxyProviderList
    plural: proxyproviders
    shortNames:
    - ushprov
    singular: proxyprovider
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.default
      name: Default
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ProxyProvider is a place where Managed Proxies run, and the limits on what they may ask of
          it. Its deletion waits until no Proxy names it, and its instances are gone.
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
            description: spec says what runs the proxies and what they may ask for.
            properties:
              credentialsSecretRef:
                description: |-
                  credentialsSecretRef names a Secret in Usher's namespace with the credentials of a cloud
                  account. Hetzner needs it, with the key `token`. EC2 may have it, with AWS_ACCESS_KEY_ID,
                  AWS_SECRET_ACCESS_KEY and optionally AWS_SESSION_TOKEN. The other types take none.
                properties:
                  name:
                    description: name is the Secret's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              default:
                description: |-
                  default makes this the provider of new Managed Proxies that name none. At most one
                  provider is the default.
                type: boolean
              defaultAllowedSources:
                description: |-
                  defaultAllowedSources are the CIDRs that a Proxy serves if it lists none. A change leaves
                  running proxies alone.
                items:
                  maxLength: 49
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              ec2:
                description: ec2 says where an EC2 provider launches instances.
                properties:
                  region:
                    description: |-
                      region is the provider's only region; its locations are availability zones there. It
                      cannot be changed once set. The default, with no credentialsSecretRef, is the SDK's.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  subnetID:
                    description: subnetID names a subnet with a route to the internet.
                      The default is one of the default VPC.
                    maxLength: 63
                    pattern: ^subnet-[0-9a-zA-Z]+$
                    type: string
                type: object
              endpoint:
                description: |-
                  endpoint is the URL of a Hetzner or EC2 API other than the usual one. It receives the
                  credentials, so `usher serve --provider-endpoints` must list it. It cannot be changed.
                maxLength: 512
                minLength: 1
                type: string
              image:
                description: |-
                  image is a container image with Debian's or Ubuntu's Squid for Kubernetes, and a Debian or
                  Ubuntu system with cloud-init for Hetzner and EC2. A change leaves running proxies alone.
                maxLength: 512
                pattern: ^[a-zA-Z0-9][-_.:/@a-zA-Z0-9]*$
                type: string
              locations:
                description: |-
                  locations are the values that a Proxy's spec.location may take, the first being the
                  default. Without any, every value is allowed. A change leaves running proxies alone.
                items:
                  maxLength: 63
                  pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              maxReplacements:
                default: 2
                description: |-
                  maxReplacements is how many unhealthy proxies are replaced at a time. A replacement lasts
                  until the new instance passes its probe. With 0, none is replaced.
                format: int32
                maximum: 1000
                minimum: 0
                type: integer
              probeSources:
                description: |-
                  probeSources are the CIDRs from which Usher reaches Hetzner or EC2 proxies. They pass the
                  firewall and may check credentials, but are not served. A change leaves running proxies
                  alone.
                items:
                  maxLength: 49
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: set
              replaceAfterSeconds:
                default: 600
                description: |-
                  replaceAfterSeconds is how long a proxy may fail its probe before it is replaced. It must
                  cover the time that a server takes to install Squid.
                format: int32
                maximum: 604800
                minimum: 1
                type: integer
              sizes:
                description: |-
                  sizes are the values that a Proxy's spec.size may take, the first being the default.
                  Without any, every value is allowed. A change leaves running proxies alone.
                items:
                  maxLength: 63
                  pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              type:
                description: |-
                  type says what runs the proxies. Local is a process beside Usher, for demos and tests,
                  and needs `usher serve --local-provider-dir`. Kubernetes is a Squid pod in this cluster.
                  Hetzner and EC2 are a Squid server with a public address. It cannot be changed.
                enum:
                - Local
                - Kubernetes
                - Hetzner
                - EC2
                type: string
                x-kubernetes-validations:
                - message: type is immutable; create another ProxyProvider
                  rule: self == oldSelf
            required:
            - type
            type: object
            x-kubernetes-validations:
            - fieldPath: .endpoint
              message: endpoint is immutable, or running instances would be lost;
                create another ProxyProvider
              rule: has(self.endpoint) == has(oldSelf.endpoint) && (!has(self.endpoint)
                || self.endpoint == oldSelf.endpoint)
            - fieldPath: .ec2.region
              message: region is immutable, or running instances would be lost; create
                another ProxyProvider
              rule: '!has(oldSelf.ec2) || !has(oldSelf.ec2.region) || has(self.ec2)
                && has(self.ec2.region) && self.ec2.region == oldSelf.ec2.region'
          status:
            description: status says whether the provider can run proxies.
            properties:
              conditions:
                description: |-
                  conditions holds Ready, which is true while the provider takes new proxies, and after a
                  restore AwaitingTakeOver.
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
              observedGeneration:
                description: observedGeneration is the generation that the conditions
                  describe.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
