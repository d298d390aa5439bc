---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: policies.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: Policy
    listKind: PolicyList
    plural: policies
    shortNames:
    - ushpol
    singular: policy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.validationActions[0]
      name: Action
      type: string
    - jsonPath: .spec.failurePolicy
      name: On Failure
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.audit.violations
      name: Violations
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Policy sets defaults on, mutates and validates the objects that it matches. It is a
          ValidatingAdmissionPolicy, a MutatingAdmissionPolicy and their binding in one object,
          with the same field names and CEL libraries.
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
            description: spec says what the policy matches and what it does.
            properties:
              auditAnnotations:
                description: auditAnnotations add values to the API server's audit
                  event for the request.
                items:
                  description: AuditAnnotation adds a value to the audit event for
                    a request.
                  properties:
                    key:
                      description: key names the annotation. It is stored as `<webhook>/<policy>.<key>`.
                      maxLength: 63
                      pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                      type: string
                    valueExpression:
                      description: valueExpression is CEL that gives a string, or
                        null for no annotation.
                      maxLength: 5120
                      minLength: 1
                      type: string
                  required:
                  - key
                  - valueExpression
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
              defaults:
                description: defaults set fields that are absent, in order, before
                  the mutations run.
                items:
                  description: Default is a field and the value that it gets.
                  properties:
                    expression:
                      description: |-
                        expression is CEL that gives the default. If it gives null or an empty optional,
                        nothing is set.
                      maxLength: 100000
                      type: string
                    path:
                      description: |-
                        path is the field, such as `spec.port`, `metadata.labels['example.com/team']` or
                        `spec.containers[*].imagePullPolicy`. Missing parents are created; lists are not.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    value:
                      description: value is the default, as any JSON. Set either value
                        or expression.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - path
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              existingViolations:
                default: Allow
                description: |-
                  existingViolations says what happens to an update that breaks a rule which the stored
                  object already broke, and changes nothing that the rule reads or that is at its fieldPath.
                  Allow admits it with a warning. Deny treats it as any other violation, unless it only scales down.
                enum:
                - Allow
                - Deny
                type: string
              failurePolicy:
                default: Fail
                description: |-
                  failurePolicy says what happens when the policy cannot be evaluated, or Usher cannot
                  be reached. Fail treats that as a broken rule. Ignore skips what failed.
                enum:
                - Fail
                - Ignore
                type: string
              lookups:
                description: |-
                  lookups name the kinds whose objects expressions may read, as `lookups.<name>`. Whoever
                  applies the policy must be allowed to list them.
                items:
                  description: |-
                    Lookup gives expressions the objects of a kind, through `list()`, `list(namespace)`,
                    `get(namespace, name)` and `where(path, value)`. They come from a watch, and may be a moment old.
                  properties:
                    apiVersion:
                      description: apiVersion is the kind's group and version, such
                        as "v1" or "networking.k8s.io/v1".
                      maxLength: 317
                      pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
                      type: string
                    kind:
                      description: kind is the kind, such as "Ingress".
                      maxLength: 63
                      minLength: 1
                      type: string
                    name:
                      description: name is a CEL identifier, unique in the policy.
                      maxLength: 63
                      pattern: ^[_a-zA-Z][_a-zA-Z0-9]*$
                      type: string
                    namespace:
                      description: namespace limits the look-up to one namespace.
                        A message may then quote its objects to any requester.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    selector:
                      description: selector limits the look-up to the objects with
                        some labels.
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
                  - apiVersion
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              matchConditions:
                description: 'matchConditions narrow the match further: the policy
                  applies when none is false.'
                items:
                  description: MatchCondition is a condition for a policy to apply.
                  properties:
                    expression:
                      description: expression is CEL that gives a bool. It sees what
                        a validation sees.
                      maxLength: 100000
                      minLength: 1
                      type: string
                    name:
                      description: name identifies the condition in messages, and
                        is unique in the policy.
                      maxLength: 317
                      minLength: 1
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              matchConstraints:
                description: matchConstraints selects the requests that the policy
                  sees.
                properties:
                  excludeResourceRules:
                    description: excludeResourceRules list what not to match. They
                      win over resourceRules.
                    items:
                      description: ResourceRule matches operations on resources.
                      properties:
                        apiGroups:
                          description: apiGroups are the groups to match. "" is the
                            core group, and "*" alone is every group.
                          items:
                            maxLength: 253
                            pattern: ^(\*|[-.a-z0-9]*)$
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        apiVersions:
                          description: apiVersions are the versions to match. "*"
                            alone is every version.
                          items:
                            maxLength: 63
                            pattern: ^(\*|[a-z][-a-z0-9]*)$
                            type: string
                          maxItems: 16
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        operations:
                          description: operations are the operations to match. "*"
                            alone is every operation.
                          items:
                            description: OperationType specifies an operation for
                              a request.
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - '*'
                            type: string
                          maxItems: 4
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        resourceNames:
                          description: resourceNames limit the rule to objects with
                            these names.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 128
                          type: array
                          x-kubernetes-list-type: atomic
                        resources:
                          description: |-
                            resources are plural, lower-case names such as "pods" or "pods/exec". "*" is every
                            resource, "pods/*" is pods and their subresources, and "*/*" is everything.
                          items:
                            maxLength: 127
                            pattern: ^(\*|[a-z0-9][-a-z0-9]*)(/(\*|[a-z0-9][-a-z0-9]*))?$
                            type: string
                          maxItems: 128
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        scope:
                          description: scope limits the rule to Cluster or Namespaced
                            resources. The default is both.
                          enum:
                          - Cluster
                          - Namespaced
                          - '*'
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  matchPolicy:
                    default: Equivalent
                    description: |-
                      matchPolicy Equivalent also matches a request made through another version of a listed
                      resource. Exact matches only the listed versions.
                    enum:
                    - Equivalent
                    - Exact
                    type: string
                  namespaceSelector:
                    description: |-
                      namespaceSelector matches the labels of the object's namespace, or of the object if it
                      is a Namespace. It never excludes any other cluster-scoped object.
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
                  objectSelector:
                    description: |-
                      objectSelector matches the labels of the new or the old object. An object's author sets
                      those, so use it to opt in, never to opt out.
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
                  resourceRules:
                    description: resourceRules list the resources and operations to
                      match. One matching rule is enough.
                    items:
                      description: ResourceRule matches operations on resources.
                      properties:
                        apiGroups:
                          description: apiGroups are the groups to match. "" is the
                            core group, and "*" alone is every group.
                          items:
                            maxLength: 253
                            pattern: ^(\*|[-.a-z0-9]*)$
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        apiVersions:
                          description: apiVersions are the versions to match. "*"
                            alone is every version.
                          items:
                            maxLength: 63
                            pattern: ^(\*|[a-z][-a-z0-9]*)$
                            type: string
                          maxItems: 16
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        operations:
                          description: operations are the operations to match. "*"
                            alone is every operation.
                          items:
                            description: OperationType specifies an operation for
                              a request.
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - '*'
                            type: string
                          maxItems: 4
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        resourceNames:
                          description: resourceNames limit the rule to objects with
                            these names.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 128
                          type: array
                          x-kubernetes-list-type: atomic
                        resources:
                          description: |-
                            resources are plural, lower-case names such as "pods" or "pods/exec". "*" is every
                            resource, "pods/*" is pods and their subresources, and "*/*" is everything.
                          items:
                            maxLength: 127
                            pattern: ^(\*|[a-z0-9][-a-z0-9]*)(/(\*|[a-z0-9][-a-z0-9]*))?$
                            type: string
                          maxItems: 128
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        scope:
                          description: scope limits the rule to Cluster or Namespaced
                            resources. The default is both.
                          enum:
                          - Cluster
                          - Namespaced
                          - '*'
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - resourceRules
                type: object
              mutations:
                description: |-
                  mutations change the object, in order. Applied to their own result, they must change
                  nothing more.
                items:
                  description: Mutation changes an object.
                  properties:
                    applyConfiguration:
                      description: |-
                        applyConfiguration gives a partial object, such as `Object{spec: Object.spec{port: 80}}`,
                        which is merged in as by server-side apply. An atomic list or map is replaced whole.
                      properties:
                        expression:
                          description: expression is CEL, with the types `Object`
                            and `JSONPatch`.
                          maxLength: 100000
                          minLength: 1
                          type: string
                      required:
                      - expression
                      type: object
                    jsonPatch:
                      description: |-
                        jsonPatch gives a list of operations, such as
                        `[JSONPatch{op: 'add', path: '/spec/port', value: 80}]`. A failed `test` skips the list.
                      properties:
                        expression:
                          description: expression is CEL, with the types `Object`
                            and `JSONPatch`.
                          maxLength: 100000
                          minLength: 1
                          type: string
                      required:
                      - expression
                      type: object
                    patchType:
                      description: patchType says which of the other two fields is
                        set.
                      enum:
                      - JSONPatch
                      - ApplyConfiguration
                      type: string
                  required:
                  - patchType
                  type: object
                  x-kubernetes-validations:
                  - message: set the one of jsonPatch and applyConfiguration that
                      patchType names
                    rule: has(self.jsonPatch) == (self.patchType == 'JSONPatch') &&
                      has(self.applyConfiguration) == (self.patchType == 'ApplyConfiguration')
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              paramKind:
                description: paramKind is the kind of the object that expressions
                  see as `params`.
                properties:
                  apiVersion:
                    description: apiVersion is the kind's group and version, such
                      as "v1" or "example.com/v1".
                    maxLength: 317
                    pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
                    type: string
                  kind:
                    description: kind is the kind, such as "ConfigMap".
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                type: object
              paramRef:
                description: |-
                  paramRef finds the objects of paramKind. The policy runs once for each. Without it,
                  `params` is null. Whoever applies the policy must be allowed to read them.
                properties:
                  name:
                    description: name is the name of the one parameter object.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: |-
                      namespace is where to look, for a namespaced kind. The default is the namespace of the
                      object being judged.
                    maxLength: 63
                    type: string
                  parameterNotFoundAction:
                    default: Deny
                    description: |-
                      parameterNotFoundAction says what happens when none is found. Deny is a failure, which
                      failurePolicy then handles. Allow skips the policy.
                    enum:
                    - Allow
                    - Deny
                    type: string
                  selector:
                    description: selector finds any number of parameter objects by
                      label.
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
                type: object
                x-kubernetes-validations:
                - message: set either name or selector
                  rule: has(self.name) != has(self.selector)
              podTemplates:
                default: Enforce
                description: |-
                  podTemplates says how a policy that matches Pods treats the pod templates of workloads
                  such as Deployments and Jobs. Enforce judges each as the Pod that it would become, Warn
                  does so but never denies, and Ignore leaves them alone. A workload in a Work always gets
                  Enforce, because its pods are never judged.
                enum:
                - Enforce
                - Warn
                - Ignore
                type: string
              validationActions:
                default:
                - Deny
                description: |-
                  validationActions say what a broken rule does: Deny refuses the request, Warn tells
                  the client, and Audit records it in the audit event. Audit combines with either.
                items:
                  description: ValidationAction specifies a policy enforcement action.
                  enum:
                  - Deny
                  - Warn
                  - Audit
                  type: string
                maxItems: 3
                minItems: 1
                type: array
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - message: Deny and Warn would say the same twice; keep one
                  rule: '!(''Deny'' in self && ''Warn'' in self)'
              validations:
                description: validations are the rules that the final object must
                  keep. Every broken one is reported.
                items:
                  description: Validation is a rule that an object must keep.
                  properties:
                    expression:
                      description: |-
                        expression is CEL that is true when the rule is kept. It sees `object`, `oldObject`,
                        `request`, `namespaceObject`, `params`, `lookups`, `variables`, `authorizer` and `demand`.
                      maxLength: 100000
                      minLength: 1
                      type: string
                    fieldPath:
                      description: |-
                        fieldPath is the field that the rule is about, such as `spec.podSets`. It is shown with
                        the message, and existingViolations looks for a change there, beside all that the rule reads.
                        Under forEach it starts at the element.
                      maxLength: 1024
                      type: string
                    forEach:
                      description: |-
                        forEach has paths into the object, such as `spec.containers[*]`. The rule then runs for each
                        value that they reach, as `item`, and a violation points at that one.
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 16
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    message:
                      description: message says what to change when the rule is broken.
                        The default quotes the expression.
                      maxLength: 5120
                      type: string
                    messageExpression:
                      description: |-
                        messageExpression is CEL that gives the message. If it fails or gives an empty
                        string, message is used.
                      maxLength: 100000
                      type: string
                    name:
                      description: |-
                        name identifies the rule in messages, and is unique in the policy. A PolicyException
                        can name only a named rule.
                      maxLength: 63
                      pattern: ^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$
                      type: string
                    reason:
                      description: reason sets the HTTP status of a denial that this
                        rule leads. The default is Forbidden.
                      enum:
                      - Unauthorized
                      - Forbidden
                      - Invalid
                      - RequestEntityTooLarge
                      type: string
                  required:
                  - expression
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              variables:
                description: |-
                  variables name expressions, for use as `variables.<name>`. Each is evaluated when
                  first used, and may use those before it.
                items:
                  description: Variable is a named expression.
                  properties:
                    expression:
                      description: expression is CEL of any type.
                      maxLength: 100000
                      minLength: 1
                      type: string
                    name:
                      description: name is a CEL identifier, unique in the policy.
                      maxLength: 253
                      pattern: ^[_a-zA-Z][_a-zA-Z0-9]*$
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - matchConstraints
            type: object
            x-kubernetes-validations:
            - message: does nothing; add defaults, mutations, validations or auditAnnotations
              rule: has(self.defaults) || has(self.mutations) || has(self.validations)
                || has(self.auditAnnotations)
            - message: paramRef needs a paramKind
              rule: '!has(self.paramRef) || has(self.paramKind)'
          status:
            description: status says whether the policy is being enforced.
            properties:
              audit:
                description: audit is how the stored objects fare under the policy.
                  Run usher audit for the whole list.
                properties:
                  checked:
                    default: 0
                    description: checked counts the stored objects that the policy's
                      match constraints select.
                    format: int64
                    minimum: 0
                    type: integer
                  generation:
                    description: generation is the generation of the policy that was
                      audited.
                    format: int64
                    minimum: 0
                    type: integer
                  incomplete:
                    description: incomplete says why some objects could not be listed,
                      and so are in no count.
                    maxLength: 512
                    type: string
                  rules:
                    description: |-
                      rules counts the stored objects that break each rule, for the rules that any object breaks.
                      It names no object, because whoever may read policies can read it.
                    items:
                      description: RuleAudit is how the stored objects fare under
                        one rule.
                      properties:
                        name:
                          description: name is the rule's. It is absent where the
                            policy as a whole could not be evaluated.
                          maxLength: 63
                          type: string
                        violations:
                          description: violations counts the stored objects that break
                            the rule.
                          format: int64
                          minimum: 1
                          type: integer
                      required:
                      - violations
                      type: object
                    maxItems: 512
                    type: array
                    x-kubernetes-list-type: atomic
                  since:
                    description: since is when an audit first gave this result.
                    format: date-time
                    type: string
                  undecided:
                    default: 0
                    description: undecided counts those on which a rule could not
                      be evaluated, or needs a requester.
                    format: int64
                    minimum: 0
                    type: integer
                  violations:
                    default: 0
                    description: violations counts those that break at least one rule.
                    format: int64
                    minimum: 0
                    type: integer
                required:
                - generation
                - since
                type: object
              conditions:
                description: conditions holds Ready, which is true once this generation
                  is being enforced.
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
              lastFailure:
                description: |-
                  lastFailure is a recent request on which this generation could not be evaluated. It is
                  written at most once a minute by each replica.
                properties:
                  generation:
                    description: generation is the generation of the policy that failed.
                    format: int64
                    minimum: 0
                    type: integer
                  message:
                    description: message names the part of the policy, the kind of
                      the object and the sort of failure.
                    maxLength: 1024
                    type: string
                  time:
                    description: time is when it happened.
                    format: date-time
                    type: string
                required:
                - generation
                - message
                - time
                type: object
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
