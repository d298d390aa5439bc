apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1alpha1
    served: false
    storage: false
    schema: {openAPIV3Schema: {type: object}}
  - name: v1beta1
    served: true
    storage: false
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-validations:
        - {rule: "self.metadata.name != 'reserved'", message: pick another name}
        properties:
          status: {type: object, properties: {replicas: {type: integer}}}
          spec:
            type: object
            required: [size]
            x-kubernetes-validations:
            - {rule: "self.replicas <= self.size", message: lower replicas to the size, fieldPath: .replicas}
            properties:
              size: {type: integer, maximum: 10}
              replicas: {type: integer, default: 1}
              ratio: {type: number}
              colour: {type: string, enum: [red, blue], default: red}
              code: {type: string, pattern: '^[a-z]+$'}
              since: {type: string, format: date-time}
              script: {type: string, maxLength: 20}
              note: {type: string, nullable: true}
              port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
              zone:
                type: string
                x-kubernetes-validations: [{rule: self == oldSelf, message: cannot change}]
              network:
                type: string
                maxLength: 50
                x-kubernetes-validations: [{rule: isCIDR(self), message: must be a CIDR}]
              tags: {type: array, maxItems: 3, items: {type: string}, x-kubernetes-list-type: set}
              weights: {type: object, additionalProperties: {type: integer, minimum: 0}}
              source:
                type: object
                properties: {git: {type: string}, image: {type: string}}
                oneOf: [{required: [git]}, {required: [image]}]
              parts:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties: {name: {type: string}, count: {type: integer, default: 2}}
              extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
              child: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
