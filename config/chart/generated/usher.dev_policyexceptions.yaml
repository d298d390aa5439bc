---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: policyexceptions.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: PolicyException
    listKind: PolicyExceptionList
    plural: policyexceptions
    shortNames:
    - ushex
    singular: policyexception
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policy
      name: Policy
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PolicyException waives a Policy, or some of its rules, until a set time. It is cluster-scoped,
          so that tenants cannot exempt themselves. Each use leaves an annotation in the audit log.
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
            description: spec says what is waived, for whom, why and until when.
            properties:
              expiresAt:
                description: |-
                  expiresAt is when the exception stops applying, such as "2030-01-31T00:00:00Z". What it
                  admitted stays, as an existing violation.
                format: date-time
                type: string
              names:
                description: |-
                  names limit the exception to objects with these names. A final * stands for any ending:
                  use "web-*" to cover both the template and the pods of a Deployment named web.
                items:
                  maxLength: 254
                  pattern: ^[^*]+\*?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              namespaces:
                description: namespaces limit the exception to objects in these namespaces.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              policy:
                description: policy is the name of the Policy.
                maxLength: 253
                minLength: 1
                type: string
              reason:
                description: reason says why, for whoever reads the exception later.
                maxLength: 1024
                minLength: 1
                type: string
              rules:
                description: |-
                  rules are the names of the validations to waive. Without them the whole policy is waived,
                  its defaults and mutations too.
                items:
                  maxLength: 63
                  pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-type: set
            required:
            - expiresAt
            - policy
            - reason
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
